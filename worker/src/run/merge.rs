//! Lays new desired state over the manifest's. Absence never deletes.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Claims, Desired, Entry, Reason, Resource, ResourceKey, Version};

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
        for (key, entry) in &new {
            // Its replacement would get round the search for a zone that has the new domain already.
            if let (Some(Resource::Route53Zone(old)), Some(Resource::Route53Zone(zone))) =
                (before(key), &entry.resource)
                && (old.domain(), old.spec.vpcs.is_empty())
                    != (zone.domain(), zone.spec.vpcs.is_empty())
            {
                let why = "a zone cannot change its domain, or between public and private: delete it first";
                return Some(((*key).clone(), why.to_owned()));
            }
        }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{desired, key, owned_record, user, zone};

    fn www() -> serde_json::Value {
        json!({"name": "www", "type": "A", "values": ["192.0.2.1"]})
    }

    #[test]
    fn a_ledger_that_was_emptied_or_rewound_takes_nothing_away() {
        let saved = desired(&[user("ann", json!({"groups": ["new"]})), user("bob", json!({}))], 2);
        let merged = from_ledger(&saved, &desired(&[user("ann", json!({}))], 1));
        assert_eq!(merged, Merged { desired: saved, outdated: [key("iam_user/ann")].into() });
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

    #[test]
    fn of_two_owners_of_a_record_set_the_newcomer_gives_way() {
        let saved = desired(&[zone(json!([www()]))], 1);
        let mut merged = from_ledger(&saved, &desired(&[owned_record("shop", www())], 2));
        let refused = merged.drop_clashes(&saved);
        let why = &refused[&key("route53_record/prod/shop")];
        assert!(why.starts_with("route53_record shop in prod and route53_zone example.org in prod both claim www.example.org"), "{why}");
        assert_eq!(merged.desired, saved);
    }

    #[test]
    fn a_record_set_can_change_hands_in_one_step() {
        let saved = desired(&[zone(json!([www()]))], 1);
        let mut merged =
            from_ledger(&saved, &desired(&[zone(json!([])), owned_record("shop", www())], 2));
        assert_eq!(merged.drop_clashes(&saved), BTreeMap::new());
    }
}
