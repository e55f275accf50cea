//! Decides how little can be planned. Any doubt means everything.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_schemas::{Action, Address, Change, ResourceKey};

/// Terraform's time grows with targets times objects, and a command line has its limits.
const MAX_TARGETS: usize = 200;

/// The addresses whose configuration has changed since it was applied, deleted ones included, or
/// `None` for a full plan. `asked` has the resources of each new event.
pub(super) fn targets(
    manifest: &Manifest,
    asked: &[BTreeSet<ResourceKey>],
) -> Option<BTreeSet<Address>> {
    let changed = || manifest.objects.iter().filter(|(_, tracked)| tracked.applied.is_none());
    let owners: BTreeSet<_> = changed().map(|(_, tracked)| &tracked.resource).collect();
    // To send what is applied already is to ask for a check of the cloud.
    let resubmitted =
        asked.iter().any(|event| event.iter().all(|resource| !owners.contains(resource)));

    let targets: BTreeSet<_> = changed().map(|(address, _)| address.clone()).collect();
    (!resubmitted && targets.len() <= MAX_TARGETS).then_some(targets)
}

/// Whether a targeted plan shows that objects outside it may be affected.
pub(super) fn reaches_further(targets: &BTreeSet<Address>, planned: &[Change]) -> bool {
    planned
        .iter()
        .any(|change| change.action == Action::Replace || !targets.contains(&change.address))
}
