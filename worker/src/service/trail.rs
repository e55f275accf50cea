//! A run's place in the traces of its events, and in the metrics.

use std::time::Instant;

use tfleet_ledger::{Claim, Completion, Lease, Ledger, Next};
use tfleet_schemas::Status;
use tfleet_telemetry::{Span, metrics};

/// Of a burst, only so many events are linked to the run.
const EVENTS_TRACED: usize = 32;

pub(super) struct Trail {
    pub(super) span: Span,
    family: String,
    started: Instant,
}

impl Trail {
    /// Each event's trace gets the wait in the queue. One gets the run, and the run links to the rest.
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

    /// With no conclusion, the lease was lost.
    pub(super) fn end(&self, conclusion: Option<&Completion>) {
        let Some(Completion { next, verdict, drift, answers, .. }) = conclusion else {
            metrics::LEASES_LOST.inc();
            return self.span.fail("lease_lost");
        };
        let checked = drift.as_ref().map(|checked| &checked.verdict);
        let verdict = verdict.as_ref().or(checked).or(answers.first().map(|(.., verdict)| verdict));
        let status = match next {
            Next::Retry { .. } => "retrying".to_owned(),
            Next::Postpone { .. } => "postponed".to_owned(),
            Next::Done => verdict.map_or(Status::Unchanged, |verdict| verdict.status).to_string(),
        };
        if let Some(failed) = verdict.filter(|verdict| verdict.status == Status::Failed) {
            self.span.fail(failed.reason);
        }
        self.span.set("tfleet.status", &status);
        metrics::run_ended(&self.family, &status, self.started.elapsed());
    }
}
