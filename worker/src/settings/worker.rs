//! The `[worker]` table of the configuration.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::modules::Modules;
use crate::secret_stores::Stores;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub concurrency: NonZeroU32,
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    pub data_dir: Option<PathBuf>,
    /// Where to serve `/healthz` and `/readyz`.
    pub listen: Option<SocketAddr>,
    /// `HOST:PORT` under which this machine reaches the dispatchers, and modules must not.
    pub api_address: Option<String>,
    /// How long runs may go on after SIGTERM before they are interrupted.
    #[serde(with = "humantime_serde")]
    pub drain: Duration,
    pub max_attempts: NonZeroU32,
    #[serde(with = "humantime_serde")]
    pub retry_initial: Duration,
    #[serde(with = "humantime_serde")]
    pub retry_max: Duration,
    /// How often a stack whose state is locked is tried again.
    #[serde(with = "humantime_serde")]
    pub lock_poll: Duration,
    /// How long a lock is waited for before the sender is told.
    #[serde(with = "humantime_serde")]
    pub lock_patience: Duration,
    /// How long a state that exists only on one worker's disk is waited for.
    #[serde(with = "humantime_serde")]
    pub unsaved_patience: Duration,
    /// How often a worker looks for an emptied ledger, unsaved state and leftover folders.
    #[serde(with = "humantime_serde")]
    pub upkeep: Duration,
    /// How long a shared gateway may take to appear in the other account.
    #[serde(with = "humantime_serde")]
    pub share_patience: Duration,
    /// How many checks in a row may repair one object before it counts as not converging.
    pub max_repairs: NonZeroU32,
    /// How often a run sends its log to the ledger, and looks whether it has been cancelled.
    #[serde(with = "humantime_serde")]
    pub relay: Duration,
    /// The length of a role session.
    #[serde(with = "humantime_serde")]
    pub session: Duration,
    #[serde(with = "humantime_serde")]
    pub renew_before: Duration,
    /// These two come from tables of their own.
    #[serde(skip)]
    pub modules: Modules,
    #[serde(skip)]
    pub stores: Arc<Stores>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroU32::new(4).unwrap() },
            lease: Duration::from_secs(15),
            data_dir: None,
            listen: None,
            api_address: None,
            drain: Duration::from_mins(1),
            max_attempts: const { NonZeroU32::new(5).unwrap() },
            retry_initial: Duration::from_secs(2),
            retry_max: Duration::from_mins(2),
            lock_poll: Duration::from_secs(2),
            lock_patience: Duration::from_secs(30),
            unsaved_patience: Duration::from_hours(1),
            upkeep: Duration::from_secs(5),
            share_patience: Duration::from_mins(2),
            max_repairs: const { NonZeroU32::new(3).unwrap() },
            relay: Duration::from_millis(250),
            session: Duration::from_hours(1),
            renew_before: Duration::from_mins(15),
            modules: Modules::default(),
            stores: Arc::default(),
        }
    }
}

impl Settings {
    /// `data_dir`, or else the user's folder for programs' state.
    pub fn data_folder(&self) -> PathBuf {
        let state_home = || {
            let set = std::env::var_os("XDG_STATE_HOME")
                .map(PathBuf::from)
                .filter(|path| path.is_absolute());
            set.or_else(|| Some(std::env::home_dir()?.join(".local/state"))).unwrap_or_default()
        };
        self.data_dir.clone().unwrap_or_else(|| state_home().join("tfleet"))
    }
}
