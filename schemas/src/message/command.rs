//! Commands: what an operator can do from the command line, as events that a program can send.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::KeptReview;
use crate::problem::unknown;
use crate::resource::reader::{self, Fields, Node};
use crate::text::as_text;
use crate::{
    AccountName, ChangeId, Digest, GroupId, InvalidText, Mode, Moment, PlanId, Problem,
    ResourceQuery, RunId, Scope, SearchQuery, StackRef, ValidationContext,
};

const MAX_REASON_BYTES: usize = 1024;

/// A rollout's id is the key of its event.
pub type RolloutId = Digest;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", content = "data", deny_unknown_fields)]
#[schemars(transform = beside_attributes)]
pub enum Command {
    #[serde(rename = "tfleet.plan.show")]
    ShowPlan { plan_id: PlanId },
    #[serde(rename = "tfleet.plan.approve")]
    Approve { plan_id: PlanId, reason: Option<String> },
    #[serde(rename = "tfleet.plan.reject")]
    Reject { plan_id: PlanId, reason: Option<String> },
    /// A change's results so far, and each group of its plans once. A group's id shows only that group.
    #[serde(rename = "tfleet.change.show")]
    ShowChange { change_id: ChangeId },
    /// Rejects the plans that the change has and will have, and abandons its rollout.
    #[serde(rename = "tfleet.change.reject")]
    RejectChange { change_id: ChangeId, reason: Option<String> },
    /// What an undo of the change would send, and what cannot come back.
    #[serde(rename = "tfleet.change.show_undo")]
    ShowUndo { change_id: ChangeId },
    /// Sends the versions from before the change, as a new change. It can be a dry run.
    #[serde(rename = "tfleet.change.undo")]
    Undo { change_id: ChangeId, reason: Option<String> },
    /// Approves the group's plans, and one such plan in each stack of its change that has none yet.
    #[serde(rename = "tfleet.group.approve")]
    ApproveGroup { group_id: GroupId, reason: Option<String> },
    #[serde(rename = "tfleet.group.reject")]
    RejectGroup { group_id: GroupId, reason: Option<String> },
    #[serde(rename = "tfleet.stack.list")]
    Status { scope: Scope },
    /// Checks for drift now. A result follows for each stack.
    #[serde(rename = "tfleet.stack.reconcile")]
    Reconcile {
        scope: Scope,
        #[serde(default)]
        repair: bool,
    },
    /// Brings the states of modules and clusters up to date. A result follows for each.
    #[serde(rename = "tfleet.module.refresh")]
    Refresh { scope: Scope },
    /// Tries again what has failed, in stacks of any kind. A result follows for each stack.
    #[serde(rename = "tfleet.module.retry")]
    Retry { scope: Scope },
    #[serde(rename = "tfleet.stack.cancel")]
    Cancel { scope: Scope, reason: Option<String> },
    #[serde(rename = "tfleet.stack.pause")]
    Pause { scope: Scope, reason: Option<String> },
    #[serde(rename = "tfleet.stack.resume")]
    Resume { scope: Scope, reason: Option<String> },
    /// Lets through the versions that a freeze is holding now.
    #[serde(rename = "tfleet.freeze.override")]
    OverrideFreeze { scope: Scope, reason: String },
    #[serde(rename = "tfleet.rollout.list")]
    Rollouts {},
    #[serde(rename = "tfleet.rollout.resume")]
    ResumeRollout {
        rollout_id: RolloutId,
        /// Go on without the stacks that failed, in place of trying them again.
        #[serde(default)]
        skip_failed: bool,
        /// End the wait between two waves.
        #[serde(default)]
        skip_wait: bool,
        /// Refuse the command unless the rollout is still at this wave, counted from 1.
        wave: Option<usize>,
        reason: Option<String>,
    },
    #[serde(rename = "tfleet.rollout.abandon")]
    AbandonRollout { rollout_id: RolloutId, reason: Option<String> },
    #[serde(rename = "tfleet.account.list")]
    Accounts {},
    /// Lets go of an account that is set aside. Its states stay, and nothing changes in AWS.
    #[serde(rename = "tfleet.account.retire")]
    RetireAccount { account: AccountName, reason: Option<String> },
    /// Puts an account's held labels in force.
    #[serde(rename = "tfleet.account.approve")]
    ApproveLabels { account: AccountName, labels_id: Digest, reason: Option<String> },
    /// How a run ended, and what it changed.
    #[serde(rename = "tfleet.run.show")]
    ShowRun { run_id: RunId },
    #[serde(rename = "tfleet.review.keep")]
    KeepReview(KeptReview),
    #[serde(rename = "tfleet.log.read")]
    Log(LogQuery),
    #[serde(rename = "tfleet.history.read")]
    History(HistoryQuery),
    /// Finds resources, record sets and objects by a name, a value or an id.
    #[serde(rename = "tfleet.resource.find")]
    Find(SearchQuery),
    /// A resource's active and pending versions, and its earlier ones.
    #[serde(rename = "tfleet.resource.show")]
    ShowResource(ResourceQuery),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    pub of: LogSource,
    /// How many lines to leave out, having had them already.
    #[serde(default)]
    pub skip: usize,
}

