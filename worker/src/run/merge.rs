//! Lays new desired state over the manifest's. Absence never deletes.

use std::collections::BTreeSet;

use tfleet_schemas::{Desired, Entry, Reason, ResourceKey, Version};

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
    fn take(&mut self, key: &ResourceKey, winner: Option<Entry>) {
        match winner {
            Some(entry) => drop(self.desired.insert(key.clone(), entry)),
            None => drop(self.outdated.insert(key.clone())),
        }
    }
}
