//! Tasks that one process does for the whole fleet.

use std::time::Duration;

use crate::codec::millis;
use crate::{Error, Ledger, keys};

#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum SingletonTask {
    /// Refilling an empty ledger from the manifests.
    Rebuild,
    /// Removing old state versions and logs.
    Prune,
    /// Noting which of the history's new files concern which accounts.
    IndexHistory,
    /// Sending again what selectors had called for, and Redis may have lost.
    CheckSelectors,
}

impl SingletonTask {
    pub(crate) fn key(self) -> String {
        keys::of("chore", self)
    }
}

impl Ledger {
    /// Gives `true` to one caller, and then to nobody for `period`.
    pub async fn take_singleton_task(
        &self,
        task: SingletonTask,
        period: Duration,
    ) -> Result<bool, Error> {
        let mut set = redis::pipe();
        set.cmd("SET").arg(task.key()).arg("").arg("NX").arg("PX").arg(millis(period));
        let (taken,) = self.query(&set).await?;
        Ok(taken)
    }

    /// Whether the task's lock has been kept for good.
    pub async fn is_singleton_task_done(&self, task: SingletonTask) -> Result<bool, Error> {
        let (time_left,): (i64,) = self.query(redis::pipe().pttl(task.key())).await?;
        Ok(time_left == -1)
    }

    /// Extends the lock on a task by `period` or, with `None`, until Redis is emptied. It does
    /// nothing if Redis was emptied since the lock was taken.
    pub async fn keep_singleton_task(
        &self,
        task: SingletonTask,
        period: Option<Duration>,
    ) -> Result<(), Error> {
        let mut keep = redis::pipe();
        match period {
            Some(period) => keep.cmd("PEXPIRE").arg(task.key()).arg(millis(period)).arg("XX"),
            None => keep.persist(task.key()),
        };
        self.query(keep.ignore()).await
    }
}