/// A run's id, or `<account>/<stack>` for that stack's latest run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum LogSource {
    Run(RunId),
    Stack(StackRef),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    pub scope: Scope,
    pub since: Option<Moment>,
    /// Entries from this time on are left out.
    pub before: Option<Moment>,
    /// How many of the newest entries to give.
    #[serde(default = "HistoryQuery::default_limit")]
    #[schemars(range(max = HistoryQuery::MAX_LIMIT))]
    pub limit: usize,
}

impl HistoryQuery {
    const MAX_LIMIT: u64 = 1000;

    pub fn default_limit() -> usize {
        100
    }
}

type Reader = fn(&Fields) -> Option<Command>;

/// Each type, with its fields and their reader.
const TYPES: [(&str, &[&str], Reader); 29] = [
    ("tfleet.plan.show", &["plan_id"], |it| {
        Some(Command::ShowPlan { plan_id: it.required("plan_id")?.parse()? })
    }),
    ("tfleet.plan.approve", &["plan_id", "reason"], |it| {
        Some(Command::Approve { reason: reason(it), plan_id: it.required("plan_id")?.parse()? })
    }),
    ("tfleet.plan.reject", &["plan_id", "reason"], |it| {
        Some(Command::Reject { reason: reason(it), plan_id: it.required("plan_id")?.parse()? })
    }),
    ("tfleet.change.show", &["change_id"], |it| {
        Some(Command::ShowChange { change_id: it.required("change_id")?.parse()? })
    }),
    ("tfleet.change.reject", &["change_id", "reason"], |it| {
        Some(Command::RejectChange {
            reason: reason(it),
            change_id: it.required("change_id")?.parse()?,
        })
    }),
    ("tfleet.change.show_undo", &["change_id"], |it| {
        Some(Command::ShowUndo { change_id: it.required("change_id")?.parse()? })
    }),
    ("tfleet.change.undo", &["change_id", "reason"], |it| {
        Some(Command::Undo { reason: reason(it), change_id: it.required("change_id")?.parse()? })
    }),
    ("tfleet.group.approve", &["group_id", "reason"], |it| {
        Some(Command::ApproveGroup {
            reason: reason(it),
            group_id: it.required("group_id")?.parse()?,
        })
    }),
    ("tfleet.group.reject", &["group_id", "reason"], |it| {
        Some(Command::RejectGroup {
            reason: reason(it),
            group_id: it.required("group_id")?.parse()?,
        })
    }),
    ("tfleet.stack.list", &["scope"], |it| Some(Command::Status { scope: scope(it)? })),
    ("tfleet.stack.reconcile", &["scope", "repair"], |it| {
        Some(Command::Reconcile { repair: it.flag("repair"), scope: scope(it)? })
    }),
    ("tfleet.module.refresh", &["scope"], |it| Some(Command::Refresh { scope: scope(it)? })),
    ("tfleet.module.retry", &["scope"], |it| Some(Command::Retry { scope: scope(it)? })),
    ("tfleet.stack.cancel", &["scope", "reason"], |it| {
        Some(Command::Cancel { reason: reason(it), scope: scope(it)? })
    }),
    ("tfleet.stack.pause", &["scope", "reason"], |it| {
        Some(Command::Pause { reason: reason(it), scope: scope(it)? })
    }),
    ("tfleet.stack.resume", &["scope", "reason"], |it| {
        Some(Command::Resume { reason: reason(it), scope: scope(it)? })
    }),
    ("tfleet.freeze.override", &["scope", "reason"], |it| {
        let reason = it.required("reason").and_then(|it| it.parse_with(Command::check_reason));
        Some(Command::OverrideFreeze { scope: scope(it)?, reason: reason? })
    }),
    ("tfleet.rollout.list", &[], |_| Some(Command::Rollouts {})),
    (
        "tfleet.rollout.resume",
        &["rollout_id", "skip_failed", "skip_wait", "wave", "reason"],
        |it| {
            let (skip_failed, skip_wait) = (it.flag("skip_failed"), it.flag("skip_wait"));
            let (wave, reason) =
                (it.integer("wave", u32::MAX.into()).map(|it| it as usize), reason(it));
            if skip_failed && skip_wait {
                return it.required("skip_wait")?.refuse("give either skip_failed or skip_wait");
            }
            let rollout_id = it.required("rollout_id")?.parse()?;
            Some(Command::ResumeRollout { rollout_id, skip_failed, skip_wait, wave, reason })
        },
    ),
    ("tfleet.rollout.abandon", &["rollout_id", "reason"], |it| {
        let reason = reason(it);
        Some(Command::AbandonRollout { rollout_id: it.required("rollout_id")?.parse()?, reason })
    }),
    ("tfleet.account.list", &[], |_| Some(Command::Accounts {})),
    ("tfleet.account.retire", &["account", "reason"], |it| {
        Some(Command::RetireAccount {
            reason: reason(it),
            account: it.required("account")?.parse()?,
        })
    }),
    ("tfleet.account.approve", &["account", "labels_id", "reason"], |it| {
        let (reason, labels_id) = (reason(it), it.required("labels_id").and_then(|it| it.parse()));
        let account = it.required("account")?.parse()?;
        Some(Command::ApproveLabels { account, labels_id: labels_id?, reason })
    }),
    ("tfleet.run.show", &["run_id"], |it| {
        Some(Command::ShowRun { run_id: it.required("run_id")?.parse()? })
    }),
    ("tfleet.review.keep", &KeptReview::FIELDS, |it| KeptReview::read(it).map(Command::KeepReview)),
    ("tfleet.log.read", &["of", "skip"], |it| {
        let skip = it.integer("skip", u32::MAX.into()).unwrap_or(0) as usize;
        Some(Command::Log(LogQuery { of: it.required("of")?.parse()?, skip }))
    }),
    ("tfleet.history.read", &["scope", "since", "before", "limit"], |it| {
        let limit = it.integer("limit", HistoryQuery::MAX_LIMIT);
        let limit = limit.map_or_else(HistoryQuery::default_limit, |limit| limit as usize);
        let (since, before) = (it.parse("since"), it.parse("before"));
        Some(Command::History(HistoryQuery { scope: scope(it)?, since, before, limit }))
    }),
    ("tfleet.resource.find", &["q", "account", "limit"], |it| {
        let limit = it.integer("limit", SearchQuery::MAX_LIMIT);
        let limit = limit.map_or_else(SearchQuery::default_limit, |limit| limit as usize);
        let (account, q) =
            (it.parse("account"), it.required("q")?.parse_with(SearchQuery::check_text)?);
        Some(Command::Find(SearchQuery { q, account, limit }))
    }),
    ("tfleet.resource.show", &["kind", "name", "account"], |it| {
        let (account, kind) = (it.parse("account"), it.required("kind").and_then(|it| it.parse()));
        Some(Command::ShowResource(ResourceQuery {
            name: it.required("name")?.text()?,
            kind: kind?,
            account,
        }))
    }),
];

