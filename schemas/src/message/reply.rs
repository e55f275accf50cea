//! Replies: what publishers and dashboards receive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SpecVersion;
use crate::{ChangeId, Digest, EventKey, Outcome, Problem, StackRef, to_json};

/// Half of RabbitMQ's default limit.
pub const MAX_REPLY_BYTES: usize = 8 << 20;

/// Where a publisher wants its replies: the `reply_to` and `correlation_id` of its message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReturnAddress {
    pub queue: String,
    pub correlation_id: Option<String>,
}

/// An answer to an event, as a CloudEvent in structured JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    specversion: SpecVersion,
    /// The same each time that this reply is delivered.
    pub id: String,
    pub source: String,
    /// Continues the event's trace, as W3C Trace Context has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub body: ReplyBody,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "data")]
pub enum ReplyBody {
    #[serde(rename = "tfleet.accepted")]
    Accepted(Accepted),
    #[serde(rename = "tfleet.rejected")]
    Rejected(Rejected),
    #[serde(rename = "tfleet.result")]
    Result(Box<StackResult>),
}

/// The event is stored, and a result follows for each of `stacks`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub event_id: String,
    /// Each stack that held or now holds the event's resources.
    pub stacks: Vec<StackRef>,
    /// What a command did or found. A deletion of an unknown name has `never_managed` here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<serde_json::Value>,
}

/// Nothing of the event was stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejected {
    pub event_id: String,
    #[serde(default)]
    pub reason: Refusal,
    pub errors: Vec<Problem>,
}

/// Why an event was rejected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// Its sender may not do that.
    Forbidden,
    /// The command names something that does not exist.
    NotFound,
    /// The command does not fit the current state, or the event's id is in use for other content.
    Conflict,
    /// What the command needs cannot be read just now.
    Unavailable,
    #[default]
    #[serde(other)]
    Invalid,
}

/// What became of one event in one stack.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StackResult {
    pub event_id: String,
    /// Names the event, and is the same in all of its results. Only an earlier release leaves it out.
    #[serde(default)]
    pub change_id: Option<ChangeId>,
    #[serde(flatten)]
    pub stack: StackRef,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl StackResult {
    /// The key under which it is published to `tfleet.results`.
    pub fn routing_key(&self) -> String {
        let StackRef { account, stack } = &self.stack;
        format!("{account}.{}.{}", stack.family(), self.outcome.verdict.status)
    }
}

impl Reply {
    /// The reply as a message of at most [`MAX_REPLY_BYTES`]. A result loses its largest fields until
    /// it fits, and a rejection its last errors.
    pub fn to_message(&self) -> String {
        let whole = to_json(self);
        if whole.len() <= MAX_REPLY_BYTES {
            return whole;
        }
        let mut shorter = self.clone();
        match &mut shorter.body {
            ReplyBody::Result(result) => omit_largest(result),
            ReplyBody::Rejected(Rejected { errors, .. }) => errors.truncate(errors.len() / 2),
            ReplyBody::Accepted(Accepted { answer: answer @ Some(_), .. }) => *answer = None,
            ReplyBody::Accepted(Accepted { stacks, .. }) => stacks.truncate(stacks.len() / 2),
        }
        if shorter == *self { whole } else { shorter.to_message() }
    }

    pub fn new(event: &EventKey, body: ReplyBody) -> Self {
        let id = match &body {
            ReplyBody::Accepted(_) => Digest::of(&(event, "accepted")),
            ReplyBody::Rejected(_) => Digest::of(&(event, "rejected")),
            ReplyBody::Result(result) => {
                let Outcome { verdict, report } = &result.outcome;
                Digest::of(&(event, &result.stack, &report.run_id, verdict.status))
            }
        };
        let (id, source) = (id.to_string(), "tfleet".into());
        Self { specversion: SpecVersion::V1, id, source, traceparent: None, body }
    }
}

fn omit_largest(result: &mut StackResult) {
    let Outcome { verdict, report } = &mut result.outcome;
    macro_rules! fields {
        ($($owner:ident.$field:ident),+) => {
            let sizes = [$((to_json(&$owner.$field).len(), stringify!($field))),+];
            let (_, largest) = sizes.into_iter().max().unwrap_or_default();
            $(if largest == stringify!($field) {
                $owner.$field = Default::default();
            })+
            report.omitted.push(largest.to_owned());
            verdict.message += &format!("\n`{largest}` is too large for a message: see GET /api/v1/runs/{}", report.run_id);
        };
    }
    fields!(
        report.outputs,
        report.resources,
        report.held,
        report.unconfirmed,
        report.state_changes,
        report.drift,
        report.undeclared,
        report.diff,
        report.details,
        verdict.digests,
        verdict.credentials,
        verdict.message
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Reason, Report, Status, Verdict};

    #[test]
    fn a_result_that_is_too_large_keeps_its_status_and_says_where_the_rest_is() {
        let mut report = Report { diff: Some("kept".into()), ..Report::new("r".parse().unwrap()) };
        report.outputs.insert("large".into(), "x".repeat(MAX_REPLY_BYTES).into());
        let outcome =
            Outcome { verdict: Verdict::new(Status::Applied, Reason::Applied, ""), report };
        let result = StackResult {
            event_id: "e".into(),
            change_id: None,
            stack: "prod/iam".parse().unwrap(),
            outcome,
        };
        let message = Reply::new(&Digest::of("e"), ReplyBody::Result(result.into())).to_message();

        let data = &serde_json::from_str::<serde_json::Value>(&message).unwrap()["data"];
        assert_eq!(
            [&data["status"], &data["diff"], &data["omitted"][0]],
            ["applied", "kept", "outputs"]
        );
        assert!(data["message"].as_str().unwrap().ends_with("/api/v1/runs/r"));
    }
}
