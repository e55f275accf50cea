//! Applying a plan that a family has made itself.

use std::collections::BTreeMap;
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Changes};

use super::skip::Skipped;
use super::subset::view;
use crate::context::RunContext;
use crate::drivers::driver::Applied;
use crate::error::RunError;
use crate::families::{DirectOutcome, DirectPlan};
use crate::guard::{Decision, PlannedChange};
use crate::store::{LockedStack, manifest};

/// With no `changes`, it only corrects the state.
pub(super) async fn apply(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    (plan, configuration): (&dyn DirectPlan, &Configuration),
    (decision, changes): (&Decision, &[&PlannedChange]),
    skipped: &mut Skipped,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let started = Instant::now();
    let permitted = decision.permit(&Vec::from_iter(changes.iter().map(|it| it.change.clone())))?;
    let arriving =
        changes.iter().filter(|it| matches!(it.change.action, Action::Create | Action::Import));
    manifest::mark_owned(&mut stack.manifest, arriving.map(|it| it.address()), true);
    stack.begin_state_change(&permitted).await?;
    cx.time("record", started);

    tracing::info!(changes = %Changes::from_iter(permitted.changes()), "applying");
    let (started, view) = (Instant::now(), view(cx, stack, configuration));
    let DirectOutcome { state, done, refused, error, pending_change } =
        plan.apply(view, changes, &permitted).await;
    cx.time("apply", started);

    let started = Instant::now();
    applied.done.extend(done);
    let owners = BTreeMap::from_iter(
        changes.iter().filter_map(|it| Some((it.address(), it.owner.as_ref()?))),
    );
    for (address, failure) in &refused {
        owners
            .get(address)
            .into_iter()
            .for_each(|owner| skipped.errors.add(owner, failure.verdict()));
    }
    skipped.addresses.extend(refused.into_iter().map(|(address, _)| address));
    stack.manifest.pending_change = pending_change.or(stack.manifest.pending_change.take());
    stack.write_state(&permitted, state?).await?;
    stack.flush().await?;
    cx.time("record", started);
    // All that it is known to have done is in the state.
    error.map_or(Ok(()), |error| {
        applied.diagnostics = stack.manifest.pending_change.is_none().then(Vec::new);
        Err(error)
    })
}
