//! Storing events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    Accepted, AuditEntry, Check, Desired, Drift, Entry, EventKey, PlanId, Reason, ResourceKey,
    ReturnAddress, StackRef, Version, Work, to_json,
};

use crate::codec::{decode, encode_each, encode_values, millis, parse, take};
use crate::index::indexes;
use crate::{Error, Ledger, Rollout, keys, script};

/// The newest version of a resource, whichever stacks it lies in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) version: Version,
    /// Whether its holders are all the stacks that this version names. That is not known of a
    /// version that came from a manifest, which shows only its own stack's share.
    pub(crate) complete: bool,
}

/// An event that awaits a final result from a stack.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub event_id: String,
    /// What it stored in this stack: nothing, if all of it had a lower revision.
    pub resources: BTreeSet<ResourceKey>,
    /// The plan that it was told holds its changes.
    pub plan: Option<PlanId>,
    /// What it was last told that it is waiting for.
    pub told_waiting: Option<Reason>,
    /// The stamps of its versions, if it overrides a freeze.
    #[serde(default)]
    pub urgent: BTreeMap<ResourceKey, u64>,
    /// It asked for a repair, and `resources` are those whose repair is held.
    #[serde(default)]
    pub awaits_repair: bool,
    /// Present if it asks for a drift check, and brings no resources.
    #[serde(default)]
    pub check: Option<Check>,
}

impl Waiter {
    /// It has been told that other resources have to come or go first.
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
    /// The stacks of its later waves get their shares only when their turn comes.
    pub rollout: Option<Rollout>,
    pub deeds: Vec<AuditEntry>,
}

impl AcceptedEvent {
    pub fn accepted(&self) -> Accepted {
        let stacks = self.stacks.keys().cloned().collect();
        let answer = self.rollout.as_ref().map(|rollout| json!({"rollout_id": rollout.id}));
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
            let resource = KnownResource {
                version: stored
                    .as_deref()
                    .map(decode::<Head>)
                    .transpose()?
                    .map(|head| head.version),
                holders: holders.iter().map(|stack| parse(stack)).collect::<Result<_, _>>()?,
                stored,
            };
            known.resources.insert(key.clone(), resource);
        }
        Ok(known)
    }

    /// Stores an event and makes its stacks due. Stores nothing, and gives `false`, if `known` no
    /// longer holds or the event has been stored meanwhile.
    pub async fn admit(
        &self,
        known: &Known,
        admission: &AcceptedEvent,
        origin: &EventOrigin,
        settle: Settle,
    ) -> Result<bool, Error> {
        let AcceptedEvent { event, event_id, dry_run, overrides_freeze, rollout, .. } = admission;
        let resources = known.resources.iter().map(|(key, resource)| {
            let version = admission.versions.get(key).filter(|_| !dry_run).cloned();
            let head = version.map(|version| Head { version, complete: rollout.is_none() });
            json!({
                "key": key,
                "expected": resource.stored,
                "holders": resource.holders.len(),
                "head": head.as_ref().map(to_json),
            })
        });
        let later: BTreeSet<_> = rollout.iter().flat_map(Rollout::unreached).collect();
        let first = admission.stacks.iter().filter(|(stack, _)| !later.contains(stack));
        let shares = first.map(|(stack, entries)| {
            let work = Work { stack: stack.clone(), dry_run: dry_run.then(|| event.clone()) };
            share(&work, entries, event_id, *overrides_freeze)
        });
        let staged = admission.stacks.iter().filter(|_| rollout.is_some());
        let staged: BTreeMap<_, _> =
            staged.map(|(stack, entries)| (stack.to_string(), to_json(entries))).collect();
        let args = json!({
            "event": event,
            "receipt": self.receipt(event, &admission.accepted(), origin),
            "resources": resources.collect::<Vec<_>>(),
            "shares": shares.collect::<Vec<_>>(),
            "rollout": rollout.as_ref().map(to_json),
            "staged": staged,
            "settle": {"quiet": millis(settle.quiet), "limit": millis(settle.limit)},
            "deeds": encode_each(&admission.deeds),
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
            },
            "keep": millis(self.retention().events),
        })
    }
}

/// What an event stores in one stack.
pub(crate) fn share(
    work: &Work,
    entries: &Desired,
    event_id: &str,
    overrides_freeze: bool,
) -> Value {
    let urgent = entries.iter().filter(|_| overrides_freeze);
    let waiter = Waiter {
        event_id: event_id.to_owned(),
        resources: entries.keys().cloned().collect(),
        urgent: urgent.map(|(key, entry)| (key.clone(), entry.version.stamp)).collect(),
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

pub(crate) fn own_drift(entry: &Entry) -> Option<String> {
    let drift = &entry.version.controls.drift;
    (entry.resource.is_some() && *drift != Drift::default()).then(|| to_json(drift))
}
