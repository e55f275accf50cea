//! Planning a module's release, or the end of its management.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;
use tfleet_bucket::Release;
use tfleet_schemas::{Action, Change, Label, ModuleSpec, Reason, suggest};
use tfleet_terraform::{OUTPUT, PlanDetail, PlanMode, Session};

use super::action::latest_release;
use super::changes::{self, is_empty, missing_objects, planned};
use super::files;
use super::resolve::{Resolved, ResolvedModule, tracked, whole};
use crate::context::RunContext;
use crate::drivers::driver::Plan;
use crate::drivers::terraform::{SavedPlan, replaced_imports};
use crate::error::{Failure, RunError};
use crate::guard::{Cause, PlannedChange};
use crate::request::RunProgress;
use crate::store::LockedStack;

pub(crate) enum Saved {
    /// The stack has the state with the recovered objects as its edited one.
    Recovery,
    Release(Box<PlannedRelease>),
    Forget,
    /// `None` is the wait for a cluster's machines.
    Steps(Vec<Option<Label>>),
}

pub(crate) struct PlannedRelease {
    pub(super) release: Release,
    /// Its files, unless the bucket has them.
    pub(super) packed: Option<Bytes>,
    pub(super) plan: SavedPlan,
    pub(super) detail: PlanDetail,
    pub(super) mode: PlanMode,
    /// Whether applying the plan would write a different state.
    pub(super) changes_state: bool,
}

pub(super) async fn release(
    cx: &RunContext<'_>,
    session: &mut Session<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
    module: &ResolvedModule,
) -> Result<Plan<Saved>, RunError> {
    let mode = resolved.action.plan_mode(&cx.request.operation);
    let (mut release, packed) =
        files::install(cx, session, stack, &resolved.action, module).await?;

    tracing::info!(package = %release.package, "planning");
    (cx.request.observe)(RunProgress::Planning);
    let started = Instant::now();
    RunError::check(&session.plan_module(mode, &module.inputs).await?)?;
    cx.time("plan", started);
    let mut saved = SavedPlan::read(cx, &*session).await?;
    let detail = saved.detail(cx, &*session).await?;
    match mode {
        PlanMode::Apply => {
            check_variables(module.inputs.variables.keys(), detail.variables())?;
            check_outputs(&module.spec, &detail.outputs())?;
        }
        PlanMode::Refresh => check_refresh(stack, resolved, &release, saved.changes())?,
        PlanMode::Destroy => {}
    }
    if let Some((_, refusal)) = replaced_imports(saved.changes()).pop() {
        return Err(refusal.into());
    }
    let plain = detail.variables().iter().filter(|(_, is_sensitive)| !**is_sensitive);
    release.plain_variables = plain.map(|(name, _)| name.clone()).collect();
    let changes_state =
        !saved.changes().is_empty() || (mode != PlanMode::Apply && detail.has_drift());
    let has_objects = saved.changes().iter().any(|it| it.address.resource_type() != OUTPUT);
    if mode == PlanMode::Refresh || (mode == PlanMode::Destroy && has_objects) {
        saved = saved.without_outputs();
    }

    let mut plan = changes::list(stack, resolved, module, &release, mode, saved.changes(), &detail);
    release.is_unreviewed = plan.is_upgrade && plan.changes.is_empty();
    if !plan.changes.is_empty() {
        tracked(&mut stack.manifest, &resolved.key).applied = None;
    }
    plan.changes
        .extend((mode != PlanMode::Apply).then(|| PlannedChange::state_write(Cause::Refresh)));
    let planned = PlannedRelease { release, packed, plan: saved, detail, mode, changes_state };
    Ok(plan.with(Saved::Release(planned.into())))
}

/// A refresh publishes outputs with no review, so they may follow only from what is in the cloud.
fn check_refresh(
    stack: &LockedStack<'_>,
    resolved: &Resolved,
    release: &Release,
    changes: &[Change],
) -> Result<(), Failure> {
    if missing_objects(stack, resolved).is_some_and(|missing| !missing.is_empty()) {
        let why = "objects that tfleet applied are missing from the state: restore the state, or see which with `tfleet reconcile`";
        return Err(Failure::permanent(Reason::StateChangedElsewhere, why));
    }
    let has_new_inputs =
        latest_release(&stack.manifest).is_some_and(|it| it.inputs != release.inputs);
    if has_new_inputs && !changes.is_empty() {
        let why = "its inputs have changed since the last apply, and a refresh would pass them on to its outputs: apply them first";
        return Err(Failure::permanent(Reason::Conflict, why));
    }
    Ok(())
}

/// Plans to end the stack, and to leave in the cloud whatever its state has.
pub(super) fn forget(stack: &LockedStack<'_>, resolved: &Resolved) -> Result<Plan<Saved>, Failure> {
    let (manifest, state) = (&stack.manifest, stack.state());
    let is_asked = manifest.resources.get(&resolved.key).is_some_and(|it| it.version.forget);
    // With no release there is no code to destroy with, so leaving the objects has to be asked for.
    if !is_asked && !is_empty(state) {
        let why =
            "its state has objects that tfleet did not apply: send the module first, or forget it";
        return Err(Failure::permanent(Reason::Conflict, why));
    }
    let mut forgotten = state.instances() | &missing_objects(stack, resolved).unwrap_or_default();
    if forgotten.is_empty() && (latest_release(manifest).is_some() || !is_empty(state)) {
        forgotten.insert(whole(&resolved.key));
    }
    let forgets = forgotten.into_iter().map(|address| Change { address, action: Action::Forget });
    let direct: Vec<_> = forgets.map(|change| (change, Value::Null)).collect();
    let changes = direct.iter().map(|(change, _)| planned(resolved, change.clone(), Cause::Event));
    let changes = changes.chain([PlannedChange::state_write(Cause::Refresh)]).collect();
    Ok(Plan { direct, examined: None, is_targeted: false, ..Plan::new(changes, Saved::Forget) })
}

/// Terraform only warns of a value for a variable that does not exist, and goes on with the default.
fn check_variables<'a>(
    mut given: impl Iterator<Item = &'a String>,
    declared: &BTreeMap<String, bool>,
) -> Result<(), Failure> {
    let Some(unknown) = given.find(|name| !declared.contains_key(*name)) else { return Ok(()) };
    let hint = suggest(unknown, declared.keys().map(String::as_str))
        .map(|it| format!("; did you mean {it}?"));
    let message = format!("the module has no variable {unknown}{}", hint.unwrap_or_default());
    Err(Failure::permanent(Reason::BadValue, message))
}

/// `found` has each output, with its value if that is known.
pub(super) fn check_outputs(
    spec: &ModuleSpec,
    found: &BTreeMap<&str, Option<&Value>>,
) -> Result<(), Failure> {
    for (name, output) in &spec.outputs {
        let name = output.from.as_ref().unwrap_or(name);
        let value = found.get(name.as_str());
        let value = value
            .ok_or_else(|| Failure::missing_output("the module", name, found.keys().copied()))?;
        if let Some(wrong) = value.and_then(|value| output.shape.mismatch(value)) {
            return Err(Failure::permanent(Reason::BadValue, format!("the output {name} {wrong}")));
        }
    }
    Ok(())
}
