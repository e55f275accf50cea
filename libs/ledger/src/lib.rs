//! Desired state, scheduling and leases in Redis.
//!
//! Each step that must be atomic is one Lua script, and each script is safe to repeat, since a call
//! that timed out may have run. Decisions are made in Rust: the scripts store what they are given,
//! unless the values that the decision read have changed. `lua/prelude.lua` lists the keys.

mod accounts;
mod active;
mod changes;
mod codec;
mod complete;
mod connection;
mod control;
mod delivery;
mod dependencies;
mod drift;
mod durable;
mod feed;
mod health;
mod history;
mod index;
mod inspect;
mod intake;
mod keys;
mod known;
mod lease;
mod logs;
mod other_accounts;
mod outbox;
mod plans;
mod restore;
mod rollout;
mod rollouts;
mod runs;
mod schedule;
mod script;
mod server;
mod sessions;
mod sets;
mod singleton;
mod stops;
mod versions;
mod waiter;
mod watch;
mod work;
mod worker_requests;
mod workers;

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tfleet_schemas::Secret;

pub use accounts::{Retirement, StoredAccounts};
pub use active::{Placement, RawEntry, StackContents, StopKind, StoredPlacement};
pub use changes::{EarlyDecision, Member, StoredChange};
pub use complete::{Completion, Next, Timers};
pub use connection::Ledger;
pub use control::{Cancelled, Pause};
pub use dependencies::{DependencyStatus, EventProgress};
pub use drift::DriftTimer;
pub use durable::{Durable, DurableWrite};
pub use feed::{Cursor, FeedEntry};
pub use health::{FailedResources, Health, HealthStatus, LastCheck};
pub use inspect::{Phase, StackStatus};
pub use intake::{AcceptedEvent, Debounce};
pub use known::{Known, KnownResource};
pub use lease::Claim;
pub use logs::LogPage;
pub use other_accounts::OtherAccounts;
pub use outbox::{EventOrigin, KnownEvent, OutgoingReply, StoredResult, SyntheticResult};
pub use plans::{HeldPlan, PlanState, PlanTransition, StoredPlan};
pub use restore::Saved;
pub use rollout::{Ahead, Contents, Rollout, RolloutState, Transition};
pub use rollouts::{DueRollout, StoredRollout};
pub use runs::{LastRun, RunDetail, RunEnd, RunVerdict};
pub use sets::{LastSent, Removed, Set, SetDocuments, SetOwner, Unapplied};
pub use singleton::SingletonTask;
pub use stops::StoppedVersion;
pub use versions::{NewVersion, PastVersion, VersionDecision};
pub use waiter::Waiter;
pub use watch::{Load, Touched};
pub use work::{FrozenVersions, Lease, OwnedChanges};
pub use worker_requests::{TakenRequest, WorkerRequest, WorkerResponse};
pub use workers::{HeldLease, WorkerInfo};

/// The `[redis]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// With `sentinels`, only its scheme, credentials and database count.
    pub url: Secret,
    pub sentinels: Vec<Secret>,
    /// The name under which the sentinels know the primary.
    pub service_name: String,
    pub ca_file: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: Secret::new("redis://127.0.0.1:6379"),
            sentinels: Vec::new(),
            service_name: "tfleet".to_owned(),
            ca_file: None,
            timeout: Duration::from_secs(2),
        }
    }
}

/// The `[retention]` table of the configuration: how long history is kept.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long after its last result an event is still recognised as a repeat.
    #[serde(with = "humantime_serde")]
    pub events: Duration,
    #[serde(with = "humantime_serde")]
    pub runs: Duration,
    /// How long a held plan can be approved, and how long one that has ended can be looked up.
    #[serde(with = "humantime_serde")]
    pub plans: Duration,
    #[serde(with = "humantime_serde")]
    pub state_versions: Duration,
    #[serde(with = "humantime_serde")]
    pub logs: Duration,
    /// How long after a resource's last change its versions can be shown and undone.
    #[serde(with = "humantime_serde")]
    pub versions: Duration,
    /// How often a worker looks for old state versions and logs.
    #[serde(with = "humantime_serde")]
    pub sweep: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |count: u64| Duration::from_hours(24 * count);
        Self {
            events: days(7),
            runs: days(7),
            plans: days(7),
            state_versions: days(30),
            logs: days(90),
            versions: days(90),
            sweep: Duration::from_hours(1),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("redis.url and redis.sentinels must look like redis://user:password@host:6379/0")]
    Url,
    #[error("cannot read redis.ca_file {}: {cause}", path.display())]
    CaFile { path: PathBuf, cause: std::io::Error },
    #[error(
        "cannot connect to Redis at {address} ({cause}): check that it runs and that redis.url is right"
    )]
    Connect { address: String, cause: String },
    #[error("Redis failed: {0}")]
    Redis(#[from] redis::RedisError),
    #[error("Redis is at `maxmemory`, and stores no event or result: raise it")]
    Full,
    #[error("this Redis cannot hold the ledger, since {0}")]
    Unsuitable(String),
    #[error(transparent)]
    Bucket(#[from] tfleet_bucket::Error),
    #[error("the ledger holds a value that this release cannot read: {0}")]
    Unreadable(String),
}
