//! Apply: make the changes that the guard has permitted.

use std::collections::BTreeSet;

use super::outcome::RunOutcome;
use super::resolve::Resolved;
use crate::context::RunContext;
use crate::drivers::{Applied, Driver, Phase, Plan};
use crate::error::RunError;
use crate::guard::Decision;
use crate::store::LockedStack;

pub(super) async fn apply<D: Driver>(
    cx: &RunContext<'_>,
    driver: &mut D,
    stack: &mut LockedStack<'_>,
    resolved: &mut Resolved<D>,
    plan: Plan<D::Saved>,
    decision: &Decision,
) -> Applied {
    if cx.request.operation.is_dry_run() {
        return Applied::default();
    }
    let mut applied = driver.apply(stack, &mut resolved.inputs, plan.saved, decision).await;
    super::safeguards::apply(&mut stack.manifest, decision, &mut applied);
    applied
}

/// Takes the versions that were not let through out of the manifest again. A fleet keeps them pending,
/// but a file that `tfleet run` did not apply must not take effect with the next, unrelated one.
pub(super) fn revert_refused<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    stack: &mut LockedStack<'_>,
    resolved: &mut Resolved<D>,
    phase: Phase<'_>,
    has_no_plan: bool,
    outcome: &RunOutcome,
) -> Result<(), RunError> {
    let refused: BTreeSet<_> = match phase {
        _ if cx.request.mode.is_fleet() => return Ok(()),
        Phase::Retirement(_) | Phase::Changes(_) if has_no_plan => {
            stack.manifest.resources.keys().cloned().collect()
        }
        Phase::Changes(_) => {
            let failed = outcome.errors.iter().filter(|(_, verdict)| verdict.status.is_final());
            let unplanned =
                failed.map(|(key, _)| key).filter(|key| outcome.changes_of(key).next().is_none());
            let held = outcome.changes().filter(|it| it.held.is_some() && it.planned.is_reviewed());
            held.filter_map(|it| it.planned.owner.as_ref()).chain(unplanned).cloned().collect()
        }
        _ => return Ok(()),
    };
    let failed = refused.iter().filter(|key| has_no_plan || outcome.errors.has_failed(key));
    stack.manifest.failed_files.extend(failed.filter(|key| cx.request.is_sent(key)).cloned());
    match refused.is_empty() {
        true => Ok(()),
        false => driver.revert_desired(stack, &mut resolved.inputs, &refused),
    }
}
