//! Held plans: the decisions on them, and how they end.
//!
//! ```text
//! pending ─▶ approved ─▶ applied, failed, cancelled or replaced
//!    └─────▶ rejected, expired or replaced
//! ```

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    Address, AuditAction, AuditEntry, Change, ChangeId, Digest, GroupId, Moment, PlanDetails,
    PlanId, ResourceKey, RunId, Scope, StackRef, to_json,
};

use crate::codec::{Fields, decode, encode_each, field, millis, moment, parse, take};
use crate::{Error, Ledger, keys, script};

/// Changes that wait for a person. Their values are stored only as digests and as masked text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldPlan {
    pub changes: BTreeMap<Address, Digest>,
    /// The resources that asked for the changes, with the stamps of their versions.
    pub resources: BTreeMap<ResourceKey, u64>,
    pub listing: Vec<Change>,
    pub diff: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<PlanDetails>,
    /// Everyone who has asked for the changes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sent_by: BTreeSet<String>,
}

/// A plan, as it is shown.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StoredPlan {
    pub plan_id: PlanId,
    #[serde(flatten)]
    pub stack: StackRef,
    pub state: PlanState,
    /// The latest change that has asked for it, and its group there.
    pub change_id: Option<ChangeId>,
    pub group_id: Option<GroupId>,
    /// Present while the plan is pending.
    pub expires: Option<Moment>,
    pub requested_by: Vec<ResourceKey>,
    /// Everyone who has asked for its changes, as far as that is known.
    pub sent_by: BTreeSet<String>,
    pub resources: Vec<Change>,
    pub diff: String,
    /// The same as data. A plan that an earlier release has held lacks it.
    pub details: Option<PlanDetails>,
    /// Who approved it, and why.
    pub approval: Option<PlanTransition>,
    /// Who or what ended it, and why.
    pub end: Option<PlanTransition>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PlanState {
    Pending,
    Approved,
    Applied,
    /// It was approved, and its run could not apply all of it.
    Failed,
    Rejected,
    /// Its work was cancelled after the approval.
    Cancelled,
    Expired,
    /// Its changes are no longer the ones that the stack needs.
    Replaced,
}

/// How a plan came to be in a state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanTransition {
    pub state: PlanState,
    pub at: Moment,
    pub actor: String,
    pub reason: Option<String>,
    /// The run that applied the plan, failed to, or found it out of date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// The event whose newer version replaced the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    /// The plan that is held in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<PlanId>,
}

impl PlanState {
    /// The state that people see. `state` is the one that the guard reads, and `is_listed` says
    /// whether the plan is still among its stack's plans.
    fn shown(state: &str, end: Option<&PlanTransition>, is_listed: bool) -> Result<Self, Error> {
        Ok(match (end, parse(state)?) {
            (Some(end), _) => end.state,
            // A worker dropped the plan because it could not read it.
            (None, Self::Pending | Self::Approved) if !is_listed => Self::Replaced,
            (None, state) => state,
        })
    }
}

impl PlanTransition {
    /// The transition that the action in `audit` makes now.
    pub(crate) fn by(state: PlanState, audit: &AuditEntry) -> Self {
        let expiry = || "nobody approved it within retention.plans".to_owned();
        Self {
            state,
            at: Moment(jiff::Timestamp::now()),
            actor: audit.actor.clone(),
            reason: audit.detail.clone().or_else(|| (state == PlanState::Expired).then(expiry)),
            run_id: None,
            event_id: None,
            replaced_by: None,
        }
    }

    /// As `decide_plan` in the scripts takes it.
    pub(crate) fn encode(&self) -> serde_json::Value {
        json!({"state": self.state, "transition": to_json(self)})
    }
}

impl StoredPlan {
    pub fn audit_entry(&self, actor: &str, action: AuditAction) -> AuditEntry {
        let entry = AuditEntry::new(actor, action, [Scope::Stack(self.stack.clone())]);
        AuditEntry { plan_id: Some(self.plan_id.clone()), ..entry.about(self.requested_by.clone()) }
    }
}

