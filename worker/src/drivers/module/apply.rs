//! Applying a module's release, and keeping the way back.

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_schemas::ModuleView;
use tfleet_terraform::{PASS_THROUGH, PlanMode, Session, State};

use super::access::Credentials;
use super::action::latest_release;
use super::changes::is_empty;
use super::plan::{PlannedRelease, check_outputs};
use super::resolve::{Resolved, tracked};
use super::{existing, files, recover};
use crate::context::RunContext;
use crate::drivers::driver::Applied;
use crate::error::{Failure, RunError};
use crate::guard::{Approvals, Decision};
use crate::store::{LockedStack, manifest};

pub(super) async fn release(
    cx: &RunContext<'_>,
    (session, credentials): (&Session<'_>, &mut Credentials),
    stack: &mut LockedStack<'_>,
    resolved: &mut Resolved,
    planned: PlannedRelease,
    decision: &Decision,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let PlannedRelease { release, packed, plan, detail, mode, changes_state, .. } = planned;
    let Some(module) = &resolved.module else {
        unreachable!("a release is planned from its module")
    };
    let (key, run, package) = (&resolved.key, cx.request.run, release.package.clone());
    if let Some(packed) = packed {
        cx.workspace.files(cx.request.stack)?.save_package(&package, packed, run).await?;
    }

    if existing::is_to_be_copied(stack, &release.resource) {
        applied.summary =
            stack.existing_state().map(|it| format!("the state is copied from {}", it.url()));
        stack.copy_state(&decision.permit(&[])?).await?;
    }

    // An import applies only a part of the release.
    let is_whole = mode == PlanMode::Apply && !resolved.is_import();
    // The guard has let through whatever was in doubt.
    recover::forget_runs(cx, stack, |_| is_whole || mode == PlanMode::Destroy).await;
    tracked(&mut stack.manifest, key).ours = true;
    let objects_before = stack.state().instances_digest().clone();
    let releases = stack.manifest.releases.get_or_insert_default();
    let has_same_code =
        releases.partial.is_none() && releases.latest().is_some_and(|it| it.package == package);
    let is_new = changes_state || !releases.is_at(&release);
    let stamp = release.stamp;
    if is_whole {
        releases.has_old_files &= !resolved.action.fetches();
        releases.begin(release, detail.moves());
        if is_new {
            (releases.steps, releases.awaits_ssh) =
                (module.spec.after_apply.clone(), !module.ssh_wait.is_zero());
        }
        tracked(&mut stack.manifest, key).applied = None;
    }
    if changes_state {
        applied.changed.insert(key.clone());
        let permitted = decision.permit(plan.changes())?;
        credentials.for_apply(cx, session, &module.inputs.accounts, &permitted).await;
        recover::begin(cx, session, stack, &detail).await?;
        let before = stack.state().clone();
        // If this run dies, what it has written must not pass for another tool's apply.
        stack.manifest.releases.iter_mut().for_each(|it| it.state_content = None);
        applied.error = plan.apply(cx, session, stack, decision, applied).await.err();
        recover::end(cx, session, stack).await;
        mark_attempt(cx, stack, decision, applied);
        if mode != PlanMode::Destroy {
            files::keep_written(cx, session, stack, (&package, &before)).await;
        }
        // The module is one resource, so any failure is all of it failing.
        applied.diagnostics = None;
        if let Some(error) = applied.error.take() {
            // What there is of the module is what people need to see now.
            if matches!(error, RunError::Failed(_))
                && let Err(error) = save_view(cx, session, stack, false).await
            {
                tracing::warn!(%error, "the module's view is not up to date");
            }
            return Err(error);
        }
        if mode == PlanMode::Refresh {
            applied.summary = Some("the state is up to date".to_owned());
        }
    } else if cx.request.operation.check().is_some() {
        stack.manifest.repairs.clear();
    }
    // What terraform has no part in comes about with the new manifest.
    applied.done.extend(decision.not_held().filter(|it| it.is_shown()).map(|it| it.change.clone()));
    if mode == PlanMode::Destroy {
        // A destroy leaves data sources behind.
        if !is_empty(stack.state()) {
            stack.replace_state(&decision.permit(&[])?, stack.state().emptied()?).await?;
        }
        return end_stack(cx, stack, resolved, applied).await;
    }

    if resolved.is_import() {
        stack
            .manifest
            .releases
            .iter_mut()
            .filter_map(|it| it.latest_mut())
            .for_each(|it| it.stamp = stamp);
        return Ok(save_view(cx, session, stack, false).await?);
    }

    let outputs = stack.state().all_outputs();
    let known = outputs.iter().map(|(name, (value, _))| (name.as_str(), Some(value)));
    check_outputs(&module.spec, &known.collect())
        .map_err(|it| Failure { message: format!("applied, but {it}"), ..it })?;
    if is_new {
        let has_same_graph = has_same_code && objects_before == *stack.state().instances_digest();
        save_view(cx, session, stack, has_same_graph).await?;
    }
    if mode == PlanMode::Apply {
        let (manifest, state) = stack.parts();
        manifest.releases.get_or_insert_default().finish();
        tracked(manifest, key).applied = Some(package);
        (manifest.applying, manifest.suspect) = (false, false);
        mark_state(manifest, state);
        stack.write_manifest().await?;
        resolved.has_changed = Some(changes_state);
    }
    if is_new {
        prune_packages(cx, &stack.manifest).await;
    }
    Ok(())
}

/// Keeps a plan that awaits approval, so that the approval applies that very plan.
pub(super) async fn keep_plan(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    planned: &PlannedRelease,
    decision: &Decision,
) -> Result<(), RunError> {
    let awaits_approval =
        decision.changes().any(|(_, held)| held.is_some_and(|it| it.hold.can_be_approved()));
    if let Some(basis) =
        planned.basis.as_ref().filter(|_| awaits_approval && cx.request.mode.is_fleet())
    {
        let packed = session.pack_plan(basis).await?;
        cx.request.mode.check_lease()?;
        cx.workspace.files(cx.request.stack)?.save_held_plan(packed).await?;
    }
    Ok(())
}

/// A plan that has been rejected is of no use, and has secrets in it.
pub(super) async fn drop_rejected_plan(cx: &RunContext<'_>) -> Result<(), Failure> {
    let Approvals { approved, pending, rejected, .. } = &cx.request.approvals;
    if !(cx.request.operation.is_dry_run() || rejected.is_empty())
        && approved.is_empty()
        && pending.is_empty()
    {
        cx.workspace.files(cx.request.stack)?.remove_held_plan().await?;
    }
    Ok(())
}

/// Writes the state after `state rm` or `state mv`.
pub(super) async fn edit(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
    state: State,
    decision: &Decision,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let changes = Vec::from_iter(decision.not_held().map(|it| it.change.clone()));
    let was_applying = stack.manifest.applying;
    stack.replace_state(&decision.permit(&changes)?, state).await?;
    applied.done.extend(changes);
    let (manifest, state) = stack.parts();
    let latest = manifest.releases.as_mut().and_then(|it| it.latest_mut());
    if let Some((release, (_, stamp))) = latest.zip(resolved.action.resource()) {
        release.stamp = stamp;
    }
    // The kept files would make the object again, under its old address.
    manifest.releases.iter_mut().for_each(|it| it.has_old_files = true);
    manifest.applying = was_applying;
    mark_state(manifest, state);
    session.serve(state)?;
    Ok(save_view(cx, session, stack, false).await?)
}

/// Writes the state to which a dead run's objects have been added.
pub(super) async fn recovered(
    stack: &mut LockedStack<'_>,
    decision: &Decision,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let imports: Vec<_> = decision.not_held().map(|it| it.change.clone()).collect();
    stack.begin_state_change(&decision.permit(&imports)?).await?;
    applied.done.extend(imports);
    let (manifest, state) = stack.parts();
    mark_state(manifest, state);
    Ok(())
}

pub(super) async fn forget(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
    decision: &Decision,
    applied: &mut Applied,
) -> Result<(), RunError> {
    let forgets: Vec<_> =
        decision.not_held().filter(|it| it.is_shown()).map(|it| it.change.clone()).collect();
    decision.permit(&forgets)?;
    applied.done.extend(forgets);
    end_stack(cx, stack, resolved, applied).await
}

/// Removes what is kept for a module that is no longer tfleet's, other than its state.
async fn end_stack(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
    applied: &mut Applied,
) -> Result<(), RunError> {
    recover::forget_runs(cx, stack, |_| true).await;
    let manifest = &mut stack.manifest;
    (manifest.objects, manifest.releases, manifest.applying, manifest.suspect) = Default::default();
    (manifest.state, manifest.instances) = (None, None);
    stack.write_manifest().await?;
    applied.changed.insert(resolved.key.clone());
    cx.workspace.files(cx.request.stack)?.save_view(None, cx.request.run).await?;
    prune_packages(cx, &stack.manifest).await;
    Ok(())
}

/// Notes in the manifest what an apply has left, however it ended.
fn mark_attempt(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    decision: &Decision,
    applied: &Applied,
) {
    let (manifest, state) = stack.parts();
    state.teach(&cx.redactor, |kind| kind == PASS_THROUGH);
    let tainted = state.outputs().iter().filter(|(_, value)| cx.redactor.would_hide(value));
    if let Some(release) = manifest.releases.get_or_insert_default().latest_mut() {
        // After a failure, an output may still have a secret that has been changed since.
        release.tainted_outputs.retain(|_| applied.error.is_some());
        release.tainted_outputs.extend(tainted.map(|(name, _)| name.clone()));
    }
    if applied.error.is_some() && applied.diagnostics.is_none() {
        return existing::mark_content(manifest, state);
    }
    if let Some(coverage) = cx.request.operation.check().filter(|_| applied.is_definite()) {
        let tried = decision.not_held().filter(|it| it.is_shown() && !it.is_state_only());
        let tried: BTreeSet<_> = tried.map(|it| it.address()).collect();
        manifest::count_repairs(manifest, coverage, &tried, tried.iter().copied());
    }
    manifest.applying = !applied.is_definite();
    mark_state(manifest, state);
}

/// While the state is in doubt, the manifest keeps its list of what the state should have.
fn mark_state(manifest: &mut Manifest, state: &State) {
    manifest::mark_state(manifest, state);
    existing::mark_content(manifest, state);
    let Some(releases) = &mut manifest.releases else { return };
    if !manifest.suspect {
        releases.instances = state.instances().clone();
    }
}

async fn save_view(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    stack: &LockedStack<'_>,
    has_same_graph: bool,
) -> Result<(), Failure> {
    let (started, files) = (Instant::now(), cx.workspace.files(cx.request.stack)?);
    let earlier = if has_same_graph { files.read_view().await.ok().flatten() } else { None };
    let view = view(cx, session, stack, earlier.map(|it| it.graph)).await?;
    cx.time("view", started);
    cx.request.mode.check_lease()?;
    Ok(files.save_view(view.as_ref(), cx.request.run).await?)
}

async fn view(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    stack: &LockedStack<'_>,
    graph: Option<String>,
) -> Result<Option<ModuleView>, Failure> {
    let Some(release) = latest_release(&stack.manifest) else { return Ok(None) };
    let outputs = stack.state().all_outputs();
    // Terraform shows an attribute in clear although an output of it is sensitive.
    outputs.values().filter(|(_, secret)| *secret).for_each(|(value, _)| cx.redactor.learn(value));
    let (secret, open): (Vec<_>, Vec<_>) =
        release.chosen(&outputs).into_iter().partition(|(_, it)| it.1);
    let [objects, graph] = session.show_and_graph(stack.state(), graph).await?;
    Ok(Some(ModuleView {
        objects,
        graph,
        outputs: open.into_iter().map(|(name, (value, _))| (name, value)).collect(),
        sensitive_outputs: secret.into_iter().map(|(name, _)| name).collect(),
        ..ModuleView::default()
    }))
}

async fn prune_packages(cx: &RunContext<'_>, manifest: &Manifest) {
    let kept = manifest.releases.clone().unwrap_or_default();
    if let (Ok(()), Ok(files)) =
        (cx.request.mode.check_lease(), cx.workspace.files(cx.request.stack))
        && let Err(error) = files.prune_packages(&kept).await
    {
        tracing::warn!(%error, "old packages are left");
    }
}
