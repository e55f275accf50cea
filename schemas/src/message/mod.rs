//! What travels over AMQP: events in, jobs between the services, replies out.

mod action;
mod binding;
mod cause;
mod command;
mod details;
mod event;
mod group;
mod job;
mod outcome;
mod query;
mod reply;
mod sync;
mod view;

pub use action::{Action, Change, Changes};
pub use binding::Headers;
pub use cause::cause_first;
pub use command::{Command, HistoryQuery, LogQuery, LogSource, RolloutId};
pub use details::{AttributeChange, ChangeDetail, PlanDetails};
pub use event::{Event, EventKey, MAX_EVENT_BYTES, Received, Request, Unreadable};
pub use group::{ChangeId, GroupId, GroupPattern, Mention, PlanShape};
pub use job::{Job, Work};
pub use outcome::{
    Credential, Drifted, Outcome, PlanId, Reason, Report, RunId, RunStatus, StateChange, Status,
    Verdict,
};
pub use query::{KnownObject, ResourceQuery, SearchQuery};
pub use reply::{
    Accepted, MAX_REPLY_BYTES, Refusal, Rejected, Reply, ReplyBody, ReturnAddress, StackResult,
};
pub use sync::{GitOrigin, KeptReview, Part, ReviewedPlans, SyncAttributes, SyncSummary};
pub use view::ModuleView;

/// The version of CloudEvents that events and replies follow.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
enum SpecVersion {
    #[serde(rename = "1.0")]
    V1,
}
