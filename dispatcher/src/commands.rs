//! Commands that arrive as events.

use serde_json::{Value, json};
use tfleet_schemas::{
    Accepted, Act, Check, Command, Coverage, Deed, Event, MAX_EVENT_BYTES, Mode, ReturnAddress,
    Scope,
};

use crate::{DeskError, Dispatcher, Order};

impl Dispatcher {
    /// `None` means that another dispatcher has taken the same event meanwhile.
    pub(crate) async fn obey(
        &self,
        event: &Event,
        command: &Command,
        reply_to: Option<&ReturnAddress>,
    ) -> Result<Option<Accepted>, DeskError> {
        let desk = &self.desk;
        let by = |reason| Order { actor: event.actor(), reason };
        let done = match command {
            Command::ShowPlan { plan_id } => return found(event, json!(desk.plan(plan_id).await?)),
            Command::Status { scope } => {
                let stacks = self.ledger.statuses(scope).await?;
                return found(
                    event,
                    json!({"stacks": stacks, "pauses": self.ledger.pauses().await?}),
                );
            }
            Command::Rollouts {} => {
                return found(event, json!({"rollouts": desk.rollouts().await?}));
            }
            Command::Log(query) => return found(event, json!(desk.log(query).await?)),
            Command::History(query) => {
                return found(event, json!({"entries": desk.history(query).await?}));
            }
            Command::Reconcile { scope, repair } => {
                return self.reconcile(event, scope, *repair, reply_to).await;
            }
            Command::Approve { plan_id, reason } => {
                json!(desk.approve(plan_id, by(reason.as_deref())).await?)
            }
            Command::Reject { plan_id, reason } => {
                json!(desk.reject(plan_id, by(reason.as_deref())).await?)
            }
            Command::Cancel { scope, reason } => {
                json!(desk.cancel(scope, by(reason.as_deref())).await?)
            }
            Command::Pause { scope, reason } => {
                json!(desk.pause(scope, by(reason.as_deref())).await?)
            }
            Command::Resume { scope, reason } => {
                json!({"pauses": desk.resume(scope, by(reason.as_deref())).await?})
            }
            Command::OverrideFreeze { scope, reason } => {
                json!({"stacks": desk.override_freeze(scope, by(Some(reason))).await?})
            }
            Command::ResumeRollout { rollout_id, skip_failed, reason } => {
                desk.resume_rollout(rollout_id, *skip_failed, by(reason.as_deref())).await?;
                json!({"rollout_id": rollout_id})
            }
            Command::AbandonRollout { rollout_id, reason } => {
                desk.abandon_rollout(rollout_id, by(reason.as_deref())).await?;
                json!({"rollout_id": rollout_id})
            }
        };
        let accepted = answered(event, done);
        // To fail now would be to carry it out again.
        if let Err(error) = self.ledger.acknowledge(&event.key(), &accepted).await {
            tracing::warn!(%error, "a repeat of this command will not be recognised");
        }
        Ok(Some(accepted))
    }

    async fn reconcile(
        &self,
        event: &Event,
        scope: &Scope,
        repair: bool,
        reply_to: Option<&ReturnAddress>,
    ) -> Result<Option<Accepted>, DeskError> {
        let (mode, word) = if repair { (Mode::Repair, "repair") } else { (Mode::Report, "report") };
        let check = Check { mode, coverage: Coverage::ALL, scheduled: false };
        let stacks = self.desk.stacks(scope).await?;
        let accepted = Accepted { event_id: event.id.clone(), stacks, answer: None };
        let deed = Order { actor: event.actor(), reason: Some(word) }.deed(Act::Reconcile, scope);
        let deed = Deed { event_id: Some(event.id.clone()), ..deed };
        let stored =
            self.ledger.ask_for_check((&event.key(), &accepted), check, reply_to, &deed).await?;
        Ok(stored.then_some(accepted))
    }
}

fn answered(event: &Event, answer: Value) -> Accepted {
    Accepted { event_id: event.id.clone(), stacks: Vec::new(), answer: Some(answer) }
}

/// The answer to a question, which is not remembered: asked again, it is answered afresh.
fn found(event: &Event, answer: Value) -> Result<Option<Accepted>, DeskError> {
    if answer.to_string().len() > MAX_EVENT_BYTES {
        let why = format!("the answer would have over {MAX_EVENT_BYTES} bytes: ask for less");
        return Err(DeskError::Refused(why));
    }
    Ok(Some(answered(event, answer)))
}
