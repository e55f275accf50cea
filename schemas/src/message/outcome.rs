//! How a run ended.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::text_type;
use crate::{Change, ChangeDigests, Changes, Digest, GroupId, Moment, PlanDetails, ResourceKey};

/// Names a set of held changes, with their values.
pub type PlanId = Digest;

text_type! {
    /// Identifies a run. It is also the token of the run's lease and the id of its state lock.
    RunId, |text| {
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            Ok(text.to_owned())
        } else {
            Err(format!("{text:?} is not a run id"))
        }
    }
}

impl From<uuid::Uuid> for RunId {
    fn from(id: uuid::Uuid) -> Self {
        Self(id.to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    #[serde(flatten)]
    pub verdict: Verdict,
    #[serde(flatten)]
    pub report: Report,
}

/// The part of an outcome that concerns one event's own resources.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    pub reason: Reason,
    /// For people. Programs should read `status` and `reason`.
    pub message: String,
    /// Names the held changes when `status` is `awaiting_approval`.
    pub plan_id: Option<PlanId>,
    /// For a held or a dry plan: the same in each stack whose plan differs only in its account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_id: Option<GroupId>,
    /// If only some of the event's resources have failed or wait, these are those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<ResourceKey>,
    /// In a dry run: what identifies each change of the event's resources, for `reviewed`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<ResourceKey, ChangeDigests>,
    /// In a dry run: what would block or hold the changes in an apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The passwords and access keys of the event's users.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<Credential>,
}

/// A secret that only the holder of the user's PGP key can read. The ciphertext is in base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Credential {
    Password { user: String, console_url: String, encrypted_password: String },
    AccessKey { user: String, label: String, access_key_id: String, encrypted_secret: String },
}

impl Verdict {
    /// For a stack in an account that is set aside. It is final, and no failure.
    pub fn set_aside(name: &crate::AccountName, why: crate::SetAside) -> Self {
        Self::new(Status::Superseded, Reason::AccountSetAside, why.describe(name))
    }

    pub fn new(status: Status, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            status,
            reason,
            message: message.into(),
            plan_id: None,
            group_id: None,
            warnings: Vec::new(),
            unfinished: Vec::new(),
            digests: BTreeMap::new(),
            credentials: Vec::new(),
        }
    }

    /// Whether nothing is left to do in the stack, so that a rollout can go on.
    pub fn is_done(&self) -> bool {
        matches!(self.status, Status::Applied | Status::Unchanged | Status::Superseded)
    }

    /// Whether the status is that of this one of the event's resources.
    pub fn is_about(&self, resource: &ResourceKey) -> bool {
        self.unfinished.is_empty() || self.unfinished.contains(resource)
    }

    /// The verdict on a stack with this drift, if there is any.
    pub fn of_drift(drift: &[Drifted]) -> Option<Self> {
        const NAMED: usize = 10;
        let some = |names: Vec<String>| match names.len() {
            0 => None,
            1..=NAMED => Some(names.join(", ")),
            count => Some(format!("{}, and {} more", names[..NAMED].join(", "), count - NAMED)),
        };
        let (left, repaired): (Vec<_>, Vec<_>) =
            drift.iter().partition(|it| it.undeclared_in.is_some());
        let repairs =
            repaired.iter().map(|it| format!("{} {}", it.repair.action, it.repair.address));
        let repairs = some(repairs.collect()).map(|it| format!("a repair would {it}"));
        let left = some(left.iter().map(|it| it.repair.address.to_string()).collect());
        let left = left.map(|it| format!("nothing declares {it}"));
        let parts = Vec::from_iter(repairs.into_iter().chain(left));
        let message = format!("AWS has changed, and {}", parts.join("; "));
        (!parts.is_empty()).then(|| Self::new(Status::Drifted, Reason::DriftDetected, message))
    }

    pub fn newer_version_known() -> Self {
        Self::new(
            Status::Superseded,
            Reason::NewerVersionKnown,
            "a higher revision is already known",
        )
    }
}

/// The part of an outcome that all the events of one run share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub run_id: RunId,
    /// `resources`, counted.
    pub changes: Changes,
    /// What all attempts changed, and what is held. For a dry run, what would be changed.
    pub resources: Vec<Change>,
    /// Those of `resources` that await approval or were refused, and so were not applied.
    pub held: Vec<Change>,
    /// The changes that were under way or still to come when the apply was cut short. AWS may have
    /// made some of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Change>,
    /// Moved objects and changed outputs, which change only the state. They are not in `resources`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub state_changes: Vec<StateChange>,
    /// Terraform's outputs, without the sensitive ones.
    pub outputs: BTreeMap<String, serde_json::Value>,
    pub duration_ms: u64,
    /// Milliseconds in each step.
    pub timings: BTreeMap<String, u64>,
    /// How many tries it took, this one included.
    pub attempts: u32,
    /// Whether only the changed addresses were planned.
    pub targeted: bool,
    /// Planned or held changes, attribute by attribute, for people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The same as data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<PlanDetails>,
    /// Up to 1,000 record sets, grants, keys and passwords that a check found and nothing declares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeclared: Vec<String>,
    /// What the run found changed in AWS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drifted>,
    /// When IAM made the credential report from which a check took keys and passwords.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_as_of: Option<Moment>,
    /// The fields that are empty here because a message would be too large. The API has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StateChange {
    #[serde(flatten)]
    pub change: Change,
    /// It awaits approval or was refused, and so was not applied.
    pub held: bool,
}