impl Ledger {
    /// A plan that is open, or that has ended within `retention.plans`.
    pub async fn plan(&self, id: &PlanId) -> Result<Option<StoredPlan>, Error> {
        let (work,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("plan", id), "work")).await?;
        let Some(work) = work else { return Ok(None) };
        let mut read = redis::pipe();
        read.atomic().hgetall(keys::of("plan", id)).hget(keys::of("plans", &work), id.as_str());
        read.zscore(keys::single("pending_plans"), id.as_str());
        let (fields, listed, since): (Fields, Option<String>, Option<f64>) =
            self.query(&read).await?;
        let Some((state, held)) = fields.get("state").zip(fields.get("held").or(listed.as_ref()))
        else {
            return Ok(None);
        };
        let HeldPlan { resources, listing, diff, details, mut sent_by, .. } = decode(held)?;
        let transition = |name| fields.get(name).map(|json| decode(json)).transpose();
        let (approval, end) = (transition("approval")?, transition("end")?);
        let state = PlanState::shown(state, end.as_ref(), listed.is_some())?;

        let (stack, requested_by) = (parse(&work)?, Vec::from_iter(resources.into_keys()));
        // Someone may have sent the resources again since the run that held the plan.
        if state == PlanState::Pending {
            let entries = self.entries(&stack, &requested_by).await?;
            sent_by.extend(entries.into_values().flat_map(|entry| entry.version.sent_by));
        }
        let expires = since.map(|since| since + millis(self.retention().plans) as f64);
        Ok(Some(StoredPlan {
            plan_id: id.clone(),
            stack,
            state,
            change_id: field(&fields, "change")?,
            group_id: field(&fields, "group")?,
            expires: expires.and_then(|at| moment(at as i64).ok()),
            requested_by,
            sent_by,
            resources: listing,
            diff,
            details,
            approval,
            end,
        }))
    }

    /// The state of each plan that is still known.
    pub async fn plan_states(
        &self,
        plans: &[(&StackRef, &PlanId)],
    ) -> Result<BTreeMap<PlanId, PlanState>, Error> {
        let mut read = redis::pipe();
        read.cmd("PING").ignore();
        for (stack, id) in plans {
            read.hmget(keys::of("plan", id), &["state", "end"])
                .hexists(keys::of("plans", stack), id.as_str());
        }
        let (mut replies, mut states) =
            (self.query::<Vec<redis::Value>>(&read).await?.into_iter(), BTreeMap::new());
        for (_, id) in plans {
            let ((state, end), is_listed): ((Option<String>, Option<String>), bool) =
                (take(&mut replies)?, take(&mut replies)?);
            if let Some(state) = state {
                let end = end.as_deref().map(decode).transpose()?;
                states.insert((*id).clone(), PlanState::shown(&state, end.as_ref(), is_listed)?);
            }
        }
        Ok(states)
    }

    /// Approves, rejects or expires a plan if it is pending, and enqueues its stack. Gives the state
    /// that the plan had, so that the later of two decisions learns that it was too late.
    pub async fn decide_plan(
        &self,
        plan: &PlanId,
        state: PlanState,
        audit: &AuditEntry,
    ) -> Result<Option<PlanState>, Error> {
        let args = json!({
            "plan": plan,
            "decision": PlanTransition::by(state, audit).encode(),
            "audit": encode_each([audit]),
        });
        let before: Option<(String, String, bool)> =
            self.invoke(&script::DECIDE_PLAN, args).await?;
        let Some((state, end, is_listed)) = before else { return Ok(None) };
        let end = (!end.is_empty()).then(|| decode(&end)).transpose()?;
        PlanState::shown(&state, end.as_ref(), is_listed).map(Some)
    }

    /// Expires the plans that have been pending for longer than their retention.
    pub async fn expire_plans(&self) -> Result<(), Error> {
        for id in self.overdue("pending_plans", self.retention().plans).await? {
            if let Some(plan) = self.plan(&parse(&id)?).await? {
                let audit = plan.audit_entry(AuditEntry::FLEET, AuditAction::Expire);
                self.decide_plan(&plan.plan_id, PlanState::Expired, &audit).await?;
            }
        }
        Ok(())
    }
}
