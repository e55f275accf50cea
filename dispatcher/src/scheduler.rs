//! Publishes jobs for due work, and picks up whatever a crash has dropped.

use futures::future::try_join_all;
use tfleet_broker::Queue;
use tfleet_ledger::StoredResult;
use tfleet_schemas::{AccountName, Job, Work};
use tfleet_telemetry::{Span, metrics};

use crate::{Dispatcher, Error};

impl Dispatcher {
    pub(crate) async fn schedule(&self) {
        loop {
            let pause = match self.release().await {
                Ok(()) => self.settings.tick,
                Err(error) => {
                    tracing::warn!(%error, "cannot publish jobs; trying again");
                    self.settings.sweep
                }
            };
            // Either ends the wait, so it does not matter which did.
            let _ = tokio::time::timeout(pause, self.stored.notified()).await;
        }
    }

    /// Sending many results takes a while, and leases and timers do not wait for it.
    pub(crate) async fn sweep(&self) {
        let drift = |_| async {
            while let Err(error) = self.ledger.rewind_drift_timers().await {
                tracing::warn!(%error, "cannot set the drift timers; trying again");
                tokio::time::sleep(self.settings.sweep).await;
            }
            self.repeat(|| self.fire_drift_timers()).await;
        };
        tokio::join!(
            self.repeat(|| self.sweep_once()),
            self.repeat(|| self.send_unsent()),
            self.repeat(|| self.advance_rollouts()),
            self.under_each_rules(drift),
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

    async fn release(&self) -> Result<(), Error> {
        // Work of an account that has left the configuration still runs, in order to fail.
        let rules = self.rules();
        let limit = |name: &AccountName| {
            rules.accounts.get(name).map_or(1, |account| account.max_concurrent_runs.get())
        };
        self.publish(self.ledger.release(limit).await?).await
    }

    async fn sweep_once(&self) -> Result<(), Error> {
        for Work { stack, .. } in self.ledger.reclaim().await? {
            tracing::warn!(account = %stack.account, stack = %stack.stack, "lease lapsed");
            metrics::LEASES_LAPSED.inc();
        }
        self.ledger.expire_plans().await?;
        self.ledger.fire_timers(self.settings.expiry_retry).await?;

        let patience = match self.broker.depth(Queue::Jobs).await? {
            0 => self.settings.resend_after,
            _ => self.settings.backlog_resend_after,
        };
        self.publish(self.ledger.overdue_offers(patience).await?).await
    }

    async fn send_unsent(&self) -> Result<(), Error> {
        for batch in
            self.ledger.unsent(self.settings.resend_after).await?.chunks(StoredResult::BATCH)
        {
            let mut letters = self.ledger.outgoing_replies(batch).await?;
            let _spans: Vec<_> = letters.iter_mut().map(|it| Span::reply(&mut it.reply)).collect();
            try_join_all(
                letters.iter().map(|letter| self.broker.announce(&letter.reply, &letter.to)),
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
}
