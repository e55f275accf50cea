//! Finds record sets that can only take each other's place in one batch.
//!
//! Route 53 refuses a CNAME beside other data, and two routing policies for one name and type.
//! Terraform would either race the creation against the deletion, or leave the name unanswered.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{Configuration, DeclaredSet, Identity, RecordSet};
use tfleet_schemas::{Action, Address, Change, DnsName};

use super::guard::is_record;

/// What Route 53 takes in one batch.
const MAX_VALUES: usize = 1000;
const MAX_CHARACTERS: usize = 32_000;

/// What changes under one name.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Swap<'a> {
    pub(super) old: BTreeSet<&'a Address>,
    pub(super) new: BTreeMap<&'a Address, &'a DeclaredSet>,
}

/// The record sets that `changes` write, unless they are too few to be in each other's way.
pub(super) fn candidates<'a>(
    configuration: &'a Configuration,
    changes: &'a [Change],
) -> BTreeMap<&'a Address, &'a DeclaredSet> {
    let of_records = || changes.iter().filter(|change| is_record(&change.address));
    let replaces_something =
        of_records().any(|change| !matches!(change.action, Action::Create | Action::Import));
    let written =
        of_records().filter(|change| change.action != Action::Import).filter_map(|change| {
            match &configuration.objects().get(&change.address)?.identity {
                Identity::Record(declared) => Some((&change.address, &**declared)),
                _ => None,
            }
        });
    if replaces_something && of_records().count() > 1 { written.collect() } else { BTreeMap::new() }
}

/// `live` has at least the record sets of the candidates' names.
pub(super) fn swaps<'a>(
    candidates: &BTreeMap<&'a Address, &'a DeclaredSet>,
    changes: &'a [Change],
    live: impl Fn(&Address) -> Option<&'a RecordSet>,
) -> Vec<Swap<'a>> {
    let mut by_name = BTreeMap::<DnsName, Swap>::new();
    for (address, declared) in candidates {
        by_name.entry(declared.name.clone()).or_default().new.insert(address, declared);
    }
    for Change { address, .. } in changes.iter().filter(|change| change.action != Action::Import) {
        if let Some(swap) = live(address).and_then(|set| by_name.get_mut(&set.name.parse().ok()?)) {
            swap.old.insert(address);
        }
    }
    let collides = |swap: &Swap| {
        let mut old = swap.old.iter().filter_map(|address| live(address));
        old.any(|old| swap.new.values().any(|new| new.set.excludes(old)))
    };
    by_name.into_values().filter(collides).collect()
}

/// Divides record sets into batches that Route 53 will take.
pub(super) fn batches<'a>(
    sets: impl Iterator<Item = (&'a Address, &'a RecordSet)>,
) -> Vec<Vec<&'a Address>> {
    let (mut batches, mut values, mut characters) = (Vec::<Vec<_>>::new(), 0, 0);
    for (address, RecordSet { resource_records: records, .. }) in sets {
        let own = (records.len().max(1), records.iter().map(|record| record.value.len()).sum());
        (values, characters) = (values + own.0, characters + own.1);
        match batches.last_mut() {
            Some(batch) if values <= MAX_VALUES && characters <= MAX_CHARACTERS => {
                batch.push(address)
            }
            _ => {
                batches.push(vec![address]);
                (values, characters) = own;
            }
        }
    }
    batches
}
