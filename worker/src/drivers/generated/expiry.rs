//! Which objects have expired.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, Target, render};
use tfleet_schemas::{Address, Desired, Moment, Resource, ResourceKey};
use tfleet_terraform::State;

use crate::families::Family;

/// The objects whose `expires` has passed, having been accepted before it did.
pub(super) fn due(
    family: &dyn Family,
    now: Moment,
    target: &Target,
    manifest: &Manifest,
) -> BTreeSet<Address> {
    let mut due = &expired(now, target, manifest, |_| true) - &manifest.backdated;
    due.retain(|address| {
        let owner = manifest.objects.get(address).map(|it| &it.resource);
        let in_force = owner.and_then(|it| manifest.safeguards.get(it));
        in_force.is_none_or(|it| it.expiries.get(address).is_some_and(|at| *at <= now))
    });
    due.extend(manifest.expiring.iter().filter(|(_, at)| **at <= now).map(|(it, _)| it.clone()));
    // A resource that has expired takes all of its objects with it.
    let objects = || manifest.objects.iter().map(|(address, it)| (address, &it.resource));
    let ended = objects()
        .filter(|(address, owner)| due.contains(address) && family.is_primary(owner, address));
    let ended: BTreeSet<_> = ended.map(|(_, owner)| owner).collect();
    due.extend(
        objects().filter(|(_, owner)| ended.contains(owner)).map(|(address, _)| address.clone()),
    );
    due
}

/// The times of all expiries, past ones included.
pub(super) fn times(manifest: &Manifest) -> impl Iterator<Item = Moment> {
    let resources = manifest.resources.values().filter_map(|entry| entry.resource.as_ref());
    resources
        .flat_map(Resource::expiries)
        .map(|expiry| expiry.at)
        .chain(manifest.expiring.values().copied())
}

pub(super) fn times_of(manifest: &Manifest, owner: &ResourceKey) -> BTreeSet<Moment> {
    let resource = manifest.resources.get(owner).and_then(|entry| entry.resource.as_ref());
    resource.into_iter().flat_map(Resource::expiries).map(|expiry| expiry.at).collect()
}

/// When each object of a resource expires, or has.
pub(super) fn by_object(
    target: &Target,
    manifest: &Manifest,
    owner: &ResourceKey,
) -> BTreeMap<Address, Moment> {
    let mut times = BTreeMap::new();
    for at in times_of(manifest, owner) {
        for address in expired(at, target, manifest, |it| it == owner) {
            times.entry(address).or_insert(at);
        }
    }
    times
}

/// Notes when each object would have expired that `desired` no longer declares.
pub(super) fn keep_for_undeclared(
    now: Moment,
    target: &Target,
    manifest: &mut Manifest,
    desired: &Desired,
    configuration: &Configuration,
    state: &State,
) {
    let is_leaving = |it: &Address| state.contains(it) && !configuration.objects().contains_key(it);
    let is_deleted = |owner: &ResourceKey| desired.get(owner).is_none_or(|it| !it.version.forget);
    let owners =
        manifest.objects.iter().filter(|(it, _)| is_leaving(it)).map(|(_, it)| &it.resource);
    let owners: BTreeSet<_> = owners.filter(|owner| is_deleted(owner)).collect();

    let mut expiring = manifest.expiring.clone();
    for owner in owners {
        let in_force = manifest.safeguards.get(owner).map(|it| it.expiries.clone());
        let times = in_force.unwrap_or_else(|| by_object(target, manifest, owner));
        for (address, at) in times.into_iter().filter(|(_, at)| now < *at) {
            expiring.entry(address).or_insert(at);
        }
    }
    expiring.retain(|it, _| {
        is_leaving(it) && manifest.objects.get(it).is_some_and(|it| is_deleted(&it.resource))
    });
    manifest.expiring = expiring;
}

/// The objects that some of the manifest's resources would have if nothing had expired by `now`, and
/// all the objects of one that has expired as a whole.
pub(super) fn expired(
    now: Moment,
    target: &Target,
    manifest: &Manifest,
    is_wanted: impl Fn(&ResourceKey) -> bool,
) -> BTreeSet<Address> {
    let wanted = manifest.resources.iter().filter(|(key, _)| is_wanted(key));
    let resources = wanted.filter_map(|(_, entry)| entry.resource.as_ref());
    let has_expired = |it: &&Resource| it.expiries().iter().any(|expiry| expiry.at <= now);
    let concerned: Vec<_> = resources.filter(has_expired).cloned().collect();
    let ended = concerned.iter().filter(|it| it.at(now).is_none());
    let ended: BTreeSet<_> = ended.map(|it| it.id().key()).collect();

    let timeless = render(target, &manifest.lookups, &concerned);
    let current = render(
        target,
        &manifest.lookups,
        &Vec::from_iter(concerned.iter().filter_map(|it| it.at(now))),
    );
    let of_ended = manifest.objects.iter().filter(|(_, it)| ended.contains(&it.resource));
    let addresses = timeless.objects().keys().chain(of_ended.map(|(address, _)| address));
    addresses.filter(|address| !current.objects().contains_key(address)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{applied, moment, names, target, user};

    #[test]
    fn an_expiry_covers_its_own_grant_and_not_one_that_was_just_removed() {
        let mut manifest = applied(&[user("ann", json!({"groups": ["a", "b", "c"]}))]);
        let groups =
            json!([{"name": "a", "expires": "2027-01-01"}, {"name": "b", "expires": "2027-01-02"}]);
        manifest.resources = applied(&[user("ann", json!({"groups": groups}))]).resources;
        let expired_at = |time| names(&expired(moment(time), &target(), &manifest, |_| true));
        assert_eq!(expired_at("2026-12-31T23:59:59Z"), [""; 0]);
        assert_eq!(expired_at("2027-01-01"), ["ann_IN_a"]);
    }
}
