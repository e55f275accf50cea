//! Finds record sets that can only take each other's place in one batch.
//!
//! Route 53 refuses a CNAME beside other data, and two routing policies for one name and type.
//! Terraform would either race the creation against the deletion, or leave the name unanswered.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{Configuration, DeclaredSet, Identity, RecordSet};
use tfleet_schemas::{Action, Address, Change, DnsName};

use super::conflicts::is_record;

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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tfleet_render::RecordValue;

    use super::*;
    use crate::testing::{change, names, rendered, zone};

    /// The old and new halves of each swap that it takes to get from one zone to another.
    fn swapped(before: Value, after: Value) -> Vec<[Vec<String>; 2]> {
        let [before, after] = [before, after].map(|records| rendered(&[zone(records)]));
        let only_in = |one: &Configuration, other: &Configuration, action| {
            let addresses =
                one.objects().keys().filter(|address| !other.objects().contains_key(address));
            addresses.map(|address| change(action, address.as_str())).collect::<Vec<_>>()
        };
        let changes =
            [only_in(&before, &after, Action::Delete), only_in(&after, &before, Action::Create)]
                .concat();
        let live = |address: &Address| match &before.objects().get(address)?.identity {
            Identity::Record(declared) => Some(&declared.set),
            _ => None,
        };
        let swaps = swaps(&candidates(&after, &changes), &changes, live);
        swaps.into_iter().map(|swap| [names(swap.old), names(swap.new.into_keys())]).collect()
    }

    #[test]
    fn only_sets_that_exclude_each_other_are_swapped() {
        let a = |name| json!({"name": name, "type": "A", "values": ["192.0.2.1"]});
        let txt = json!({"name": "www", "type": "TXT", "values": ["x"]});
        let cname = json!({"name": "www", "type": "CNAME", "values": ["example.net."]});
        let weighted = json!({"name": "www", "type": "A", "values": ["192.0.2.1"], "set_identifier": "b", "weight": 1});
        assert_eq!(
            swapped(json!([a("www"), txt, a("old")]), json!([cname])),
            [[vec!["www_A", "www_TXT"], vec!["www_CNAME"]]]
        );
        assert_eq!(swapped(json!([a("www")]), json!([weighted])), [[["www_A"], ["www_A_SET_b"]]]);
        assert!(swapped(json!([a("www")]), json!([txt])).is_empty());
    }

    #[test]
    fn a_batch_stays_within_both_limits() {
        let address = Address::new("t", "n");
        let sizes = |count, bytes| {
            let set = RecordSet {
                resource_records: vec![RecordValue { value: "x".repeat(bytes) }],
                ..RecordSet::default()
            };
            batches(std::iter::repeat_n((&address, &set), count))
                .iter()
                .map(Vec::len)
                .collect::<Vec<_>>()
        };
        assert_eq!(sizes(1001, 1), [1000, 1]);
        assert_eq!(sizes(17, 4000), [8, 8, 1]);
    }
}