impl Command {
    /// The types of the commands that change nothing.
    pub(super) const QUESTIONS: [&str; 11] = [
        "tfleet.account.list",
        "tfleet.change.show",
        "tfleet.change.show_undo",
        "tfleet.history.read",
        "tfleet.log.read",
        "tfleet.plan.show",
        "tfleet.resource.find",
        "tfleet.resource.show",
        "tfleet.rollout.list",
        "tfleet.run.show",
        "tfleet.stack.list",
    ];

    /// Whether it stops something, or ends a stop.
    pub fn changes_stops(&self) -> bool {
        matches!(
            self,
            Self::Cancel { .. }
                | Self::Pause { .. }
                | Self::Resume { .. }
                | Self::Reject { .. }
                | Self::RejectChange { .. }
                | Self::RejectGroup { .. }
                | Self::RetireAccount { .. }
                | Self::ResumeRollout { .. }
                | Self::AbandonRollout { .. }
        )
    }

    /// `others` are the further types that an event can have, for the message about an unknown one.
    pub(super) fn read(
        name: &str,
        data: &Value,
        context: ValidationContext<'_>,
        others: &[&str],
    ) -> Result<Self, Vec<Problem>> {
        let Some((_, fields, read)) = TYPES.iter().find(|(known, ..)| *known == name) else {
            let known: Vec<_> = others.iter().copied().chain(TYPES.map(|it| it.0)).collect();
            return Err(vec![Problem::new("", unknown("event type", name, &known))]);
        };
        reader::read(data, context, |node: &Node| read(&node.fields(fields)?))
    }

