//! Stopping work, and letting it go on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{AuditEntry, Moment, Report, Scope, StackRef, to_json};

use crate::codec::{decode, encode_each, parse};
use crate::schedule::BATCH;
use crate::{Error, Ledger, PlanState, PlanTransition, SyntheticResult, keys, script};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub scope: Scope,
    pub actor: String,
    pub reason: Option<String>,
    pub since: Moment,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Cancelled {
    #[serde(flatten)]
    pub stack: StackRef,
    /// Its run is being interrupted, and its events are answered once that has ended.
    pub running: bool,
}

impl Ledger {
    /// Ends the work of those stacks that have any. The versions that the cancelled events stored
    /// are not applied until they are sent again.
    pub async fn cancel(
        &self,
        stacks: &[StackRef],
        result: &SyntheticResult,
        audit: &AuditEntry,
    ) -> Result<Vec<Cancelled>, Error> {
        let mut cancelled = Vec::new();
        for batch in stacks.chunks(BATCH) {
            let args = json!({
                "stacks": names(batch),
                "result": self.encode_result(result).to_string(),
                "report": to_json(&Report::new(result.run.clone())),
                "plan_end": to_json(&PlanTransition::by(PlanState::Cancelled, audit)),
                "audit": encode_each(cancelled.is_empty().then_some(audit)),
            });
            let found: Vec<(String, bool)> = self.invoke(&script::CANCEL, args).await?;
            for (stack, running) in found {
                cancelled.push(Cancelled { stack: parse(&stack)?, running });
            }
        }
        Ok(cancelled)
    }

    /// Lets no run begin in a scope. Gives `false` if exactly that scope is paused already.
    pub async fn pause(
        &self,
        pause: &Pause,
        result: &SyntheticResult,
        audit: &AuditEntry,
    ) -> Result<bool, Error> {
        let mut stored = json!(pause);
        stored["notice"] = self.encode_result(result);
        let args = json!({"scope": pause.scope, "pause": stored.to_string(), "audit": encode_each([audit])});
        self.invoke(&script::PAUSE, args).await
    }

    /// Gives `false` if exactly that scope was not paused.
    pub async fn resume(&self, scope: &Scope, audit: &AuditEntry) -> Result<bool, Error> {
        self.invoke(&script::RESUME, json!({"scope": scope, "audit": encode_each([audit])})).await
    }

    /// The widest first.
    pub async fn pauses(&self) -> Result<Vec<Pause>, Error> {
        let (stored,): (Vec<String>,) =
            self.query(redis::pipe().hvals(keys::single("pauses"))).await?;
        let mut pauses = stored.iter().map(|it| decode(it)).collect::<Result<Vec<Pause>, _>>()?;
        pauses.sort_by_key(|pause| pause.scope.clone());
        Ok(pauses)
    }

    /// Lets through the versions that a freeze is holding in these stacks now, and no later ones.
    /// Gives the stacks that have such versions.
    pub async fn override_freeze(
        &self,
        stacks: &[StackRef],
        audit: &AuditEntry,
    ) -> Result<Vec<StackRef>, Error> {
        let mut overridden = Vec::new();
        for batch in stacks.chunks(BATCH) {
            let audit = encode_each(overridden.is_empty().then_some(audit));
            let args = json!({"stacks": names(batch), "audit": audit});
            for stack in self.invoke::<Vec<String>>(&script::OVERRIDE_FREEZE, args).await? {
                overridden.push(parse(&stack)?);
            }
        }
        Ok(overridden)
    }
}

pub(crate) fn names(stacks: &[StackRef]) -> Vec<String> {
    stacks.iter().map(StackRef::to_string).collect()
}
