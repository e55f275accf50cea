//! Lays new desired state over the manifest's. Absence never deletes.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Claims, Desired, Entry, Reason, ResourceKey, Version};

use crate::Failure;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Merged {
    pub(super) desired: Desired,
    /// New entries that lost to what the manifest had.
    pub(super) outdated: BTreeSet<ResourceKey>,
}

/// The ledger may have been emptied or rewound, so neither side is taken to be the newer.
pub(super) fn from_ledger(saved: &Desired, ledger: &Desired) -> Merged {
    let mut merged = Merged { desired: saved.clone(), ..Merged::default() };
    for (key, entry) in ledger {
        merged.take(
            key,
            saved.get(key).map_or_else(|| Some(entry.clone()), |saved| entry.prevail_over(saved)),
        );
    }
    merged
}

/// Files are judged as the dispatcher judges an event. With `prune`, what they omit is deleted.
pub(super) fn from_files(saved: &Desired, files: &Desired, prune: bool) -> Result<Merged, Failure> {
    let mut merged = Merged { desired: saved.clone(), ..Merged::default() };
    for (key, entry) in files {
        let admitted = entry.version.admit(saved.get(key).map(|saved| &saved.version));
        let version = admitted.map_err(|conflict| {
            Failure::permanent(Reason::Conflict, format!("{key}: {conflict}"))
        })?;
        merged
            .take(key, version.map(|version| Entry { version, resource: entry.resource.clone() }));
    }
    for (_, omitted) in
        merged.desired.iter_mut().filter(|(key, _)| prune && !files.contains_key(key))
    {
        if omitted.resource.take().is_some() {
            // The revision goes too: the file that comes back may well still have the same one.
            omitted.version = Version {
                content: None,
                revision: None,
                explicit: false,
                ..omitted.version.clone()
            };
        }
    }
    Ok(merged)
}

impl Merged {
    /// Takes back each new entry that cannot exist beside the others, and says why. A dispatcher
    /// refuses these, but only from what its ledger knows, and `tfleet run` has no dispatcher.
    pub(super) fn drop_clashes(&mut self, saved: &Desired) -> BTreeMap<ResourceKey, String> {
        let mut refused = BTreeMap::new();
        while let Some((key, why)) = self.first_clash(saved) {
            self.desired.remove(&key);
            self.desired.extend(saved.get(&key).map(|entry| (key.clone(), entry.clone())));
            refused.insert(key, why);
        }
        refused
    }

    fn first_clash(&self, saved: &Desired) -> Option<(ResourceKey, String)> {
        let before = |key| saved.get(key).and_then(|entry| entry.resource.as_ref());
        let (kept, mut new): (Vec<_>, Vec<_>) =
            self.desired.iter().partition(|(key, entry)| before(key) == entry.resource.as_ref());
        if new.is_empty() || self.desired.len() == 1 {
            return None;
        }
        new.sort_by_key(|(_, entry)| (entry.resource.is_none(), entry.version.stamp));
        let mut claims = Claims::default();
        claims.extend(kept.iter().filter_map(|(_, entry)| entry.resource.as_ref()));
        new.into_iter().find_map(|(key, entry)| {
            let outcome = match &entry.resource {
                Some(resource) => claims.admit(resource),
                None => claims.release(&before(key)?.id()),
            };
            Some((key.clone(), outcome.err()?))
        })
    }

    fn take(&mut self, key: &ResourceKey, winner: Option<Entry>) {
        match winner {
            Some(entry) => drop(self.desired.insert(key.clone(), entry)),
            None => drop(self.outdated.insert(key.clone())),
        }
    }
}
