//! One job: lease, run, conclude, publish. The caller acknowledges it last.

use futures::future::try_join_all;
use tfleet_broker::Delivery;
use tfleet_ledger::{Claim, Completion, Lease, Next, Saved, StoredResult};
use tfleet_schemas::{Job, LogLine, Mode, Work};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field};

use super::log::RunLog;
use super::trail::Trail;
use super::{Keeper, Worker, conclusion, orders};
use crate::custody::Custody;
use crate::run::{Assignment, Record};
use crate::tenure::{HOST, Tenure};

impl Worker {
    /// Whatever goes wrong here, the ledger still shows the work as open, and it is offered again.
    pub(super) async fn handle(&self, delivery: &Delivery) -> Result<(), tfleet_broker::Error> {
        let Ok(Job { format: Job::FORMAT, work, new_account }) =
            serde_json::from_slice(delivery.body())
        else {
            tracing::warn!("message moved to tfleet.dead");
            return self.broker.bury(delivery, "it is not a job that this release can read").await;
        };
        if new_account && self.runner().site.account(&work.stack.account).is_err() {
            tracing::info!(account = %work.stack.account, "job left until the configuration has its account");
            return Ok(());
        }
        let lease = Lease { work, run: uuid::Uuid::now_v7().into(), ttl: self.settings.lease };
        let Work { stack, .. } = &lease.work;
        let span = tracing::info_span!(
            "run", account = %stack.account, stack = %stack.stack, run = %lease.run, event = field::Empty
        );
        self.work(lease).instrument(span).await;
        Ok(())
    }

    async fn work(&self, lease: Lease) {
        let Some((mut claim, keeper)) = self.claim(lease).await else { return };
        orders::forgive(&mut claim);
        if let Some(first) = claim.waiters.values().min_by_key(|waiter| waiter.plan.is_some()) {
            Span::current().record("event", first.event_id.as_str());
        }

        let log = RunLog::new(&self.ledger, keeper.lease().clone());
        log.say(opening(keeper.lease(), &claim));
        let trail = Trail::begin(&self.ledger, keeper.lease(), &claim).await;

        let concluded = async {
            let record = keeper.hold(self.run(&claim, &keeper, &log)).await?;
            let stack = &keeper.lease().work.stack;
            let settings = &self.settings;
            let conclusion = conclusion::complete(stack, &claim, record, settings, crate::now());
            Some((self.store(&keeper, &conclusion).await?, conclusion))
        };
        let concluded = trail.span.around(concluded).await;
        drop(keeper);
        trail.end(concluded.as_ref().map(|(_, conclusion)| conclusion));
        match &concluded {
            Some((answers, conclusion)) => {
                trace(conclusion);
                log.say(closing(conclusion));
                if let Err(error) = trail.span.around(self.publish(answers)).await {
                    tracing::warn!(%error, "results are left for the dispatcher to send");
                }
            }
            None => {
                tracing::error!("lease lost");
                log.say("the lease was lost, and another run takes over");
            }
        }
        let is_quiet = concluded.is_some_and(|(_, conclusion)| conclusion.quiet);
        if let Err(error) = log.close((!is_quiet).then_some(&self.runner().site.bucket)).await {
            tracing::warn!(%error, "cannot save the run's log");
        }
    }

    /// Waits for Redis with the job in hand. `None` means that the job is not this worker's to run.
    async fn claim(&self, lease: Lease) -> Option<(Claim, Keeper)> {
        loop {
            let requested = Instant::now();
            match self.ledger.claim(&lease).await {
                Ok(claim) => {
                    return Some((claim?, Keeper::start(self.ledger.clone(), lease, requested)));
                }
                Err(error @ tfleet_ledger::Error::Unreadable(_)) => {
                    tracing::error!(%error, "the job is left for another worker");
                    return None;
                }
                Err(error) => tracing::warn!(%error, "cannot take the lease; trying again"),
            }
            if !self.pause().await {
                return None;
            }
        }
    }

