//! What the caller may do to something, and why not. The answer comes from the checks that the
//! commands themselves make.

use std::collections::BTreeMap;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_ledger::PlanState;
use tfleet_schemas::{GroupId, PlanId, Received, Request, RolloutId, Scope, ValidationContext};

use super::caller::Call;
use super::problem::{Problem, Result};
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
    for (action, name, data) in commands(target) {
        let event = json!({"specversion": "1.0", "source": "tfleet-api", "id": "1", "type": name, "data": data});
        let event = event.to_string();
        let received = Received::read(event.as_bytes()).map_err(Problem::bad_request)?;
        let request = received.validate(ValidationContext::default()).map(|it| it.request);
        let Ok(Request::Command(command)) = request else { continue };
        let why = match call.dispatcher().commands.authorize(&command, &call.who).await {
            Ok(()) => None,
            Err(CommandError::Forbidden(why)) => Some(why.to_string()),
            Err(error) => return Err(error.into()),
        };
        permissions.insert(action, Permission { allowed: why.is_none(), why });
    }
    Ok(permissions)
}

/// Each action, with its command's type and data.
fn commands(target: Target) -> Vec<(&'static str, &'static str, Value)> {
    match target {
        Target { plan_id: Some(id), .. } => vec![
            ("approve", "tfleet.plan.approve", json!({"plan_id": id})),
            ("reject", "tfleet.plan.reject", json!({"plan_id": id})),
        ],
        Target { rollout_id: Some(id), .. } => vec![
            ("resume", "tfleet.rollout.resume", json!({"rollout_id": id})),
            ("abandon", "tfleet.rollout.abandon", json!({"rollout_id": id})),
        ],
        Target { scope, .. } => {
            let scope = scope.unwrap_or(Scope::Fleet);
            vec![
                ("check", "tfleet.stack.reconcile", json!({"scope": scope})),
                ("repair", "tfleet.stack.reconcile", json!({"scope": scope, "repair": true})),
                ("retry", "tfleet.module.retry", json!({"scope": scope})),
                ("cancel", "tfleet.stack.cancel", json!({"scope": scope})),
                ("pause", "tfleet.stack.pause", json!({"scope": scope})),
                ("resume", "tfleet.stack.resume", json!({"scope": scope})),
                ("override", "tfleet.freeze.override", json!({"scope": scope, "reason": "any"})),
            ]
        }
    }
}
