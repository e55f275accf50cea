//! The responses to commands, other than a plan, a pause, a cancellation or a page of a log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Pause, StackStatus};
use tfleet_schemas::{HistoryEntry, RolloutId, StackRef};

use super::RolloutSummary;
pub use super::outages::Outage;
pub use super::resources::{ResourceDetail, ResourceState, VersionDetail};
pub use super::undo::{UndoPreview, UndoneResource};
pub use crate::search::{Hit, Hits};

#[derive(Debug, Serialize, Deserialize)]
pub struct Statuses {
    pub stacks: Vec<StackStatus>,
    pub pauses: Vec<Pause>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub outages: Vec<Outage>,
    /// The releases that the workers run.
    #[serde(default)]
    pub worker_versions: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rollouts {
    pub rollouts: Vec<RolloutSummary>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entries {
    pub entries: Vec<HistoryEntry>,
}

/// The other pauses that still cover some of the scope.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemainingPauses {
    pub pauses: Vec<Pause>,
}

/// The stacks whose changes may now run despite the freeze.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overridden {
    pub stacks: Vec<StackRef>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RolloutRef {
    pub rollout_id: RolloutId,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Kept {
    /// How many stacks have changes in the review.
    pub plans: usize,
}
