//! The values that a run takes from the ledger and gives back to it.

use std::collections::BTreeSet;
use std::time::Duration;

use tfleet_schemas::{Change, ResourceKey, RunId, Work};

/// A run's lock on its work. Only Redis knows whether the lease has lapsed.
#[derive(Debug, Clone)]
pub struct Lease {
    pub work: Work,
    pub run: RunId,
    pub ttl: Duration,
}

/// Changes, each with its resource. `None` stands for an object that no resource declares.
pub type OwnedChanges = BTreeSet<(Option<ResourceKey>, Change)>;

/// Resources whose changes a freeze holds, each with the stamp of its version. `None` stands for
/// the objects that no resource declares.
pub type FrozenVersions = BTreeSet<(Option<ResourceKey>, u64)>;