    async fn run(&self, claim: &Claim, keeper: &Keeper, log: &RunLog<'_>) -> Record {
        let Lease { work, run, .. } = keeper.lease();
        let (settings, checks) = (&self.settings, orders::checks(claim));
        let runner = self.runner();
        let dry_run = work.dry_run.is_some() || checks.mode() == Some(Mode::Report);
        let tenure = Tenure::Fleet {
            keeper,
            lapsed_run: claim.lapsed_run.as_ref(),
            unsaved_for: claim.unsaved_for,
        };
        if let Some(halt) = orders::excuse(claim, settings) {
            self.clear_up(keeper.lease(), tenure).await;
            return Record { halt: Some(halt), ..Record::new(run.clone(), dry_run) };
        }

        let consent = orders::consent(claim);
        // Who allowed it is on record before it is done.
        if (consent.thawed || !(consent.approved.is_empty() && consent.urgent.is_empty()))
            && let Err(error) = self.archive_history().await
        {
            tracing::warn!(%error, "the history is only in the ledger so far");
        }
        let (interrupt, cancelled) = (&self.interrupt.child_token(), &CancellationToken::new());
        let assignment = Assignment {
            stack: &work.stack,
            run,
            tenure,
            desired: &claim.desired,
            asked: orders::asked(claim),
            nudged: claim.nudged,
            earlier: None,
            remembered: claim.state.as_ref(),
            consent,
            checks,
            dry_run,
            describe: false,
            interrupt,
            cancelled,
            log: log.for_terraform(),
            observe: &|_| {},
        };
        let cancel = || [cancelled, interrupt].into_iter().for_each(CancellationToken::cancel);
        let record = tokio::select! {
            record = runner.run(&assignment) => record,
            never = log.relay(settings.relay, cancel) => never,
        };

        // The ledger learns whatever the manifest knew better.
        if let Some(manifest) = record.manifest.as_ref().filter(|_| !dry_run) {
            let declared = manifest.declared();
            let news = declared.iter().filter(|(key, entry)| claim.desired.get(key) != Some(entry));
            let entries = news.map(|(key, entry)| (key.clone(), entry.clone())).collect();
            let saved = Saved { entries, lingering: manifest.lingering(), ..Saved::default() };
            if !saved.entries.is_empty()
                && let Err(error) = self.ledger.restore(&work.stack, &saved).await
            {
                tracing::warn!(%error, "cannot bring the ledger up to date");
            }
        }
        record
    }

    /// Clears the lock that a dead run may have left.
    async fn clear_up(&self, Lease { work, run, .. }: &Lease, tenure: Tenure<'_>) {
        let runner = self.runner();
        if work.dry_run.is_none()
            && let Ok(warrant) = runner.site.warrant(&work.stack, run, tenure, &self.interrupt)
            && let Ok(custody) = Custody::take(warrant).await
        {
            custody.release().await;
        }
    }

    /// Stores a conclusion, trying for as long as the lease may hold.
    async fn store(&self, keeper: &Keeper, conclusion: &Completion) -> Option<Vec<StoredResult>> {
        loop {
            match self.ledger.complete(keeper.lease(), conclusion).await {
                Ok(answers) => return answers,
                Err(error) => tracing::warn!(%error, "cannot store the result; trying again"),
            }
            keeper.hold(tokio::time::sleep(keeper.lease().ttl / 16)).await?;
        }
    }

    async fn publish(
        &self,
        answers: &[StoredResult],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        for batch in answers.chunks(StoredResult::BATCH) {
            let mut letters = self.ledger.outgoing_replies(batch).await?;
            let _spans: Vec<_> =
                letters.iter_mut().map(|it| tfleet_telemetry::Span::reply(&mut it.reply)).collect();
            try_join_all(
                letters.iter().map(|letter| self.broker.announce(&letter.reply, &letter.to)),
            )
            .await?;
            self.ledger.mark_sent(batch).await?;
        }
        Ok(())
    }
}

fn opening(Lease { work, run, .. }: &Lease, claim: &Claim) -> String {
    const EVENTS_NAMED: usize = 5;
    let events = claim.waiters.values().map(|waiter| waiter.event_id.as_str());
    let cause = match (orders::checks(claim).mode(), claim.waiters.len()) {
        (Some(Mode::Report), _) => "to report drift".to_owned(),
        (Some(Mode::Repair), _) => "to repair drift".to_owned(),
        (Some(Mode::Refresh), _) => "to refresh the state".to_owned(),
        (Some(Mode::Steps), _) => "to retry its steps".to_owned(),
        (None, 0) if claim.nudged => "for news of what it needs".to_owned(),
        (None, 0) => "for a timer".to_owned(),
        (None, 1..=EVENTS_NAMED) => format!("for {}", events.collect::<Vec<_>>().join(", ")),
        (None, count) => format!("for {count} events"),
    };
    let heading = LogLine::heading(run, &work.stack);
    format!("{heading}, attempt {}, on {}, {cause}", claim.attempts, *HOST)
}

fn closing(Completion { next, verdict, drift, .. }: &Completion) -> String {
    let verdict = verdict.as_ref().or(drift.as_ref().map(|checked| &checked.verdict));
    match (next, verdict) {
        (Next::Retry { note, .. }, _) => format!("failed, and will be tried again: {note}"),
        (Next::Postpone { note, .. }, _) => format!("stopped: {note}"),
        (Next::Done, Some(verdict)) => format!("{}: {}", verdict.status, verdict.message),
        (Next::Done, None) => "done".to_owned(),
    }
}

fn trace(Completion { next, verdict, report, answers, .. }: &Completion) {
    match (next, verdict) {
        (Next::Retry { delay, note, .. }, _) => {
            tracing::warn!(?delay, cause = note, "run failed; trying again")
        }
        (Next::Postpone { note, .. }, _) => tracing::info!(cause = note, "run postponed"),
        (Next::Done, verdict) => tracing::info!(
            status = verdict.as_ref().map(|verdict| field::display(verdict.status)),
            reason = verdict.as_ref().map(|verdict| field::display(verdict.reason)),
            changes = %report.changes,
            events = answers.len(),
            duration_ms = report.duration_ms,
            "run finished"
        ),
    }
}
