//! What each stack has applied, beside what it is to apply.
//!
//! Storing a version in a stack keeps the entry from before, until a run has applied the new one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{Desired, KnownObject, ResourceKey, StackRef, Version, to_json};

use crate::codec::{Fields, decode, parse, take};
use crate::schedule::BATCH;
use crate::{Error, Lease, Ledger, StoppedVersion, keys, script};

/// An entry whose resource is left as JSON, for those who only show it.
#[derive(Debug, Clone, Deserialize)]
pub struct RawEntry {
    pub version: Version,
    /// `None` is a tombstone.
    pub resource: Option<Value>,
}

/// One resource in one stack.
#[derive(Debug, Clone)]
pub struct Placement {
    pub stack: StackRef,
    pub desired: RawEntry,
    /// The entry that is applied, if the stack has applied one.
    pub active: Option<RawEntry>,
    /// No run has applied `desired` in full.
    pub is_pending: bool,
    pub stop: Option<StopKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    Rejected,
    Cancelled,
}

/// All that a stack declares and has, as it is stored.
#[derive(Debug, Default, Hash)]
pub struct StackContents {
    desired: Fields,
    active: Fields,
    objects: Option<String>,
    plain_variables: Option<String>,
}

impl StackContents {
    /// Each entry that can be read. The applied entries of pending resources come last.
    pub fn entries(&self) -> impl Iterator<Item = (ResourceKey, RawEntry)> {
        let all = self.desired.iter().chain(&self.active);
        all.filter_map(|(key, entry)| Some((key.parse().ok()?, decode(entry).ok()?)))
    }

    pub fn objects(&self) -> Vec<KnownObject> {
        self.objects.as_deref().and_then(|json| decode(json).ok()).unwrap_or_default()
    }

    /// The variables of a module's version that are known not to be sensitive.
    pub fn plain_variables(&self, stamp: u64) -> Vec<String> {
        let known = self.plain_variables.as_deref().and_then(|it| decode::<(u64, _)>(it).ok());
        known.filter(|(own, _)| *own == stamp).map(|(_, names)| names).unwrap_or_default()
    }
}

/// A placement as Redis has it. That of a large zone takes a while to decode.
#[derive(Debug)]
pub struct StoredPlacement {
    stack: StackRef,
    desired: Option<String>,
    active: Option<String>,
    stop: Option<String>,
}

impl StoredPlacement {
    /// `None` if the stack does not have the resource.
    pub fn decode(self) -> Option<Placement> {
        let Self { stack, desired, active, stop } = self;
        let desired = decode::<RawEntry>(&desired?).ok()?;
        Some(Placement {
            stack,
            is_pending: active.is_some(),
            stop: stop.and_then(|stop| stop_of(&stop, desired.version.stamp)),
            active: active.map_or_else(|| Some(desired.clone()), |it| decode(&it).ok()),
            desired,
        })
    }
}

impl Ledger {
    /// The resources of a stack whose newest version no run has applied.
    pub async fn pending_resources(&self, stack: &StackRef) -> Result<Vec<ResourceKey>, Error> {
        let (names,): (Vec<String>,) =
            self.query(redis::pipe().hkeys(keys::of("active", stack))).await?;
        names.iter().map(|name| parse(name)).collect()
    }

    /// Notes the entries that a run has found applied, and its stack's objects if they have changed.
    pub async fn settle(
        &self,
        lease: &Lease,
        applied: &Desired,
        objects: Option<&[KnownObject]>,
    ) -> Result<(), Error> {
        let stamps = applied.iter().map(|(key, it)| (key, it.version.stamp.to_string()));
        let mut args = json!({
            "work": lease.work.to_string(),
            "run": lease.run,
            "applied": stamps.collect::<BTreeMap<_, _>>(),
            "entries": {},
            "objects": objects.map(to_json),
        });
        let overtaken: Vec<String> = self.invoke(&script::SETTLE, args.clone()).await?;
        if !overtaken.is_empty() {
            let entries = applied.iter().filter(|(key, _)| overtaken.contains(&key.to_string()));
            args["entries"] = entries.map(|(key, it)| (key.to_string(), to_json(it))).collect();
            args["objects"] = Value::Null;
            self.invoke::<Vec<String>>(&script::SETTLE, args).await?;
        }
        Ok(())
    }

