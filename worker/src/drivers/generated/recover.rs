//! Planning what has to be put right after a run that was cut short.
//!
//! What that run created and is still wanted is imported by the run's main plan. What is no longer
//! wanted as it was is imported here, so that the main plan can change or delete it.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{Configuration, render};
use tfleet_schemas::{Action, Address, Change, Reason};

use super::plan::{Purpose, Saved, with_direct};
use super::resolve::target;
use super::subset::{Planned, Subset, Tools, view};
use crate::drivers::driver::{Plan, PlanScope};
use crate::error::{Failure, RunError};
use crate::families::{StackView, find_existing};
use crate::guard::{Cause, PlannedChange};
use crate::store::{LockedStack, manifest};

pub(super) async fn plan(
    tools: &mut Tools<'_>,
    stack: &mut LockedStack<'_>,
    wanted: &Configuration,
) -> Result<Option<Plan<Saved>>, RunError> {
    // Terraform taints an object whose creation was interrupted, and would replace it.
    if stack.state().has_tainted() && !stack.manifest.suspect {
        stack.edit_state(stack.state().untainted()?);
    }
    let (cx, manifest) = (tools.cx, &stack.manifest);
    let unaccounted = manifest::unaccounted(manifest, stack.state());
    if cx.request.operation.is_dry_run() || unaccounted.is_empty() {
        return Ok(None);
    }

    // What has expired since that run is rendered too.
    let resources: Vec<_> =
        manifest.resources.values().filter_map(|it| it.resource.clone()).collect();
    let earlier =
        render(&target(cx, &manifest.lookups, stack.state())?, &manifest.lookups, &resources);
    let view = view(cx, stack, &earlier);
    let direct = cx.cancellable(tools.family.plan_recovery(view)).await?;
    let imports = find_unwanted(tools, view, &unaccounted, wanted).await?;
    if direct.is_empty() && imports.is_empty() {
        return Ok(None);
    }

    tracing::info!(objects = imports.len(), "importing what an earlier run created");
    let targets: BTreeSet<_> = imports.keys().cloned().collect();
    let pinned = earlier.objects().keys().cloned().collect();
    let subset = Subset { excluded: &unaccounted - &targets, targets, pinned, imports };
    let plan = match subset.plan_directly(tools, view).await? {
        Some(plan) => Planned::Direct(plan),
        None => Planned::Terraform(subset.plan(tools, view).await?.into()),
    };
    if let Some(Change { address, action }) =
        plan.changes().iter().find(|it| it.action != Action::Import)
    {
        let message = format!("importing what an earlier run created would {action} {address}");
        return Err(Failure::permanent(Reason::TerraformFailed, message).into());
    }
    let import = |change: &Change| {
        let owner = manifest.objects.get(&change.address).map(|it| it.resource.clone());
        PlannedChange::new(change.clone(), owner, Cause::Recovery)
    };
    let changes = plan.changes().iter().map(import).collect();
    let saved = Saved { subset, plan, ..Saved::direct(Purpose::Recovery(earlier.into())) };
    Ok(Some(with_direct(Plan::new(changes, saved), direct)))
}

/// The import ids of all that the dead run made, if any of it is no longer `wanted`.
async fn find_unwanted(
    tools: &mut Tools<'_>,
    view: StackView<'_>,
    unaccounted: &BTreeSet<Address>,
    wanted: &Configuration,
) -> Result<BTreeMap<Address, String>, RunError> {
    // One plan may not both import an object and replace it.
    let is_wanted = |address: &Address| {
        let made = view.configuration.objects().get(address);
        let wanted = wanted.objects().get(address);
        wanted.is_some_and(|it| made.is_none_or(|made| made.digest() == it.digest()))
    };
    if unaccounted.iter().all(is_wanted) {
        return Ok(BTreeMap::new());
    }
    // A secret that was being made is removed, and not imported.
    let can_import = |address: &Address| {
        unaccounted.contains(address) && view.manifest.objects[address].pending_credential.is_none()
    };
    let nothing_else = PlanScope::Changed.coverage();
    let search = find_existing(&mut *tools.family, view, can_import, &nothing_else);
    let mut found = tools.cx.cancellable(search).await?.found;

    let objects = view.configuration.objects();
    found.retain(|address, it| {
        it.tagged_owner.as_ref().is_none_or(|owner| *owner == objects[address].owner)
    });
    // To import an object without one that it reads from would be to create that one.
    let lacks_input = |found: &BTreeMap<Address, _>, address: &Address| {
        objects[address].inputs().any(|it| !view.state.contains(it) && !found.contains_key(it))
    };
    while let Some(address) = found.keys().find(|it| lacks_input(&found, it)).cloned() {
        found.remove(&address);
    }
    if found.keys().all(is_wanted) {
        found.clear();
    }
    Ok(found.into_iter().map(|(address, it)| (address, it.id)).collect())
}
