//! Decides how little can be planned. Any doubt means a check of the whole stack.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, Identity};
use tfleet_schemas::{Action, Address, Change, Kind, ResourceKey, Undeclared};

use super::screen::zone_of;
use crate::aws::Survey;

/// The addresses whose configuration has changed since it was applied, deleted ones included.
pub(super) fn changed(manifest: &Manifest) -> impl Iterator<Item = &Address> {
    manifest
        .objects
        .iter()
        .filter(|(_, tracked)| tracked.applied.is_none())
        .map(|(address, _)| address)
}

/// `repeats` has the resources of each event that brings nothing new. To send what is applied
/// already is to ask for a check of the cloud.
pub(super) fn wants_whole_check(manifest: &Manifest, repeats: &[&BTreeSet<ResourceKey>]) -> bool {
    let owners: BTreeSet<_> =
        changed(manifest).map(|address| &manifest.objects[address].resource).collect();
    let is_applied = |key: &ResourceKey| key.kind() != Kind::IamRetiredKey && !owners.contains(key);
    repeats.iter().any(|event| event.iter().all(is_applied))
        || zone_of(&manifest.resources)
            .is_some_and(|zone| zone.spec.undeclared == Undeclared::Delete)
}

/// The record sets that a listing of the zone shows to be as they were applied.
pub(super) fn undrifted<'a>(
    configuration: &'a Configuration,
    manifest: &Manifest,
    survey: &Survey,
) -> BTreeSet<&'a Address> {
    let is_met = |address: &Address, identity: &Identity| match (
        identity,
        survey.live.get(address),
        &survey.zone_id,
    ) {
        (Identity::Record(declared), Some(live), Some(zone)) => declared.is_met_by(&live.set, zone),
        _ => false,
    };
    let is_applied =
        |address: &Address| manifest.objects.get(address).is_some_and(|it| it.applied.is_some());
    let objects = configuration.objects().iter();
    objects
        .filter(|(address, it)| is_applied(address) && is_met(address, &it.identity))
        .map(|(address, _)| address)
        .collect()
}

/// Whether a plan of `targets` shows that objects outside it may be affected.
pub(super) fn reaches_further(targets: &BTreeSet<Address>, planned: &[Change]) -> bool {
    planned
        .iter()
        .any(|change| change.action == Action::Replace || !targets.contains(&change.address))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{applied, change, key, user};

    #[test]
    fn any_event_that_changes_nothing_asks_for_a_whole_check() {
        let mut manifest = applied(&[user("ann", json!({})), user("bob", json!({}))]);
        manifest.objects.values_mut().take(1).for_each(|ann| ann.applied = None);
        let (ann, bob) = (key("iam_user/ann"), key("iam_user/bob"));
        assert!(!wants_whole_check(&manifest, &[&[ann.clone(), bob.clone()].into()]));
        assert!(wants_whole_check(&manifest, &[&[ann].into(), &[bob].into()]));
    }

    #[test]
    fn a_replacement_or_a_drifted_dependency_reaches_further() {
        let targets = [Address::new("t", "own")].into();
        assert!(!reaches_further(&targets, &[change(Action::Update, "t.own")]));
        assert!(reaches_further(&targets, &[change(Action::Replace, "t.own")]));
        assert!(reaches_further(&targets, &[change(Action::Update, "t.other")]));
    }
}
