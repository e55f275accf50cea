//! Publishes jobs for due work, fires timers, and recovers jobs and results that a crash dropped.

use futures::future::try_join_all;
use tfleet_broker::Queue;
use tfleet_ledger::StoredResult;
use tfleet_schemas::{AccountName, Drift, Job, Work};
use tfleet_telemetry::{Span, metrics};

use super::{Dispatcher, Error};
use crate::clock::now;
use crate::drift::Schedules;

impl Dispatcher {
    pub(crate) async fn schedule(&self) {
        let (tick, mut pause) = (self.settings.tick, self.settings.tick);
        loop {
            // A short run frees its account's slot well within a tick.
            pause = match self.dispatch().await {
                Ok(0) => tick.min(pause * 2),
                Ok(_) => tick / 10,
                Err(error) => {
                    tracing::warn!(%error, "cannot publish jobs; trying again");
                    self.settings.sweep
                }
            };
            // Wait for a new event or for the next tick, whichever comes first.
            let _ = tokio::time::timeout(pause, self.stored.notified()).await;
        }
    }

    /// The sweeps run concurrently, so that sending many results does not delay leases and timers.
    pub(crate) async fn sweep(&self) {
        let drift = |_| async {
            while let Err(error) = self.ledger.reset_drift_timers().await {
                tracing::warn!(%error, "cannot set the drift timers; trying again");
                tokio::time::sleep(self.settings.sweep).await;
            }
            self.repeat(|| self.fire_drift_timers()).await;
        };
        // New rules may set aside an account that a rollout waits for.
        let rollouts = |_| async {
            while self.advance_rollouts(true).await.is_err() {
                tokio::time::sleep(self.settings.sweep).await;
            }
            self.repeat(|| self.advance_rollouts(false)).await;
        };
        tokio::join!(
            self.repeat(|| self.sweep_once()),
            self.repeat(|| self.send_unsent()),
            self.restart_on_reload(rollouts),
            self.restart_on_reload(drift),
            self.restart_on_reload(|rules| async move { self.follow_selectors(&rules).await }),
        );
    }

    async fn repeat<F: Future<Output = Result<(), Error>>>(&self, sweep: impl Fn() -> F) {
        loop {
            if let Err(error) = sweep().await {
                tracing::warn!(%error, "cannot sweep; trying again");
            }
            tokio::time::sleep(self.settings.sweep).await;
        }
    }

    /// Gives the number of jobs that it has published.
    async fn dispatch(&self) -> Result<usize, Error> {
        // Work for an account that is no longer configured is dispatched too, so that it gets a result.
        let rules = self.rules();
        let limit = |name: &AccountName| {
            rules.accounts.get(name).map_or(1, |account| account.max_concurrent_runs.get())
        };
        let work = self.ledger.dispatch(limit).await?;
        let count = work.len();
        self.publish(work).await.map(|()| count)
    }

    async fn sweep_once(&self) -> Result<(), Error> {
        for Work { stack, .. } in self.ledger.reclaim().await? {
            tracing::warn!(account = %stack.account, stack = %stack.stack, "lease lapsed");
            metrics::LEASES_LAPSED.inc();
        }
        self.ledger.expire_plans().await?;
        self.ledger.fire_timers(self.settings.expiry_retry).await?;

        let resend_after = match self.broker.depth(Queue::Jobs).await? {
            0 => self.settings.resend_after,
            _ => self.settings.backlog_resend_after,
        };
        self.publish(self.ledger.overdue_offers(resend_after).await?).await
    }

    async fn send_unsent(&self) -> Result<(), Error> {
        for batch in
            self.ledger.unsent(self.settings.resend_after).await?.chunks(StoredResult::BATCH)
        {
            let mut replies = self.ledger.outgoing_replies(batch).await?;
            let _spans: Vec<_> = replies.iter_mut().map(|it| Span::reply(&mut it.reply)).collect();
            try_join_all(
                replies
                    .iter()
                    .map(|outgoing| self.broker.publish_reply(&outgoing.reply, &outgoing.to)),
            )
            .await?;
            self.ledger.mark_sent(batch).await?;
        }
        Ok(())
    }

    async fn publish(&self, work: Vec<Work>) -> Result<(), Error> {
        let job = |work: Work| Job { new_account: self.is_new(&work.stack.account), ..work.into() };
        let jobs: Vec<_> = work.into_iter().map(job).collect();
        try_join_all(jobs.iter().map(|job| self.broker.publish_job(job))).await?;
        Ok(())
    }

    async fn fire_drift_timers(&self) -> Result<(), Error> {
        let (now, rules, unconfigured) = (now(), self.rules(), Drift::default());
        for timer in self.ledger.due_drift_timers(now).await? {
            let account = rules.accounts.get(&timer.stack.account).map(|account| &account.drift);
            let account = account.unwrap_or(&unconfigured);
            let schedules = Schedules { stack: &timer.stack, account, own: &timer.own };
            let checks = schedules.due(timer.planned.filter(|_| !timer.is_empty), now);
            self.ledger.set_drift_timer(&timer, checks, schedules.next(now)).await?;
        }
        Ok(())
    }
}
