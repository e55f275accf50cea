//! Finds the new versions that cannot exist beside the stack's other resources.
//!
//! A dispatcher refuses these too, but only from what its ledger knows, and `tfleet run` has no
//! dispatcher.

use std::collections::BTreeMap;

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, Object};
use tfleet_schemas::{ConflictIndex, Desired, ResourceKey};
use tfleet_terraform::State;

use crate::families::Family;

/// Puts the saved version of each such resource back in `desired`, and says why.
pub(super) fn revert_conflicts(
    family: &dyn Family,
    saved: &Desired,
    desired: &mut Desired,
) -> BTreeMap<ResourceKey, String> {
    let mut refused = BTreeMap::new();
    while let Some((key, why)) = first_conflict(family, saved, desired) {
        revert(desired, saved, &key);
        refused.insert(key, why);
    }
    refused
}

/// A resource that declares an object which is still another's, because `protect` blocks that
/// one's deletion. The object would otherwise lose its protection with its owner.
pub(super) fn claim_on_protected(
    manifest: &Manifest,
    state: &State,
    desired: &Desired,
    configuration: &Configuration,
) -> Option<(ResourceKey, String)> {
    configuration.objects().iter().find_map(|(address, Object { owner: claimant, .. })| {
        let owner = &manifest.objects.get(address).filter(|_| state.contains(address))?.resource;
        let is_protected = desired
            .get(owner)
            .is_some_and(|it| it.resource.is_none() && it.version.controls.protect);
        let is_new = desired.get(claimant) != manifest.resources.get(claimant);
        (is_protected && is_new).then(|| {
            (claimant.clone(), format!("{address} belongs to {owner}, which is protected"))
        })
    })
}

pub(super) fn revert(desired: &mut Desired, saved: &Desired, key: &ResourceKey) {
    desired.remove(key);
    desired.extend(saved.get(key).map(|entry| (key.clone(), entry.clone())));
}

fn first_conflict(
    family: &dyn Family,
    saved: &Desired,
    desired: &Desired,
) -> Option<(ResourceKey, String)> {
    let before = |key| saved.get(key).and_then(|entry| entry.resource.as_ref());
    let (kept, mut new): (Vec<_>, Vec<_>) =
        desired.iter().partition(|(key, entry)| before(key) == entry.resource.as_ref());
    let refused = new.iter().find_map(|(key, entry)| {
        Some(((*key).clone(), family.refuse_update(before(key)?, entry.resource.as_ref()?)?))
    });
    if refused.is_some() || new.is_empty() || desired.len() == 1 {
        return refused;
    }

    new.sort_by_key(|(_, entry)| (entry.resource.is_none(), entry.version.stamp));
    let mut index = ConflictIndex::default();
    index.extend(kept.iter().filter_map(|(_, entry)| entry.resource.as_ref()));
    new.into_iter().find_map(|(key, entry)| {
        let outcome = match &entry.resource {
            Some(resource) => index.admit(resource),
            None => index.release(&before(key)?.id()),
        };
        Some((key.clone(), outcome.err()?))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tfleet_schemas::{Resource, StackId};

    use super::*;
    use crate::testing::{desired, key, owned_record, zone};

    fn www() -> Value {
        json!({"name": "www", "type": "A", "values": ["192.0.2.1"]})
    }

    /// What is refused of `sent` in a zone that has `www`, and whether that leaves the stack as it was.
    fn refused(sent: &[Resource]) -> (BTreeMap<ResourceKey, String>, bool) {
        let saved = desired(&[zone(json!([www()]))], 1);
        let mut merged = Desired::from_iter(saved.clone().into_iter().chain(desired(sent, 2)));
        let family = crate::families::of(&StackId::route53("example.org")).unwrap();
        (revert_conflicts(&*family, &saved, &mut merged), merged == saved)
    }

    #[test]
    fn of_two_owners_of_a_record_set_the_newcomer_gives_way() {
        let (refused, is_unchanged) = refused(&[owned_record("shop", www())]);
        let why = &refused[&key("route53_record/prod/shop")];
        assert!(why.starts_with("route53_record shop in prod and route53_zone example.org in prod both claim www.example.org"), "{why}");
        assert!(is_unchanged);
    }

    #[test]
    fn a_record_set_can_change_hands_in_one_step() {
        assert_eq!(refused(&[zone(json!([])), owned_record("shop", www())]).0, BTreeMap::new());
    }
}
