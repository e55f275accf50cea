//! Publishes jobs for due work, and picks up whatever a crash has dropped.

use futures::future::try_join_all;
use tfleet_broker::Queue;
use tfleet_schemas::{AccountName, Job, Work};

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

    pub(crate) async fn sweep(&self) {
        loop {
            if let Err(error) = self.sweep_once().await {
                tracing::warn!(%error, "cannot sweep; trying again");
            }
            tokio::time::sleep(self.settings.sweep).await;
        }
    }

    async fn release(&self) -> Result<(), Error> {
        // Work of an account that has left the configuration still runs, in order to fail.
        let limit = |name: &AccountName| {
            self.accounts.get(name).map_or(1, |account| account.max_concurrent_runs.get())
        };
        self.publish(self.ledger.release(limit).await?).await
    }

    async fn sweep_once(&self) -> Result<(), Error> {
        for Work { stack, .. } in self.ledger.reclaim().await? {
            tracing::warn!(account = %stack.account, stack = %stack.stack, "lease lapsed");
        }
        self.ledger.expire_plans().await?;
        self.ledger.fire_timers(self.settings.expiry_retry).await?;

        let patience = match self.broker.depth(Queue::Jobs).await? {
            0 => self.settings.resend_after,
            _ => self.settings.backlog_resend_after,
        };
        self.publish(self.ledger.overdue_offers(patience).await?).await?;

        for answer in self.ledger.unsent(self.settings.resend_after).await? {
            let letter = self.ledger.letter(&answer).await?;
            self.broker.announce(&letter.reply, &letter.to).await?;
            self.ledger.mark_sent(&[answer]).await?;
        }
        Ok(())
    }

    async fn publish(&self, work: Vec<Work>) -> Result<(), Error> {
        let jobs: Vec<_> = work.into_iter().map(Job::from).collect();
        try_join_all(jobs.iter().map(|job| self.broker.publish_job(job))).await?;
        Ok(())
    }
}
