//! Planning: what to look at, what to import, and what each change is for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change, Coverage, Reason, Status, Verdict};
use tfleet_terraform::Diagnostic;

use super::causes::{Causes, may_exist_unseen};
use super::resolve::Rendered;
use super::skip::Skipped;
use super::subset::{Planned, Subset, Tools, view};
use crate::drivers::driver::{Plan, PlanScope, RunScope};
use crate::drivers::terraform::replaced_imports;
use crate::error::{Failure, ResourceErrors, RunError};
use crate::families::{DirectChange, Family, Listing, StackView, find_existing};
use crate::guard::{Cause, PlannedChange};
use crate::store::{LockedStack, manifest};

const UNDECLARED_LISTED: usize = 1000;

pub(crate) struct Saved {
    pub(super) purpose: Purpose,
    pub(super) subset: Subset,
    pub(super) plan: Planned,
    pub(super) skipped: BTreeSet<Address>,
}

pub(super) enum Purpose {
    /// With the configuration of the run that died.
    Recovery(Box<Configuration>),
    Retirement {
        has_failed: bool,
    },
    Changes {
        is_whole: bool,
        /// The scope of a further plan, for the objects that this one could not read.
        rest: Option<RunScope>,
    },
}

impl Saved {
    /// For a plan in which terraform has no part.
    pub(super) fn direct(purpose: Purpose) -> Self {
        Self {
            purpose,
            subset: Subset::default(),
            plan: Planned::Terraform(Box::default()),
            skipped: BTreeSet::new(),
        }
    }
}

pub(super) fn with_direct(mut plan: Plan<Saved>, direct: Vec<DirectChange>) -> Plan<Saved> {
    for DirectChange { planned, before } in direct {
        plan.add_direct(planned, before);
    }
    plan
}

pub(super) async fn retirement(
    Tools { cx, family, .. }: &mut Tools<'_>,
    stack: &mut LockedStack<'_>,
    rendered: &Rendered,
    scope: &RunScope,
) -> Result<Option<Plan<Saved>>, RunError> {
    let (mut lookups, view) =
        (stack.manifest.lookups.clone(), view(cx, stack, &rendered.configuration));
    let is_trusted = scope.is_trusted && cx.request.operation.check().is_none();
    let (direct, errors) =
        cx.cancellable(family.plan_retirement(view, is_trusted, &mut lookups)).await?;
    stack.manifest.lookups = lookups;
    let has_failed = !errors.is_empty();
    let plan =
        Plan { errors, ..Plan::new(Vec::new(), Saved::direct(Purpose::Retirement { has_failed })) };
    Ok((has_failed || !direct.is_empty()).then(|| with_direct(plan, direct)))
}

pub(super) async fn changes(
    tools: &mut Tools<'_>,
    stack: &mut LockedStack<'_>,
    rendered: &Rendered,
    scope: &RunScope,
) -> Result<Plan<Saved>, RunError> {
    let (cx, configuration) = (tools.cx, &rendered.configuration);
    let mut skipped =
        Skipped { addresses: rendered.skipped.clone(), errors: ResourceErrors::default() };
    let removed = tools.family.removed_objects(view(cx, stack, configuration), &rendered.made);
    let removed = cx.cancellable(removed).await?;
    drop_from_state(stack, &removed)?;

    let pending = manifest::pending(&stack.manifest).map(|(address, _)| address.clone()).collect();
    let causes =
        Causes { pending: &pending, expired: &rendered.expired, repaired: &scope.repaired };
    let forgets = forgets(&*tools.family, view(cx, stack, configuration), &skipped);
    let mut checked = scope.plan.coverage();
    let (subset, mut listing, saved, mut changes) = loop {
        let (mut subset, listing) =
            select(tools, stack, configuration, &checked, &mut skipped).await?;
        forgets.iter().for_each(|forget| _ = subset.targets.remove(&forget.address));
        let view = view(cx, stack, configuration);
        let saved = plan_around_failures(tools, view, &mut subset, &mut skipped).await?;
        let needed = tools.family.needed_by_skipped(view, &skipped.addresses);
        if !needed.is_empty() {
            skipped.add(view, needed);
            continue;
        }
        let planned = saved.changes();
        let changes = causes.explain(&*tools.family, view, &[&planned[..], &forgets].concat());

        // An object that has vanished from AWS leaves the state first. Making it again is then a
        // creation like any other, which is checked beforehand and recovered if it is cut short.
        let creations = changes
            .iter()
            .filter(|it| it.change.action == Action::Create && it.cause != Cause::Drift);
        let vanished =
            creations.map(|it| it.address().clone()).filter(|it| view.state.contains(it));
        let vanished: BTreeSet<_> = vanished.collect();
        let widens = checked != Coverage::ALL
            && cx.request.operation.check().is_none()
            && (!vanished.is_empty() || reaches_further(&subset.targets, &planned));
        if vanished.is_empty() && !widens {
            break (subset, listing, saved, changes);
        }
        drop_from_state(stack, &vanished)?;
        if widens {
            checked = Coverage::ALL;
        }
    };

    let view = view(cx, stack, configuration);
    let mut direct =
        cx.cancellable(tools.family.complete_plan(view, &scope.repaired, &mut changes)).await?;
    let skipped_owners =
        skipped.addresses.iter().filter_map(|it| view.manifest.objects.get(it).zip(Some(it)));
    let skipped_owners =
        skipped_owners.filter(|(tracked, it)| tools.family.is_primary(&tracked.resource, it));
    let skipped_owners: BTreeSet<_> =
        skipped_owners.map(|(tracked, _)| &tracked.resource).collect();
    direct
        .retain(|it| it.planned.owner.as_ref().is_none_or(|owner| !skipped_owners.contains(owner)));
    if view.manifest.has_unanswered_change
        || subset.targets.iter().any(|address| is_misrecorded(view, address))
    {
        changes.push(PlannedChange::state_write(Cause::Refresh));
    }

    let known = view.state.addresses().chain(subset.imports.keys());
    let known = known.chain(direct.iter().map(|it| it.planned.address()));
    let is_whole = checked == Coverage::ALL;
    listing.undeclared.descriptions.truncate(UNDECLARED_LISTED);
    let rest = (!listing.later.is_empty()).then(|| scope.clone());
    let plan = Plan {
        counted_objects: known.filter(|address| tools.family.is_counted(address)).count(),
        examined: (!is_whole).then(|| &subset.targets | &listing.unchanged),
        is_targeted: checked == PlanScope::Changed.coverage(),
        undeclared: listing.undeclared,
        direct: forgets.into_iter().map(|change| (change, serde_json::Value::Null)).collect(),
        errors: skipped.errors,
        ..Plan::new(
            changes,
            Saved {
                purpose: Purpose::Changes { is_whole, rest },
                subset,
                plan: saved,
                skipped: skipped.addresses,
            },
        )
    };
    let mut plan = with_direct(plan, direct);
    for planned in &mut plan.changes {
        let alters = planned.is_destructive || planned.change.action == Action::Update;
        planned.is_counted = alters && tools.family.is_counted(planned.address());
    }
    Ok(plan)
}

