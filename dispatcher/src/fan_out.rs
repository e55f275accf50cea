//! Decides what an event changes, and in which stacks.

use std::collections::BTreeMap;

use tfleet_ledger::{Admission, Known, KnownResource};
use tfleet_schemas::{Conflict, Desired, Event, EventKey, Proposal, StackRef};

/// Compares an event's proposals with what is known. A conflict, given with the index of its
/// proposal, refuses the whole event.
pub(crate) fn fan_out(
    key: EventKey,
    event: &Event,
    proposals: &[Proposal],
    known: &Known,
) -> Result<Admission, Vec<(usize, Conflict)>> {
    let unknown = KnownResource::default();
    let mut versions = BTreeMap::new();
    let mut stacks = BTreeMap::<StackRef, Desired>::new();
    let mut conflicts = Vec::new();

    for (index, proposal) in proposals.iter().enumerate() {
        let resource = proposal.id.key();
        let before = known.resources.get(&resource).unwrap_or(&unknown);
        let admitted = match proposal.version.admit(before.version.as_ref()) {
            Ok(admitted) => admitted,
            Err(conflict) => {
                conflicts.push((index, conflict));
                continue;
            }
        };
        // Stamps rise even if Redis's clock steps back.
        let stamp = known.now.max(before.version.as_ref().map_or(0, |known| known.stamp + 1));
        let version = admitted.map(|version| tfleet_schemas::Version { stamp, ..version });

        // A stack that a lower revision names is touched too, only to answer `superseded`.
        for stack in proposal.placements.keys().chain(&before.holders) {
            let entries = stacks.entry(stack.clone()).or_default();
            if let Some(version) = &version {
                entries.insert(resource.clone(), proposal.entry(stack, version));
            }
        }
        versions.extend(version.map(|version| (resource, version)));
    }

    if !conflicts.is_empty() {
        return Err(conflicts);
    }
    Ok(Admission {
        event: key,
        event_id: event.id.clone(),
        dry_run: event.dryrun,
        versions,
        stacks,
    })
}
