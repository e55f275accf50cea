//! One job: lease, run, complete, publish. The caller acknowledges it last.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::try_join_all;
use tfleet_broker::Delivery;
use tfleet_ledger::{Claim, Completion, Lease, Next, Saved, StoredResult};
use tfleet_schemas::{Job, LogLine, Mode, Work};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field};

use super::log::RunLog;
use super::run_span::RunSpan;
use super::settle::settle;
use super::{Worker, completion, request, senders};
use crate::clock::now;
use crate::error::Failure;
use crate::lease::LeaseGuard;
use crate::mode::{HOST, RunMode};
use crate::request::RunProgress;
use crate::run::RunOutcome;
use crate::store::LockedStack;

impl Worker {
    /// Whatever goes wrong here, the ledger still shows the work as open, and it is offered again.
    ///
    /// It returns when the run has ended, or has only to wait.
    pub(super) async fn handle(
        self: &Arc<Self>,
        delivery: &Delivery,
    ) -> Result<(), tfleet_broker::Error> {
        let Ok(Job { format: Job::FORMAT, work, new_account }) =
            serde_json::from_slice(delivery.body())
        else {
            tracing::warn!("message moved to tfleet.dead");
            return self
                .broker
                .dead_letter(delivery, "it is not a job that this release can read")
                .await;
        };
        let is_unknown = || self.runner().workspace.account(&work.stack.account).is_err();
        if new_account && is_unknown() {
            let _ = self.catch_up_with_accounts().await;
        }
        if new_account && is_unknown() {
            tracing::info!(account = %work.stack.account, "job left until the configuration has its account");
            return Ok(());
        }
        let lease = Lease { work, run: uuid::Uuid::now_v7().into(), ttl: self.settings.lease };
        let Work { stack, .. } = &lease.work;
        let span = tracing::info_span!(
            "run", account = %stack.account, stack = %stack.stack, run = %lease.run, event = field::Empty
        );
        let (worker, slot) = (self.clone(), CancellationToken::new());
        let is_free = slot.clone();
        let work = async move {
            let _frees_slot = slot.drop_guard_ref();
            // The run's lease then lapses, and the ledger counts the attempt.
            if AssertUnwindSafe(worker.work(lease, &slot)).catch_unwind().await.is_err() {
                tracing::error!("a run crashed");
            }
        };
        self.runs.spawn(work.instrument(span));
        is_free.cancelled().await;
        Ok(())
    }

    /// Cancelling `slot` lets the slot take its next job.
    async fn work(&self, lease: Lease, slot: &CancellationToken) {
        let Some((mut claim, lease_guard, stops)) = self.claim(lease).await else { return };
        request::clear_rejections(&mut claim);
        senders::inherit_from_ledger(&mut claim);
        if let Some(first) = claim.waiters.values().min_by_key(|waiter| waiter.plan.is_some()) {
            Span::current().record("event", first.event_id.as_str());
        }

        let log = RunLog::new(&self.ledger, lease_guard.lease().clone());
        log.write(first_line(lease_guard.lease(), &claim));
        let run_span = RunSpan::begin(&self.ledger, lease_guard.lease(), &claim).await;

        let completed = async {
            let (work, interrupt) = (&lease_guard.lease().work, self.interrupt.child_token());
            // The next run can look a built-in kind's objects up in AWS, but not a module's.
            let grace =
                work.stack.module().map(|_| self.runner().terraform_settings.interrupt_grace);
            let run = self.run(&mut claim, &lease_guard, stops, [&interrupt, slot], &log);
            let outcome =
                lease_guard.hold_gently(run, &interrupt, grace.unwrap_or_default()).await?;
            if let Err(error) = settle(&self.ledger, lease_guard.lease(), &claim, &outcome).await {
                tracing::warn!(%error, "what this run has applied shows as pending until the next");
            }
            let completion = completion::complete(work, &claim, outcome, &self.settings, now());
            Some((self.store(&lease_guard, &completion).await?, completion))
        };
        let completed = run_span.span.around(completed).await;
        let lease = lease_guard.lease().clone();
        drop(lease_guard);
        run_span.end(completed.as_ref().map(|(_, completion)| completion));
        match &completed {
            Some((results, completion)) => {
                trace(completion);
                log.write(last_line(completion));
                if let Err(error) = run_span.span.around(self.publish(results)).await {
                    tracing::warn!(%error, "results are left for the dispatcher to send");
                }
            }
            None => {
                tracing::error!("lease lost");
                log.write("the lease was lost, and another run takes over");
                if let Err(error) = self.ledger.lose_run(&lease).await {
                    tracing::warn!(%error, "a dispatcher has to note that the run is lost");
                }
            }
        }
        let is_quiet = completed.is_some_and(|(_, completion)| completion.quiet);
        if let Err(error) = log.close((!is_quiet).then_some(&self.runner().workspace.bucket)).await
        {
            tracing::warn!(%error, "cannot save the run's log");
        }
    }

