//! Work on a fleet's stacks that needs no terraform.

use futures::{StreamExt, stream};
use tfleet_bucket::ManagedBy;
use tfleet_ledger::{Ledger, Saved};
use tfleet_schemas::{AuditAction, AuditEntry, Reason, RunId, Scope, StackRef};
use tfleet_terraform::State;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::error::{Failure, RunError};
use crate::guard::permit_restore;
use crate::lease::LeaseGuard;
use crate::mode::RunMode;
use crate::store::{LockRequest, LockedStack};
use crate::workspace::{MANIFESTS_AT_ONCE, Workspace};

#[derive(Debug)]
pub struct Maintenance {
    workspace: Workspace,
    ledger: Ledger,
}

#[derive(Debug, Default)]
pub struct Rebuilt {
    pub stacks: usize,
    /// Manifests that cannot be read. The next run of each such stack fails too.
    pub skipped: Vec<Failure>,
}

impl Maintenance {
    pub fn new(workspace: Workspace, ledger: Ledger) -> Self {
        Self { workspace, ledger }
    }

    /// Gives the ledger what the manifests of a fleet's stacks know and it does not. It takes no
    /// lease and undoes nothing, so it is safe at any time.
    pub async fn rebuild(&self) -> Result<Rebuilt, Failure> {
        self.ledger.restore_stops(&self.workspace.bucket).await?;
        self.ledger.restore_durable(&self.workspace.bucket).await?;
        let stacks = self.workspace.stacks(None).await?;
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
        let old = self.workspace.files(stack)?.read_version(version).await?.ok_or_else(missing)?;
        self.restore_state(stack, &State::parse(old)?).await?;
        let entry =
            AuditEntry::new(actor, AuditAction::RestoreState, [Scope::Stack(stack.clone())]);
        let entry = AuditEntry { detail: Some(format!("version {version}")), ..entry };
        Ok(self.ledger.add_to_history(&entry).await?)
    }

    /// Makes an earlier state the stack's state again, having saved the current one as a version.
    async fn restore_state(&self, stack: &StackRef, old: &State) -> Result<(), Failure> {
        let deadline = Instant::now() + self.workspace.settings.lock_patience;
        loop {
            match self.with_lock(stack, Some(old)).await {
                Ok(()) => return Ok(()),
                Err(RunError::Locked(_)) if Instant::now() < deadline => {
                    tokio::time::sleep(self.workspace.settings.lock_poll).await
                }
                Err(RunError::Failed(failure)) => return Err(failure),
                Err(error) => {
                    return Err(Failure::transient(Reason::StateLocked, error.verdict().message));
                }
            }
        }
    }

    /// Saves the states that exist only on this machine's disk. Locking a stack does that.
    pub(super) async fn push_unsaved(&self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for stack in self.workspace.unsaved_states.stacks() {
            // The folder may be shared with a fleet that has other accounts or another bucket.
            let is_ours = self.workspace.files(&stack).is_ok_and(|files| {
                matches!(self.workspace.unsaved_states.find(&files), Ok(Some(_)))
            });
            if is_ours && let Err(RunError::Failed(failure)) = self.with_lock(&stack, None).await {
                outcome = Err(failure);
            }
        }
        outcome
    }

    async fn reload(&self, stack: StackRef) -> Result<bool, Failure> {
        let manifest = self.workspace.manifest(&stack).await?;
        let Some(manifest) = manifest.filter(|manifest| manifest.owner == ManagedBy::Fleet) else {
            return Ok(false);
        };
        let (with_objects, unsettled) = (manifest.with_objects(), !manifest.is_settled());
        let entries = manifest.declared().into_owned();
        let saved = Saved { entries, with_objects, unsettled, wake_at: manifest.wake_at };
        self.ledger.restore(&stack, &saved, &self.workspace.accounts).await?;
        Ok(true)
    }

    /// Takes the lease and the lock, writes `replacement` if there is one, and gives both back.
    async fn with_lock(
        &self,
        stack: &StackRef,
        replacement: Option<&State>,
    ) -> Result<(), RunError> {
        let (run, requested) = (RunId::from(uuid::Uuid::now_v7()), Instant::now());
        let locked = self.ledger.lock(stack, run.clone(), self.workspace.settings.lease).await?;
        let (lease, unsaved_for) =
            locked.ok_or_else(|| RunError::Locked(format!("{stack} is being run")))?;
        let lease_guard = LeaseGuard::start(self.ledger.clone(), lease, requested);

        let mode = RunMode::Fleet { lease_guard: &lease_guard, lapsed_run: None, unsaved_for };
        let work = async {
            let interrupt = &CancellationToken::new();
            let permitted = &permit_restore();
            let files = self.workspace.locate(stack, None, false).await?;
            let lock = self.workspace.lock_request((stack, files), &run, mode, interrupt);
            let lock = LockRequest { replacement: replacement.map(|it| (permitted, it)), ..lock };
            let mut locked = LockedStack::lock(lock).await?;
            let restored = match replacement {
                Some(old) => locked.restore(permitted, old).await,
                None => Ok(()),
            };
            locked.unlock().await;
            restored
        };
        let span = tracing::info_span!("run", account = %stack.account, stack = %stack.stack, %run);
        let outcome = lease_guard
            .hold(work)
            .instrument(span)
            .await
            .unwrap_or_else(|| Ok(mode.check_lease()?));
        self.ledger.unlock(lease_guard.lease()).await?;
        outcome
    }
}
