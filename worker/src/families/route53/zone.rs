//! A stack's zone as Route 53 has it: what exists, what is unchanged, and what nothing declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use tfleet_render::{DeclaredSet, Identity, Object};
use tfleet_schemas::{
    Action, Address, Change, Coverage, Desired, DnsName, Reason, Resource, ResourceKey, Status,
    Undeclared, Verdict, Zone,
};

use super::checks::Check;
use super::conflicts::{ZONE, is_record};
use super::sets::{Listed, LiveSet};
use super::zones;
use crate::error::Failure;
use crate::families::existing::id_of;
use crate::families::family::{DirectChange, Listing, StackView};
use crate::guard::{Cause, PlannedChange};

pub(super) struct ListedZone {
    pub(super) id: String,
    pub(super) domain: DnsName,
    pub(super) listed: Arc<Listed>,
    /// The run is to look at all of the zone, and not only at some names.
    is_complete: bool,
}

pub(super) fn declared_zone(desired: &Desired) -> Option<(&ResourceKey, &Zone)> {
    desired.iter().find_map(|(key, entry)| match entry.resource.as_ref()? {
        Resource::Route53Zone(zone) => Some((key, zone)),
        _ => None,
    })
}

impl ListedZone {
    /// Lists the `missing` record sets, or all if the zone itself is `checked`.
    pub(super) async fn read(
        view: StackView<'_>,
        missing: &BTreeSet<&Address>,
        checked: &Coverage,
        listing: &mut Listing,
    ) -> Result<Option<Self>, Failure> {
        let StackView { cx, manifest, configuration, .. } = view;
        let zone = configuration.objects().iter().find_map(|(address, it)| match &it.identity {
            Identity::Zone { domain, .. } => {
                Some((&it.owner, domain, id_of(view, listing, address)?))
            }
            _ => None,
        });
        let Some((owner, domain, id)) = zone else { return Ok(None) };
        let missing =
            missing.iter().filter_map(|it| Some((*it, declared(&configuration.objects()[*it])?)));
        let missing: Vec<_> = missing.collect();

        // A zone that deletes what is undeclared is listed at any change to it.
        let deletes = declared_zone(&manifest.resources)
            .is_some_and(|(_, zone)| zone.spec.undeclared == Undeclared::Delete);
        let is_complete = checked.includes(Some(owner))
            || (deletes && (cx.request.is_sent(owner) || !view.asked_deletions().is_empty()));
        let names = missing.iter().map(|(_, declared)| declared.name.clone()).collect();
        let route53 = cx.aws.route53().await?;
        let listed = match is_complete {
            true => Listed::all(&route53, &id, domain).await?,
            false => Listed::of(&route53, (&id, domain), names, manifest.objects.len()).await?,
        };
        let sets = &listed.sets;

        for (address, declared) in missing.iter().filter(|(address, _)| sets.contains_key(address))
        {
            let set = &declared.set;
            let identifier: String = set.set_identifier.iter().flat_map(|it| ["_", it]).collect();
            let import_id = format!("{id}_{}_{}{identifier}", set.name, set.r#type);
            listing.found.insert((*address).clone(), import_id.into());
        }
        for (address, live) in sets {
            if let Some(Identity::Record(declared)) =
                configuration.objects().get(address).map(|it| &it.identity)
                && declared.is_met_by(&live.set, &id)
            {
                listing.unchanged.insert(address.clone());
            }
        }
        let zone = Self { id, domain: domain.clone(), listed: listed.into(), is_complete };
        listing.undeclared.descriptions =
            zone.undeclared(view).map(|(_, live)| live.set.to_string()).collect();
        Ok(Some(zone))
    }

    /// The deletions that `undeclared: delete` calls for. They are the zone's drift, so another
    /// resource's event makes none of them.
    pub(super) fn plan_undeclared(
        &self,
        view: StackView<'_>,
        repaired: &Coverage,
    ) -> Vec<DirectChange> {
        let zone = declared_zone(&view.manifest.resources);
        let Some((owner, _)) = zone.filter(|(_, it)| it.spec.undeclared == Undeclared::Delete)
        else {
            return Vec::new();
        };
        let asked = view.asked_deletions();
        let waiting = waiting_versions(view);
        let records = waiting.iter().flat_map(|it| it.records());
        let mut declared: BTreeSet<_> =
            records.map(|it| (it.name.clone(), it.record_type.to_string())).collect();
        declared.extend(alias_targets(view).into_keys());
        let is_spared = |(address, live): &(&Address, &LiveSet)| {
            view.manifest.forgotten.contains(address)
                || live
                    .set
                    .name
                    .parse()
                    .is_ok_and(|name| declared.contains(&(name, live.set.r#type.clone())))
        };
        // A template's names may be variables.
        let knows_all = !(view.cx.request.is_partial
            || waiting.iter().any(|it| matches!(it, Resource::Template(_))));
        let deleted = self.undeclared(view).filter(|it| !is_spared(it));
        let deletion = |(address, live): (&Address, &LiveSet)| {
            let is_asked = knows_all && (repaired.includes(Some(owner)) || asked.contains(address));
            let cause = if is_asked { Cause::Undeclared } else { Cause::Drift };
            let change = Change { address: address.clone(), action: Action::Delete };
            let planned = PlannedChange::new(change, Some(owner.clone()), cause);
            DirectChange { planned, before: serde_json::json!(live.set) }
        };
        deleted.map(deletion).collect()
    }

    fn undeclared<'a>(
        &'a self,
        view: StackView<'a>,
    ) -> impl Iterator<Item = (&'a Address, &'a LiveSet)> {
        self.listed.sets.iter().filter(move |(address, live)| {
            let is_known =
                view.configuration.objects().contains_key(address) || view.state.contains(address);
            self.is_complete && !is_known && !live.set.is_route53s_own(&self.domain)
        })
    }
}

fn declared(object: &Object) -> Option<&DeclaredSet> {
    if let Identity::Record(declared) = &object.identity { Some(declared) } else { None }
}

/// Each name and type that a declared alias points to and that nothing declares, with that alias.
fn alias_targets(view: StackView<'_>) -> BTreeMap<(DnsName, String), &DeclaredSet> {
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

/// The objects that are to be deleted or replaced although a declared record set refers to them.
pub(super) fn still_referred_to(view: StackView<'_>) -> Vec<(Address, Verdict)> {
    let (StackView { manifest, state, configuration, .. }, targets) = (view, alias_targets(view));
    let waits = |address: &Address, by: &DeclaredSet| {
        let message = format!("{address} stays for as long as {} refers to it", by.set);
        (address.clone(), Verdict::new(Status::Waiting, Reason::HasDependants, message))
    };
    let is_forgotten = |key| manifest.resources.get(key).is_some_and(|it| it.version.forget);
    let pending = manifest
        .objects
        .iter()
        .filter(|(_, it)| it.applied.is_none() && !is_forgotten(&it.resource));
    let referred = pending.filter_map(|(address, _)| {
        match configuration.objects().get(address).map(|it| &it.identity) {
            None if is_record(address) && !targets.is_empty() => {
                let key = (state.attribute(address, "name")?, state.attribute(address, "type")?);
                Some(waits(address, targets.get(&key)?))
            }
            Some(Identity::HealthCheck { check, .. }) => {
                let old: Check = state.attributes(address, 0)?;
                let mut sets = configuration.objects().values().filter_map(declared);
                let is_replaced = !old.fixed_differences(&old.as_declared(check)).is_empty();
                Some(waits(
                    address,
                    sets.find(|it| {
                        is_replaced && it.set.health_check_id.as_ref() == Some(&old.id)
                    })?,
                ))
            }
            _ => None,
        }
    });
    referred.collect()
}

/// The versions that have been sent, and that the manifest has not taken.
fn waiting_versions<'a>(view: StackView<'a>) -> Vec<&'a Resource> {
    let waiting = view.cx.request.desired.iter().filter(|(key, entry)| {
        view.manifest
            .resources
            .get(key)
            .is_none_or(|it| it.version.content != entry.version.content)
    });
    waiting.filter_map(|(_, entry)| entry.resource.as_ref()).collect()
}

/// Route 53 deletes only an empty zone with no DNSSEC, and says so only after the record sets are gone.
pub(super) async fn check_can_be_deleted(
    view: StackView<'_>,
    changes: &[PlannedChange],
) -> Result<(), Failure> {
    let state = view.state;
    let deletions = changes.iter().filter(|it| it.change.action.destroys());
    let zone = deletions.map(PlannedChange::address).find(|it| it.resource_type() == ZONE);
    let is_public =
        zone.and_then(|it| state.attribute::<Vec<Value>>(it, "vpc")).is_none_or(|it| it.is_empty());
    let zone = zone.and_then(|it| state.id_of(it).zip(state.attribute::<DnsName>(it, "name")));
    let Some((id, domain)) = zone else { return Ok(()) };

    let forgets = changes.iter().filter(|it| it.change.action == Action::Forget);
    let forgotten: BTreeSet<_> = forgets.map(PlannedChange::address).collect();
    let route53 = view.cx.aws.route53().await?;
    if is_public && zones::has_dnssec(&route53, id).await? {
        let why = "the zone has DNSSEC: turn signing off and delete its key-signing keys first";
        return Err(Failure::permanent(Reason::TerraformFailed, why));
    }
    let live = Listed::all(&route53, id, &domain).await?;
    let mut left = live.sets.iter().filter(|(address, live)| {
        (!state.contains(address) || forgotten.contains(address))
            && !live.set.is_route53s_own(&domain)
    });
    let Some((_, first)) = left.next() else { return Ok(()) };
    let message = format!(
        "the zone has undeclared record sets ({} and {} more): send it with `undeclared: delete` first",
        first.set,
        left.count()
    );
    Err(Failure::permanent(Reason::TerraformFailed, message))
}
