//! Storing events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    Accepted, AuditEntry, Check, Desired, Digest, Drift, Entry, EventKey, PlanId, Reason,
    ResourceKey, ReturnAddress, StackRef, Version, Work, to_json,
};

use crate::codec::{decode, encode_each, encode_values, millis, parse, take};
use crate::index::indexes;
use crate::{Error, Ledger, Rollout, keys, script};

/// The newest version of a resource, whichever stacks it lies in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) version: Version,
    /// Whether the ledger knows all the stacks that this version names. That is not known of a
    /// version that came from a manifest, which shows only its own stack's part.
    pub(crate) complete: bool,
    /// It is a deletion, and the ledger has never known the resource to exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) never_managed: bool,
}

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
    pub urgent: BTreeMap<ResourceKey, u64>,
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
}

impl Waiter {
    /// Whether the event waits for other resources to be created or deleted.
    pub fn awaits_others(&self) -> bool {
        matches!(self.told_waiting, Some(Reason::MissingDependency | Reason::HasDependants))
    }
}

/// What the ledger knew of some resources at one moment.
#[derive(Debug, Default)]
pub struct Known {
    /// Redis's clock, in microseconds.
    pub now: u64,
    pub resources: BTreeMap<ResourceKey, KnownResource>,
}

#[derive(Debug, Default)]
pub struct KnownResource {
    pub version: Option<Version>,
    pub holders: BTreeSet<StackRef>,
    pub(crate) stored: Option<String>,
    has_existed: bool,
}

impl KnownResource {
    /// Whether the ledger knows of no version but deletions, and of no stack that has the resource.
    pub fn was_never_managed(&self) -> bool {
        !self.has_existed && self.holders.is_empty()
    }
}

/// All that an accepted event stores.
#[derive(Debug, PartialEq)]
pub struct AcceptedEvent {
    pub event: EventKey,
    pub event_id: String,
    pub dry_run: bool,
    pub overrides_freeze: bool,
    pub versions: BTreeMap<ResourceKey, Version>,
    pub stacks: BTreeMap<StackRef, Desired>,
    /// The resources that the event deletes, that tfleet has never managed and that no stack has.
    pub never_managed: Vec<ResourceKey>,
    /// The stacks of its later waves get their parts only when their wave starts.
    pub rollout: Option<Rollout>,
    pub audit: Vec<AuditEntry>,
}

impl AcceptedEvent {
    pub fn accepted(&self) -> Accepted {
        let stacks = self.stacks.keys().cloned().collect();
        let answer = match (&self.rollout, &self.never_managed[..]) {
            (Some(rollout), _) => Some(json!({"rollout_id": rollout.id})),
            (None, []) => None,
            (None, keys) => Some(json!({"never_managed": keys})),
        };
        Accepted { event_id: self.event_id.clone(), stacks, answer }
    }
}

/// Where an event comes from.
#[derive(Debug, Clone, Default)]
pub struct EventOrigin {
    pub reply_to: Option<ReturnAddress>,
    /// Who sent it, if that is verified. Nobody else is given its replies.
    pub sender: Option<String>,
    /// The `traceparent` that its runs and results continue.
    pub trace: Option<String>,
    /// The digest of what the event asks for. A repeat has to have the same.
    pub content: Option<Digest>,
}

/// How long a stack that keeps changing is left to settle before it is run.
#[derive(Debug, Clone, Copy)]
pub struct Settle {
    pub quiet: Duration,
    pub limit: Duration,
}

impl Ledger {
    pub async fn look_up(&self, resources: &[ResourceKey]) -> Result<Known, Error> {
        let mut pipeline = redis::pipe();
        pipeline.cmd("TIME");
        for key in resources {
            pipeline.get(keys::of("resource", key)).smembers(keys::of("holders", key));
        }
        let mut replies = self.query::<Vec<redis::Value>>(&pipeline).await?.into_iter();
        let (seconds, micros): (u64, u64) = take(&mut replies)?;

        let mut known = Known { now: seconds * 1_000_000 + micros, resources: BTreeMap::new() };
        for key in resources {
            let stored: Option<String> = take(&mut replies)?;
            let holders: Vec<String> = take(&mut replies)?;
            let head = stored.as_deref().map(decode::<Head>).transpose()?;
            let resource = KnownResource {
                has_existed: head.as_ref().is_some_and(|head| !head.never_managed),
                version: head.map(|head| head.version),
                holders: holders.iter().map(|stack| parse(stack)).collect::<Result<_, _>>()?,
                stored,
            };
            known.resources.insert(key.clone(), resource);
        }
        Ok(known)
    }