/// An object that is not as it was applied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drifted {
    /// The change that repairs the object.
    #[serde(flatten)]
    pub repair: Change,
    /// The attributes that differ, if the object still exists. `diff` has their values.
    pub attributes: Vec<String>,
    /// The resource that has the object without declaring it, if a repair leaves the object in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undeclared_in: Option<ResourceKey>,
}

impl Report {
    /// The report of a run that has done nothing.
    pub fn new(run_id: RunId) -> Self {
        Self {
            run_id,
            changes: Changes::default(),
            resources: Vec::new(),
            held: Vec::new(),
            unconfirmed: Vec::new(),
            state_changes: Vec::new(),
            outputs: BTreeMap::new(),
            duration_ms: 0,
            timings: BTreeMap::new(),
            attempts: 0,
            targeted: false,
            diff: None,
            details: None,
            undeclared: Vec::new(),
            drift: Vec::new(),
            credentials_as_of: None,
            omitted: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Applied,
    Unchanged,
    Planned,
    AwaitingApproval,
    Waiting,
    Blocked,
    Superseded,
    Drifted,
    Failed,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 10] = [
        Self::Applied,
        Self::Unchanged,
        Self::Planned,
        Self::AwaitingApproval,
        Self::Waiting,
        Self::Blocked,
        Self::Superseded,
        Self::Drifted,
        Self::Failed,
        Self::Cancelled,
    ];

    /// Whether this is the last result that the event gets for the stack.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::AwaitingApproval | Self::Waiting)
    }
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunStatus {
    Applied,
    Unchanged,
    Planned,
    AwaitingApproval,
    Waiting,
    Blocked,
    Drifted,
    Failed,
    Cancelled,
    /// Its worker was stopped, and another run takes over.
    Interrupted,
    /// Its worker died or lost the lease, and another run takes over.
    Lost,
}

impl From<&Verdict> for RunStatus {
    fn from(verdict: &Verdict) -> Self {
        match verdict.status {
            Status::Applied => Self::Applied,
            Status::Unchanged | Status::Superseded => Self::Unchanged,
            Status::Planned => Self::Planned,
            Status::AwaitingApproval => Self::AwaitingApproval,
            Status::Waiting => Self::Waiting,
            Status::Blocked => Self::Blocked,
            Status::Drifted => Self::Drifted,
            Status::Failed => Self::Failed,
            Status::Cancelled if verdict.reason == Reason::Interrupted => Self::Interrupted,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// A stable code for the cause of a status. Later releases add codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Applied,
    NoChanges,
    DryRun,
    DeletionNeedsApproval,
    ChangeNeedsApproval,
    StateChangedElsewhere,
    /// A run that was cut short may have made an object that the plan would make again.
    MayExist,
    LargeChange,
    /// The plan is not the one that was reviewed.
    DiffersFromReview,
    /// A role would newly trust anyone, or an account outside the fleet.
    TrustNeedsApproval,
    DeletionDenied,
    Protected,
    PolicyDenied,
    PolicyFailed,
    KindDisabled,
    SsoOnly,
    SourceNotAllowed,
    PathNotAllowed,
    /// A cluster's `environment` has what only the workers' configuration may set.
    EnvironmentNotAllowed,
    /// The sender may not take a secret from that source.
    SecretNotAllowed,
    /// The module could not be kept to its own folder or its own account.
    NotConfined,
    UpgradeNeedsApproval,
    MissingDependency,
    HasDependants,
    MissingOutput,
    BadValue,
    SourceUnavailable,
    StoreUnavailable,
    StepFailed,
    OwnedByFleet,
    StateLocked,
    Frozen,
    Paused,
    RolloutWaiting,
    RolloutHalted,
    RolloutAbandoned,
    DriftDetected,
    NotConverging,
    NewerVersionKnown,
    NoLongerWanted,
    AccountSetAside,
    PlanRejected,
    PlanExpired,
    Interrupted,
    CancelledOnRequest,
    Conflict,
    AlreadyExists,
    NotFound,
    Ambiguous,
    WrongAccount,
    BadCredentials,
    UnknownAccount,
    AwsRefused,
    AwsUnavailable,
    TerraformFailed,
    TerraformCrashed,
    Timeout,
    StorageFailed,
    DiskFull,
    WorkerCrashed,
    LeaseLost,
    Unreadable,
    /// Stands for a code of a later release, and is never sent.
    #[serde(other)]
    #[schemars(skip)]
    Other,
}