    /// Keeps the job while Redis is unreachable. `None` means that the job is not this worker's to run.
    ///
    /// Redis may have been emptied or rewound unnoticed, so the bucket's stops are restored first.
    /// With the claim comes whether that worked.
    async fn claim(&self, lease: Lease) -> Option<(Claim, LeaseGuard, Result<(), Failure>)> {
        loop {
            let claimed = async {
                let stops = match self.ledger.restore_stops(&self.runner().workspace.bucket).await {
                    Err(tfleet_ledger::Error::Bucket(error)) => Err(error.into()),
                    restored => Ok(restored?),
                };
                let requested = Instant::now();
                Ok::<_, tfleet_ledger::Error>((self.ledger.claim(&lease).await?, requested, stops))
            };
            match claimed.await {
                Ok((claim, requested, stops)) => {
                    return Some((
                        claim?,
                        LeaseGuard::start(self.ledger.clone(), lease, requested),
                        stops,
                    ));
                }
                Err(error) => tracing::warn!(%error, "cannot take the lease; trying again"),
            }
            if !self.wait_to_retry().await {
                return None;
            }
        }
    }

    async fn run(
        &self,
        claim: &mut Claim,
        lease_guard: &LeaseGuard,
        stops: Result<(), Failure>,
        [interrupt, slot]: [&CancellationToken; 2],
        log: &RunLog<'_>,
    ) -> RunOutcome {
        let Lease { work, run, .. } = lease_guard.lease();
        let stops = stops.and(self.catch_up_with_accounts().await);
        let runner = self.runner();
        // The manifest has these under the account's present name, and the ledger learns them from it.
        let own = work.stack.account.as_str();
        claim.desired.retain(|key, _| key.account().is_none_or(|name| name == own));
        // If the manifest cannot be read, the run fails on that too.
        if senders::need_manifest(claim)
            && let Ok(Some(manifest)) = runner.workspace.manifest(&work.stack).await
        {
            senders::inherit_from_manifest(claim, &manifest);
        }
        let cancelled = &CancellationToken::new();
        let observe = |progress: RunProgress<'_>| {
            if let RunProgress::Propagating = progress {
                slot.cancel();
            }
        };
        let request =
            request::build(claim, lease_guard, interrupt, cancelled, log.for_terraform(), &observe);
        let yield_slot = async {
            slot.cancelled().await;
            if let Err(error) = self.ledger.yield_slot(lease_guard.lease()).await {
                tracing::warn!(%error, "the run counts against its account's limit while it waits");
            }
            std::future::pending().await
        };
        let (settings, is_dry_run) = (&self.settings, request.operation.is_dry_run());
        if let Some(error) = request::skip_reason(claim, settings) {
            self.clean_up(lease_guard.lease(), request.mode).await;
            return RunOutcome::stopped(run.clone(), is_dry_run, error);
        }
        // What an event has stored besides its resources is in the bucket before they are.
        if let Err(failure) = stops.and(self.save_durable().await) {
            return RunOutcome::stopped(run.clone(), is_dry_run, failure.into());
        }

        // An approval or an override is in the bucket's history before the change is made.
        if request.approvals.lets_more_through()
            && let Err(error) = self.archive_history().await
        {
            tracing::warn!(%error, "the history is only in the ledger so far");
        }
        let cancel = || [cancelled, interrupt].into_iter().for_each(CancellationToken::cancel);
        let outcome = tokio::select! {
            outcome = runner.run(&request) => outcome,
            never = yield_slot => never,
            never = log.relay(settings.relay, cancel) => never,
        };