    /// What it asks each stack of a scope for, if a result is to follow from each.
    pub fn check(&self) -> Option<(&Scope, Mode)> {
        match self {
            Self::Reconcile { scope, repair: false } => Some((scope, Mode::Report)),
            Self::Reconcile { scope, repair: true } => Some((scope, Mode::Repair)),
            Self::Refresh { scope } => Some((scope, Mode::Refresh)),
            Self::Retry { scope } => Some((scope, Mode::Retry)),
            _ => None,
        }
    }

    /// Checks the reason that someone gives for a command, which goes in the history.
    pub fn check_reason(text: &str) -> Result<String, InvalidText> {
        match text.trim() {
            "" => Err(InvalidText("the reason is empty".to_owned())),
            long if long.len() > MAX_REASON_BYTES => {
                Err(InvalidText(format!("a reason has at most {MAX_REASON_BYTES} bytes")))
            }
            reason => Ok(reason.to_owned()),
        }
    }
}

/// Only `data` is closed to other fields: `type` and `data` stand among an event's attributes.
fn beside_attributes(schema: &mut schemars::Schema) {
    let variants = schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten();
    for variant in variants.filter_map(Value::as_object_mut) {
        variant.remove("additionalProperties");
    }
}

fn reason(fields: &Fields) -> Option<String> {
    fields.optional("reason")?.parse_with(Command::check_reason)
}

/// The scope has no default: a forgotten field must not stop the whole fleet.
fn scope(fields: &Fields) -> Option<Scope> {
    let node = fields.required("scope")?;
    let scope: Scope = node.parse()?;
    scope.account().into_iter().for_each(|name| node.check_account(name));
    Some(scope)
}

impl FromStr for LogSource {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        if text.contains('/') { text.parse().map(Self::Stack) } else { text.parse().map(Self::Run) }
    }
}

impl std::fmt::Display for LogSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Run(run) => run.fmt(f),
            Self::Stack(stack) => stack.fmt(f),
        }
    }
}

as_text!(LogSource);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_command_is_written_as_it_is_read() {
        let id = "0".repeat(32);
        let sample = json!({
            "plan_id": id, "run_id": id, "group_id": id, "change_id": id, "rollout_id": id, "reason": "why", "scope": "prod/iam", "repair": true,
            "skip_failed": true, "skip_wait": false, "wave": 2, "of": "a-run", "skip": 3, "limit": 5,
            "labels_id": id, "q": "ann", "account": "prod", "kind": "iam_user", "name": "ann",
            "since": "2027-01-01T00:00:00Z", "before": "2027-01-02T00:00:00Z",
            "source": "s", "event_id": "1", "sync": "infra", "repository": "acme/infra", "pull_request": 7, "head": "a".repeat(40),
        });
        for (name, fields, _) in TYPES {
            let data =
                Value::Object(fields.iter().map(|&it| (it.into(), sample[it].clone())).collect());
            let command = Command::read(name, &data, ValidationContext::default(), &[]).unwrap();
            assert_eq!(json!(command), json!({"type": name, "data": data}));
        }
    }

    #[test]
    fn a_command_without_a_scope_is_not_taken_to_be_for_the_whole_fleet() {
        let read =
            Command::read("tfleet.stack.cancel", &json!({}), ValidationContext::default(), &[]);
        assert_eq!(read.unwrap_err(), [Problem::new("/scope", "\"scope\" is missing")]);
    }
}
