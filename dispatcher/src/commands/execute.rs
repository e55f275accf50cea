//! Executes commands, whether they come from the command line, the queue or the API.

use serde_json::{Value, json};
use tfleet_ledger::PlanState;
use tfleet_schemas::Command;

use super::answers::{Entries, Overridden, RemainingPauses, RolloutRef, Rollouts, Statuses};
use super::{Actor, CommandError, Commands};
use crate::access::Principal;
use crate::rollout::Resume;

impl Commands {
    /// Authorizes and executes a command that starts no run, and returns its response.
    pub async fn execute(&self, command: &Command, who: &Principal) -> Result<Value, CommandError> {
        self.authorize(command, who).await?;
        // An emptied or rewound Redis has to have a pause again before that can be ended.
        if let Command::Resume { .. } = command {
            let _ = self.save_stops().await;
        }
        let mut answer = self.answer(command, who).await?;
        if command.changes_stops()
            && let Err(why) = self.save_stops().await
        {
            tracing::warn!(cause = why, "what was stopped is only in Redis so far");
            answer["warning"] = format!("this is in force, but only in Redis until a worker can save it in the bucket: {why}").into();
        }
        Ok(answer)
    }

    async fn answer(&self, command: &Command, who: &Principal) -> Result<Value, CommandError> {
        let name = &who.actor();
        let by = |reason| Actor { name, reason };
        Ok(match command {
            Command::ShowPlan { plan_id } => json!(self.plan(plan_id).await?),
            Command::ShowChange { change_id } => json!(self.change_for(change_id, who).await?),
            Command::ShowUndo { change_id } => json!(self.undo_preview(change_id, who).await?),
            Command::ApproveGroup { group_id, reason } => {
                json!(
                    self.decide_all(group_id, PlanState::Approved, (who, by(reason.as_deref())))
                        .await?
                )
            }
            Command::RejectGroup { group_id: id, reason }
            | Command::RejectChange { change_id: id, reason } => {
                json!(self.decide_all(id, PlanState::Rejected, (who, by(reason.as_deref()))).await?)
            }
            Command::Status { scope } => {
                let mut stacks = self.ledger().stacks(scope).await?;
                stacks.retain(|stack| who.sees(stack));
                let stacks = self.ledger().statuses_of(&stacks).await?;
                json!(Statuses {
                    stacks,
                    pauses: self.pauses_for(who).await?,
                    warnings: self.warnings_for(who).await?,
                    outages: self.outages().await?,
                    worker_versions: self
                        .ledger()
                        .workers()
                        .await?
                        .into_iter()
                        .map(|it| it.version)
                        .collect(),
                })
            }
            Command::Rollouts {} => json!(Rollouts { rollouts: self.rollouts_for(who).await? }),
            Command::ShowRun { run_id } => json!(self.run_for(run_id, who).await?),
            Command::Find(query) => json!(self.search_for(query, who).await?),
            Command::ShowResource(query) => json!(self.resource_for(query, who).await?),
            Command::KeepReview(review) => self.keep_review(review, who).await?,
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
                json!(RemainingPauses { pauses: self.resume(scope, by(reason.as_deref())).await? })
            }
            Command::OverrideFreeze { scope, reason } => {
                json!(Overridden { stacks: self.override_freeze(scope, by(Some(reason))).await? })
            }
            Command::ResumeRollout { rollout_id, skip_failed, skip_wait, wave, reason } => {
                let asked = match (skip_failed, skip_wait) {
                    (true, _) => Resume::SkipFailed,
                    (_, true) => Resume::SkipWait,
                    _ => Resume::Retry,
                };
                self.resume_rollout(rollout_id, (asked, *wave), by(reason.as_deref())).await?;
                json!(RolloutRef { rollout_id: rollout_id.clone() })
            }
            Command::AbandonRollout { rollout_id, reason } => {
                self.abandon_rollout(rollout_id, by(reason.as_deref())).await?;
                json!(RolloutRef { rollout_id: rollout_id.clone() })
            }
            Command::Accounts {} => json!(self.accounts_for(who).await?),
            Command::RetireAccount { account, reason } => {
                json!(self.retire_account(account, by(reason.as_deref())).await?)
            }
            Command::ApproveLabels { account, labels_id, reason } => {
                json!(self.approve_labels(account, labels_id, by(reason.as_deref())).await?)
            }
            Command::Reconcile { .. }
            | Command::Refresh { .. }
            | Command::Retry { .. }
            | Command::Undo { .. } => {
                return Err(CommandError::Refused(
                    "this command starts runs: send it as an event".into(),
                ));
            }
        })
    }
}
