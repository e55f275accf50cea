//! What the caller may do to something, and why not. The answer comes from the checks that the
//! commands themselves make.

use std::collections::BTreeMap;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::PlanState;
use tfleet_schemas::{Command, GroupId, PlanId, RolloutId, Scope};

use super::caller::Call;
use super::problem::Result;
use crate::commands::CommandError;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    /// The whole fleet, if nothing is named.
    scope: Option<Scope>,
    plan_id: Option<PlanId>,
    group_id: Option<GroupId>,
    rollout_id: Option<RolloutId>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Permission {
    allowed: bool,
    /// Why it is not allowed.
    why: Option<String>,
}

/// By the name of the action.
pub(super) type Permissions = BTreeMap<&'static str, Permission>;

pub(super) async fn show(call: Call, target: Target) -> Result<Json<Permissions>> {
    Ok(Json(match &target.group_id {
        Some(group_id) => of_group(&call, group_id).await?,
        None => of(&call, target).await?,
    }))
}

/// An action is allowed if it is for one of the group's pending plans.
async fn of_group(call: &Call, group_id: &GroupId) -> Result<Permissions> {
    let change = call.dispatcher().commands.change_for(group_id, &call.who).await?;
    let plans = change.groups.into_iter().flat_map(|it| it.plans);
    let pending = Vec::from_iter(plans.filter(|it| it.state == Some(PlanState::Pending)));
    let mut permissions = Permissions::new();
    for plan in pending {
        for (action, own) in of(call, Target { plan_id: plan.plan_id, ..Target::default() }).await?
        {
            if own.allowed || !permissions.contains_key(action) {
                permissions.insert(action, own);
            }
        }
        if permissions.values().all(|it| it.allowed) {
            break;
        }
    }
    Ok(permissions)
}

async fn of(call: &Call, target: Target) -> Result<Permissions> {
    let mut permissions = Permissions::new();
    for (action, command) in commands(target) {
        let why = match call.dispatcher().commands.authorize(&command, &call.who).await {
            Ok(()) => None,
            Err(CommandError::Forbidden(why)) => Some(why.to_string()),
            Err(error) => return Err(error.into()),
        };
        permissions.insert(action, Permission { allowed: why.is_none(), why });
    }
    Ok(permissions)
}

/// Each action, with its command.
fn commands(target: Target) -> Vec<(&'static str, Command)> {
    match target {
        Target { plan_id: Some(id), .. } => vec![
            ("approve", Command::Approve { plan_id: id.clone(), reason: None }),
            ("reject", Command::Reject { plan_id: id, reason: None }),
        ],
        Target { rollout_id: Some(rollout_id), .. } => {
            let resume = Command::ResumeRollout {
                rollout_id: rollout_id.clone(),
                skip_failed: false,
                skip_wait: false,
                wave: None,
                reason: None,
            };
            vec![
                ("resume", resume),
                ("abandon", Command::AbandonRollout { rollout_id, reason: None }),
            ]
        }
        Target { scope, .. } => {
            let scope = || scope.clone().unwrap_or(Scope::Fleet);
            vec![
                ("check", Command::Reconcile { scope: scope(), repair: false }),
                ("repair", Command::Reconcile { scope: scope(), repair: true }),
                ("retry", Command::Retry { scope: scope() }),
                ("cancel", Command::Cancel { scope: scope(), reason: None }),
                ("pause", Command::Pause { scope: scope(), reason: None }),
                ("resume", Command::Resume { scope: scope(), reason: None }),
                ("override", Command::OverrideFreeze { scope: scope(), reason: String::new() }),
            ]
        }
    }
}
