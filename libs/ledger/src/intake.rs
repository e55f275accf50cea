//! Storing events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    Accepted, Desired, EventKey, PlanId, Reason, ResourceKey, ReturnAddress, StackRef, Version,
    Work, to_json,
};

use crate::codec::{decode, encode_values, millis, parse, take};
use crate::index::indexes;
use crate::{Error, Ledger, keys, script};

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
    stored: Option<String>,
}

/// All that an accepted event stores.
#[derive(Debug, PartialEq)]
pub struct Admission {
    pub event: EventKey,
    pub event_id: String,
    pub dry_run: bool,
    pub versions: BTreeMap<ResourceKey, Version>,
    pub stacks: BTreeMap<StackRef, Desired>,
}

impl Admission {
    pub fn accepted(&self) -> Accepted {
        Accepted { event_id: self.event_id.clone(), stacks: self.stacks.keys().cloned().collect() }
    }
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
        admission: &Admission,
        reply_to: Option<&ReturnAddress>,
        settle: Settle,
    ) -> Result<bool, Error> {
        let resources = known.resources.iter().map(|(key, resource)| {
            let version = admission.versions.get(key).filter(|_| !admission.dry_run);
            json!({
                "key": key,
                "expected": resource.stored,
                "holders": resource.holders.len(),
                "head": version.map(|version| to_json(&Head { version: version.clone(), complete: true })),
            })
        });
        let stacks = admission.stacks.iter().map(|(stack, entries)| {
            let dry_run = admission.dry_run.then(|| admission.event.clone());
            let waiter = Waiter {
                event_id: admission.event_id.clone(),
                resources: entries.keys().cloned().collect(),
                ..Waiter::default()
            };
            json!({
                "work": Work { stack: stack.clone(), dry_run }.to_string(),
                "entries": encode_values(entries),
                "indexes": indexes(entries),
                "waiter": to_json(&waiter),
            })
        });
        let args = json!({
            "event": admission.event,
            "dry_run": admission.dry_run,
            "accepted": to_json(&admission.accepted()),
            "address": reply_to.map(to_json),
            "resources": resources.collect::<Vec<_>>(),
            "stacks": stacks.collect::<Vec<_>>(),
            "settle": {"quiet": millis(settle.quiet), "limit": millis(settle.limit)},
            "keep": millis(self.retention().events),
        });
        self.invoke(&script::ADMIT, args).await
    }
}
