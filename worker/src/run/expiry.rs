//! What has expired, and what will.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, Target, render};
use tfleet_schemas::{Address, Desired, Expiry, Lookups, Moment, Resource};

fn resources(desired: &Desired) -> impl Iterator<Item = &Resource> {
    desired.values().filter_map(|entry| entry.resource.as_ref())
}

/// Renders what has not expired by `now`.
pub(crate) fn render_at(
    now: Moment,
    target: &Target,
    findings: &Lookups,
    desired: &Desired,
) -> Configuration {
    render(
        target,
        findings,
        &resources(desired).filter_map(|resource| resource.at(now)).collect::<Vec<_>>(),
    )
}

/// Soonest first, past ones included.
pub(crate) fn expiries(desired: &Desired) -> Vec<Expiry> {
    let mut expiries: Vec<_> = resources(desired).flat_map(Resource::expiries).collect();
    expiries.sort();
    expiries
}

/// The objects that `current` would have if nothing had expired, and all those of a user whose
/// whole access has.
pub(super) fn expired(
    now: Moment,
    target: &Target,
    manifest: &Manifest,
    current: &Configuration,
) -> BTreeSet<Address> {
    let has_expired =
        |resource: &&Resource| resource.expiries().iter().any(|expiry| expiry.at <= now);
    let concerned: Vec<_> = resources(&manifest.resources).filter(has_expired).cloned().collect();
    let ended: BTreeSet<_> =
        concerned.iter().filter(|it| it.at(now).is_none()).map(|it| it.id().key()).collect();

    let timeless = render(target, &manifest.findings, &concerned);
    let of_ended = manifest.objects.iter().filter(|(_, tracked)| ended.contains(&tracked.resource));
    let addresses = timeless.objects().keys().chain(of_ended.map(|(address, _)| address));
    addresses.filter(|address| !current.objects().contains_key(address)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{applied, moment, names, target, user};

    #[test]
    fn an_expiry_covers_its_own_grant_and_not_one_that_was_just_removed() {
        let mut manifest = applied(&[user("ann", json!({"groups": ["a", "b", "c"]}))]);
        let groups =
            json!([{"name": "a", "expires": "2027-01-01"}, {"name": "b", "expires": "2027-01-02"}]);
        manifest.resources = applied(&[user("ann", json!({"groups": groups}))]).resources;
        let expired_at = |time| {
            let current =
                render_at(moment(time), &target(), &manifest.findings, &manifest.resources);
            names(&expired(moment(time), &target(), &manifest, &current))
        };
        assert_eq!(expired_at("2026-12-31T23:59:59Z"), [""; 0]);
        assert_eq!(expired_at("2027-01-01"), ["ann_IN_a"]);
    }
}
