//! What the caller may do to something, and why not. The answer comes from the checks that the
//! commands themselves make.

use std::collections::BTreeMap;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{PlanId, Received, Request, RolloutId, Scope, ValidationContext};

use super::caller::Call;
use super::problem::{Problem, Result};
use crate::commands::CommandError;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    /// The whole fleet, if nothing is named.
    scope: Option<Scope>,
    plan_id: Option<PlanId>,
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
    Ok(Json(permissions))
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
