//! Keeps the manifest's account of each object: whose it is, and whether it is applied.

use std::collections::BTreeSet;

use tfleet_bucket::{Manifest, Tracked};
use tfleet_render::Configuration;
use tfleet_schemas::{Address, Coverage, Desired, ResourceKey, Version};
use tfleet_terraform::State;

pub(crate) fn is_same_version(one: &Version, other: &Version) -> bool {
    (one.stamp, &one.content) == (other.stamp, &other.content)
}

pub(crate) fn new_object(resource: &ResourceKey) -> Tracked {
    Tracked { resource: resource.clone(), applied: None, ours: false, pending_credential: None }
}

/// The objects whose configuration has changed since it was applied, deleted ones included.
pub(crate) fn pending(manifest: &Manifest) -> impl Iterator<Item = (&Address, &ResourceKey)> {
    let pending = manifest.objects.iter().filter(|(_, tracked)| tracked.applied.is_none());
    pending.map(|(address, tracked)| (address, &tracked.resource))
}

/// Objects that tfleet may have made in AWS, although the state lacks them.
pub(crate) fn unaccounted(manifest: &Manifest, state: &State) -> BTreeSet<Address> {
    let ours = manifest.objects.iter().filter(|(address, it)| it.ours && !state.contains(address));
    ours.map(|(address, _)| address.clone()).collect()
}

/// Stores new desired state, and gives the old. An object that is no longer declared keeps its
/// owner while the state has it, so that the guard can tell a wanted deletion from a stray object.
pub(crate) fn set_desired(
    manifest: &mut Manifest,
    desired: Desired,
    configuration: &Configuration,
    state: &State,
) -> Desired {
    drop_deleted(manifest, configuration, state);
    for (address, object) in configuration.objects() {
        let entry = manifest.objects.entry(address.clone());
        let tracked = entry.or_insert_with(|| new_object(&object.owner));
        tracked.resource = object.owner.clone();
        tracked.ours |= state.contains(address);
        tracked.applied.take_if(|applied| !state.contains(address) || *applied != object.digest());
    }
    manifest.forgotten.retain(|address| !state.contains(address));
    std::mem::replace(&mut manifest.resources, desired)
}

/// Says of some objects whether they are tfleet's to import, should they turn up in AWS.
pub(crate) fn mark_owned<'a>(
    manifest: &mut Manifest,
    addresses: impl IntoIterator<Item = &'a Address>,
    ours: bool,
) {
    for address in addresses {
        if let Some(tracked) = manifest.objects.get_mut(address) {
            (tracked.ours, tracked.applied) = (ours, None);
            tracked.pending_credential.take_if(|_| !ours);
        }
    }
}

/// Records, for each object that was planned, whether AWS now matches its configuration.
pub(crate) fn mark_applied(
    manifest: &mut Manifest,
    configuration: &Configuration,
    state: &State,
    was_planned: impl Fn(&Address) -> bool,
    outstanding: &BTreeSet<&Address>,
) {
    drop_deleted(manifest, configuration, state);
    for (address, tracked) in manifest.objects.iter_mut().filter(|(it, _)| was_planned(it)) {
        let matches = state.contains(address) && !outstanding.contains(address);
        let object = configuration.objects().get(address).filter(|_| matches);
        tracked.applied = object.map(|object| object.digest());
        tracked.ours |= state.contains(address);
    }
}

/// Records which state tfleet has left, so that the next run notices anyone else's changes to it.
pub(crate) fn mark_state(manifest: &mut Manifest, state: &State) {
    manifest.state = Some(state.fingerprint().clone());
    manifest.instances = Some(state.instances_digest().clone());
}

/// Counts one more repair of each object that was `tried`, and ends the count of each that the
/// check covered and that `needed` none.
pub(crate) fn count_repairs<'a>(
    manifest: &mut Manifest,
    coverage: &Coverage,
    needed: &BTreeSet<&Address>,
    tried: impl IntoIterator<Item = &'a Address>,
) {
    let Manifest { repairs, objects, .. } = manifest;
    repairs.retain(|address, _| {
        let tracked = objects.get(address);
        needed.contains(address) || tracked.is_some_and(|it| !coverage.includes(Some(&it.resource)))
    });
    for address in BTreeSet::from_iter(tried) {
        *repairs.entry(address.clone()).or_default() += 1;
    }
}

fn drop_deleted(manifest: &mut Manifest, configuration: &Configuration, state: &State) {
    manifest.objects.retain(|address, tracked| {
        let is_declared = configuration.objects().contains_key(address);
        tracked.applied.take_if(|_| !is_declared);
        tracked.pending_credential.take_if(|_| state.contains(address));
        is_declared || state.contains(address)
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{applied, key, user};

    #[test]
    fn only_a_check_that_finds_an_object_sound_ends_its_count_of_repairs() {
        let mut manifest = applied(&["ann", "bob", "cat"].map(|name| user(name, json!({}))));
        let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| Address::new("aws_iam_user", name));
        manifest.repairs = [&ann, &bob, &cat].map(|address| (address.clone(), 2)).into();
        let coverage = Coverage::AllBut([key("iam_user/cat")].into());

        count_repairs(&mut manifest, &coverage, &[&ann].into(), [&ann]);

        assert_eq!(manifest.repairs, [(ann, 3), (cat, 2)].into());
    }
}
