//! A stack's zone as Route 53 has it: what exists, what is unchanged, and what nothing declares.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use tfleet_render::{Identity, Object};
use tfleet_schemas::{
    Action, Address, Change, Coverage, Desired, DnsName, Kind, Reason, Resource, ResourceKey,
    Undeclared, Zone,
};

use super::conflicts::{HEALTH_CHECK, ZONE};
use super::references::{alias_targets, declared, stored_name_and_type};
use super::sets::{Listed, LiveSet};
use super::zones;
use crate::aws::EventStamp;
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
    // A zone's key sorts after those of its records, of which there may be thousands.
    let mut zones = desired.iter().rev().take_while(|(key, _)| key.kind() != Kind::Route53Record);
    zones.find_map(|(key, entry)| match entry.resource.as_ref()? {
        Resource::Route53Zone(zone) => Some((key, &**zone)),
        _ => None,
    })
}

/// The event that asks to adopt a zone. There is none once a run has begun to make or import the zone,
/// since that run may be newer than the event's listings.
pub(super) fn adopting_event(view: StackView<'_>, zone: &Object) -> Option<EventStamp> {
    let request = view.cx.request;
    let is_begun =
        view.manifest.objects.iter().any(|(at, it)| it.ours && at.resource_type() == ZONE);
    let is_asked = zone.adopt && request.is_sent(&zone.owner) && !is_begun;
    request.desired.get(&zone.owner).filter(|_| is_asked).map(|it| it.version.stamp)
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
        let Some((owner, zone)) = zone.filter(|(_, it)| it.spec.undeclared == Undeclared::Delete)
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
                || live.set.name.parse().is_ok_and(|name| {
                    zone.spec.ignores(&name, &live.set.r#type)
                        || declared.contains(&(name, live.set.r#type.clone()))
                })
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

/// Whether a record set, or its health check, is no longer declared because its zone now ignores it.
pub(super) fn is_ignored(view: StackView<'_>, address: &Address) -> bool {
    let StackView { manifest, state, .. } = view;
    let zone = declared_zone(&manifest.resources).filter(|(_, it)| !it.spec.ignored.is_empty());
    let Some((owner, zone)) = zone else { return false };
    let is_ignored_set = |it: &Address| {
        manifest.objects.get(it).is_some_and(|it| it.resource == *owner)
            && stored_name_and_type(view, it)
                .is_some_and(|(name, kind)| zone.spec.ignores(&name, &kind))
    };
    match address.resource_type() {
        HEALTH_CHECK => state
            .addresses()
            .any(|it| state.dependencies(it).contains(address) && is_ignored_set(it)),
        _ => is_ignored_set(address),
    }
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
