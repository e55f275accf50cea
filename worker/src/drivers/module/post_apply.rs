//! What follows an apply: the wait for a cluster's machines, and the configured steps.
//!
//! The manifest lists what is still to do from before the apply begins, so each runs at least once.

use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_schemas::{Action, Address, Change, Label, Reason, Status, Verdict};
use tfleet_terraform::PlanMode;

use super::action::{ModuleAction, latest_release};
use super::plan::Saved;
use super::resolve::{Resolved, region};
use super::ssh::wait_for_ssh;
use super::step::{self, HookContext};
use crate::context::RunContext;
use crate::drivers::driver::{Applied, Plan};
use crate::error::RunError;
use crate::guard::{Cause, Decision, PlannedChange, STEP};
use crate::request::Operation;
use crate::store::LockedStack;

pub(super) fn plan(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    resolved: &Resolved,
) -> Option<Plan<Saved>> {
    let (key, operation) = (&resolved.key, &cx.request.operation);
    let is_held = resolved.is_due && resolved.has_changed.is_none();
    if is_held || operation.is_dry_run() || resolved.action.plan_mode(operation) != PlanMode::Apply
    {
        return None;
    }
    let releases = manifest.releases.as_ref().filter(|it| it.has_steps_left())?;

    // Steps that have failed or were cancelled go on when somebody asks, or after a change.
    let is_wanted = matches!(operation, Operation::Retry | Operation::RetrySteps)
        || matches!(resolved.action, ModuleAction::Install(..))
        || resolved.has_changed == Some(true);
    let stopped = match (manifest.cancelled.contains(key), manifest.failed.contains(key)) {
        _ if is_wanted => None,
        (true, _) => Some((Status::Cancelled, Reason::CancelledOnRequest, "it was cancelled")),
        (_, true) => Some((Status::Failed, Reason::StepFailed, "it has failed")),
        _ => None,
    };
    if let Some((status, reason, what)) = stopped {
        let mut plan = Plan::new(Vec::new(), Saved::Steps(Vec::new()));
        plan.errors.add(
            key,
            Verdict::new(status, reason, format!("{what}, and has steps left for `tfleet retry`")),
        );
        return Some(plan);
    }

    let planned = |name| PlannedChange::new(invocation(name), Some(key.clone()), Cause::PostApply);
    let steps = releases
        .awaits_ssh
        .then_some(None)
        .into_iter()
        .chain(releases.steps.iter().cloned().map(Some));
    let plan =
        Plan::new(releases.steps.iter().map(planned).collect(), Saved::Steps(steps.collect()));
    releases.partial.is_none().then_some(plan)
}

pub(super) async fn run(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    Resolved { key, module, .. }: &Resolved,
    steps: Vec<Option<Label>>,
    decision: &Decision,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let Some((release, module)) = latest_release(&stack.manifest).zip(module.as_ref()) else {
        return Ok(());
    };
    let outputs = &release.chosen(&stack.state().all_outputs());
    outputs.values().filter(|(_, secret)| *secret).for_each(|(value, _)| cx.redactor.learn(value));

    let (interrupt, mut done) = (cx.request.interrupt, Vec::new());
    for step in &steps {
        let (started, name) = (Instant::now(), step.as_ref().map_or("ssh", |it| it.as_str()));
        (cx.request.log)(&format!("step {name}"));
        let work = async {
            let Some(name) = step else {
                let hosts =
                    outputs.get("hosts").map(|(hosts, _)| hosts.clone()).unwrap_or_default();
                return Ok(wait_for_ssh(&hosts, module.ssh_wait).await);
            };
            let stack = cx.request.stack;
            let credentials = cx.credentials.environment(&stack.account, false).and(&region(cx));
            let context =
                HookContext { stack, outputs, credentials, redactor: &cx.redactor, interrupt };
            let permitted = decision.permit(&[invocation(name)])?;
            Ok(step::run(cx.workspace.settings.modules.step(name)?, &permitted, context).await)
        };
        let outcome = cx.fenced(work).await?;
        cx.time("steps", started);
        if interrupt.is_cancelled() {
            return Err(RunError::Interrupted);
        } else if let Err(why) = outcome {
            let message = format!("applied, but this step failed: {name}: {why}");
            applied.errors.add(key, Verdict::new(Status::Failed, Reason::StepFailed, message));
            return Ok(());
        }
        let releases = stack.manifest.releases.get_or_insert_default();
        match step {
            Some(_) => _ = releases.steps.remove(0),
            None => releases.awaits_ssh = false,
        }
        stack.write_manifest().await?;
        done.push(name);
    }
    if !done.is_empty() {
        applied.changed.insert(key.clone());
        applied.summary = Some(format!("steps done: {}", done.join(", ")));
    }
    Ok(())
}

fn invocation(step: &Label) -> Change {
    Change { address: Address::new(STEP, step.as_str()), action: Action::Invoke }
}
