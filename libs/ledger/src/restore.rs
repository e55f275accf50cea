//! Refilling the ledger from a manifest: after Redis has lost data, when a fleet takes a stack over,
//! and when an account has a new name.
//!
//! The bucket knows a stack by its account's id, and the ledger by its account's name. So after a
//! rename the ledger has never heard of the stack, although it knows the stack's resources.

use std::collections::BTreeSet;

use serde_json::json;
use tfleet_schemas::{
    Accounts, Desired, Entry, Moment, ResourceKey, Selection, StackRef, Version, to_json,
};

use crate::codec::{decode, parse, take};
use crate::index::indexes;
use crate::known::Head;
use crate::waiter::own_drift;
use crate::{Error, Ledger, keys, script};

/// What a stack's manifest says.
#[derive(Debug, Default)]
pub struct Saved {
    pub entries: Desired,
    /// The resources that still have objects in the stack.
    pub with_objects: BTreeSet<ResourceKey>,
    /// The last run left something to do.
    pub unsettled: bool,
    pub wake_at: Option<Moment>,
}

impl Ledger {
    /// Takes from a manifest whatever the ledger lacks or has at an older version. The stack becomes
    /// due if it is unsettled, or if an event that the stack has missed removes a resource from it.
    pub async fn restore(
        &self,
        stack: &StackRef,
        saved: &Saved,
        accounts: &Accounts,
    ) -> Result<(), Error> {
        while !self.try_restore(stack, saved, accounts).await? {}
        Ok(())
    }

    async fn try_restore(
        &self,
        stack: &StackRef,
        saved: &Saved,
        accounts: &Accounts,
    ) -> Result<bool, Error> {
        let Saved { entries, with_objects, unsettled, wake_at } = saved;
        let mut read = redis::pipe();
        read.atomic().cmd("PING").ignore();
        for key in entries.keys() {
            read.get(keys::of("resource", key)).hget(keys::of("desired", stack), key.as_str());
            read.smembers(keys::of("holders", key));
        }
        let mut replies = self.query::<Vec<redis::Value>>(&read).await?.into_iter();

        let is_unconfigured = |stack: &StackRef| !accounts.contains_key(&stack.account);
        let (mut resources, mut former_names, mut changed) = (Vec::new(), BTreeSet::new(), false);
        for (key, saved) in entries {
            let (stored_head, stored_entry, stacks): (Option<String>, Option<String>, Vec<String>) =
                (take(&mut replies)?, take(&mut replies)?, take(&mut replies)?);
            // The stack's next run reports what cannot be read, and the rest is still restored.
            let (Ok(head), Ok(entry)) = (
                stored_head.as_deref().map(decode::<Head>).transpose(),
                stored_entry.as_deref().map(decode::<Entry>).transpose(),
            ) else {
                continue;
            };

            let former_name = former_name(stack, saved);
            let stacks = stacks.iter().map(|it| parse(it)).collect::<Result<Vec<_>, _>>()?;
            let may_be_renamed = former_name.is_some() || stacks.iter().any(is_unconfigured);
            former_names.extend(former_name.filter(is_unconfigured).map(|it| it.to_string()));

            let merged = merge(saved, head.as_ref(), entry.as_ref(), may_be_renamed);
            let needed = entry.is_some() || saved.resource.is_some() || with_objects.contains(key);
            let kept = needed.then_some(merged.entry);
            if head.as_ref() != Some(&merged.head) || entry != kept {
                changed |= merged.removed_meanwhile;
                resources.push(json!({
                    "key": key,
                    "expected_head": stored_head,
                    "expected_entry": stored_entry,
                    "head": to_json(&merged.head),
                    "entry": kept.as_ref().map(to_json),
                    "drift": kept.as_ref().and_then(own_drift),
                }));
            }
        }
        let args = json!({
            "stack": stack.to_string(),
            "resources": resources,
            "former_names": former_names,
            "indexes": indexes(stack, entries),
            "changed": changed,
            "unsettled": unsettled,
            "wake_at": wake_at.map(|at| at.0.as_millisecond()),
        });
        self.invoke(&script::RESTORE, args).await
    }
}

/// The stack's name when the entry was sent, if its account has been renamed since.
fn former_name(stack: &StackRef, saved: &Entry) -> Option<StackRef> {
    let (sent_to, _) = saved.resource.as_ref()?.placements().into_iter().next()?;
    (sent_to.account != stack.account).then_some(sent_to)
}

#[derive(Debug, PartialEq)]
struct Merged {
    head: Head,
    entry: Entry,
    removed_meanwhile: bool,
}

fn merge(
    saved: &Entry,
    head: Option<&Head>,
    entry: Option<&Entry>,
    may_be_renamed: bool,
) -> Merged {
    // An event that came while the ledger had lost this stack could not store its tombstone here.
    // That is so only if the event is newer than the manifest and does not name this account, and
    // after a rename the names prove nothing. What `tfleet run` applied has the stamp zero: a fleet
    // takes such a stack over as it is.
    let missed = head
        .filter(|head| entry.is_none() && head.complete && !may_be_renamed)
        .filter(|head| {
            saved.resource.is_some() && (1..head.version.stamp).contains(&saved.version.stamp)
        })
        .map(|head| {
            let selection = head.version.selection.map(|_| Selection::Unmatched);
            Entry { version: Version { selection, ..head.version.clone() }, resource: None }
        });
    let newer = entry.or(missed.as_ref()).and_then(|entry| entry.merge_newer(saved));
    let removed_meanwhile = missed.is_some() && newer.is_some();
    let entry = newer.unwrap_or_else(|| saved.clone());

    let head = head.and_then(|head| {
        let version = head.version.merge_newer(&entry.version)?;
        let never_managed = head.never_managed && saved.version.stamp == head.version.stamp;
        Some(Head { version, never_managed, ..head.clone() })
    });
    let from_manifest = || Head {
        version: entry.version.clone(),
        complete: false,
        never_managed: false,
        rollout: None,
    };
    Merged { head: head.unwrap_or_else(from_manifest), entry, removed_meanwhile }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As format 1 stores it.
    fn entry(stamp: u64) -> Entry {
        let version = json!({"name": "ann", "content": "0".repeat(32), "revision": null, "explicit": false, "stamp": stamp});
        let resource =
            json!({"kind": "iam_user", "name": "ann", "spec": {"access": [{"account": "prod"}]}});
        serde_json::from_value(json!({"version": version, "resource": resource})).unwrap()
    }

    fn head(stamp: u64, complete: bool) -> Head {
        Head { version: entry(stamp).version, complete, never_managed: false, rollout: None }
    }

    #[test]
    fn a_version_that_came_while_the_ledger_was_empty_takes_the_user_from_stacks_that_it_omits() {
        let removed = merge(&entry(1), Some(&head(2, true)), None, false);
        assert_eq!((removed.entry.resource, removed.removed_meanwhile), (None, true));
        // Another stack's manifest does not say which stacks its version omits.
        assert_eq!(merge(&entry(1), Some(&head(2, false)), None, false).entry, entry(1));
    }

    #[test]
    fn the_version_that_a_manifest_has_never_removes_the_resource_from_its_stack() {
        assert_eq!(merge(&entry(1), Some(&head(1, true)), None, false).entry, entry(1));
    }

    #[test]
    fn a_rewound_ledger_learns_the_newer_version() {
        let merged = merge(&entry(2), Some(&head(1, true)), Some(&entry(1)), false);
        assert_eq!((merged.entry, merged.head.version.stamp), (entry(2), 2));
    }
}
