//! `tfleet run`: the same run, with no broker and no ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tfleet_bucket::Owner;
use tfleet_schemas::{
    AccountName, Act, Deed, Desired, HistoryEntry, Outcome, Proposal, Resource, RunId, Scope,
    StackId, StackRef, Status, Verdict,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::halt::Halt;
use crate::run::{Assignment, Checks, Consent, Record};
use crate::tenure::Tenure;
use crate::{Failure, Runner, Site, Step, retry};

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalOptions<'a> {
    /// Stands where a fleet's logs and results have the event's id.
    pub event_id: &'a str,
    pub dry_run: bool,
    pub prune: bool,
    pub allow_deletion: bool,
    /// The reason.
    pub override_freeze: Option<&'a str>,
    /// Report [`Step::Planned`] for every plan.
    pub describe: bool,
}

impl Site {
    /// What each stack is to take from `proposals`. With no ledger to say where a user or a record
    /// has been, the manifests say it, so that leaving a stack still makes a run there.
    pub async fn place(
        &self,
        proposals: &[Proposal],
    ) -> Result<BTreeMap<StackRef, Desired>, Failure> {
        let mut stacks = BTreeMap::<StackRef, Desired>::new();
        let mut add = |stack: &StackRef, proposal: &Proposal| {
            let entry = proposal.entry(stack, &proposal.version);
            stacks.entry(stack.clone()).or_default().insert(proposal.id.key(), entry);
        };
        for proposal in proposals {
            proposal.placements.keys().for_each(|stack| add(stack, proposal));
        }

        let roaming: Vec<_> =
            proposals.iter().filter(|proposal| proposal.id.home().is_none()).collect();
        let mut candidates = Vec::new();
        for account in
            roaming.iter().map(|proposal| proposal.id.account.as_ref()).collect::<BTreeSet<_>>()
        {
            let iam = |account: &AccountName| StackRef {
                account: account.clone(),
                stack: StackId::iam(),
            };
            match account {
                Some(_) => candidates.extend(self.stacks(account).await?),
                None => candidates.extend(self.accounts.keys().map(iam)),
            }
        }
        for (stack, manifest) in
            self.manifests(candidates).await?.iter().filter(|(_, it)| it.owner == Owner::Local)
        {
            let holds = |proposal: &&&Proposal| {
                manifest
                    .resources
                    .get(&proposal.id.key())
                    .is_some_and(|entry| entry.resource.is_some())
            };
            roaming.iter().filter(holds).for_each(|proposal| add(stack, proposal));
        }
        Ok(stacks)
    }

    /// Puts in the history that someone has approved a run in advance, or overridden a freeze for it.
    pub async fn record_consent(
        &self,
        actor: &str,
        stacks: &BTreeMap<StackRef, Desired>,
        options: LocalOptions<'_>,
    ) -> Result<(), Failure> {
        let given = [
            options.allow_deletion.then_some((Act::Approve, "in advance, for `tfleet run`")),
            options.override_freeze.map(|reason| (Act::OverrideFreeze, reason)),
        ];
        let entry = |((action, detail), sequence): ((Act, &str), u64)| {
            let deed = Deed::new(actor, action, stacks.keys().cloned().map(Scope::Stack));
            let resources: BTreeSet<_> = stacks.values().flat_map(Desired::keys).cloned().collect();
            let deed = Deed { detail: Some(detail.to_owned()), ..deed.about(resources) };
            HistoryEntry { at: crate::now(), sequence, deed }
        };
        let given = given.into_iter().flatten().filter(|_| !options.dry_run);
        Ok(self.bucket.archive(&given.zip(0..).map(entry).collect::<Vec<_>>()).await?)
    }
}

/// Puts stacks in groups that can run side by side, each zone before those that delegate to it.
pub fn waves(mut stacks: BTreeMap<StackRef, Desired>) -> Vec<BTreeMap<StackRef, Desired>> {
    fn resources(desired: &Desired) -> impl Iterator<Item = &Resource> {
        desired.values().filter_map(|entry| entry.resource.as_ref())
    }
    let mut waves = Vec::new();
    while !stacks.is_empty() {
        let coming: BTreeSet<_> =
            stacks.values().flat_map(resources).filter_map(Resource::leads).collect();
        let (later, ready): (_, BTreeMap<_, _>) = stacks.into_iter().partition(|(_, desired)| {
            resources(desired).flat_map(Resource::follows).any(|zone| coming.contains(&zone))
        });
        // Zones that follow each other in a circle have no right order.
        let (wave, rest) = if ready.is_empty() { (later, ready) } else { (ready, later) };
        waves.push(wave);
        stacks = rest;
    }
    waves
}

impl Runner {
    /// Runs one stack to its outcome, waiting for locks and retrying as a fleet would.
    pub async fn run_local(
        &self,
        stack: &StackRef,
        desired: &Desired,
        options: LocalOptions<'_>,
        interrupt: &CancellationToken,
        observe: &(dyn Fn(Step<'_>) + Sync),
    ) -> Outcome {
        let settings = &self.site.settings;
        let (started, mut attempts) = (Instant::now(), 1);
        loop {
            let run = RunId::from(uuid::Uuid::now_v7());
            // A stack that the files only leave is not one that they describe in full.
            let prune = options.prune && desired.values().any(|entry| entry.resource.is_some());
            let assignment = Assignment {
                stack,
                run: &run,
                tenure: Tenure::Local,
                desired,
                asked: vec![desired.keys().cloned().collect()],
                nudged: false,
                remembered: None,
                consent: Consent {
                    blanket: options.allow_deletion,
                    thawed: options.override_freeze.is_some(),
                    prune,
                    ..Consent::default()
                },
                checks: Checks::default(),
                dry_run: options.dry_run,
                describe: options.describe,
                interrupt,
                cancelled: &CancellationToken::new(),
                log: Arc::new(|_| {}),
                observe,
            };
            let span = tracing::info_span!("run", account = %stack.account, stack = %stack.stack, %run, event = options.event_id);
            let mut record = self.run(&assignment).instrument(span.clone()).await;
            record.report.attempts = attempts;

            let again: Option<(Duration, &str)> = match &record.halt {
                Some(Halt::Waiting(why)) if started.elapsed() < settings.lock_patience => {
                    Some((settings.lock_poll, why))
                }
                Some(Halt::Failed(failure)) => {
                    let delay = retry::after(failure, attempts, settings);
                    attempts += 1;
                    delay.map(|delay| (delay, failure.message.as_str()))
                }
                _ => None,
            };
            let Some((delay, why)) = again else {
                let outcome = outcome(record, desired);
                span.in_scope(|| tracing::info!(status = %outcome.verdict.status, "run finished"));
                return outcome;
            };
            observe(Step::Waiting(why));
            if interrupt.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                return Outcome { verdict: Halt::Interrupted.verdict(), report: record.report };
            }
        }
    }
}

fn outcome(record: Record, desired: &Desired) -> Outcome {
    let mut verdict = record.overall();
    if verdict.status == Status::Unchanged
        && desired.keys().all(|key| record.outdated.contains(key))
    {
        verdict = Verdict::newer_version_known();
    } else if verdict.status == Status::AwaitingApproval {
        verdict.plan_id = Some(tfleet_schemas::Digest::of(&record.held_plan(|_, _| true, |_| 0)));
    }
    verdict.credentials = record.credentials_of(desired.keys());
    Outcome { verdict, report: record.report }
}