        // The ledger learns whatever the manifest knew better.
        if let Some(manifest) = outcome.manifest.as_ref().filter(|_| !is_dry_run) {
            let declared = manifest.declared();
            let with_objects = manifest.with_objects();
            let differing = declared.iter().filter(|(key, entry)| match claim.desired.get(key) {
                Some(known) => known != *entry,
                // A ledger that remembers the stack has dropped such a tombstone on purpose.
                None => {
                    entry.resource.is_some() || with_objects.contains(key) || claim.state.is_none()
                }
            });
            let entries = differing.map(|(key, entry)| (key.clone(), entry.clone())).collect();
            let saved = Saved { entries, with_objects, ..Saved::default() };
            if !saved.entries.is_empty()
                && let Err(error) =
                    self.ledger.restore(&work.stack, &saved, &runner.workspace.accounts).await
            {
                tracing::warn!(%error, "cannot bring the ledger up to date");
            }
        }
        outcome
    }

    /// Clears the lock that a lost run may have left.
    async fn clean_up(&self, Lease { work, run, .. }: &Lease, mode: RunMode<'_>) {
        let runner = self.runner();
        if work.dry_run.is_none()
            && let Ok(files) = runner.workspace.locate(&work.stack, None, false).await
            && let lock =
                runner.workspace.lock_request((&work.stack, files), run, mode, &self.interrupt)
            && let Ok(stack) = LockedStack::lock(lock).await
        {
            stack.unlock().await;
        }
    }

    /// Stores a completion, trying again for as long as the lease lasts.
    async fn store(
        &self,
        lease_guard: &LeaseGuard,
        completion: &Completion,
    ) -> Option<Vec<StoredResult>> {
        loop {
            match self.ledger.complete(lease_guard.lease(), completion).await {
                Ok(results) => return results,
                Err(error) => tracing::warn!(%error, "cannot store the result; trying again"),
            }
            lease_guard.hold(tokio::time::sleep(lease_guard.lease().ttl / 16)).await?;
        }
    }

    async fn publish(
        &self,
        results: &[StoredResult],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        for batch in results.chunks(StoredResult::BATCH) {
            let mut replies = self.ledger.outgoing_replies(batch).await?;
            let _spans: Vec<_> =
                replies.iter_mut().map(|it| tfleet_telemetry::Span::reply(&mut it.reply)).collect();
            try_join_all(replies.iter().map(|it| self.broker.publish_reply(&it.reply, &it.to)))
                .await?;
            self.ledger.mark_sent(batch).await?;
        }
        Ok(())
    }
}

fn first_line(Lease { work, run, .. }: &Lease, claim: &Claim) -> String {
    const EVENTS_NAMED: usize = 5;
    let events = claim.waiters.values().map(|waiter| waiter.event_id.as_str());
    let cause = match (request::check_mode(claim), claim.waiters.len()) {
        (Some(Mode::Report), _) => "to report drift".to_owned(),
        (Some(Mode::Repair), _) => "to repair drift".to_owned(),
        (Some(Mode::Refresh), _) => "to refresh the state".to_owned(),
        (Some(Mode::Retry), _) => "to retry what failed".to_owned(),
        (None, 0) if claim.dependency_changed => "because a dependency has changed".to_owned(),
        (None, 0) => "for a timer".to_owned(),
        (None, 1..=EVENTS_NAMED) => format!("for {}", events.collect::<Vec<_>>().join(", ")),
        (None, count) => format!("for {count} events"),
    };
    let heading = LogLine::heading(run, &work.stack);
    format!("{heading}, attempt {}, on {}, {cause}", claim.attempts, *HOST)
}

fn last_line(Completion { next, outcome, .. }: &Completion) -> String {
    match next {
        Next::Retry { note, .. } => format!("failed, and will be tried again: {note}"),
        Next::Postpone { note, .. } => format!("stopped: {note}"),
        Next::Done => format!("{}: {}", outcome.outcome, outcome.message),
    }
}

fn trace(Completion { next, outcome, report, results, .. }: &Completion) {
    match next {
        Next::Retry { delay, note, .. } => {
            tracing::warn!(?delay, cause = note, "run failed; trying again")
        }
        Next::Postpone { note, .. } => tracing::info!(cause = note, "run postponed"),
        Next::Done => tracing::info!(
            status = %outcome.outcome,
            reason = %outcome.reason,
            changes = %report.changes,
            events = results.len(),
            duration_ms = report.duration_ms,
            "run finished"
        ),
    }
}
