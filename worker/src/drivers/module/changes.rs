//! Lists all that a release would change, for the guard: terraform's changes, and what they leave out.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tfleet_bucket::{Manifest, Release};
use tfleet_schemas::{Action, Address, Change, Digest, Label, ModuleSpec, Resource};
use tfleet_terraform::{OUTPUT, PlanDetail, PlanMode, State};

use super::action::latest_release;
use super::interruptions::interrupting;
use super::resolve::{Resolved, ResolvedModule, whole};
use crate::drivers::driver::Plan;
use crate::guard::{Cause, PlannedChange, STEP};
use crate::store::LockedStack;

pub(super) fn list(
    stack: &LockedStack<'_>,
    resolved: &Resolved,
    module: &ResolvedModule,
    release: &Release,
    mode: PlanMode,
    by_terraform: &[Change],
    detail: &PlanDetail,
) -> Plan<()> {
    let (manifest, latest) = (&stack.manifest, latest_release(&stack.manifest));
    let cause = match &resolved.operation {
        Some(_) => Cause::Operator,
        None if mode == PlanMode::Apply && is_applied(manifest, release) => Cause::Repair,
        None => Cause::Event,
    };
    let is_fetched = resolved.action.fetches();
    let providers = latest.into_iter().flat_map(|it| &it.providers).filter_map(|(name, old)| {
        let new = release.providers.get(name).filter(|it| *it != old)?;
        Some(format!("upgrade of the provider {name} from {old} to {new}"))
    });
    let providers =
        Vec::from_iter(providers.filter(|_| matches!(release.resource, Resource::Module(_))));
    let changes = by_terraform.iter().map(|it| planned(resolved, it.clone(), cause));
    let mut plan = Plan {
        package: Some(release.package.clone()),
        is_upgrade: latest.is_some_and(|it| it.fetched != release.fetched || it.is_unreviewed)
            || !providers.is_empty(),
        has_old_files: !is_fetched && manifest.releases.as_ref().is_some_and(|it| it.has_old_files),
        notes: providers,
        examined: (mode == PlanMode::Refresh || resolved.is_import()).then(BTreeSet::new),
        is_targeted: false,
        ..Plan::new(changes.collect(), ())
    };
    let replaced = latest.filter(|it| it.fetched != release.fetched);
    plan.notes
        .extend(replaced.map(|it| format!("upgrade from {} to {}", origin(it), origin(release))));

    if let Some(latest) = latest.filter(|_| mode == PlanMode::Apply) {
        let own =
            republished(latest, release, stack.state()).chain(added_steps(latest, &module.spec));
        for change in own.filter(|own| by_terraform.iter().all(|it| it.address != own.address)) {
            plan.add_direct(planned(resolved, change, Cause::Event), Value::Null);
        }
    }
    if let Some(missing) = missing_objects(stack, resolved)
        .filter(|_| mode != PlanMode::Refresh && !resolved.is_import())
    {
        // What neither a shared state nor its newest code has, another tool has deleted.
        let is_known = is_fetched && stack.existing_state().is_some();
        for address in
            mark_missing(&mut plan.changes, missing, stack).into_iter().filter(|_| !is_known)
        {
            let forget = planned(
                resolved,
                Change { address, action: Action::Forget },
                Cause::MissingFromState,
            );
            plan.add_direct(PlannedChange { is_destructive: false, ..forget }, Value::Null);
        }
        let is_any_missing = plan.changes.iter().any(|it| it.cause == Cause::MissingFromState);
        plan.notes.extend(is_any_missing.then(|| last_applied(manifest)));
    }

    let inputs = inputs_digest(release, &module.spec);
    let declared =
        Arc::new(json!([release.package, release.providers, module.taken, given(&module.spec)]));
    for planned in &mut plan.changes {
        (planned.inputs, planned.declared) = (Some(inputs.clone()), Some(declared.clone()));
        planned.is_destructive |= mode == PlanMode::Destroy;
        let (address, attributes) = (planned.address(), interrupting(detail, planned.address()));
        if planned.change.action == Action::Update && !attributes.is_empty() {
            plan.notes.push(format!(
                "{address} is interrupted, to change its {}",
                attributes.join(" and ")
            ));
            planned.is_destructive = true;
        }
    }
    plan
}

/// Whether this very version has been applied in full with these inputs, so that any change is drift.
fn is_applied(manifest: &Manifest, release: &Release) -> bool {
    let releases = manifest.releases.as_ref().filter(|it| it.partial.is_none());
    releases.and_then(|it| it.current.as_ref()).is_some_and(|it| {
        (it.stamp, &it.inputs, &it.package) == (release.stamp, &release.inputs, &release.package)
    })
}

