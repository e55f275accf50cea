//! Waiting until AWS has an apply's changes in force, even if the answer to one of them was lost.

use std::time::{Duration, Instant};

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Reason};

use super::subset::{Tools, view};
use crate::error::{Failure, RunError};
use crate::guard::Decision;
use crate::request::RunProgress;
use crate::store::LockedStack;

/// The provider waits as long.
const PATIENCE: Duration = Duration::from_mins(30);
const POLLS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(10));

/// What the manifest said before an apply.
pub(super) struct Propagation {
    pending_change: Option<String>,
    had_unanswered_change: bool,
}

impl Propagation {
    /// Marks the manifest, which the apply writes before it sends anything.
    pub(super) fn begin(
        tools: &Tools<'_>,
        stack: &mut LockedStack<'_>,
        decision: &Decision,
    ) -> Self {
        let manifest = &mut stack.manifest;
        let had_unanswered_change = manifest.has_unanswered_change;
        let mut shown = decision.not_held().filter(|it| it.is_shown());
        manifest.has_unanswered_change |= tools.family.after_lost_answer().is_some()
            && shown.any(|it| !matches!(it.change.action, Action::Import | Action::Forget));
        Self { pending_change: manifest.pending_change.clone(), had_unanswered_change }
    }

    /// For an apply that has had an answer to all that it sent.
    pub(super) fn answered(self, stack: &mut LockedStack<'_>) {
        let has_later_change = stack.manifest.pending_change != self.pending_change;
        stack.manifest.has_unanswered_change = self.had_unanswered_change && !has_later_change;
    }
}

/// Gets a change to wait for in place of one that an earlier run has had no answer to.
pub(super) async fn follow_unanswered_change(
    Tools { cx, family, .. }: &Tools<'_>,
    stack: &mut LockedStack<'_>,
    configuration: &Configuration,
    decision: &Decision,
) -> Result<(), RunError> {
    let Some(call) = family.after_lost_answer().filter(|_| stack.manifest.has_unanswered_change)
    else {
        return Ok(());
    };
    let permitted = decision.permit(&[])?;
    (cx.request.log)(
        "an earlier change had no answer: sending one that alters nothing, to wait for",
    );
    let change = match cx.fenced(call.call(view(cx, stack, configuration), &permitted)).await {
        Ok(change) => change,
        // A role may be limited to some records. No further attempt would get anywhere.
        Err(error) => {
            let why = error.permanent()?.message;
            tracing::warn!(why, "cannot wait for a change that had no answer");
            (cx.request.log)(&format!("warning: cannot wait for that change: {why}"));
            None
        }
    };
    // What the lost change made may not be in the state until a held plan has been approved.
    stack.manifest.has_unanswered_change = change.is_none() && decision.held().next().is_some();
    stack.manifest.pending_change = change.or(stack.manifest.pending_change.take());
    Ok(())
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
