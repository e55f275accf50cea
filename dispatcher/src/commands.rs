//! Carries out commands, whether they come from the command line, the queue or the API.

use serde_json::{Value, json};
use tfleet_ledger::EventOrigin;
use tfleet_schemas::{
    Accepted, AuditAction, AuditEntry, Check, Command, Coverage, Event, Mode, Scope,
};

use self::answers::{Entries, Overridden, Remaining, Rollouts, Statuses, Steered};
use crate::access::is_question;
use crate::{Desk, DeskError, Dispatcher, Order, Principal};

/// The answers that are not simply a plan, a pause, a cancellation or a page of a log.
pub mod answers {
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};
    use tfleet_ledger::{Pause, StackStatus};
    use tfleet_schemas::{HistoryEntry, RolloutId, StackRef};

    use crate::RolloutSummary;

    #[derive(Debug, Serialize, Deserialize)]
    pub struct Statuses {
        pub stacks: Vec<StackStatus>,
        pub pauses: Vec<Pause>,
    }

    #[derive(Debug, Serialize, Deserialize)]
    pub struct Rollouts {
        pub rollouts: Vec<RolloutSummary>,
    }

    #[derive(Debug, Serialize, Deserialize)]
    pub struct Entries {
        pub entries: Vec<HistoryEntry>,
    }

    /// The other pauses that still cover some of the scope.
    #[derive(Debug, Serialize, Deserialize, JsonSchema)]
    pub struct Remaining {
        pub pauses: Vec<Pause>,
    }

    /// The stacks that go ahead.
    #[derive(Debug, Serialize, Deserialize, JsonSchema)]
    pub struct Overridden {
        pub stacks: Vec<StackRef>,
    }

    #[derive(Debug, Serialize, Deserialize, JsonSchema)]
    pub struct Steered {
        pub rollout_id: RolloutId,
    }
}

impl Desk {
    /// Carries out a command that no result follows, if `who` may.
    pub async fn answer(&self, command: &Command, who: &Principal) -> Result<Value, DeskError> {
        self.authorise(command, who).await?;
        let actor = &who.actor();
        let by = |reason| Order { actor, reason };
        Ok(match command {
            Command::ShowPlan { plan_id } => json!(self.plan(plan_id).await?),
            Command::Status { scope } => {
                let mut stacks = self.ledger().stacks(scope).await?;
                stacks.retain(|stack| who.sees(stack));
                let stacks = self.ledger().statuses_of(&stacks).await?;
                json!(Statuses { stacks, pauses: self.pauses_for(who).await? })
            }
            Command::Rollouts {} => json!(Rollouts { rollouts: self.rollouts_for(who).await? }),
            Command::Log(query) => json!(self.log_for(query, who).await?),
            Command::History(query) => {
                let entries = self.history(query).await?.into_iter();
                json!(Entries { entries: entries.filter_map(|it| who.redact(it)).collect() })
            }
            Command::Approve { plan_id, reason } => {
                json!(self.approve(plan_id, by(reason.as_deref())).await?)
            }
            Command::Reject { plan_id, reason } => {
                json!(self.reject(plan_id, by(reason.as_deref())).await?)
            }
            Command::Cancel { scope, reason } => {
                json!(self.cancel(scope, by(reason.as_deref())).await?)
            }
            Command::Pause { scope, reason } => {
                json!(self.pause(scope, by(reason.as_deref())).await?)
            }
            Command::Resume { scope, reason } => {
                json!(Remaining { pauses: self.resume(scope, by(reason.as_deref())).await? })
            }
            Command::OverrideFreeze { scope, reason } => {
                json!(Overridden { stacks: self.override_freeze(scope, by(Some(reason))).await? })
            }
            Command::ResumeRollout { rollout_id, skip_failed, reason } => {
                self.resume_rollout(rollout_id, *skip_failed, by(reason.as_deref())).await?;
                json!(Steered { rollout_id: rollout_id.clone() })
            }
            Command::AbandonRollout { rollout_id, reason } => {
                self.abandon_rollout(rollout_id, by(reason.as_deref())).await?;
                json!(Steered { rollout_id: rollout_id.clone() })
            }
            Command::Reconcile { .. } | Command::Refresh { .. } | Command::RetrySteps { .. } => {
                return Err(DeskError::Refused("results follow, so send it as an event".into()));
            }
        })
    }
}

impl Dispatcher {
    /// `None` means that another dispatcher has taken the same event meanwhile.
    pub(crate) async fn obey(
        &self,
        event: &Event,
        command: &Command,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Accepted>, DeskError> {
        if let Some((scope, mode)) = command.check() {
            self.desk.authorise(command, who).await?;
            return self.reconcile(event, scope, mode, who, origin).await;
        }
        let answer = Some(self.desk.answer(command, who).await?);
        let accepted = Accepted { event_id: event.id.clone(), stacks: Vec::new(), answer };
        // A question is answered afresh each time. To fail now would be to carry an order out again.
        if !is_question(command)
            && let Err(error) = self.ledger.acknowledge(&event.key(), &accepted, origin).await
        {
            tracing::warn!(%error, "a repeat of this command will not be recognised");
        }
        Ok(Some(accepted))
    }

    async fn reconcile(
        &self,
        event: &Event,
        scope: &Scope,
        mode: Mode,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Accepted>, DeskError> {
        let (word, is_for_modules) = match mode {
            Mode::Report => ("report", false),
            Mode::Repair => ("repair", false),
            Mode::Refresh => ("refresh", true),
            Mode::Steps => ("retry the steps", true),
        };
        let check = Check { mode, coverage: Coverage::ALL, scheduled: false };
        let mut stacks = self.desk.stacks(scope).await?;
        stacks.retain(|stack| !is_for_modules || stack.module().is_some());
        if stacks.is_empty() {
            return Err(DeskError::Refused(format!("{scope} has no module or cluster")));
        }
        let accepted = Accepted { event_id: event.id.clone(), stacks, answer: None };
        let deed =
            Order { actor: &who.actor(), reason: Some(word) }.deed(AuditAction::Reconcile, scope);
        let deed = AuditEntry { event_id: Some(event.id.clone()), ..deed };
        let stored =
            self.ledger.ask_for_check((&event.key(), &accepted), check, origin, &deed).await?;
        Ok(stored.then_some(accepted))
    }
}