pub(super) fn inputs_digest(release: &Release, spec: &ModuleSpec) -> Digest {
    Digest::of(&(&release.package, &release.inputs, &release.providers, given(spec)))
}

/// Where the files came from is left out: the package's digest says what they are.
fn given(spec: &ModuleSpec) -> Value {
    let ModuleSpec { variables, variable_files, environment, terraform_version, .. } = spec;
    let ModuleSpec { after_apply, outputs, other_accounts, state, workspace, .. } = spec;
    json!([
        variables,
        &spec.variable_templates,
        (variable_files, environment, terraform_version, after_apply, outputs),
        (other_accounts, state, workspace, spec.variables_as_environment),
    ])
}

/// The published outputs that change because `spec.outputs` has.
fn republished(old: &Release, new: &Release, state: &State) -> impl Iterator<Item = Change> {
    let values = |release: &Release| {
        let release = Release { tainted_outputs: BTreeSet::new(), ..release.clone() };
        release.chosen(&state.all_outputs())
    };
    let (old, new) = (values(old), values(new));
    let names: BTreeSet<_> = old.keys().chain(new.keys()).cloned().collect();
    names.into_iter().filter_map(move |name| {
        let action = match (old.get(&name), new.get(&name)) {
            (old, new) if old == new => return None,
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Update,
        };
        Some(Change { address: Address::new(OUTPUT, &name), action })
    })
}

fn added_steps<'a>(old: &'a Release, new: &'a ModuleSpec) -> impl Iterator<Item = Change> {
    let known: Option<&[Label]> = match &old.resource {
        Resource::Module(module) => Some(&module.spec.after_apply),
        Resource::Cluster(cluster) => Some(&cluster.spec.after_apply),
        _ => None,
    };
    let added =
        new.after_apply.iter().filter(move |it| known.is_some_and(|known| !known.contains(it)));
    added.map(|step| Change { address: Address::new(STEP, step.as_str()), action: Action::Create })
}

pub(super) fn is_empty(state: &State) -> bool {
    state.addresses().next().is_none() && state.all_outputs().is_empty()
}

/// tfleet cannot tell which of a module's objects matter, so `protect` covers them all.
pub(super) fn planned(resolved: &Resolved, change: Change, cause: Cause) -> PlannedChange {
    PlannedChange {
        is_primary: true,
        ..PlannedChange::new(change, Some(resolved.key.clone()), cause)
    }
}

/// The objects that tfleet applied and that a state which was changed elsewhere lacks. `None` means
/// that the state is as tfleet left it. If the manifest does not list the objects and the whole state
/// is gone, one address stands for them all.
pub(super) fn missing_objects(
    stack: &LockedStack<'_>,
    resolved: &Resolved,
) -> Option<BTreeSet<Address>> {
    let releases = stack.manifest.releases.as_ref().filter(|_| stack.manifest.suspect)?;
    Some(match releases.instances.is_empty() && is_empty(stack.state()) {
        true => [whole(&resolved.key)].into(),
        false => &releases.instances - stack.state().instances(),
    })
}

/// Gives the creations of `missing` objects their cause, and gives back those that the plan leaves out.
fn mark_missing(
    changes: &mut [PlannedChange],
    mut missing: BTreeSet<Address>,
    stack: &LockedStack<'_>,
) -> BTreeSet<Address> {
    let is_unlisted = stack.manifest.releases.as_ref().is_some_and(|it| it.instances.is_empty());
    for planned in changes.iter_mut().filter(|it| !it.is_state_only()) {
        let is_missing = missing.remove(planned.address()) || is_unlisted;
        if is_missing && planned.change.action == Action::Create {
            planned.cause = Cause::MissingFromState;
            missing.retain(|_| !is_unlisted);
        }
    }
    missing
}

fn last_applied(manifest: &Manifest) -> String {
    let known = manifest.releases.as_ref().map(|it| it.instances.len()).filter(|count| *count > 0);
    let objects =
        known.map(|count| format!(", and its state then had {count} objects")).unwrap_or_default();
    format!(
        "tfleet last applied {}{objects}",
        latest_release(manifest).map(origin).unwrap_or_default()
    )
}

fn origin(release: &Release) -> String {
    let spec =
        if let Resource::Module(module) = &release.resource { Some(&module.spec) } else { None };
    let files = release.fetched.as_ref().map(|it| format!(" ({it:.8})")).unwrap_or_default();
    match spec.and_then(|it| Some((it.source.as_ref()?, &it.version))) {
        Some((source, Some(version))) => format!("{source} {version}{files}"),
        Some((source, None)) => format!("{source}{files}"),
        None if spec.is_some_and(|it| it.upload.is_some()) => {
            format!("files from a checkout{files}")
        }
        None => format!("inline files{files}"),
    }
}
