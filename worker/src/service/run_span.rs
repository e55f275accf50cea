//! A run's span in the traces of its events, and its metrics.

use std::time::Instant;

use tfleet_ledger::{Claim, Completion, Lease, Ledger, Next};
use tfleet_schemas::RunStatus;
use tfleet_telemetry::{Span, metrics};

/// Of a burst, only so many events are linked to the run.
const EVENTS_TRACED: usize = 32;

pub(super) struct RunSpan {
    pub(super) span: Span,
    family: String,
    started: Instant,
}

impl RunSpan {
    /// Each event's trace gets the wait in the queue. One trace gets the run's span, which links to
    /// the others.
    pub(super) async fn begin(
        ledger: &Ledger,
        Lease { work, run, .. }: &Lease,
        claim: &Claim,
    ) -> Self {
        let mut events: Vec<_> = claim.waiters.iter().chain(&claim.checks).collect();
        events.sort_by_key(|(_, waiter)| waiter.plan.is_some());
        let events: Vec<_> = events.into_iter().take(EVENTS_TRACED).map(|(key, _)| key).collect();
        // No trace is worth failing a run for.
        let traces = ledger.traces(&events).await.unwrap_or_default();
        let queued =
            |trace: String| Span::past("queue", Some(&trace), claim.queued_for).traceparent();
        let mut queued = traces.into_iter().flatten().filter_map(queued);

        let span = Span::consume("lease", queued.next().as_deref());
        queued.for_each(|other| span.link(&other));
        span.set("tfleet.account", &work.stack.account);
        span.set("tfleet.stack", &work.stack.stack);
        span.set("tfleet.run_id", run);
        span.set("tfleet.attempt", claim.attempts);
        Self { span, family: work.stack.stack.family().to_owned(), started: Instant::now() }
    }

    /// With no completion, the lease was lost.
    pub(super) fn end(&self, completion: Option<&Completion>) {
        let Some(Completion { next, outcome, .. }) = completion else {
            metrics::LEASES_LOST.inc();
            return self.span.fail("lease_lost");
        };
        let status = match next {
            Next::Retry { .. } => "retrying".to_owned(),
            Next::Postpone { .. } => "postponed".to_owned(),
            Next::Done => outcome.outcome.to_string(),
        };
        if *next == Next::Done && outcome.outcome == RunStatus::Failed {
            self.span.fail(outcome.reason);
        }
        self.span.set("tfleet.status", &status);
        metrics::run_ended(&self.family, &status, self.started.elapsed());
    }
}
