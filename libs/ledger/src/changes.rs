//! A change across its stacks: their results, their groups, and decisions that are given in advance.

use std::collections::{BTreeMap, BTreeSet};

use redis::Cmd;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    Accepted, AuditEntry, ChangeId, Digest, EventKey, GroupId, GroupPattern, PlanId, PlanShape,
    ResourceKey, RunId, StackRef, Verdict, to_json,
};

use crate::codec::{Fields, decode, millis, parse};
use crate::schedule::BATCH;
use crate::{Error, Lease, Ledger, PlanState, PlanTransition, StoredResult, keys, script};

#[derive(Debug)]
pub struct StoredChange {
    pub id: ChangeId,
    pub event_id: String,
    pub stacks: BTreeSet<StackRef>,
    /// Empty unless it has had a rollout.
    pub waves: Vec<Vec<StackRef>>,
    /// The latest verdict of each stack that has one.
    pub verdicts: BTreeMap<StackRef, Verdict>,
    pub members: Vec<(StackRef, Member)>,
}

/// A stack's latest held or dry plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub(crate) change: ChangeId,
    pub group_id: GroupId,
    /// Absent for a dry run.
    pub plan_id: Option<PlanId>,
    pub run_id: RunId,
    /// The first line of its result's message.
    pub message: String,
}

/// An approval or a rejection of a plan that a stack has yet to make.
#[derive(Debug)]
pub struct EarlyDecision<'a> {
    /// `None` for a plan of any group.
    pub group: Option<&'a GroupId>,
    pub state: PlanState,
    pub audit: &'a AuditEntry,
    /// It does not cover a plan that one of these has sent.
    pub barred: Vec<String>,
    /// Each stack, with the only resources that it covers there, if it does not cover all.
    pub stacks: Vec<(StackRef, Option<Vec<ResourceKey>>)>,
}

