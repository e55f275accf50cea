//! Whether a plan is the one that was reviewed.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, Review, Version};

use super::approvals::Digests;
use super::change::{Owner, PlannedChange};
use super::rules::Facts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Differs,
    Same { is_approved: bool },
}

/// The review that binds a resource: that of its version, until the version has been applied.
pub(super) fn review_of<'a>(facts: &Facts<'a>, owner: &Owner) -> Option<(&'a Version, &'a Review)> {
    let key = owner.as_ref().filter(|_| facts.active_version.is_none())?;
    if facts.dry_run.is_some_and(|asked| asked.includes(Some(key))) {
        return None;
    }
    let version = &facts.manifest.resources.get(key)?.version;
    let is_used = facts.manifest.used_reviews.get(key) == Some(&version.stamp);
    Some((version, version.conditions.review.as_ref().filter(|_| !is_used)?))
}

/// Compares the changes of each resource that a review binds. If one resource differs, so do the
/// others of its event. A resource with no changes left is no difference, since a pull request that
/// is behind its target shows changes that its merge does not make.
///
/// `examined` is what the plan has looked at, if that is not the whole stack as in a dry run.
pub(crate) fn compare(
    facts: &Facts<'_>,
    changes: &[PlannedChange],
    digests: &Digests,
    examined: Option<&BTreeSet<Address>>,
) -> BTreeMap<Owner, Comparison> {
    let mut planned = BTreeMap::<_, BTreeSet<_>>::new();
    for change in changes.iter().filter(|it| it.is_reviewed()) {
        planned.entry(&change.owner).or_default().insert(change.address());
    }
    let (mut bound, mut differing) = (Vec::new(), BTreeSet::new());
    for (owner, addresses) in planned {
        let Some((version, review)) = review_of(facts, owner) else { continue };
        let is_as_shown = |address: &&Address| {
            digests.get(address).is_some_and(|it| review.changes.get(address) == Some(&it.current))
        };
        let is_gone = |address: &Address| {
            !digests.contains_key(address) && examined.is_none_or(|it| it.contains(address))
        };
        let lacks_some = !facts.was_cut_short && review.changes.keys().any(is_gone);
        if lacks_some || !addresses.iter().all(is_as_shown) {
            differing.insert(version.event());
        }
        bound.push((owner, version.event(), review.approves));
    }
    let comparison = |(owner, event, is_approved): (&Owner, _, _)| match differing.contains(&event)
    {
        true => (owner.clone(), Comparison::Differs),
        false => (owner.clone(), Comparison::Same { is_approved }),
    };
    bound.into_iter().map(comparison).collect()
}
