//! A worker's periodic tasks.

use std::time::Duration;

use tfleet_ledger::{SingletonTask, WorkerInfo};
use tfleet_schemas::Moment;

use super::{Maintenance, Worker};
use crate::error::Failure;
use crate::mode::HOST;

const ENTRIES_IN_A_FILE: usize = 1000;
const INDEX_EVERY: Duration = Duration::from_mins(1);
const REQUEST_POLL: Duration = Duration::from_millis(500);
/// How long Redis may hold up a worker's exit.
const DEREGISTER_TIMEOUT: Duration = Duration::from_millis(500);

impl Worker {
    pub(super) async fn background_tasks(&self) {
        let period = self.settings.upkeep;
        let push_unsaved = || async { self.maintenance().push_unsaved().await };
        tokio::join!(
            every(period, "rebuild the ledger", || self.rebuild_if_emptied()),
            every(period, "save what people have stopped", || self.save_stops()),
            every(period, "copy the ledger's durable values", || self.save_durable()),
            every(period, "save a state that was kept locally", push_unsaved),
            every(period, "put the history in the bucket", || self.archive_history()),
            every(period, "index the history", || self.index_history()),
            every(period, "remove old files", || self.prune()),
            every(period.min(REQUEST_POLL), "serve a dispatcher's request", || self
                .serve_requests()),
        );
    }

    /// Keeps this worker in the list of workers, also while it drains.
    pub(super) async fn heartbeat(&self, started: Moment) {
        let period = self.settings.upkeep;
        let ttl = (3 * period).max(self.settings.lease);
        let report = || async { Ok(self.ledger.heartbeat(&self.info(started), ttl).await?) };
        every(period, "send a heartbeat", report).await;
    }

    pub(super) async fn deregister(&self, started: Moment) {
        let info = self.info(started);
        // If this fails, the heartbeat expires.
        let _ =
            tokio::time::timeout(DEREGISTER_TIMEOUT, self.ledger.heartbeat(&info, Duration::ZERO))
                .await;
    }

    fn info(&self, started: Moment) -> WorkerInfo {
        WorkerInfo {
            id: self.ledger.process().to_owned(),
            host: HOST.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            concurrency: self.settings.concurrency.get(),
            started,
            draining: self.stop.is_cancelled(),
        }
    }

    pub(super) fn maintenance(&self) -> Maintenance {
        Maintenance::new(self.runner().workspace.clone(), self.ledger.clone())
    }

    /// A command saves its own stop, unless the bucket is away.
    async fn save_stops(&self) -> Result<(), Failure> {
        if !self.ledger.are_stops_saved().await? {
            self.ledger.save_stops(&self.runner().workspace.bucket).await?;
        }
        Ok(())
    }

    pub(super) async fn save_durable(&self) -> Result<(), Failure> {
        Ok(self.ledger.save_durable(&self.runner().workspace.bucket).await?)
    }

    /// After a rebuild the task's lock never expires, so it can be taken only if Redis was emptied
    /// or has restarted.
    async fn rebuild_if_emptied(&self) -> Result<(), Failure> {
        let period = self.settings.lease;
        self.ledger.notice_restart().await?;
        if !self.ledger.take_singleton_task(SingletonTask::Rebuild, period).await? {
            return Ok(());
        }
        let maintenance = self.maintenance();
        let keep = async {
            loop {
                tokio::time::sleep(period / 4).await;
                if let Err(error) =
                    self.ledger.keep_singleton_task(SingletonTask::Rebuild, Some(period)).await
                {
                    return error;
                }
            }
        };
        let rebuilt = tokio::select! { rebuilt = maintenance.rebuild() => rebuilt?, error = keep => return Err(error.into()) };
        if rebuilt.stacks > 0 {
            tracing::warn!(stacks = rebuilt.stacks, "ledger rebuilt from the manifests");
        }
        Ok(self.ledger.keep_singleton_task(SingletonTask::Rebuild, None).await?)
    }

    pub(super) async fn archive_history(&self) -> Result<(), Failure> {
        loop {
            let entries = self.ledger.unarchived(Some(ENTRIES_IN_A_FILE)).await?;
            if !entries.is_empty() {
                self.runner().workspace.bucket.archive(&entries).await?;
                self.ledger.mark_archived(&entries).await?;
            }
            if entries.len() < ENTRIES_IN_A_FILE {
                return Ok(());
            }
        }
    }

    async fn index_history(&self) -> Result<(), Failure> {
        if self.ledger.take_singleton_task(SingletonTask::IndexHistory, INDEX_EVERY).await? {
            let until = Moment(crate::clock::now().0 - INDEX_EVERY);
            self.runner().workspace.bucket.index_history(until).await?;
        }
        Ok(())
    }

    async fn prune(&self) -> Result<(), Failure> {
        let (workspace, retention) = (&self.runner().workspace, self.ledger.retention());
        workspace.data.reclaim();
        if self.ledger.take_singleton_task(SingletonTask::Prune, retention.sweep).await? {
            let versions = workspace.bucket.prune(retention.state_versions).await?;
            let logs = workspace.bucket.prune_logs(retention.logs).await?;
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
