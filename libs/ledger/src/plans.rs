//! Held plans, and the rulings on them.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    Address, AuditAction, AuditEntry, Change, Digest, Moment, PlanId, ResourceKey, Scope, StackRef,
};

use crate::codec::{decode, encode_each, millis, moment, parse};
use crate::{Error, Ledger, keys, script};

/// Changes that wait for a person. Of their values it holds digests and masked text, and no more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldPlan {
    pub changes: BTreeMap<Address, Digest>,
    /// The resources that asked for them, with the stamps of their versions.
    pub resources: BTreeMap<ResourceKey, u64>,
    pub listing: Vec<Change>,
    pub diff: String,
}

/// A held plan, as it is shown.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StoredPlan {
    pub plan_id: PlanId,
    #[serde(flatten)]
    pub stack: StackRef,
    pub state: PlanState,
    /// Present while it is pending.
    pub expires: Option<Moment>,
    pub requested_by: Vec<ResourceKey>,
    /// Who sent those resources, as far as that is known.
    #[serde(default)]
    pub sent_by: BTreeSet<String>,
    pub resources: Vec<Change>,
    pub diff: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanState {
    Pending,
    Approved,
    Rejected,
    Expired,
}

impl PlanState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
        }
    }
}

impl FromStr for PlanState {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Pending, Self::Approved, Self::Rejected, Self::Expired]
            .into_iter()
            .find(|state| state.as_str() == text)
            .ok_or_else(|| format!("{text:?} is not the state of a plan"))
    }
}

impl StoredPlan {
    pub fn deed(&self, actor: &str, action: AuditAction) -> AuditEntry {
        let deed = AuditEntry::new(actor, action, [Scope::Stack(self.stack.clone())]);
        AuditEntry { plan_id: Some(self.plan_id.clone()), ..deed.about(self.requested_by.clone()) }
    }
}

impl Ledger {
    pub async fn plan(&self, id: &PlanId) -> Result<Option<StoredPlan>, Error> {
        let mut read = redis::pipe();
        read.hget(keys::of("plan", id), "work").hget(keys::of("plan", id), "state");
        read.zscore(keys::single("pending_plans"), id.as_str());
        let (work, state, since): (Option<String>, Option<String>, Option<f64>) =
            self.query(&read).await?;
        let Some((work, state)) = work.zip(state) else { return Ok(None) };
        let (held,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("plans", &work), id.as_str())).await?;
        let Some(held) = held.as_deref().map(decode::<HeldPlan>).transpose()? else {
            return Ok(None);
        };
        let expires = since.map(|since| since + millis(self.retention().plans) as f64);
        let (stack, requested_by) = (parse(&work)?, Vec::from_iter(held.resources.into_keys()));
        let entries = self.entries(&stack, &requested_by).await?;
        Ok(Some(StoredPlan {
            plan_id: id.clone(),
            stack,
            state: parse(&state)?,
            expires: expires.and_then(|at| moment(at as i64).ok()),
            requested_by,
            sent_by: entries.into_values().flat_map(|entry| entry.version.sent_by).collect(),
            resources: held.listing,
            diff: held.diff,
        }))
    }

    /// Moves a plan to `state` if it is pending, and makes its stack due. Gives the state that it
    /// had, so that of two rulings that race, one learns that it was too late.
    pub async fn decide_plan(
        &self,
        plan: &PlanId,
        state: PlanState,
        deed: &AuditEntry,
    ) -> Result<Option<PlanState>, Error> {
        let args = json!({"plan": plan, "state": state, "deeds": encode_each([deed])});
        let before: Option<String> = self.invoke(&script::RULE, args).await?;
        before.as_deref().map(parse).transpose()
    }

    /// Expires the plans that have been pending for longer than their retention.
    pub async fn expire_plans(&self) -> Result<(), Error> {
        for id in self.overdue("pending_plans", self.retention().plans).await? {
            if let Some(plan) = self.plan(&parse(&id)?).await? {
                let deed = plan.deed(AuditEntry::FLEET, AuditAction::Expire);
                self.decide_plan(&plan.plan_id, PlanState::Expired, &deed).await?;
            }
        }
        Ok(())
    }
}
