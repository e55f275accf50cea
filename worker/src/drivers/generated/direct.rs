//! Applying a plan that a family has made itself, and waiting until AWS has a change in force.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Changes, Reason};

use super::skip::Skipped;
use super::subset::{Tools, view};
use crate::context::RunContext;
use crate::drivers::driver::Applied;
use crate::error::{Failure, RunError};
use crate::families::{DirectOutcome, DirectPlan};
use crate::guard::{Decision, PlannedChange};
use crate::request::RunProgress;
use crate::store::{LockedStack, manifest};

/// The provider waits as long.
const PATIENCE: Duration = Duration::from_mins(30);
const POLLS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(10));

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

/// The change is in the manifest meanwhile, so that a run which takes over waits for it too.
pub(super) async fn await_pending_change(
    Tools { cx, family, .. }: &Tools<'_>,
    stack: &mut LockedStack<'_>,
) -> Result<(), RunError> {
    let (started, Some(change)) = (Instant::now(), stack.manifest.pending_change.clone()) else {
        return Ok(());
    };
    let is_in_force = || cx.cancellable(family.is_in_force(cx, &change));
    if !is_in_force().await? {
        stack.write_manifest().await?;
        (cx.request.log)(&format!("waiting until AWS has {change} in force"));
        (cx.request.observe)(RunProgress::Propagating);
        loop {
            let pause = tokio::time::sleep((started.elapsed() / 2).clamp(POLLS.0, POLLS.1));
            cx.request.interrupt.run_until_cancelled(pause).await;
            if is_in_force().await? {
                break;
            } else if started.elapsed() > PATIENCE {
                return Err(Failure::transient(
                    Reason::Timeout,
                    format!("AWS still has {change} as pending"),
                )
                .into());
            }
        }
    }
    stack.manifest.pending_change = None;
    cx.time("propagate", started);
    Ok(())
}
