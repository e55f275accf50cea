//! What an event stores in a stack: its versions, and a waiter for its result.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    Check, Desired, Drift, Entry, EventKey, PlanId, Reason, ResourceKey, Work, to_json,
};

use crate::codec::encode_values;
use crate::index::indexes;

/// An event that awaits a final result from a stack.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub event_id: String,
    /// The resources that the event stored in this stack. It is empty if all had a lower revision.
    pub resources: BTreeSet<ResourceKey>,
    /// The plan that holds the event's changes, as its last result said.
    pub plan: Option<PlanId>,
    /// The reason of the event's last `waiting` result.
    pub told_waiting: Option<Reason>,
    /// The stamps of the event's versions, if it overrides a freeze.
    #[serde(rename = "urgent")]
    pub freeze_override: BTreeMap<ResourceKey, u64>,
    /// The event asked for a repair or a retry, and `resources` are those whose changes are held.
    pub awaits_repair: bool,
    /// Present if the event asks for a drift check, and stores no resources.
    pub check: Option<Check>,
    /// The event's actor, as the history names it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub actor: String,
    /// The verified senders of the event's versions.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sent_by: BTreeSet<String>,
    /// The newest stamp of the event's versions.
    #[serde(default)]
    pub stamp: u64,
    /// The change that the event is a part of, if it is not one itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<EventKey>,
}

impl Waiter {
    /// Whether the event waits for other resources to be created or deleted.
    pub fn awaits_others(&self) -> bool {
        matches!(self.told_waiting, Some(Reason::MissingDependency | Reason::HasDependants))
    }
}

/// What an event stores in one stack.
pub(crate) struct EventPart<'a> {
    pub(crate) work: Work,
    pub(crate) entries: &'a Desired,
    pub(crate) event_id: &'a str,
    pub(crate) actor: &'a str,
    pub(crate) overrides_freeze: bool,
    pub(crate) part_of: Option<&'a EventKey>,
}

impl EventPart<'_> {
    /// As `store_part` in the scripts takes it.
    pub(crate) fn encode(self) -> Value {
        let Self { work, entries, event_id, actor, overrides_freeze, part_of } = self;
        let versions = || entries.values().map(|entry| &entry.version);
        let freeze_override = entries.iter().filter(|_| overrides_freeze);
        let waiter = Waiter {
            event_id: event_id.to_owned(),
            resources: entries.keys().cloned().collect(),
            freeze_override: freeze_override
                .map(|(key, entry)| (key.clone(), entry.version.stamp))
                .collect(),
            actor: actor.to_owned(),
            sent_by: versions().flat_map(|version| version.sent_by.clone()).collect(),
            stamp: versions().map(|version| version.stamp).max().unwrap_or(0),
            part_of: part_of.cloned(),
            ..Waiter::default()
        };
        let drift = entries.iter().filter_map(|(key, entry)| Some((key, own_drift(entry)?)));
        json!({
            "work": work.to_string(),
            "dry_run": work.dry_run.is_some(),
            "entries": encode_values(entries),
            "indexes": indexes(&work.stack, entries),
            "drift": drift.collect::<BTreeMap<_, _>>(),
            "waiter": to_json(&waiter),
        })
    }
}

pub(crate) fn own_drift(entry: &Entry) -> Option<String> {
    let drift = &entry.version.controls.drift;
    (entry.resource.is_some() && *drift != Drift::default()).then(|| to_json(drift))
}