/// Chooses the objects to plan, and looks in AWS for those that the state lacks.
pub(super) async fn select(
    Tools { cx, family, .. }: &mut Tools<'_>,
    stack: &mut LockedStack<'_>,
    configuration: &Configuration,
    checked: &Coverage,
    skipped: &mut Skipped,
) -> Result<(Subset, Listing), RunError> {
    let (started, view) = (Instant::now(), view(cx, stack, configuration));
    let StackView { manifest, state, .. } = view;
    let search = find_existing(&mut **family, view, |address| !skipped.contains(address), checked);
    let mut listing = cx.cancellable(search).await?;

    skipped.addresses.extend(listing.later.iter().cloned());

    let mut unaccounted = manifest::unaccounted(manifest, state);
    unaccounted
        .retain(|address| !skipped.contains(address) && !listing.unavailable.contains_key(address));
    unaccounted.retain(|address| !may_exist_unseen(&**family, view, address));
    let (mut imports, mut refused) = (BTreeMap::new(), std::mem::take(&mut listing.unavailable));
    for (address, found) in std::mem::take(&mut listing.found) {
        let object = &configuration.objects()[&address];
        let conflict = match &found.tagged_owner {
            Some(other) if *other != object.owner => {
                Some(format!("{} and {other} both claim {} ({address})", object.owner, found.id))
            }
            _ if object.adopt || unaccounted.contains(&address) => None,
            _ => family.import_conflict(&address, object, &found),
        };
        match conflict {
            Some(why) => {
                _ = refused
                    .insert(address, Verdict::new(Status::Failed, Reason::AlreadyExists, why))
            }
            None => _ = imports.insert(address, found.id),
        }
    }
    if let Some(verdict) = refused.values().next().filter(|_| family.is_indivisible()) {
        return Err(Failure::permanent(verdict.reason, &verdict.message).into());
    }
    skipped.add(view, refused);

    let is_checked =
        |it: &Address| checked.includes(manifest.objects.get(it).map(|it| &it.resource));
    let in_doubt = state.addresses().filter(|it| is_checked(it) && !listing.unchanged.contains(it));
    let targets = manifest::pending(manifest).map(|(address, _)| address).chain(in_doubt);
    let targets = targets.chain(&listing.affected);
    let targets = targets.filter(|address| !skipped.contains(address)).cloned().collect();

    // What a dead run was about to make and did not make is no longer tfleet's to import.
    let never_made = BTreeSet::from_iter(unaccounted.iter().filter(|it| !imports.contains_key(it)));
    let unseen = never_made.iter().copied().filter(|it| !skipped.contains(it)).collect();
    cx.cancellable(family.confirm_absence(view, &unseen)).await?;
    manifest::mark_owned(&mut stack.manifest, never_made, false);
    cx.time("look_up", started);
    Ok((
        Subset { targets, imports, excluded: skipped.addresses.clone(), pinned: BTreeSet::new() },
        listing,
    ))
}