    pub async fn contents(&self, stacks: &[StackRef]) -> Result<Vec<StackContents>, Error> {
        let mut read = redis::pipe();
        for stack in stacks {
            read.hgetall(keys::of("desired", stack)).hgetall(keys::of("active", stack));
            read.get(keys::of("objects", stack)).hget(keys::of("work", stack), "plain_variables");
        }
        let replies = &mut self.query::<Vec<redis::Value>>(&read).await?.into_iter();
        let contents = |_| {
            let (desired, active) = (take(replies)?, take(replies)?);
            Ok(StackContents {
                desired,
                active,
                objects: take(replies)?,
                plain_variables: take(replies)?,
            })
        };
        stacks.iter().map(contents).collect()
    }

    /// Each pair's placement, if that stack has that resource.
    pub async fn placements(
        &self,
        pairs: &[(&ResourceKey, &StackRef)],
    ) -> Result<Vec<Option<Placement>>, Error> {
        Ok(self.stored_placements(pairs).await?.into_iter().map(StoredPlacement::decode).collect())
    }

    pub async fn stored_placements(
        &self,
        pairs: &[(&ResourceKey, &StackRef)],
    ) -> Result<Vec<StoredPlacement>, Error> {
        let mut placements = Vec::new();
        for batch in pairs.chunks(BATCH) {
            let mut read = redis::pipe();
            for (key, stack) in batch {
                for family in ["desired", "active", "stops"] {
                    read.atomic().hget(keys::of(family, stack), key.as_str());
                }
            }
            let replies = &mut self.query::<Vec<redis::Value>>(&read).await?.into_iter();
            for (_, stack) in batch {
                let [desired, active, stop]: [Option<String>; 3] =
                    [take(replies)?, take(replies)?, take(replies)?];
                placements.push(StoredPlacement { stack: (*stack).clone(), desired, active, stop });
            }
        }
        Ok(placements)
    }

    /// The resources of which a version is rejected or cancelled in the stack that it is paired with.
    pub async fn stopped_resources(
        &self,
        pairs: &[(&ResourceKey, &StackRef)],
    ) -> Result<BTreeSet<ResourceKey>, Error> {
        let mut stopped = BTreeSet::new();
        for batch in pairs.chunks(BATCH) {
            let reads = batch
                .iter()
                .map(|(key, stack)| redis::Cmd::hget(keys::of("stops", stack), key.as_str()));
            let stops: Vec<Option<String>> = self.each(Vec::from_iter(reads)).await?;
            let found = batch
                .iter()
                .zip(stops)
                .filter(|(_, stop)| stop.as_deref().and_then(stopped_version).is_some());
            stopped.extend(found.map(|((key, _), _)| (*key).clone()));
        }
        Ok(stopped)
    }

    /// Those of `resources` that some stack has, or that have versions.
    pub async fn existing(&self, resources: Vec<ResourceKey>) -> Result<Vec<ResourceKey>, Error> {
        let exists =
            |key| redis::Cmd::exists(&[keys::of("holders", key), keys::of("versions", key)]);
        let counts: Vec<usize> = self.each(Vec::from_iter(resources.iter().map(exists))).await?;
        Ok(resources.into_iter().zip(counts).filter(|(_, n)| *n > 0).map(|(key, _)| key).collect())
    }
}

fn stopped_version(stored: &str) -> Option<StoppedVersion> {
    decode(&decode::<tfleet_bucket::Stop>(stored).ok()?.value?).ok()
}

fn stop_of(stored: &str, stamp: u64) -> Option<StopKind> {
    let version = stopped_version(stored)?;
    let kind = if version.plan.is_some() { StopKind::Rejected } else { StopKind::Cancelled };
    (version.stamp() == stamp).then_some(kind)
}
