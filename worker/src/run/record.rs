//! Record: gather each stage's result into the run's outcome, and leave the manifest true.

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_schemas::{Action, Change, Drifted, ResourceKey, Status};

use super::guard::Review;
use super::objects::known_objects;
use super::outcome::RunOutcome;
use super::resolve::{Accepted, Findings};
use crate::context::RunContext;
use crate::drivers::{Applied, Driver, Phase, Plan, PlanScope, RunScope};
use crate::error::RunError;
use crate::request::Operation;
use crate::store::{LockedStack, manifest};

pub(super) fn resolved(outcome: &mut RunOutcome, findings: Findings) {
    let Findings { outdated, never_managed, errors, active_version } = findings;
    (outcome.outdated, outcome.never_managed) = (outdated, never_managed);
    (outcome.errors, outcome.active_version) = (errors, active_version);
}

pub(super) fn accepted(outcome: &mut RunOutcome, accepted: Accepted, scope: &RunScope) {
    outcome.changed.extend(accepted.new);
    outcome.errors.extend(accepted.errors);
    outcome.report.targeted = true;
    outcome.leaves_doubt = !scope.is_trusted && matches!(scope.plan, PlanScope::Resources(_));
}

pub(super) fn reviewed<T>(
    outcome: &mut RunOutcome,
    phase: Phase<'_>,
    plan: &Plan<T>,
    review: &Review,
) {
    review.changes.iter().for_each(|change| outcome.add(change.clone()));
    outcome.errors.extend(plan.errors.clone());
    outcome.notes.extend(plan.notes.iter().cloned());
    outcome.digests.extend(review.answers.digests.clone());
    outcome.policy.extend(
        review.answers.policy.iter().map(|(owner, (_, said))| (owner.clone(), said.clone())),
    );
    outcome.warnings.extend(review.warnings.iter().cloned());
    outcome.freeze = review.decision.freeze().cloned();
    outcome.shows_diff |= review.shows_diff;
    if let Phase::Changes(_) = phase {
        (outcome.is_judged, outcome.examined) = (true, plan.examined.clone());
        outcome.report.targeted = plan.is_targeted;
        outcome.report.undeclared = plan.undeclared.descriptions.clone();
        outcome.report.credentials_as_of = plan.undeclared.credentials_as_of;
    }
    outcome.report.drift.extend(review.drift.iter().cloned());
    for (owner, addresses) in &plan.undeclared.drift {
        outcome.searched.insert(owner.clone());
        outcome.report.drift.extend(addresses.iter().map(|address| Drifted {
            repair: Change { address: address.clone(), action: Action::Delete },
            attributes: Vec::new(),
            undeclared_in: Some(owner.clone()),
        }));
    }
}

pub(super) fn applied(outcome: &mut RunOutcome, applied: Applied) -> Result<(), RunError> {
    // What was planned as a creation stays one, although it came about in a way that ends in an import.
    let creations =
        outcome.changes().map(|it| &it.planned.change).filter(|it| it.action == Action::Create);
    let creations: BTreeSet<_> = creations.map(|change| change.address.clone()).collect();
    for Change { address, action } in applied.done {
        let is_creation =
            matches!(action, Action::Import | Action::Update) && creations.contains(&address);
        outcome
            .done
            .insert(Change { address, action: if is_creation { Action::Create } else { action } });
    }
    if matches!(applied.error, Some(RunError::Cancelled | RunError::Interrupted)) {
        let permitted =
            outcome.changes().filter(|it| it.held.is_none() && !it.planned.is_state_only());
        let open = permitted.map(|it| &it.planned.change).filter(|it| !outcome.done.contains(it));
        outcome.report.unconfirmed = open.cloned().collect();
    }
    outcome.errors.extend(applied.errors);
    outcome.changed.extend(applied.changed);
    outcome.credentials.extend(applied.credentials);
    outcome.summary = outcome.summary.take().or(applied.summary);
    // An earlier phase's failure says nothing of the changes that were never planned.
    outcome.diagnostics = applied.diagnostics.filter(|_| outcome.is_judged);
    applied.error.map_or(Ok(()), Err)
}

/// Writes the manifest, and gives the lock back.
pub(super) async fn close<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    mut stack: LockedStack<'_>,
    error: Option<RunError>,
    outcome: &mut RunOutcome,
) {
    let started = Instant::now();
    outcome.error = error;
    // An outage that kept one resource from its inputs has the run tried again, and fails no other.
    if let (None, Some(outage)) = (&outcome.error, outcome.errors.transient()) {
        (outcome.error, outcome.diagnostics) = (Some(outage.clone().into()), Some(Vec::new()));
    }
    stack.discard_edits();
    if cx.request.cancelled.is_cancelled() {
        let unfinished = driver.unfinished(&stack.manifest);
        let sent = cx.request.sent().into_iter().filter(|key| unfinished.contains(key));
        stack.manifest.cancelled.extend(sent.cloned());
    }
    mark_failed(&cx.request.operation, &mut stack.manifest, outcome);
    super::review::use_up(&mut stack.manifest, outcome);
    // What was applied stays applied. A manifest that lags only makes the next run look at more.
    if let Err(error) = stack.write_manifest().await {
        tracing::warn!(%error, "the manifest is not up to date");
    }
    outcome.report.outputs =
        driver.outputs(&stack.manifest, stack.state(), outcome.error.is_some());
    if cx.request.mode.is_fleet() {
        outcome.objects = known_objects(&stack, outcome, &cx.redactor);
    }
    outcome.state_version = (!outcome.leaves_doubt).then(|| stack.state().version_digest());
    outcome.manifest = stack.unlock().await;
    cx.time("close", started);
}

/// Keeps the manifest's list of the resources that are not to be depended on. A resource leaves it
/// only through a run that has tried it.
fn mark_failed(operation: &Operation, manifest: &mut Manifest, outcome: &mut RunOutcome) {
    if !matches!(outcome.error, None | Some(RunError::Failed(_))) {
        return;
    }
    let is_unfinished =
        manifest.releases.as_ref().is_some_and(|it| it.has_steps_left() || it.partial.is_some());
    let was_not_tried = match operation {
        Operation::RetrySteps => outcome.summary.is_none(),
        operation => operation.uses_last_release(),
    };
    let has_failed = |key: &&ResourceKey| {
        let is_held = outcome.changes_of(key).any(|it| it.held.is_some());
        let stays_failed =
            manifest.failed.contains(key) && (is_unfinished || is_held || was_not_tried);
        manifest.resources.contains_key(key)
            && (stays_failed || outcome.verdict_on(&[*key].into()).status == Status::Failed)
    };
    let pending = manifest::pending(manifest).map(|(_, owner)| owner);
    let tried: BTreeSet<_> = pending.chain(outcome.errors.keys()).chain(&manifest.failed).collect();
    let failed: BTreeSet<_> = tried.into_iter().filter(has_failed).cloned().collect();
    outcome.changed.extend(failed.symmetric_difference(&manifest.failed).cloned());
    manifest.failed = failed;
}