impl Ledger {
    /// A change that is open, or has had its last result within `retention.events`.
    pub async fn change(&self, id: &ChangeId) -> Result<Option<StoredChange>, Error> {
        let (whole,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("event", id), "part_of")).await?;
        let id = whole.as_deref().map_or_else(|| Ok(id.clone()), parse)?;
        let (fields,): (Fields,) =
            self.query(redis::pipe().hgetall(keys::of("event", &id))).await?;
        if fields.is_empty() {
            return Ok(None);
        }
        let (event_id, stacks, waves, verdicts, members) = Default::default();
        let mut change = StoredChange { id, event_id, stacks, waves, verdicts, members };
        for (name, text) in fields {
            if name == "accepted" {
                let Accepted { event_id, stacks, .. } = decode(&text)?;
                change.event_id = event_id;
                change.stacks.extend(stacks);
            } else if name == "waves" {
                change.waves = decode(&text)?;
            } else if let Some(stack) = name.strip_prefix("answer:") {
                change.stacks.insert(parse(stack)?);
                change.verdicts.insert(parse(stack)?, StoredResult::verdict_of(&text)?);
            } else if let Some((_, stack)) =
                name.strip_prefix("member:").and_then(|it| it.split_once(' '))
            {
                change.members.push((parse(stack)?, decode(&text)?));
            }
        }
        // A stack can have had the same plan for a part of the change and for all of it.
        change
            .members
            .sort_by(|one, other| (&one.0, &one.1.plan_id).cmp(&(&other.0, &other.1.plan_id)));
        change
            .members
            .dedup_by(|one, other| (&one.0, &one.1.plan_id) == (&other.0, &other.1.plan_id));
        Ok(Some(change))
    }

    /// The changes that have had a result or started a wave since `cursor`, which it moves on. Once a
    /// minute it gives `None`, for any change: nothing notes an expiry, or an older worker's result.
    pub async fn progressed(&self, cursor: &mut u64) -> Result<Option<BTreeSet<ChangeId>>, Error> {
        let (now, changes): (u64, Option<Vec<String>>) =
            self.invoke(&script::PROGRESSED, json!({"since": cursor})).await?;
        *cursor = now;
        changes.map(|all| all.iter().map(|it| parse(it)).collect()).transpose()
    }

    pub async fn change_of_group(&self, group: &GroupId) -> Result<Option<ChangeId>, Error> {
        let (change,): (Option<String>,) =
            self.query(redis::pipe().get(keys::of("group", group))).await?;
        change.as_deref().map(parse).transpose()
    }

    /// Has the ledger decide each such plan as it is held, within `retention.plans`.
    pub async fn decide_in_advance(
        &self,
        change: &ChangeId,
        early: &EarlyDecision<'_>,
    ) -> Result<(), Error> {
        let group = early.group.map_or("*", GroupId::as_str);
        for batch in early.stacks.chunks(BATCH) {
            let each = batch
                .iter()
                .map(|(stack, only)| (format!("{group} {stack}"), early.encode(only.as_deref())));
            self.set_decisions(change, each.collect()).await?;
        }
        Ok(())
    }

    /// Rejects every plan that the change's stacks make from now on.
    pub async fn reject_in_advance(
        &self,
        change: &ChangeId,
        audit: &AuditEntry,
    ) -> Result<(), Error> {
        let audit = &AuditEntry { action: tfleet_schemas::AuditAction::Reject, ..audit.clone() };
        let (barred, stacks) = Default::default();
        let early =
            EarlyDecision { group: None, state: PlanState::Rejected, audit, barred, stacks };
        self.set_decisions(change, [("* *".to_owned(), early.encode(None))].into()).await
    }

    /// Ends a decision that was given in advance, since the stack's plan has been decided directly.
    pub async fn forget_decision(
        &self,
        change: &ChangeId,
        group: &GroupId,
        stack: &StackRef,
    ) -> Result<(), Error> {
        let field = format!("decision:{group} {stack}");
        self.query(redis::pipe().hdel(keys::of("event", change), field).ignore()).await
    }

    pub(crate) async fn accepted(&self, event: &EventKey) -> Result<Option<Accepted>, Error> {
        let (text,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("event", event), "accepted")).await?;
        text.as_deref().map(decode).transpose()
    }

    /// The group of a run's plan. Only the first few plans of a group have anything to write.
    pub(crate) async fn join_group(
        &self,
        (change, event): (&ChangeId, &EventKey),
        shape: &PlanShape,
        Lease { run, .. }: &Lease,
    ) -> Result<GroupId, Error> {
        loop {
            let read = Cmd::hget(keys::of("patterns", change), shape.digest.as_str());
            let (stored,): (Option<String>,) = self.query(redis::pipe().add_command(read)).await?;
            let before: Vec<GroupPattern> = decode(stored.as_deref().unwrap_or("[]"))?;
            let mut patterns = before.clone();
            // The id is not made from the plan, so it says nothing of a secret in that. A run has
            // one plan for each event.
            let group = shape.join(&mut patterns, Digest::of(&(event, run)));
            let args = || {
                let (patterns, keep) = (to_json(&patterns), self.keep_group());
                json!({"change": change, "digest": shape.digest, "expected": stored, "patterns": patterns, "keep": keep})
            };
            if patterns == before || self.invoke(&script::SET_PATTERNS, args()).await? {
                return Ok(group);
            }
        }
    }

    /// A plan can wait to be approved, and the approval for a later wave.
    pub(crate) fn keep_group(&self) -> u64 {
        millis(2 * self.retention().plans + self.retention().events)
    }

    async fn set_decisions(
        &self,
        change: &ChangeId,
        decisions: BTreeMap<String, Value>,
    ) -> Result<(), Error> {
        let args = json!({"change": change, "decisions": decisions, "keep": millis(self.retention().plans)});
        self.invoke(&script::SET_DECISIONS, args).await
    }
}

impl EarlyDecision<'_> {
    fn encode(&self, only: Option<&[ResourceKey]>) -> Value {
        let mut decision = PlanTransition::by(self.state, self.audit).encode();
        decision["audit"] = to_json(&AuditEntry {
            scopes: Vec::new(),
            resources: Vec::new(),
            ..self.audit.clone()
        })
        .into();
        decision["barred"] =
            self.barred.iter().map(|name| (name.to_ascii_lowercase(), true)).collect();
        decision["resources"] =
            only.map_or(Value::Null, |all| all.iter().map(|it| (it.as_str(), true)).collect());
        decision
    }
}
