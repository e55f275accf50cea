//! Whether a run is a fleet's, under a lease, or that of `tfleet run`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tfleet_bucket::{Lock, Locker};
use tfleet_ledger::Ledger;
use tfleet_schemas::RunId;
use tfleet_terraform::LeaseCheck;

use crate::error::Failure;
use crate::lease::LeaseGuard;

/// This machine's name.
pub static HOST: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

/// Containers can share a host's name and still not see each other's processes.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{} {}", *HOST, namespace.display())
});

#[derive(Debug, Clone, Copy)]
pub(crate) enum RunMode<'a> {
    Fleet {
        lease_guard: &'a LeaseGuard,
        /// The run whose lease the ledger saw lapse.
        lapsed_run: Option<&'a RunId>,
        /// How long the newest state has existed only on some worker's disk.
        unsaved_for: Option<Duration>,
    },
    Local,
}

impl RunMode<'_> {
    pub(crate) fn is_fleet(self) -> bool {
        matches!(self, Self::Fleet { .. })
    }

    pub(crate) fn ledger(&self) -> Option<&Ledger> {
        if let Self::Fleet { lease_guard, .. } = self { Some(lease_guard.ledger()) } else { None }
    }

    pub(crate) fn lease_check(self) -> LeaseCheck {
        match self {
            Self::Fleet { lease_guard, .. } => lease_guard.lease_check(),
            Self::Local => Arc::new(|| true),
        }
    }

    /// Called before every write.
    pub(crate) fn check_lease(self) -> Result<(), Failure> {
        self.lease_check()().then_some(()).ok_or_else(Failure::lease_lost)
    }

    /// How this run signs its lock.
    pub(crate) fn signature(self) -> (String, Locker) {
        let pid = std::process::id();
        match self {
            Self::Fleet { lease_guard, .. } => (
                format!("tfleet worker {pid}@{}", *HOST),
                Locker::Fleet { lease: lease_guard.lease().ttl },
            ),
            Self::Local => (
                format!("tfleet run {pid}@{}", *HOST),
                Locker::Local { machine: MACHINE.clone(), pid },
            ),
        }
    }

    /// How long until a lock's holder is sure to have stopped, or `None` if it may never.
    pub(crate) fn time_until_stale(self, lock: &Lock) -> Option<Duration> {
        match (lock.tfleet.as_ref()?, self) {
            (Locker::Fleet { .. }, Self::Fleet { lapsed_run: Some(run), .. })
                if run.as_str() == lock.id =>
            {
                Some(Duration::ZERO)
            }
            // This run has the lease, so the lock's holder has lost it. After a loss of Redis, the
            // holder may not know that yet.
            (Locker::Fleet { lease }, Self::Fleet { .. }) => Some(*lease),
            (Locker::Fleet { .. }, Self::Local) => None,
            (Locker::Local { machine, pid }, _) => {
                (*machine == *MACHINE && is_dead(*pid)).then_some(Duration::ZERO)
            }
        }
    }

    /// Tells other workers that the bucket's state is out of date, or with `None` that it is not.
    pub(crate) async fn flag_unsaved(self, note: Option<&str>) {
        if let Self::Fleet { lease_guard, .. } = self
            && let Err(error) = lease_guard.ledger().flag_unsaved(lease_guard.lease(), note).await
        {
            tracing::warn!(%error, "cannot tell the ledger whether the state is saved");
        }
    }
}

fn is_dead(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}
