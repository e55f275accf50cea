//! Work on a fleet's stacks that needs no terraform.

use futures::{StreamExt, stream};
use tfleet_bucket::Owner;
use tfleet_ledger::{Ledger, Saved};
use tfleet_schemas::{AuditAction, AuditEntry, Desired, Reason, RunId, Scope, StackRef};
use tfleet_terraform::State;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Keeper;
use crate::custody::{Custody, Warrant};
use crate::halt::Halt;
use crate::site::MANIFESTS_AT_ONCE;
use crate::tenure::Tenure;
use crate::{Failure, Workspace};

#[derive(Debug)]
pub struct Maintenance {
    site: Workspace,
    ledger: Ledger,
}

#[derive(Debug, Default)]
pub struct Rebuilt {
    pub stacks: usize,
    /// Manifests that cannot be read. The next run of each such stack fails too.
    pub skipped: Vec<Failure>,
}

impl Maintenance {
    pub fn new(site: Workspace, ledger: Ledger) -> Self {
        Self { site, ledger }
    }

    /// Gives the ledger what the manifests of a fleet's stacks know and it does not. It takes no
    /// lease and undoes nothing, so it is safe at any time.
    pub async fn rebuild(&self) -> Result<Rebuilt, Failure> {
        let stacks = self.site.stacks(None).await?;
        let mut outcomes = stream::iter(stacks)
            .map(|stack| self.reload(stack))
            .buffer_unordered(MANIFESTS_AT_ONCE);
        let mut rebuilt = Rebuilt::default();
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(owned) => rebuilt.stacks += usize::from(owned),
                Err(failure) if failure.transient => return Err(failure),
                Err(failure) => rebuilt.skipped.push(failure),
            }
        }
        Ok(rebuilt)
    }

    /// Makes a saved version the stack's state again, and notes in the history who did that.
    pub async fn restore_version(
        &self,
        stack: &StackRef,
        version: &str,
        actor: &str,
    ) -> Result<(), Failure> {
        let missing = || {
            let message =
                format!("{stack} has no version {version}: see `tfleet state list {stack}`");
            Failure::permanent(Reason::NotFound, message)
        };
        let old = self.site.files(stack)?.read_version(version).await?.ok_or_else(missing)?;
        self.restore_state(stack, &State::parse(old)?).await?;
        let entry =
            AuditEntry::new(actor, AuditAction::RestoreState, [Scope::Stack(stack.clone())]);
        let entry = AuditEntry { detail: Some(format!("version {version}")), ..entry };
        Ok(self.ledger.add_to_history(&entry).await?)
    }

    /// Makes an earlier state the stack's state again, having saved the current one as a version.
    async fn restore_state(&self, stack: &StackRef, old: &State) -> Result<(), Failure> {
        let deadline = Instant::now() + self.site.settings.lock_patience;
        loop {
            match self.with_lock(stack, Some(old)).await {
                Ok(()) => return Ok(()),
                Err(Halt::Waiting(_)) if Instant::now() < deadline => {
                    tokio::time::sleep(self.site.settings.lock_poll).await
                }
                Err(Halt::Failed(failure)) => return Err(failure),
                Err(halt) => {
                    return Err(Failure::transient(Reason::StateLocked, halt.verdict().message));
                }
            }
        }
    }

    /// Saves the states that exist only on this machine's disk. Locking a stack does that.
    pub(super) async fn push_unsaved(&self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for stack in self.site.spool.stacks() {
            // The folder may be shared with a fleet that has other accounts or another bucket.
            let is_ours = self
                .site
                .files(&stack)
                .is_ok_and(|files| matches!(self.site.spool.find(&files), Ok(Some(_))));
            if is_ours && let Err(Halt::Failed(failure)) = self.with_lock(&stack, None).await {
                outcome = Err(failure);
            }
        }
        outcome
    }

    /// Reloads a stack that the ledger may know under its account's former name. That has to be
    /// done before the run, while the manifest's entries still have that name.
    pub(super) async fn reload_if_renamed(
        &self,
        stack: &StackRef,
        desired: &Desired,
    ) -> Result<(), Failure> {
        let known = self.ledger.look_up(&Vec::from_iter(desired.keys().cloned())).await?;
        let mut stacks = known.resources.values().flat_map(|resource| &resource.holders);
        if stacks.any(|it| it.stack == stack.stack && !self.site.accounts.contains_key(&it.account))
        {
            self.reload(stack.clone()).await?;
        }
        Ok(())
    }

    async fn reload(&self, stack: StackRef) -> Result<bool, Failure> {
        let manifest = self.site.manifest(&stack).await?;
        let Some(manifest) = manifest.filter(|manifest| manifest.owner == Owner::Fleet) else {
            return Ok(false);
        };
        let (with_objects, unsettled) = (manifest.lingering(), !manifest.is_settled());
        let entries = manifest.declared().into_owned();
        let saved = Saved { entries, with_objects, unsettled, wake_at: manifest.wake_at };
        self.ledger.restore(&stack, &saved, &self.site.accounts).await?;
        Ok(true)
    }

    /// Takes the lease and the lock, writes `replacement` if there is one, and gives both back.
    async fn with_lock(&self, stack: &StackRef, replacement: Option<&State>) -> Result<(), Halt> {
        let (run, requested) = (RunId::from(uuid::Uuid::now_v7()), Instant::now());
        let locked = self.ledger.lock(stack, run.clone(), self.site.settings.lease).await?;
        let (lease, unsaved_for) =
            locked.ok_or_else(|| Halt::Waiting(format!("{stack} is being run")))?;
        let keeper = Keeper::start(self.ledger.clone(), lease, requested);

        let tenure = Tenure::Fleet { keeper: &keeper, lapsed_run: None, unsaved_for };
        let work = async {
            let interrupt = &CancellationToken::new();
            let warrant = self.site.warrant(stack, &run, tenure, interrupt)?;
            let mut custody = Custody::take(Warrant { spare: replacement, ..warrant }).await?;
            let replaced = async {
                let Some(old) = replacement else { return Ok(()) };
                custody.back_up().await?;
                custody.manifest.suspect = true;
                custody.commit().await?;
                custody.save(old.succeeding(custody.state())?).await?;
                custody.flush().await
            };
            let replaced = replaced.await;
            custody.release().await;
            replaced
        };
        let span = tracing::info_span!("run", account = %stack.account, stack = %stack.stack, %run);
        let outcome =
            keeper.hold(work).instrument(span).await.unwrap_or_else(|| Ok(tenure.check()?));
        self.ledger.unlock(keeper.lease()).await?;
        outcome
    }
}
