//! An operator's `import`, `replace`, `state rm` and `state mv`, on the applied version.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_schemas::{Action, Address, Change, Digest, StateOperation};
use tfleet_terraform::{PlanDetail, State};

use super::changes::planned;
use super::resolve::Resolved;
use crate::drivers::driver::Plan;
use crate::error::Failure;
use crate::guard::{Cause, PlannedChange};

/// The state after `state rm` or `state mv`, which need no terraform.
pub(crate) struct Edit {
    pub(super) state: State,
    pub(super) detail: PlanDetail,
}

/// What `terraform plan` is told.
pub(super) fn flag(operation: &StateOperation) -> Option<String> {
    match operation {
        StateOperation::Import { address, .. } => Some(format!("-target={address}")),
        StateOperation::Replace { address } => Some(format!("-replace={address}")),
        StateOperation::Remove { .. } | StateOperation::Move { .. } => None,
    }
}

/// `None` for an operation that terraform plans.
pub(super) fn plan_edit(
    resolved: &Resolved,
    operation: &StateOperation,
    state: &State,
) -> Result<Option<(Plan<()>, Edit)>, Failure> {
    let addresses: BTreeMap<Address, Option<Address>> = match operation {
        StateOperation::Remove { address } => {
            state.instances_at(address).map(|it| (it.clone(), None)).collect()
        }
        StateOperation::Move { from, to } => {
            state.moves(from, to)?.into_iter().map(|(from, to)| (from, Some(to))).collect()
        }
        StateOperation::Import { .. } | StateOperation::Replace { .. } => return Ok(None),
    };
    let mut edit = Edit { state: state.readdressed(&addresses)?, detail: PlanDetail::default() };
    let mut plan = Plan::new(Vec::new(), ());
    // An approval is for the objects that the state has now.
    let inputs = Some(Digest::of(&(operation, state.instances_digest())));
    for (from, to) in addresses {
        to.iter().for_each(|to| edit.detail.add_move(&from, to));
        let change = Change {
            action: to.as_ref().map_or(Action::Forget, |_| Action::Move),
            address: to.unwrap_or(from),
        };
        plan.add_direct(
            PlannedChange { inputs: inputs.clone(), ..planned(resolved, change, Cause::Operator) },
            Value::Null,
        );
    }
    plan.notes
        .push("send code that matches: until then, the module's changes need approval".to_owned());
    Ok(Some((plan, edit)))
}
