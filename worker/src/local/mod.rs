//! `tfleet run`: the same run, with no broker and no ledger.

mod dependency_order;
mod options;
mod prepare;

use std::collections::BTreeSet;
use std::sync::Arc;

use tfleet_schemas::{Desired, Digest, Mode, Outcome, PlanShape, RunId, StackRef, Status, Verdict};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::dependency_order::dependency_order;
pub use self::options::LocalOptions;
use crate::error::RunError;
use crate::guard::{Approvals, FreezeOverride};
use crate::mode::RunMode;
use crate::request::{Operation, RunProgress, RunRequest};
use crate::retry;
use crate::run::RunOutcome;
use crate::runner::Runner;

impl Runner {
    /// Runs one stack to its outcome, waiting for locks and retrying as a fleet would. With that comes
    /// the shape of its plan, if that is held or dry.
    pub async fn run_local(
        &self,
        stack: &StackRef,
        desired: &Desired,
        options: LocalOptions<'_>,
        interrupt: &CancellationToken,
        observe: &(dyn Fn(RunProgress<'_>) + Sync),
    ) -> (Outcome, Option<PlanShape>) {
        if let Some(why) = self.workspace.account(&stack.account).ok().and_then(|it| it.set_aside) {
            let report = tfleet_schemas::Report::new(uuid::Uuid::now_v7().into());
            return (
                Outcome {
                    verdict: tfleet_schemas::Verdict::set_aside(&stack.account, why),
                    report,
                },
                None,
            );
        }
        let settings = &self.workspace.settings;
        let (started, mut attempts, mut earlier) = (Instant::now(), 1, BTreeSet::new());
        loop {
            let run = RunId::from(uuid::Uuid::now_v7());
            let request = RunRequest {
                stack,
                run: &run,
                mode: RunMode::Local,
                operation: match options.operation {
                    _ if options.dry_run => Operation::DryRun,
                    Some(Mode::Refresh) => Operation::Refresh,
                    Some(_) => Operation::Retry,
                    None => Operation::Apply,
                },
                desired,
                events: Vec::from_iter(
                    options.operation.is_none().then(|| desired.keys().cloned().collect()),
                ),
                open: desired.keys().cloned().collect(),
                senders: [options.actor.to_owned()].into(),
                has_changed_dependency: false,
                awaits_repair: false,
                has_undeclared: Default::default(),
                is_partial: options.is_partial,
                earlier_results: options.earlier,
                state_version: None,
                approvals: approvals(options, desired),
                describe: options.describe,
                interrupt,
                cancelled: &CancellationToken::new(),
                log: Arc::new(|_| {}),
                observe,
            };
            let span = tracing::info_span!("run", account = %stack.account, stack = %stack.stack, %run, event = options.event_id);
            let mut outcome = self.run(&request).instrument(span.clone()).await;
            outcome.report.attempts = attempts;
            let made = outcome.made();
            outcome.add_earlier(&earlier);

            let again = match &outcome.error {
                Some(RunError::Locked(why)) if started.elapsed() < settings.lock_patience => {
                    Some((settings.lock_poll, why))
                }
                Some(RunError::Failed(failure)) => {
                    attempts += 1;
                    retry::after(failure, attempts - 1, settings)
                        .map(|delay| (delay, &failure.message))
                }
                _ => None,
            };
            let Some((delay, why)) = again else {
                let result = result(outcome, desired);
                span.in_scope(|| tracing::info!(status = %result.0.verdict.status, "run finished"));
                return result;
            };
            observe(RunProgress::Waiting(why));
            if interrupt.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                let verdict = RunError::Interrupted.verdict();
                return (Outcome { verdict, report: outcome.report }, None);
            }
            earlier.extend(made);
        }
    }
}

fn approvals(options: LocalOptions<'_>, desired: &Desired) -> Approvals {
    Approvals {
        auto_approve: options.allow_deletion,
        // Files that only take resources out of a stack do not describe that stack in full.
        prune: options.prune
            && !options.is_partial
            && desired.values().any(|entry| entry.resource.is_some()),
        freeze_override: options
            .override_freeze
            .map_or_else(FreezeOverride::default, |_| FreezeOverride::All),
        ..Approvals::default()
    }
}

fn result(outcome: RunOutcome, desired: &Desired) -> (Outcome, Option<PlanShape>) {
    let mut verdict = outcome.overall();
    let is_outdated =
        !desired.is_empty() && desired.keys().all(|key| outcome.outdated.contains(key));
    if verdict.status == Status::Unchanged && is_outdated {
        verdict = Verdict::newer_version_known();
    } else if verdict.status == Status::AwaitingApproval {
        verdict.plan_id = Some(Digest::of(&outcome.awaiting_approval(|_| true).digests));
    }
    verdict.credentials = outcome.credentials_of(desired.keys());
    let held = outcome.awaiting_approval(|_| true).digests;
    let shape = outcome.shape(&verdict, |address| held.contains_key(address));
    (Outcome { verdict, report: outcome.report }, shape)
}
