//! `tfleet run`: the same run, with no broker and no ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tfleet_bucket::Owner;
use tfleet_schemas::{
    AccountName, AuditAction, AuditEntry, ChangeRequest, Check, Coverage, Desired, Graph,
    HistoryEntry, Mode, Outcome, RunId, Scope, StackId, StackRef, Status, Verdict,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::halt::Halt;
use crate::run::{Assignment, Checks, Consent, Record};
use crate::tenure::Tenure;
use crate::{Failure, RunProgress, Runner, Workspace, retry};

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalOptions<'a> {
    /// Stands where a fleet's logs and results have the event's id.
    pub event_id: &'a str,
    pub dry_run: bool,
    pub prune: bool,
    pub allow_deletion: bool,
    /// The reason.
    pub override_freeze: Option<&'a str>,
    /// Report [`RunProgress::Planned`] for every plan.
    pub describe: bool,
    /// What has become of the stacks that ran before.
    pub earlier: Option<&'a BTreeMap<StackRef, Status>>,
    /// Refresh a module or retry its steps, in place of applying anything.
    pub operation: Option<Mode>,
}

impl Workspace {
    /// What each stack is to take from `proposals`. With no ledger to say where a user or a record
    /// has been, the manifests say it, so that leaving a stack still makes a run there.
    pub async fn place(
        &self,
        requests: &[ChangeRequest],
    ) -> Result<BTreeMap<StackRef, Desired>, Failure> {
        let mut stacks = BTreeMap::<StackRef, Desired>::new();
        let mut add = |stack: &StackRef, request: &ChangeRequest| {
            let entry = request.entry(stack, &request.version);
            stacks.entry(stack.clone()).or_default().insert(request.id.key(), entry);
        };
        for request in requests {
            request.placements.keys().for_each(|stack| add(stack, request));
        }

        let roaming: Vec<_> =
            requests.iter().filter(|request| request.id.stack().is_none()).collect();
        let mut candidates = Vec::new();
        for account in
            roaming.iter().map(|request| request.id.account.as_ref()).collect::<BTreeSet<_>>()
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
            let holds = |request: &&&ChangeRequest| {
                manifest
                    .resources
                    .get(&request.id.key())
                    .is_some_and(|entry| entry.resource.is_some())
            };
            roaming.iter().filter(holds).for_each(|request| add(stack, request));
        }
        Ok(stacks)
    }

    /// The path of a cycle that `proposals` would close, among themselves or with what was applied before.
    pub async fn cycle(&self, requests: &[ChangeRequest]) -> Result<Option<String>, Failure> {
        let mut graph = Graph::new(requests.iter().enumerate());
        while let Some(needed) = graph.unexplored().pop() {
            let found = self.find(&needed).await?;
            graph.learn(needed, found.as_ref().map(|(_, entry)| &entry.version.controls.needs));
        }
        Ok(graph.cycle().map(|(_, path)| path))
    }

    /// Puts in the history that someone has approved a run in advance, or overridden a freeze for it.
    pub async fn record_consent(
        &self,
        actor: &str,
        stacks: &BTreeMap<StackRef, Desired>,
        options: LocalOptions<'_>,
    ) -> Result<(), Failure> {
        let given = [
            options
                .allow_deletion
                .then_some((AuditAction::Approve, "in advance, for `tfleet run`")),
            options.override_freeze.map(|reason| (AuditAction::OverrideFreeze, reason)),
        ];
        let entry = |((action, detail), sequence): ((AuditAction, &str), u64)| {
            let deed = AuditEntry::new(actor, action, stacks.keys().cloned().map(Scope::Stack));
            let resources: BTreeSet<_> = stacks.values().flat_map(Desired::keys).cloned().collect();
            let deed = AuditEntry { detail: Some(detail.to_owned()), ..deed.about(resources) };
            HistoryEntry { at: crate::now(), sequence, deed }
        };
        let given = given.into_iter().flatten().filter(|_| !options.dry_run);
        Ok(self.bucket.archive(&given.zip(0..).map(entry).collect::<Vec<_>>()).await?)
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
        observe: &(dyn Fn(RunProgress<'_>) + Sync),
    ) -> Outcome {
        let settings = &self.site.settings;
        let (started, mut attempts) = (Instant::now(), 1);
        let operation =
            options.operation.map(|mode| Check { mode, coverage: Coverage::ALL, scheduled: false });
        loop {
            let run = RunId::from(uuid::Uuid::now_v7());
            // A stack that the files only leave is not one that they describe in full.
            let prune = options.prune && desired.values().any(|entry| entry.resource.is_some());
            let assignment = Assignment {
                stack,
                run: &run,
                tenure: Tenure::Local,
                desired,
                asked: Vec::from_iter(
                    operation.is_none().then(|| desired.keys().cloned().collect()),
                ),
                nudged: false,
                earlier: options.earlier,
                remembered: None,
                consent: Consent {
                    blanket: options.allow_deletion,
                    thawed: options.override_freeze.is_some(),
                    prune,
                    ..Consent::default()
                },
                checks: Checks(operation.iter().collect()),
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
            observe(RunProgress::Waiting(why));
            if interrupt.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                return Outcome { verdict: Halt::Interrupted.verdict(), report: record.report };
            }
        }
    }
}

fn outcome(record: Record, desired: &Desired) -> Outcome {
    let mut verdict = record.overall();
    if verdict.status == Status::Unchanged
        && !desired.is_empty()
        && desired.keys().all(|key| record.outdated.contains(key))
    {
        verdict = Verdict::newer_version_known();
    } else if verdict.status == Status::AwaitingApproval {
        verdict.plan_id = Some(tfleet_schemas::Digest::of(&record.held_plan(|_, _| true, |_| 0)));
    }
    verdict.credentials = record.credentials_of(desired.keys());
    Outcome { verdict, report: record.report }
}
