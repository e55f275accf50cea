//! `tfleet run`: the same run, with no broker and no ledger.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_bucket::Owner;
use tfleet_schemas::{Desired, Outcome, Proposal, RunId, StackId, StackRef, Status, Verdict};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::halt::Halt;
use crate::run::{Assignment, Consent, Record};
use crate::tenure::Tenure;
use crate::{Failure, Runner, Site, Step, retry};

const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalOptions<'a> {
    /// Stands where a fleet's logs and results have the event's id.
    pub event_id: &'a str,
    pub dry_run: bool,
    pub prune: bool,
    pub allow_deletion: bool,
    /// Report [`Step::Planned`] for every plan.
    pub describe: bool,
}

impl Site {
    /// What each stack is to take from `proposals`. With no ledger to say where a user has been,
    /// the manifests say it, so that leaving an account still makes a run there.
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
        let accounts = self.accounts.keys().filter(|_| !roaming.is_empty());
        let read = accounts.map(|account| async move {
            let stack = StackRef { account: account.clone(), stack: StackId::iam() };
            let manifest = self.files(&stack)?.read_manifest().await?;
            Ok::<_, Failure>(manifest.map(|manifest| (stack, manifest.value)))
        });
        let manifests: Vec<_> =
            stream::iter(read).buffer_unordered(MANIFESTS_AT_ONCE).try_collect().await?;
        for (stack, manifest) in
            manifests.iter().flatten().filter(|(_, manifest)| manifest.owner == Owner::Local)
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
                asked: Vec::new(),
                remembered: None,
                consent: Consent { blanket: options.allow_deletion, prune, ..Consent::default() },
                dry_run: options.dry_run,
                describe: options.describe,
                interrupt,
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
        verdict.plan_id = Some(tfleet_schemas::Digest::of(&record.held_plan(|_| true, |_| 0)));
    }
    Outcome { verdict, report: record.report }
}
