//! A run's part in a review: a dry run gives the digests, and an apply uses the review up.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::Manifest;
use tfleet_schemas::{ChangeDigests, ResourceKey};

use super::outcome::RunOutcome;
use crate::store::manifest;

impl RunOutcome {
    /// What a dry run has shown of some resources. It is empty for any other run.
    pub(crate) fn digests_for_review(
        &self,
        resources: &BTreeSet<ResourceKey>,
    ) -> BTreeMap<ResourceKey, ChangeDigests> {
        let digests = |key| -> ChangeDigests {
            let shown = self.changes_of(key).filter(|it| it.planned.is_reviewed());
            let addresses = shown.map(|it| it.planned.address());
            addresses
                .filter_map(|it| Some((it.clone(), self.digests.get(it)?.current.clone())))
                .collect()
        };
        let all =
            resources.iter().filter(|_| self.is_dry_run).map(|key| (key.clone(), digests(key)));
        all.filter(|(_, digests)| !digests.is_empty()).collect()
    }
}

/// Notes each reviewed version that has been applied. Its later repairs, and the changes that its
/// inputs cause, are then judged by the account's rules alone.
pub(super) fn use_up(manifest: &mut Manifest, outcome: &RunOutcome) {
    let mut unfinished = outcome.unfinished();
    unfinished.extend(manifest::pending(manifest).map(|(_, owner)| owner.clone()));
    unfinished.extend(outcome.held().filter_map(|(it, _)| it.owner.clone()));
    let has_applied = outcome.is_judged
        && outcome.error.is_none()
        && !outcome.is_dry_run
        && outcome.active_version.is_none();
    let reviewed =
        manifest.resources.iter().filter(|(_, it)| it.version.conditions.review.is_some());
    let used = reviewed.map(|(key, it)| (key, it.version.stamp)).filter(|(key, stamp)| {
        manifest.used_reviews.get(key) == Some(stamp) || (has_applied && !unfinished.contains(key))
    });
    manifest.used_reviews = used.map(|(key, stamp)| (key.clone(), stamp)).collect();
}