    /// Stores an event and makes its stacks due. Stores nothing, and gives `false`, if `known` is
    /// out of date or the event has been stored meanwhile.
    pub async fn admit(
        &self,
        known: &Known,
        accepted: &AcceptedEvent,
        origin: &EventOrigin,
        settle: Settle,
    ) -> Result<bool, Error> {
        let AcceptedEvent { event, event_id, dry_run, overrides_freeze, rollout, .. } = accepted;
        let resources = known.resources.iter().map(|(key, resource)| {
            let version = accepted.versions.get(key).filter(|_| !dry_run).cloned();
            let head = version.map(|version| Head {
                never_managed: version.content.is_none() && resource.was_never_managed(),
                complete: rollout.is_none(),
                version,
            });
            json!({
                "key": key,
                "expected": resource.stored,
                "holders": resource.holders.len(),
                "head": head.as_ref().map(to_json),
            })
        });
        let later: BTreeSet<_> = rollout.iter().flat_map(Rollout::unreached).collect();
        let first = accepted.stacks.iter().filter(|(stack, _)| !later.contains(stack));
        let actor = accepted.audit.first().map_or("", |entry| &entry.actor);
        let parts = first.map(|(stack, entries)| {
            let work = Work { stack: stack.clone(), dry_run: dry_run.then(|| event.clone()) };
            EventPart { work, entries, event_id, actor, overrides_freeze: *overrides_freeze }
                .encode()
        });
        let staged = accepted.stacks.iter().filter(|_| rollout.is_some());
        let staged: BTreeMap<_, _> =
            staged.map(|(stack, entries)| (stack.to_string(), to_json(entries))).collect();
        let args = json!({
            "event": event,
            "receipt": self.receipt(event, &accepted.accepted(), origin),
            "resources": resources.collect::<Vec<_>>(),
            "parts": parts.collect::<Vec<_>>(),
            "rollout": rollout.as_ref().map(to_json),
            "staged": staged,
            "settle": {"quiet": millis(settle.quiet), "limit": millis(settle.limit)},
            "audit": encode_each(&accepted.audit),
        });
        self.invoke(&script::ADMIT, args).await
    }

    /// Remembers the answer to a command that no result follows, for when it is sent again.
    pub async fn acknowledge(
        &self,
        event: &EventKey,
        accepted: &Accepted,
        origin: &EventOrigin,
    ) -> Result<(), Error> {
        let args = json!({"receipt": self.receipt(event, accepted, origin)});
        self.invoke(&script::ACKNOWLEDGE, args).await
    }

    pub(crate) fn receipt(
        &self,
        event: &EventKey,
        accepted: &Accepted,
        origin: &EventOrigin,
    ) -> Value {
        json!({
            "event": event,
            "accepted": to_json(accepted),
            "open": accepted.stacks.len(),
            "origin": {
                "to": origin.reply_to.as_ref().map(to_json),
                "sender": origin.sender,
                "trace": origin.trace,
                "content": origin.content,
            },
            "keep": millis(self.retention().events),
        })
    }
}

/// What an event stores in one stack.
pub(crate) struct EventPart<'a> {
    pub(crate) work: Work,
    pub(crate) entries: &'a Desired,
    pub(crate) event_id: &'a str,
    pub(crate) actor: &'a str,
    pub(crate) overrides_freeze: bool,
}

impl EventPart<'_> {
    /// As `store_part` in the scripts takes it.
    pub(crate) fn encode(self) -> Value {
        let Self { work, entries, event_id, actor, overrides_freeze } = self;
        let versions = || entries.values().map(|entry| &entry.version);
        let urgent = entries.iter().filter(|_| overrides_freeze);
        let waiter = Waiter {
            event_id: event_id.to_owned(),
            resources: entries.keys().cloned().collect(),
            urgent: urgent.map(|(key, entry)| (key.clone(), entry.version.stamp)).collect(),
            actor: actor.to_owned(),
            sent_by: versions().flat_map(|version| version.sent_by.clone()).collect(),
            stamp: versions().map(|version| version.stamp).max().unwrap_or(0),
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
