//! Finds the changes that have to wait with a held one.

use std::collections::BTreeMap;

use super::change::{Cause, ConflictKey, PlannedChange};
use super::hold::Held;

/// How much is held when one change is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// Only the changes that cannot be made without it.
    Change,
    /// All of its resource. `tfleet run` keeps no version that it has applied in part.
    Resource,
    /// The whole plan, which is one saved plan of a module.
    Plan,
}

/// Adds to `holds`, which has an entry for each change, all that waits for a held change.
pub(super) fn hold_dependent_changes(
    changes: &[PlannedChange],
    grouping: Grouping,
    mut holds: Vec<Option<Held>>,
) -> Vec<Option<Held>> {
    if holds.iter().all(Option::is_none) {
        return holds;
    }
    let group = |planned: &PlannedChange| match grouping {
        Grouping::Change => None,
        Grouping::Resource if planned.cause == Cause::Drift => None,
        Grouping::Resource => Some(ConflictKey::Resource(planned.owner.clone())),
        Grouping::Plan => Some(ConflictKey::Resource(None)),
    };
    let mut waiting = BTreeMap::<_, Vec<_>>::new();
    for (index, planned) in changes.iter().enumerate() {
        if grouping == Grouping::Plan || planned.is_reviewed() {
            for key in planned.waits_for.iter().cloned().chain(group(planned)) {
                waiting.entry(key).or_default().push(index);
            }
        } else if planned.cause == Cause::Expiry {
            // An expiry waits only for what AWS would refuse it without.
            let keys = planned.waits_for.iter().cloned();
            keys.for_each(|key| waiting.entry(key).or_default().push(index));
        }
    }

    // The weightiest reason spreads first, so that nobody is asked to approve what is blocked.
    let mut roots: Vec<_> =
        holds.iter().zip(0..).filter_map(|(it, i)| Some((it.clone()?, i))).collect();
    roots.sort_by_key(|(held, _)| held.hold);
    for (held, root) in roots {
        let mut blocking: Vec<usize> = vec![root];
        while let Some(planned) = blocking.pop().map(|index| &changes[index]) {
            let keys = planned.blocks.iter().cloned().chain(group(planned));
            for index in keys.filter_map(|key| waiting.remove(&key)).flatten() {
                if holds[index].is_none() {
                    holds[index] = Some(held.clone());
                    blocking.push(index);
                }
            }
        }
    }
    holds
}
