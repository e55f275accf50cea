//! Stopping work, and letting it go on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{AuditEntry, Moment, Report, Scope, StackRef, to_json};

use crate::codec::{decode, encode_each, parse};
use crate::schedule::BATCH;
use crate::{Error, Ledger, SyntheticResult, keys, script};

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
    /// Ends the work of those stacks that have any. What their events brought is withheld until it
    /// is sent again.
    pub async fn cancel(
        &self,
        stacks: &[StackRef],
        notice: &SyntheticResult,
        deed: &AuditEntry,
    ) -> Result<Vec<Cancelled>, Error> {
        let mut cancelled = Vec::new();
        for batch in stacks.chunks(BATCH) {
            let args = json!({
                "stacks": names(batch),
                "notice": self.spell(notice).to_string(),
                "report": to_json(&Report::new(notice.run.clone())),
                "deeds": encode_each(cancelled.is_empty().then_some(deed)),
            });
            let found: Vec<(String, bool)> = self.invoke(&script::CANCEL, args).await?;
            for (stack, running) in found {
                cancelled.push(Cancelled { stack: parse(&stack)?, running });
            }
        }
        Ok(cancelled)
    }

    /// Lets no run begin in a scope. Gives `false` if that very scope is paused already.
    pub async fn pause(
        &self,
        pause: &Pause,
        notice: &SyntheticResult,
        deed: &AuditEntry,
    ) -> Result<bool, Error> {
        let mut stored = json!(pause);
        stored["notice"] = self.spell(notice);
        let args = json!({"scope": pause.scope, "pause": stored.to_string(), "deeds": encode_each([deed])});
        self.invoke(&script::PAUSE, args).await
    }

    /// Gives `false` if that very scope was not paused.
    pub async fn resume(&self, scope: &Scope, deed: &AuditEntry) -> Result<bool, Error> {
        self.invoke(&script::RESUME, json!({"scope": scope, "deeds": encode_each([deed])})).await
    }

    /// The widest first.
    pub async fn pauses(&self) -> Result<Vec<Pause>, Error> {
        let (stored,): (Vec<String>,) =
            self.query(redis::pipe().hvals(keys::single("pauses"))).await?;
        let mut pauses = stored.iter().map(|it| decode(it)).collect::<Result<Vec<Pause>, _>>()?;
        pauses.sort_by_key(|pause| pause.scope.clone());
        Ok(pauses)
    }

    /// Overrides the freeze for the next run of those stacks that it is holding, and gives them.
    pub async fn override_freeze(
        &self,
        stacks: &[StackRef],
        deed: &AuditEntry,
    ) -> Result<Vec<StackRef>, Error> {
        let mut thawed = Vec::new();
        for batch in stacks.chunks(BATCH) {
            let deeds = encode_each(thawed.is_empty().then_some(deed));
            let args = json!({"stacks": names(batch), "deeds": deeds});
            for stack in self.invoke::<Vec<String>>(&script::THAW, args).await? {
                thawed.push(parse(&stack)?);
            }
        }
        Ok(thawed)
    }
}

pub(crate) fn names(stacks: &[StackRef]) -> Vec<String> {
    stacks.iter().map(StackRef::to_string).collect()
}
