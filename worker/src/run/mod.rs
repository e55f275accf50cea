//! The run: one attempt to bring one stack to its desired state.
//!
//! ```text
//! open ─▶ resolve ─▶ scope ─▶ plan ─▶ guard ─▶ apply ─▶ record
//! ```
//!
//! Every kind takes this way, in a fleet and in `tfleet run`. Each stage has a file, and is a function
//! from the values before it to the next. What is particular to a kind is behind the [`Driver`].

mod apply;
mod details;
mod guard;
mod merge;
mod objects;
mod open;
mod outcome;
mod parts;
mod policy;
mod record;
mod resolve;
mod review;
mod safeguards;
mod scope;
mod shape;
mod verdict;

use self::open::Opened;
#[cfg(test)]
pub(crate) use self::outcome::ReviewedChange;
pub(crate) use self::outcome::RunOutcome;
use self::resolve::Resolved;
use crate::context::RunContext;
use crate::drivers::{Driver, Phase};
use crate::error::RunError;
use crate::guard::Grouping;
use crate::store::LockedStack;

/// A run that fails has an outcome like any other.
pub(crate) async fn run<D: Driver>(cx: &RunContext<'_>, mut driver: D) -> RunOutcome {
    let mut outcome =
        RunOutcome::new(cx.request.run.clone(), cx.request.operation.is_dry_run(), cx.now);
    match open::open(cx).await {
        Ok((mut stack, opened)) => {
            let result = converge(cx, &mut driver, &mut stack, opened, &mut outcome).await;
            record::close(cx, &driver, stack, result.err(), &mut outcome).await;
        }
        Err(error) => outcome.error = Some(error),
    }
    outcome
}

async fn converge<D: Driver>(
    cx: &RunContext<'_>,
    driver: &mut D,
    stack: &mut LockedStack<'_>,
    opened: Opened,
    outcome: &mut RunOutcome,
) -> Result<(), RunError> {
    let (resolved, findings) = resolve::resolve(cx, driver, stack, opened).await?;
    record::resolved(outcome, findings);
    let Some(mut resolved) = resolved else { return Ok(()) };
    outcome.other_accounts = driver.other_accounts(&resolved.inputs).to_vec();
    // A stack that is planned as a whole has one resource, so from here on any failure is that one's.
    outcome.is_judged = D::GROUPING == Grouping::Plan;

    // What a dead run made is found through the desired state that it had, so this comes first.
    pass(cx, driver, stack, &mut resolved, Phase::Recovery, outcome).await?;
    let accepted = resolve::accept(cx, driver, stack, &mut resolved)?;
    let scope = scope::scope(cx.request, &stack.manifest, opened, &accepted);
    record::accepted(outcome, accepted, &scope);

    for phase in [Phase::Retirement(&scope), Phase::Changes(&scope), Phase::PostApply] {
        pass(cx, driver, stack, &mut resolved, phase, outcome).await?;
    }
    Ok(())
}

/// Plans, guards, applies and records one phase.
async fn pass<D: Driver>(
    cx: &RunContext<'_>,
    driver: &mut D,
    stack: &mut LockedStack<'_>,
    resolved: &mut Resolved<D>,
    phase: Phase<'_>,
    outcome: &mut RunOutcome,
) -> Result<(), RunError> {
    let judged = async {
        while let Some(mut plan) = driver.plan(stack, &resolved.inputs, phase).await? {
            if matches!(phase, Phase::Changes(_)) && resolved.active_version.is_none() {
                safeguards::add(&mut plan.changes, &resolved.safeguards);
            }
            let (plan, review) = guard::guard(cx, driver, stack, resolved, plan).await?;
            if !driver.plans_again(&resolved.inputs, &plan.saved, &review.decision).await? {
                return Ok(Some((plan, review)));
            }
        }
        Ok::<_, RunError>(None)
    };
    let judged = judged.await;
    if let Ok(Some((plan, review))) = &judged {
        record::reviewed(outcome, phase, plan, review);
    }
    apply::revert_refused(cx, driver, stack, resolved, phase, judged.is_err(), outcome)?;
    let Some((plan, review)) = judged? else { return Ok(()) };

    let applied = apply::apply(cx, driver, stack, resolved, plan, &review.decision).await;
    record::applied(outcome, applied)
}
