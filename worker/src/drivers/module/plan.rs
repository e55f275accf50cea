//! Planning a module's release, or the end of its management.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;
use tfleet_bucket::Release;
use tfleet_schemas::{Action, Change, Digest, Label, ModuleSpec, Reason, suggest};
use tfleet_terraform::{OUTPUT, PlanDetail, PlanMode, Session};

use super::action::latest_release;
use super::changes::{self, is_empty, missing_objects, planned};
use super::operation::{self, Edit};
use super::resolve::{Resolved, ResolvedModule, tracked, whole};
use super::{access, existing, files};
use crate::context::RunContext;
use crate::drivers::driver::Plan;
use crate::drivers::terraform::{SavedPlan, replaced_imports};
use crate::error::{Failure, RunError};
use crate::guard::{Approvals, Cause, PlannedChange};
use crate::request::RunProgress;
use crate::store::LockedStack;

pub(crate) enum Saved {
    /// The stack has the state with the recovered objects as its edited one.
    Recovery,
    Release(Box<PlannedRelease>),
    Edit(Box<Edit>),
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
    /// All that the plan was made from, unless it is one that has been kept already.
    pub(super) basis: Option<Digest>,
    /// It may have the identity of `plan_role` in it, and so must never be applied.
    pub(super) is_provisional: bool,
}

/// The release and the packed files of a provisional plan that the guard has permitted. The session is
/// in those files, and has the account's own role.
pub(super) type Entered = (Release, Option<Bytes>);

const PROVISIONAL: &str = "the module reads who it runs as, and this plan was made with plan_role: it is made again with the account's own role before any apply, and that plan is judged anew";

pub(super) async fn release(
    cx: &RunContext<'_>,
    session: &mut Session<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
    module: &ResolvedModule,
    entered: Option<Entered>,
) -> Result<Plan<Saved>, RunError> {
    let mode = resolved.action.plan_mode(&cx.request.operation);
    let is_second = entered.is_some();
    let (mut release, packed) = match entered {
        Some(entered) => entered,
        None => files::install(cx, session, stack, resolved, module).await?,
    };
    if let Some(operation) = &resolved.operation
        && let Some((plan, edit)) = operation::plan_edit(resolved, operation, stack.state())?
    {
        return Ok(plan.with(Saved::Edit(edit.into())));
    }

    tracing::info!(package = %release.package, "planning");
    (cx.request.observe)(RunProgress::Planning);
    let started = Instant::now();
    RunError::check(
        &session.plan_module(mode, resolved.operation.as_ref().and_then(operation::flag)).await?,
    )?;
    cx.time("plan", started);
    let mut saved = SavedPlan::read(cx, &*session).await?;
    let mut detail = saved.detail(cx, &*session).await?;
    let basis = basis(cx, stack, (&release, &module.spec), mode, &detail);
    let bases = [basis.clone(), Digest::of(&(basis, "with the account's own role"))];
    let restored = if is_second { None } else { restore_held_plan(cx, session, &bases).await? };
    let basis = restored.is_none().then(|| bases[usize::from(is_second)].clone());
    if restored.is_some() {
        saved = SavedPlan::read(cx, &*session).await?;
        detail = saved.detail(cx, &*session).await?;
    }
    let roles = access::differing_roles(cx).filter(|_| !is_second && restored != Some(&bases[1]));
    let storing = match &roles {
        Some((planner, applier)) => detail.storing_role(planner, applier),
        None => BTreeMap::new(),
    };
    // The same code and values have been applied, so only the role that plans can be what differs.
    if mode == PlanMode::Apply && resolved.operation.is_none() && is_as_applied(stack, &release) {
        saved = saved.without(|address| storing.get(address) == Some(&true));
    }
    let is_provisional = roles.is_some()
        && !saved.changes().is_empty()
        && (!storing.is_empty() || (mode == PlanMode::Apply && session.reads_own_role()?));
    match mode {
        PlanMode::Apply if resolved.is_import() => {}
        PlanMode::Apply => {
            let given =
                module.inputs.variables.keys().filter(|_| !module.spec.variables_as_environment);
            check_variables(given, detail.variables())?;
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
    if !plan.changes.is_empty() && resolved.operation.is_none() {
        tracked(&mut stack.manifest, &resolved.key).applied = None;
    }
    plan.notes.extend(is_provisional.then(|| PROVISIONAL.to_owned()));
    let is_copied = existing::is_to_be_copied(stack, &release.resource);
    plan.notes.extend(
        stack
            .existing_state()
            .filter(|_| is_copied)
            .map(|it| format!("the state is copied from {}", it.url())),
    );
    plan.changes.extend(
        (mode != PlanMode::Apply || is_copied).then(|| PlannedChange::state_write(Cause::Refresh)),
    );
    let planned = PlannedRelease {
        release,
        packed,
        plan: saved,
        detail,
        mode,
        changes_state,
        basis,
        is_provisional,
    };
    Ok(plan.with(Saved::Release(planned.into())))
}

fn is_as_applied(stack: &LockedStack<'_>, release: &Release) -> bool {
    stack.manifest.releases.as_ref().is_some_and(|it| it.is_at(release))
        && latest_release(&stack.manifest).is_some_and(|it| it.inputs == release.inputs)
}

fn basis(
    cx: &RunContext<'_>,
    stack: &LockedStack<'_>,
    (release, spec): (&Release, &ModuleSpec),
    mode: PlanMode,
    detail: &PlanDetail,
) -> Digest {
    let state = (!stack.is_state_missing()).then(|| stack.state().version_digest());
    let versions = Vec::from_iter(stack.manifest.resources.values().map(|it| it.version.stamp));
    let found = (state, detail.digest_of_objects(), &cx.region());
    Digest::of(&(
        changes::inputs_digest(release, spec),
        release.stamp,
        versions,
        format!("{mode:?}"),
        found,
    ))
}

/// Puts the plan that people were shown in place of the new one, if nothing has changed since. Gives
/// the one of `bases` that it has.
async fn restore_held_plan<'b>(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    bases: &'b [Digest],
) -> Result<Option<&'b Digest>, Failure> {
    let Approvals { approved, pending, .. } = &cx.request.approvals;
    if cx.request.operation.is_dry_run() || (approved.is_empty() && pending.is_empty()) {
        return Ok(None);
    }
    match cx.workspace.files(cx.request.stack)?.read_held_plan().await? {
        Some(packed) => Ok(session.restore_plan(&packed, bases).await?),
        None => Ok(None),
    }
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
    if stack.manifest.releases.as_ref().is_some_and(|it| it.has_old_files) && !changes.is_empty() {
        let why = "the state has been changed since the module was sent, and a refresh would work its outputs out from the older code: send it again first";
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

/// Plans to end the stack, and to leave its state and its objects as they are.
pub(super) fn forget(stack: &LockedStack<'_>, resolved: &Resolved) -> Result<Plan<Saved>, Failure> {
    let (manifest, state) = (&stack.manifest, stack.state());
    let is_asked = manifest.resources.get(&resolved.key).is_some_and(|it| it.version.forget);
    // With no release there is no code to destroy with, so leaving the objects has to be asked for.
    if !(is_asked || is_empty(state) || stack.existing_state().is_some()) {
        let why =
            "its state has objects that tfleet did not apply: send the module first, or forget it";
        return Err(Failure::permanent(Reason::Conflict, why));
    }
    let mut forgotten = state.instances() | &missing_objects(stack, resolved).unwrap_or_default();
    if latest_release(manifest).is_none() {
        forgotten.clear();
    } else if forgotten.is_empty() {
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
