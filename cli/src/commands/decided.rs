//! `--wait`: what comes of an approval.

use std::time::Duration;

use anyhow::Result;
use tfleet_dispatcher::ChangeSummary;
use tfleet_ledger::{PlanState, RolloutState, StoredPlan};
use tfleet_schemas::{ChangeId, Command, PlanId, Reason, Status};

use super::context::Context;
use crate::exit::Exit;

const POLL: Duration = Duration::from_millis(300);

/// Waits until the plan has ended.
pub(super) async fn plan(context: &Context, plan_id: &PlanId) -> Result<(StoredPlan, Exit)> {
    let client = context.client(false).await?;
    loop {
        let plan: StoredPlan = client.ask(Command::ShowPlan { plan_id: plan_id.clone() }).await?;
        match exit_of(plan.state) {
            Some(exit) => return Ok((plan, exit)),
            None => tokio::time::sleep(POLL).await,
        }
    }
}

/// Waits until the group's plans have ended, in its change's later waves too, or the rollout is stuck.
pub(super) async fn group(context: &Context, id: &ChangeId) -> Result<(ChangeSummary, Exit)> {
    let client = context.client(false).await?;
    loop {
        let change: ChangeSummary =
            client.ask(Command::ShowChange { change_id: id.clone() }).await?;
        let states = change.groups.iter().flat_map(|it| &it.plans).filter_map(|it| it.state);
        let exits: Option<Vec<_>> = states.map(exit_of).collect();
        let is_stuck = change.rollout.as_ref().is_some_and(|it| {
            matches!(it.state, RolloutState::Halted { .. } | RolloutState::Stalled { .. })
        });
        let is_unreached = change
            .stacks
            .iter()
            .any(|it| it.status.is_none() || it.reason == Some(Reason::RolloutWaiting));
        match exits {
            Some(exits) if is_stuck || !is_unreached => {
                let is_held = is_stuck
                    || change.stacks.iter().any(|it| it.status == Some(Status::AwaitingApproval));
                let exit = exits.into_iter().chain(is_held.then_some(Exit::Held)).max();
                return Ok((change, exit.unwrap_or_default()));
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

/// `None` while the plan is still to be applied.
fn exit_of(state: PlanState) -> Option<Exit> {
    match state {
        PlanState::Approved => None,
        PlanState::Applied => Some(Exit::Success),
        PlanState::Pending | PlanState::Replaced => Some(Exit::Held),
        PlanState::Failed | PlanState::Rejected | PlanState::Cancelled | PlanState::Expired => {
            Some(Exit::Failed)
        }
    }
}
