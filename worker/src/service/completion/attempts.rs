//! Counts what all attempts at some work have changed, and not only the last.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::OwnedChanges;

use crate::run::Record;

/// The changes that this run has made.
pub(super) fn made_by(record: &Record) -> OwnedChanges {
    let owners: BTreeMap<_, _> =
        record.changes().map(|(owner, change, _)| (&change.address, owner)).collect();
    let owner = |address| owners.get(address).and_then(|owner| (*owner).clone());
    record.done.iter().map(|change| (owner(&change.address), change.clone())).collect()
}

/// Adds the changes of earlier attempts to the record, as if this run had made them.
pub(super) fn add_earlier(record: &mut Record, earlier: &OwnedChanges) {
    if earlier.is_empty() {
        return;
    }
    // An object that this run had to change again is judged by this run alone.
    let planned_again: BTreeSet<_> =
        record.changes().map(|(_, it, _)| it.address.clone()).collect();
    for (owner, change) in earlier.iter().filter(|(_, it)| !planned_again.contains(&it.address)) {
        record.planned.entry(owner.clone()).or_default().push(change.clone());
        record.done.insert(change.clone());
    }
    let mut listed: BTreeSet<_> = record.report.resources.drain(..).collect();
    listed.extend(earlier.iter().map(|(_, change)| change.clone()));
    record.report.changes = listed.iter().collect();
    record.report.resources = listed.into_iter().collect();
}
