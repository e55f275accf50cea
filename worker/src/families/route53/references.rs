//! Keeps the record sets and health checks that something else still needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde::Deserialize;
use tfleet_render::{DeclaredSet, Identity, Object};
use tfleet_schemas::{Action, Address, DnsName, Reason, Status, Verdict};

use super::checks::Check;
use super::conflicts::{HEALTH_CHECK, ZONE, is_record};
use crate::error::Failure;
use crate::families::family::StackView;
use crate::guard::{Cause, ConflictKey, PlannedChange};
use crate::store::manifest;

pub(super) fn declared(object: &Object) -> Option<&DeclaredSet> {
    if let Identity::Record(declared) = &object.identity { Some(declared) } else { None }
}

/// Each name and type that a declared alias points to and that nothing declares, with that alias.
pub(super) fn alias_targets(view: StackView<'_>) -> BTreeMap<(DnsName, String), &DeclaredSet> {
    let sets = || view.configuration.objects().values().filter_map(declared);
    let zone = view.state.addresses().find(|it| it.resource_type() == ZONE);
    let zone_id = zone.and_then(|it| view.state.id_of(it)).unwrap_or_default();
    let aliases = sets().filter_map(|it| {
        let target = it.set.local_target("").or_else(|| it.set.local_target(zone_id))?;
        Some(((target, it.set.r#type.clone()), it))
    });
    let mut aliases = BTreeMap::from_iter(aliases);
    for set in sets().take(if aliases.is_empty() { 0 } else { usize::MAX }) {
        aliases.remove(&(set.name.clone(), set.set.r#type.clone()));
    }
    aliases
}

pub(super) fn stored_name_and_type(
    view: StackView<'_>,
    address: &Address,
) -> Option<(DnsName, String)> {
    let address = Some(address).filter(|it| is_record(it))?;
    view.state.attribute(address, "name").zip(view.state.attribute(address, "type"))
}

/// The name and type that the state's alias at this address points to.
fn stored_target(view: StackView<'_>, address: &Address) -> Option<(DnsName, String)> {
    #[derive(Deserialize)]
    struct Alias {
        name: DnsName,
    }
    let alias = view.state.attribute::<Vec<Alias>>(address, "alias")?.pop()?;
    Some((alias.name, view.state.attribute(address, "type")?))
}

/// Has the deletion of a record set wait while the guard holds an alias that is to leave it.
pub(super) fn add_keys(view: StackView<'_>, changes: &mut [PlannedChange]) {
    let key = |(name, kind)| ConflictKey::Named("alias target", format!("{name} {kind}"));
    let is_asked = |it: &&mut PlannedChange| {
        is_record(it.address()) && !matches!(it.cause, Cause::Drift | Cause::Expiry)
    };
    for PlannedChange { change, blocks, waits_for, .. } in changes.iter_mut().filter(is_asked) {
        blocks.extend(stored_target(view, &change.address).map(key));
        if change.action == Action::Delete {
            waits_for.extend(stored_name_and_type(view, &change.address).map(key));
        }
    }
}

/// The record sets whose own health check is pending. After a replacement that was cut short, such a
/// set can have another check than the state does.
pub(super) fn with_pending_check(view: StackView<'_>) -> BTreeSet<Address> {
    let pending = manifest::pending(view.manifest).map(|(address, _)| address);
    let checks = BTreeSet::from_iter(pending.filter(|it| it.resource_type() == HEALTH_CHECK));
    if checks.is_empty() {
        return BTreeSet::new();
    }
    let sets = view.configuration.objects().iter();
    let sets = sets.filter(|(_, it)| it.inputs().any(|it| checks.contains(it)));
    sets.map(|(address, _)| address.clone()).collect()
}

/// The objects that are to be deleted or replaced although a declared record set refers to them.
pub(super) async fn still_referred_to(
    view: StackView<'_>,
) -> Result<Vec<(Address, Verdict)>, Failure> {
    let (targets, leaving) = (alias_targets(view), Vec::from_iter(leaving(view)));
    let has_check = leaving.iter().any(|it| it.resource_type() == HEALTH_CHECK);
    let named = if has_check { named_checks(view).await? } else { BTreeMap::new() };
    let referred = leaving.into_iter().filter_map(|address| {
        let by = match is_record(address) {
            true if targets.is_empty() => return None,
            true => targets.get(&stored_name_and_type(view, address)?)?.set.to_string(),
            false => named.get(view.state.id_of(address)?)?.clone(),
        };
        Some(stays(address, format_args!("{by} refers to it")))
    });
    Ok(referred.collect())
}

/// The objects that have to stay because `skipped` record sets stay as they are, or are not made.
pub(super) fn needed_by_skipped(
    view: StackView<'_>,
    skipped: &BTreeSet<Address>,
) -> Vec<(Address, Verdict)> {
    let (mut unmade, mut targets, mut checks) =
        (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new(), BTreeMap::new());
    for address in skipped.iter().filter(|it| is_record(it)) {
        match stored_name_and_type(view, address) {
            Some(_) => {
                targets.extend(stored_target(view, address).map(|it| (it, address)));
                checks.extend(
                    view.state
                        .attribute::<String>(address, "health_check_id")
                        .map(|id| (id, address)),
                );
            }
            None => {
                let set = view.configuration.objects().get(address).and_then(declared);
                set.into_iter().for_each(|it| unmade.entry(&it.name).or_default().push(&it.set));
            }
        }
    }
    let needed = leaving(view).filter(|it| !skipped.contains(it)).filter_map(|address| {
        let Some((name, kind)) = stored_name_and_type(view, address) else {
            let by = checks.get(view.state.id_of(address)?)?;
            return Some(stays(address, format_args!("{by} refers to it")));
        };
        let takes_its_place = |other: &str| other == kind || [other, &kind].contains(&"CNAME");
        match unmade.get(&name).into_iter().flatten().find(|it| takes_its_place(&it.r#type)) {
            Some(successor) => {
                Some(stays(address, format_args!("{successor} cannot take its place")))
            }
            None => {
                Some(stays(address, format_args!("{} refers to it", targets.get(&(name, kind))?)))
            }
        }
    });
    needed.collect()
}

fn stays(address: &Address, condition: impl Display) -> (Address, Verdict) {
    let message = format!("{address} stays for as long as {condition}");
    (address.clone(), Verdict::new(Status::Waiting, Reason::HasDependants, message))
}

/// The record sets and health checks that are to be deleted, or replaced under a new id.
fn leaving(
    StackView { manifest, state, configuration, .. }: StackView<'_>,
) -> impl Iterator<Item = &Address> {
    let is_forgotten = |key| manifest.resources.get(key).is_some_and(|it| it.version.forget);
    let pending = manifest
        .objects
        .iter()
        .filter(move |(_, it)| it.applied.is_none() && !is_forgotten(&it.resource));
    pending.map(|(address, _)| address).filter(|address| {
        match configuration.objects().get(address).map(|it| &it.identity) {
            None => address.resource_type() != ZONE && state.contains(address),
            Some(Identity::HealthCheck { check, .. }) => state
                .attributes::<Check>(address, 0)
                .is_some_and(|old| !old.fixed_differences(&old.as_declared(check)).is_empty()),
            Some(_) => false,
        }
    })
}

/// Each `health_check_id` in the account's zones, with a record set that has it.
async fn named_checks(view: StackView<'_>) -> Result<BTreeMap<String, String>, Failure> {
    let (workspace, own) = (view.cx.workspace, view.cx.request.stack);
    let mut zones = workspace.stacks(Some(&own.account)).await?;
    zones.retain(|it| it != own && it.stack.family() == own.stack.family());
    let others = workspace.manifests(zones).await?;
    let manifests = others.iter().map(|(_, it)| it).chain([view.manifest]);
    let resources =
        manifests.flat_map(|it| it.resources.values()).filter_map(|it| it.resource.as_ref());
    let named = resources.flat_map(|it| it.records()).filter_map(|set| {
        Some((set.health_check_id.clone()?, format!("{} {}", set.name, set.record_type)))
    });
    Ok(named.collect())
}
