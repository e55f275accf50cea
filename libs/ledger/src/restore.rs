//! Refilling the ledger from a manifest, after Redis has lost data or when a fleet takes a stack over.

use std::collections::BTreeSet;

use serde_json::json;
use tfleet_schemas::{Desired, Entry, Moment, ResourceKey, StackRef, to_json};

use crate::codec::{decode, take};
use crate::index::indexes;
use crate::intake::{Head, own_drift};
use crate::{Error, Ledger, keys, script};

/// What a stack's manifest says.
#[derive(Debug, Default)]
pub struct Saved {
    pub entries: Desired,
    /// The resources that still have objects in the stack.
    pub lingering: BTreeSet<ResourceKey>,
    /// The last run left something to do.
    pub unsettled: bool,
    pub wake_at: Option<Moment>,
}

impl Ledger {
    /// Takes from a manifest whatever the ledger lacks or has at an older version. The stack becomes
    /// due if it is unsettled, or if the ledger turns out to want something gone.
    pub async fn restore(&self, stack: &StackRef, saved: &Saved) -> Result<(), Error> {
        while !self.try_restore(stack, saved).await? {}
        Ok(())
    }

    async fn try_restore(&self, stack: &StackRef, saved: &Saved) -> Result<bool, Error> {
        let Saved { entries, lingering, unsettled, wake_at } = saved;
        let mut read = redis::pipe();
        read.atomic().cmd("PING").ignore();
        for key in entries.keys() {
            read.get(keys::of("resource", key)).hget(keys::of("desired", stack), key.as_str());
        }
        let mut replies = self.query::<Vec<redis::Value>>(&read).await?.into_iter();

        let (mut resources, mut changed) = (Vec::new(), false);
        for (key, saved) in entries {
            let (stored_head, stored_entry): (Option<String>, Option<String>) =
                (take(&mut replies)?, take(&mut replies)?);
            let head = stored_head.as_deref().map(decode::<Head>).transpose()?;
            let entry = stored_entry.as_deref().map(decode::<Entry>).transpose()?;

            let merged = merge(saved, head.as_ref(), entry.as_ref());
            let needed = entry.is_some() || saved.resource.is_some() || lingering.contains(key);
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
            "indexes": indexes(stack, entries),
            "changed": changed,
            "unsettled": unsettled,
            "wake_at": wake_at.map(|at| at.0.as_millisecond()),
        });
        self.invoke(&script::RESTORE, args).await
    }
}

#[derive(Debug, PartialEq)]
struct Merged {
    head: Head,
    entry: Entry,
    removed_meanwhile: bool,
}

fn merge(saved: &Entry, head: Option<&Head>, entry: Option<&Entry>) -> Merged {
    // A version that arrived while the ledger did not know of this stack, and that does not name
    // it, removes the resource from it. That does not go for what `tfleet run` put there: a fleet
    // takes such a stack over as it is.
    let implied = head
        .filter(|head| entry.is_none() && head.complete)
        .filter(|_| saved.resource.is_some() && saved.version.stamp > 0)
        .map(|head| Entry { version: head.version.clone(), resource: None });
    let newer = entry.or(implied.as_ref()).and_then(|entry| entry.merge_newer(saved));
    let removed_meanwhile = implied.is_some() && newer.is_some();
    let entry = newer.unwrap_or_else(|| saved.clone());

    let head = head
        .and_then(|head| Some(Head { version: head.version.merge_newer(&entry.version)?, ..*head }))
        .unwrap_or_else(|| Head { version: entry.version.clone(), complete: false });
    Merged { head, entry, removed_meanwhile }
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

    #[test]
    fn a_version_that_came_while_the_ledger_was_empty_takes_the_user_from_stacks_that_it_omits() {
        let newer = |complete| Head { version: entry(2).version, complete };
        let removed = merge(&entry(1), Some(&newer(true)), None);
        assert_eq!((removed.entry.resource, removed.removed_meanwhile), (None, true));
        // Another stack's manifest does not say which stacks its version omits.
        assert_eq!(merge(&entry(1), Some(&newer(false)), None).entry, entry(1));
    }

    #[test]
    fn a_rewound_ledger_learns_the_newer_version() {
        let old = Head { version: entry(1).version, complete: true };
        let merged = merge(&entry(2), Some(&old), Some(&entry(1)));
        assert_eq!((merged.entry, merged.head.version.stamp), (entry(2), 2));
    }
}