/// Whether the state may have an object wrong although it needs no change in AWS. It was to be changed
/// or deleted, and a dead run or a person has done that. This is the one reason to apply an empty plan.
pub(super) fn is_misrecorded(view: StackView<'_>, address: &Address) -> bool {
    view.state.contains(address)
        && view.manifest.objects.get(address).is_none_or(|it| it.applied.is_none())
}

/// The objects that are to leave the state and stay in AWS.
fn forgets(family: &dyn Family, view: StackView<'_>, skipped: &Skipped) -> Vec<Change> {
    let is_forgotten =
        |key| view.manifest.resources.get(key).is_some_and(|entry| entry.version.forget);
    let is_ignored = |address| {
        !view.configuration.objects().contains_key(address) && family.is_ignored(view, address)
    };
    let objects = view.manifest.objects.iter().filter(|(address, it)| {
        (is_forgotten(&it.resource) || is_ignored(address)) && !skipped.contains(address)
    });
    objects
        .map(|(address, _)| Change { address: address.clone(), action: Action::Forget })
        .collect()
}

/// Has the plan start from a state without some objects that AWS no longer has.
fn drop_from_state(stack: &mut LockedStack<'_>, gone: &BTreeSet<Address>) -> Result<(), Failure> {
    if !gone.is_empty() {
        stack.edit_state(stack.state().without(gone)?);
        manifest::mark_owned(&mut stack.manifest, gone, false);
    }
    Ok(())
}

/// Whether a plan of `targets` shows that objects outside it may be affected.
fn reaches_further(targets: &BTreeSet<Address>, planned: &[Change]) -> bool {
    planned
        .iter()
        .any(|change| change.action == Action::Replace || !targets.contains(&change.address))
}

/// Plans, and skips each resource that cannot be planned, until the rest can be.
async fn plan_around_failures(
    tools: &Tools<'_>,
    view: StackView<'_>,
    subset: &mut Subset,
    skipped: &mut Skipped,
) -> Result<Planned, RunError> {
    loop {
        let planned = match subset.plan_directly(tools, view).await? {
            Some(plan) => Ok(Planned::Direct(plan)),
            None => {
                let output = subset.try_plan(tools, view.configuration, view.state).await?;
                match RunError::check(&output) {
                    Ok(()) => {
                        Ok(Planned::Terraform(subset.read_plan(tools, view, output).await?.into()))
                    }
                    Err(error) => {
                        let failure = error.permanent()?;
                        Err(objects_at_fault(view, skipped, &output.errors).ok_or(failure)?)
                    }
                }
            }
        };
        let at_fault = match planned {
            Ok(plan) => match replaced_imports(&plan.changes()) {
                refused if refused.iter().all(|(address, _)| skipped.contains(address)) => {
                    return Ok(plan);
                }
                refused => {
                    refused.into_iter().map(|(address, it)| (address, it.verdict())).collect()
                }
            },
            Err(at_fault) => at_fault,
        };
        skipped.add(view, at_fault);
        subset.targets.retain(|address| !skipped.contains(address));
        subset.excluded = skipped.addresses.clone();
    }
}

/// The objects of the resources that `errors` are about, if each error is about one. Those resources'
/// deletions are not among them, since they may be of access that has expired.
fn objects_at_fault(
    view: StackView<'_>,
    skipped: &Skipped,
    errors: &[Diagnostic],
) -> Option<Vec<(Address, Verdict)>> {
    let (objects, mut by_owner) = (&view.manifest.objects, BTreeMap::<_, Vec<_>>::new());
    for error in errors {
        let address = error.address.as_ref().filter(|address| !skipped.contains(address))?;
        by_owner.entry(&objects.get(address)?.resource).or_default().push(error);
    }
    let verdicts = by_owner
        .into_iter()
        .map(|(owner, errors)| (owner, Failure::of_diagnostics(errors).verdict()));
    let verdicts: BTreeMap<_, _> = verdicts.collect();
    let named: BTreeSet<_> = errors.iter().filter_map(|error| error.address.as_ref()).collect();
    let stuck = objects
        .iter()
        .filter(|(it, _)| view.configuration.objects().contains_key(it) || named.contains(it));
    let owned = stuck
        .filter_map(|(address, it)| Some((address.clone(), verdicts.get(&it.resource)?.clone())));
    (!verdicts.is_empty()).then(|| owned.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::change;

    #[test]
    fn a_replacement_or_a_drifted_dependency_reaches_further() {
        let targets = [Address::new("t", "own")].into();
        assert!(!reaches_further(&targets, &[change(Action::Update, "t.own")]));
        assert!(reaches_further(&targets, &[change(Action::Replace, "t.own")]));
        assert!(reaches_further(&targets, &[change(Action::Update, "t.other")]));
    }
}
