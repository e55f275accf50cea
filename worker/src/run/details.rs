//! A run's changes as people are shown them.

use tfleet_schemas::{Action, ChangeDetail};

use crate::guard::{Cause, Held, PlannedChange};

/// Adds what the guard knows to what terraform's plan says of a change.
pub(super) fn explained(
    mut detail: ChangeDetail,
    planned: &PlannedChange,
    held: Option<&Held>,
) -> ChangeDetail {
    detail.resource.clone_from(&planned.owner);
    detail.held_because = held.map(|it| it.hold.meaning()).map(|(_, reason, why)| match reason {
        tfleet_schemas::Reason::Frozen => "the account is in a freeze".to_owned(),
        _ => why.to_owned(),
    });
    if let Some(attributes) = planned.declared.as_deref().filter(|_| planned.is_safeguard()) {
        detail.attributes = serde_json::from_value(attributes.clone()).unwrap_or_default();
    }
    let action = planned.change.action;
    if (action.destroys() || action == Action::Forget) && !planned.is_state_only() {
        detail.reason = detail.reason.or_else(|| Some(reason(planned)));
    }
    detail
}

fn reason(PlannedChange { change, owner, cause, .. }: &PlannedChange) -> String {
    let why = match (cause, change.action, owner) {
        (Cause::Expiry, ..) => "it has expired",
        (Cause::Retirement, ..) => "the key is retired",
        (Cause::Operator, ..) => "an operator asked for it",
        (Cause::Recovery | Cause::InDoubt, ..) => "a run that was cut short has left it",
        (Cause::Repair | Cause::Drift, Action::Replace, _) => "it was changed in AWS",
        (_, Action::Replace, _) => "it cannot be changed in place",
        (_, Action::Forget, _) => "tfleet stops managing it, and it stays in AWS",
        (Cause::Undeclared, ..) | (.., None) => "nothing declares it",
        (.., Some(key)) => {
            return format!("{} {} does not declare it any more", key.kind(), key.name());
        }
    };
    why.to_owned()
}
