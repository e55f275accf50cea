//! What a drift check covers, and what counts as drift.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_schemas::{Address, Check, Coverage, Mode, ResourceKey};

/// The checks that one run makes together. All have the same mode.
#[derive(Debug, Clone, Default)]
pub(crate) struct Checks<'a>(pub(crate) Vec<&'a Check>);

impl Checks<'_> {
    pub(crate) fn mode(&self) -> Option<Mode> {
        self.0.first().map(|check| check.mode)
    }

    pub(super) fn cover(&self, resource: Option<&ResourceKey>) -> bool {
        self.0.iter().any(|check| check.coverage.includes(resource))
    }

    pub(super) fn are_whole(&self) -> bool {
        self.0.iter().any(|check| check.coverage == Coverage::ALL)
    }

    /// A person who asks for a repair gets one, however often it has been tried.
    pub(crate) fn insist(&self) -> bool {
        self.0.iter().any(|check| check.mode == Mode::Repair && !check.scheduled)
    }
}

/// The objects that were waiting for a change already, so that a change to them is no drift.
pub(super) fn outstanding(manifest: &Manifest) -> BTreeSet<Address> {
    let pending = super::scope::changed(manifest);
    pending.filter(|address| !manifest.repairs.contains_key(address)).cloned().collect()
}

/// Counts one more repair of each object that was `tried`, and ends the count of each that the
/// checks covered and that `needed` none.
pub(super) fn count_repairs<'a>(
    manifest: &mut Manifest,
    checks: &Checks<'_>,
    needed: &BTreeSet<&Address>,
    tried: impl IntoIterator<Item = &'a Address>,
) {
    let Manifest { repairs, objects, .. } = manifest;
    repairs.retain(|address, _| {
        let is_unseen = objects.get(address).is_some_and(|it| !checks.cover(Some(&it.resource)));
        needed.contains(address) || is_unseen
    });
    for address in tried {
        *repairs.entry(address.clone()).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{applied, key, user};

    #[test]
    fn only_a_check_that_finds_an_object_sound_ends_its_count() {
        let mut manifest = applied(&["ann", "bob", "cat"].map(|name| user(name, json!({}))));
        let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| Address::new("aws_iam_user", name));
        manifest.repairs = [&ann, &bob, &cat].map(|address| (address.clone(), 2)).into();
        let coverage = Coverage::AllBut([key("iam_user/cat")].into());
        let check = Check { mode: Mode::Repair, coverage, scheduled: true };

        count_repairs(&mut manifest, &Checks(vec![&check]), &[&ann].into(), [&ann]);
        assert_eq!(manifest.repairs, [(ann, 3), (cat, 2)].into());
    }
}
