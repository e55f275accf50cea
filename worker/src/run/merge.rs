//! Lays new desired state over the manifest's. Absence never deletes.

use std::collections::BTreeSet;

use tfleet_schemas::{Desired, Entry, Reason, ResourceKey, Version};

use crate::error::Failure;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Merged {
    pub(super) desired: Desired,
    /// New entries that lost to what the manifest had.
    pub(super) outdated: BTreeSet<ResourceKey>,
    /// Resources that `--prune` deletes.
    pub(super) pruned: BTreeSet<ResourceKey>,
}

/// The ledger may have been emptied or rewound, so neither side is taken to be the newer.
pub(super) fn from_ledger<'a>(
    saved: &Desired,
    ledger: impl IntoIterator<Item = (&'a ResourceKey, &'a Entry)>,
) -> Merged {
    let mut merged = Merged { desired: saved.clone(), ..Merged::default() };
    for (key, entry) in ledger {
        merged.take(
            key,
            saved.get(key).map_or_else(|| Some(entry.clone()), |saved| entry.merge_newer(saved)),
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
    for (key, omitted) in
        merged.desired.iter_mut().filter(|(key, _)| prune && !files.contains_key(key))
    {
        if omitted.resource.take().is_some() {
            // The revision goes too, since the file may come back with the same one.
            omitted.version = Version {
                content: None,
                revision: None,
                explicit: false,
                ..omitted.version.clone()
            };
            merged.pruned.insert(key.clone());
        }
    }
    Ok(merged)
}

impl Merged {
    fn take(&mut self, key: &ResourceKey, winner: Option<Entry>) {
        match winner {
            Some(entry) => _ = self.desired.insert(key.clone(), entry),
            None => _ = self.outdated.insert(key.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{desired, key, user};

    #[test]
    fn a_ledger_that_was_emptied_or_rewound_takes_nothing_away() {
        let saved = desired(&[user("ann", json!({"groups": ["new"]})), user("bob", json!({}))], 2);
        let merged = from_ledger(&saved, &desired(&[user("ann", json!({}))], 1));
        assert_eq!((merged.desired, merged.outdated), (saved, [key("iam_user/ann")].into()));
    }

    #[test]
    fn files_delete_what_they_omit_only_when_told_to_prune() {
        let (saved, files) =
            (desired(&[user("ann", json!({}))], 0), desired(&[user("bob", json!({}))], 0));
        let has_ann = |prune| {
            from_files(&saved, &files, prune).unwrap().desired[&key("iam_user/ann")]
                .resource
                .is_some()
        };
        assert_eq!((has_ann(false), has_ann(true)), (true, false));
    }
}
