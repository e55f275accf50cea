//! What operators can do to a rollout.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Rollout, RolloutState, StoredRollout, Transition};
use tfleet_schemas::{AuditAction, Reason, RolloutId, Scope, StackRef, Status};

use super::{Actor, Commands, Result, not_found, refuse};
use crate::access::Principal;
use crate::rollout::{self, Resume};
use crate::synthetic::synthetic_result;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolloutSummary {
    pub rollout_id: RolloutId,
    pub event_id: String,
    pub actor: String,
    #[serde(flatten)]
    pub state: RolloutState,
    /// The latest wave that has started, counted from 1.
    pub wave: usize,
    pub waves: Vec<Vec<StackRef>>,
}

impl From<Rollout> for RolloutSummary {
    fn from(Rollout { id, event_id, actor, state, wave, waves, .. }: Rollout) -> Self {
        Self { rollout_id: id, event_id, actor, state, wave: wave + 1, waves }
    }
}

impl RolloutSummary {
    /// With only the stacks that `who` may see, if there are any.
    pub(super) fn seen_by(mut self, who: &Principal) -> Option<Self> {
        if let RolloutState::Halted { cause, .. } | RolloutState::Stalled { cause } =
            &mut self.state
        {
            let stack = cause.split_once(": ").and_then(|(stack, _)| stack.parse().ok());
            if stack.is_some_and(|it| !who.sees(&it)) {
                *cause = "a stack that you may not see".to_owned();
            }
        }
        self.waves.iter_mut().for_each(|wave| wave.retain(|stack| who.sees(stack)));
        self.waves.iter().any(|wave| !wave.is_empty()).then_some(self)
    }
}

impl Commands {
    pub async fn rollouts(&self) -> Result<Vec<RolloutSummary>> {
        Ok(self.ledger.rollouts().await?.into_iter().map(RolloutSummary::from).collect())
    }

    /// `wave` is the one that the caller has seen, counted from 1.
    pub(super) async fn resume_rollout(
        &self,
        id: &RolloutId,
        (asked, wave): (Resume, Option<usize>),
        actor: Actor<'_>,
    ) -> Result<()> {
        loop {
            let stored = self.rollout(id).await?;
            let (rollout, current) = (&stored.rollout, stored.rollout.wave + 1);
            if let Some(wave) = wave.filter(|wave| *wave != current) {
                return refuse(format!(
                    "rollout {id} is at wave {current}, and not at wave {wave}"
                ));
            }
            let (step, action) = rollout::resume(rollout, &stored.verdicts, asked)
                .or_else(|why| refuse(format!("rollout {id} {why}")))?;
            let audit = Some(actor.with_reason(rollout::audit_entry(rollout, actor.name, action)));
            if self.ledger.advance_rollout(&stored, &Transition { audit, ..step }).await? {
                return Ok(());
            }
        }
    }

    /// Stops the rollout first. So if this is cut short, nothing goes on and it can be given again.
    pub(super) async fn abandon_rollout(&self, id: &RolloutId, actor: Actor<'_>) -> Result<()> {
        let message = actor.describe("the rollout was abandoned");
        let result = synthetic_result(Status::Cancelled, Reason::RolloutAbandoned, &message);
        loop {
            let stored = self.rollout(id).await?;
            let rollout = &stored.rollout;
            if !rollout.is_stopped {
                let stop = rollout::stop(rollout, actor.name, message.clone());
                self.ledger
                    .advance_rollout(&stored, &Transition { audit: None, result: None, ..stop })
                    .await?;
                continue;
            }
            let audit = rollout::audit_entry(rollout, actor.name, AuditAction::AbandonRollout);
            let audit = actor.with_reason(audit);
            self.ledger.reject_in_advance(id, &audit).await?;
            self.ledger.withdraw(rollout, &result, &audit).await?;
            let end = Transition {
                result: Some(result.clone()),
                audit: Some(audit),
                ..Transition::default()
            };
            if self.ledger.advance_rollout(&stored, &end).await? {
                return Ok(());
            }
        }
    }

    /// Halts the rollouts that would otherwise go on to reach the scope.
    pub(super) async fn halt_rollouts(
        &self,
        scope: &Scope,
        actor: Actor<'_>,
    ) -> Result<Vec<RolloutId>> {
        let mut halted = Vec::new();
        for id in self.ledger.moving_rollouts(scope).await? {
            if self.halt_rollout(&id, &|it| scope.includes(it), "a cancellation", actor).await? {
                halted.push(id);
            }
        }
        // What is on its way to a stack has to be there before it can be cancelled.
        self.ledger.deliver_all().await?;
        Ok(halted)
    }

    /// Gives whether the rollout would have gone on to reach a stack that `is_spared` picks.
    pub(super) async fn halt_rollout(
        &self,
        id: &RolloutId,
        is_spared: &(dyn Fn(&StackRef) -> bool + Sync),
        cause: &str,
        actor: Actor<'_>,
    ) -> Result<bool> {
        let is_coming = |StoredRollout { rollout, contents, .. }: &StoredRollout| {
            let is_halted = matches!(rollout.state, RolloutState::Halted { .. });
            !(rollout.is_stopped || (is_halted && contents.is_none()))
                && rollout.unreached().any(is_spared)
        };
        while let Some(stored) = self.ledger.rollout(id).await?.filter(is_coming) {
            let stop = rollout::stop(&stored.rollout, actor.name, actor.describe(cause));
            if self.ledger.advance_rollout(&stored, &stop).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn rollout(&self, id: &RolloutId) -> Result<StoredRollout> {
        match self.ledger.rollout(id).await? {
            Some(stored) => Ok(stored),
            None => {
                not_found(format!("no rollout {id} has waves to go: see `tfleet rollout list`"))
            }
        }
    }
}
