//! The history of who did what, and the logs of runs. Both are stored formats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ChangeId, CommitId, Moment, PlanId, ResourceKey, RunId, RunStatus, Scope, StackRef, Status,
};

/// An entry names at most so many of an event's or a run's resources.
const RESOURCES_NAMED: usize = 100;

/// One action of a person, a program or the fleet itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub actor: String,
    pub action: AuditAction,
    pub scopes: Vec<Scope>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceKey>,
    /// How many more there are than `resources` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_resources: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change_id: Option<ChangeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan_id: Option<PlanId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// How a run ended. Unlike `status`, it can be `lost`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RunStatus>,
    /// The actor's reason, or the changes that a run made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// These three say where in a repository a change comes from, as its sender has told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    Put,
    Delete,
    Undo,
    Approve,
    Reject,
    Expire,
    Cancel,
    Pause,
    Resume,
    OverrideFreeze,
    Reconcile,
    SkipRollout,
    HaltRollout,
    ResumeRollout,
    SkipFailed,
    SkipWait,
    AbandonRollout,
    /// A dispatcher has sent what the standing selectors call for.
    FollowSelectors,
    RestoreState,
    RenameAccount,
    RetireAccount,
    ApproveLabels,
    Run,
    /// Stands for an action of a later release.
    #[serde(other)]
    Other,
}

impl AuditEntry {
    /// The actor of the actions that the fleet takes by itself.
    pub const FLEET: &str = "tfleet";

    pub fn new(actor: &str, action: AuditAction, scopes: impl IntoIterator<Item = Scope>) -> Self {
        Self {
            actor: actor.to_owned(),
            action,
            scopes: scopes.into_iter().collect(),
            resources: Vec::new(),
            more_resources: None,
            event_id: None,
            change_id: None,
            plan_id: None,
            run_id: None,
            status: None,
            outcome: None,
            detail: None,
            commit: None,
            pull_request: None,
            author: None,
        }
    }

    pub fn about(self, resources: impl IntoIterator<Item = ResourceKey>) -> Self {
        let mut rest = resources.into_iter();
        let resources = rest.by_ref().take(RESOURCES_NAMED).collect();
        Self { resources, more_resources: Some(rest.count()).filter(|it| *it > 0), ..self }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    pub at: Moment,
    /// Orders the entries of one moment.
    pub sequence: u64,
    #[serde(flatten)]
    pub audit: AuditEntry,
}

/// One line of a run's log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    pub at: Moment,
    pub text: String,
}

impl LogLine {
    /// How the first line of every log starts.
    pub fn heading(run: &RunId, stack: &StackRef) -> String {
        format!("run {run} of {stack}")
    }

    /// The stack that a log is of, if this is its first line.
    pub fn subject(&self, run: &RunId) -> Option<StackRef> {
        self.text.strip_prefix(&format!("run {run} of "))?.split(',').next()?.parse().ok()
    }
}
