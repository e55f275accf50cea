//! What a worker sees to between jobs, so that no person has to.

use std::time::Duration;

use tfleet_ledger::Chore;

use super::{Maintenance, Worker};
use crate::Failure;

const ENTRIES_IN_A_FILE: usize = 1000;

impl Worker {
    pub(super) async fn upkeep(&self) {
        let site = &self.runner.site;
        let maintenance = Maintenance::new(site.clone(), self.ledger.clone());
        let period = site.settings.upkeep;
        tokio::join!(
            every(period, "rebuild the ledger", || self.rebuild_if_emptied(&maintenance)),
            every(period, "save a state that was kept locally", || maintenance.push_unsaved()),
            every(period, "put the history in the bucket", || self.archive_history()),
            every(period, "clear away old files", || self.clear_away()),
        );
    }

    /// The chore's key is the ledger's own proof that it has not been emptied.
    async fn rebuild_if_emptied(&self, maintenance: &Maintenance) -> Result<(), Failure> {
        let period = self.runner.site.settings.lease;
        if !self.ledger.take_chore(Chore::Rebuild, period).await? {
            return Ok(());
        }
        let keep = async {
            loop {
                tokio::time::sleep(period / 4).await;
                if let Err(error) = self.ledger.keep_chore(Chore::Rebuild, Some(period)).await {
                    return error;
                }
            }
        };
        let rebuilt = tokio::select! { rebuilt = maintenance.rebuild() => rebuilt?, error = keep => return Err(error.into()) };
        if rebuilt.stacks > 0 {
            tracing::warn!(stacks = rebuilt.stacks, "ledger rebuilt from the manifests");
        }
        Ok(self.ledger.keep_chore(Chore::Rebuild, None).await?)
    }

    pub(super) async fn archive_history(&self) -> Result<(), Failure> {
        loop {
            let entries = self.ledger.unarchived(Some(ENTRIES_IN_A_FILE)).await?;
            if !entries.is_empty() {
                self.runner.site.bucket.archive(&entries).await?;
                self.ledger.mark_archived(&entries).await?;
            }
            if entries.len() < ENTRIES_IN_A_FILE {
                return Ok(());
            }
        }
    }

    async fn clear_away(&self) -> Result<(), Failure> {
        let (site, retention) = (&self.runner.site, self.ledger.retention());
        site.data.reclaim();
        if self.ledger.take_chore(Chore::Prune, retention.sweep).await? {
            let versions = site.bucket.prune(retention.state_versions).await?;
            let logs = site.bucket.prune_logs(retention.logs).await?;
            tracing::debug!(versions, logs, "old files removed");
        }
        Ok(())
    }
}

async fn every<F: Future<Output = Result<(), Failure>>>(
    period: Duration,
    what: &str,
    task: impl Fn() -> F,
) {
    loop {
        if let Err(error) = task().await {
            tracing::warn!(%error, "cannot {what}; trying again");
        }
        tokio::time::sleep(period).await;
    }
}
