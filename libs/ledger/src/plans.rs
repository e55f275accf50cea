//! Held plans, and the rulings on them.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{Address, Digest, PlanId, ResourceKey, StackRef};

use crate::codec::parse;
use crate::{Error, Ledger, script};

/// Changes that wait for a person. It holds digests of their values, never the values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldPlan {
    pub changes: BTreeMap<Address, Digest>,
    /// The resources that asked for them, with the stamps of their versions.
    pub resources: BTreeMap<ResourceKey, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    /// The stack is due, and its next run acts on the ruling.
    Recorded(StackRef),
    TooLate(PlanState),
    UnknownPlan,
}

impl Ledger {
    /// Moves a pending plan to `state`. Of two rulings that race, one is too late.
    pub async fn rule(&self, plan: &PlanId, state: PlanState) -> Result<Ruling, Error> {
        let args = json!({"plan": plan, "state": state.as_str()});
        let found: Option<(String, String)> = self.invoke(&script::RULE, args).await?;
        let Some((stack, before)) = found else { return Ok(Ruling::UnknownPlan) };
        Ok(match parse(&before)? {
            PlanState::Pending => Ruling::Recorded(parse(&stack)?),
            earlier => Ruling::TooLate(earlier),
        })
    }

    /// Expires the plans that have been pending for longer than their retention.
    pub async fn expire_plans(&self) -> Result<(), Error> {
        for plan in self.overdue("pending_plans", self.retention().plans).await? {
            self.rule(&parse(&plan)?, PlanState::Expired).await?;
        }
        Ok(())
    }
}
