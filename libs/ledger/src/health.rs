//! A stack's health: what is known to be wrong with it, whatever its last run or check did.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{Drifted, Moment, Reason, Report, ResourceKey, RunId, Status, Verdict};

use crate::codec::{Fields, decode};

/// How a drift check ended, and what it found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastCheck {
    pub at: Moment,
    pub run_id: RunId,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub drift: Vec<Drifted>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub status: HealthStatus,
    /// When `status` last changed.
    pub since: Option<Moment>,
    /// The failures that no run has fixed since, oldest first.
    pub failures: Vec<FailedResources>,
    /// The objects that were found changed in AWS, and that no run has found to match since.
    pub drift: Vec<Drifted>,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HealthStatus {
    /// No run has given evidence yet.
    #[default]
    Unknown,
    Healthy,
    Drifted,
    /// It may have drifted too.
    Failed,
}

/// The resources that one run failed to apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedResources {
    /// Empty if the stack failed as a whole.
    pub resources: BTreeSet<ResourceKey>,
    pub run_id: RunId,
    pub reason: Reason,
    pub message: String,
}

impl Health {
    /// The newest failure.
    pub fn failure(&self) -> Option<Verdict> {
        self.failures.last().map(|it| Verdict::new(Status::Failed, it.reason, &it.message))
    }

    pub fn drift_verdict(&self) -> Option<Verdict> {
        Verdict::of_drift(&self.drift)
    }

    /// Reads it from a work hash.
    pub(crate) fn read(state: &Fields) -> Self {
        read_json(state, "health").unwrap_or_else(|| Self::from_last_results(state))
    }

    /// Format 1 stored no health, only the last result and the last check.
    fn from_last_results(state: &Fields) -> Self {
        let result =
            read_json::<Verdict>(state, "verdict").zip(read_json::<Report>(state, "report"));
        let check = read_json::<LastCheck>(state, "drift");
        let drift = check.filter(|it| it.verdict.status == Status::Drifted).map(|it| it.drift);
        let status = match result.as_ref().map(|(verdict, _)| verdict.status) {
            Some(Status::Failed) => HealthStatus::Failed,
            _ if drift.is_some() => HealthStatus::Drifted,
            Some(Status::Applied | Status::Unchanged) => HealthStatus::Healthy,
            _ => HealthStatus::Unknown,
        };
        let failure = result.filter(|_| status == HealthStatus::Failed).map(|(verdict, report)| {
            let Verdict { reason, message, .. } = verdict;
            FailedResources { resources: BTreeSet::new(), run_id: report.run_id, reason, message }
        });
        let (failures, drift) = (Vec::from_iter(failure), drift.unwrap_or_default());
        Self { status, since: None, failures, drift }
    }
}

fn read_json<T: serde::de::DeserializeOwned>(state: &Fields, name: &str) -> Option<T> {
    decode(state.get(name)?).ok()
}
