//! What keeps resources from being applied. Nearly all of it is read by stack, not by resource.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use redis::Cmd;
use serde::Deserialize;
use tfleet_bucket::Stop;
use tfleet_schemas::{Digest, EventKey, Kind, ResourceKey, StackRef, Status, Verdict, Version};

use crate::codec::{Fields, decode, parse};
use crate::schedule::BATCH;
use crate::{Error, Health, Known, Ledger, StoppedVersion, keys};

#[derive(Debug, Default)]
pub struct Unapplied {
    /// The resources that have failed, or await approval.
    pub resources: BTreeSet<ResourceKey>,
    /// The stacks whose last result was `blocked`.
    pub blocked: BTreeSet<StackRef>,
    /// The resources whose version some stack has stored, and has not applied.
    pub pending: BTreeSet<ResourceKey>,
    /// The resources of which some stack has stored other content than their newest.
    pub behind: BTreeSet<ResourceKey>,
    /// The stamp of each resource's newest version that is rejected or cancelled in some stack.
    pub stopped: BTreeMap<ResourceKey, u64>,
    /// The changes that have yet to be handed to some of their stacks.
    pub underway: BTreeSet<EventKey>,
    /// The changes whose rollout is halted or was abandoned.
    pub halted: BTreeSet<EventKey>,
}

#[derive(Deserialize)]
struct EntryContent {
    version: VersionContent,
}

#[derive(Deserialize)]
struct VersionContent {
    content: Option<Digest>,
}

impl Ledger {
    /// `known` has the set's resources. Only `stacks` are looked at.
    pub async fn unapplied(
        &self,
        known: &Known,
        stacks: &BTreeSet<StackRef>,
    ) -> Result<Unapplied, Error> {
        let mut found = Unapplied::default();
        self.find_rollouts(&mut found).await?;
        self.find_behind(&mut found, known, stacks).await?;

        let read = |stack: &StackRef| Cmd::hmget(keys::of("work", stack), &["health", "verdict"]);
        let reads = Vec::from_iter(stacks.iter().map(read));
        let states: Vec<(Option<String>, Option<String>)> = self.each(reads).await?;
        for (stack, (health, verdict)) in stacks.iter().zip(states) {
            let health: Health = health.and_then(|it| decode(&it).ok()).unwrap_or_default();
            found.resources.extend(health.failures.into_iter().flat_map(|it| it.resources));
            let verdict = verdict.and_then(|it| decode::<Verdict>(&it).ok());
            if verdict.is_some_and(|it| it.status == Status::Blocked) {
                found.blocked.insert(stack.clone());
            }
        }
        let reads = Vec::from_iter(stacks.iter().map(|it| Cmd::hkeys(keys::of("active", it))));
        let pending: Vec<Vec<String>> = self.each(reads).await?;
        for key in pending.iter().flatten() {
            found.pending.insert(parse(key)?);
        }
        for ((key, _), stamp) in self.stops_in(stacks).await? {
            let newest = found.stopped.entry(key).or_default();
            *newest = stamp.max(*newest);
        }

        let (ids,): (Vec<String>,) =
            self.query(redis::pipe().zrange(keys::single("pending_plans"), 0, -1)).await?;
        let ids = ids.iter().map(|id| parse(id)).collect::<Result<Vec<Digest>, _>>()?;
        let plans = try_join_all(Vec::from_iter(ids.iter().map(|id| self.plan(id)))).await?;
        found.resources.extend(plans.into_iter().flatten().flat_map(|it| it.requested_by));
        Ok(found)
    }

    /// The stamp of each version that is rejected or cancelled in one of these stacks. The stack
    /// need not have that version, since a stop outlives Redis.
    pub async fn stops_in(
        &self,
        stacks: &BTreeSet<StackRef>,
    ) -> Result<BTreeMap<(ResourceKey, StackRef), u64>, Error> {
        let reads = Vec::from_iter(stacks.iter().map(|it| Cmd::hgetall(keys::of("stops", it))));
        let all: Vec<Fields> = self.each(reads).await?;
        let mut found = BTreeMap::new();
        for (stack, stops) in stacks.iter().zip(all) {
            for (name, stop) in stops {
                // A pause is not named after a resource.
                let Ok(key) = name.parse::<ResourceKey>() else { continue };
                if let Some(value) = decode::<Stop>(&stop)?.value {
                    found.insert((key, stack.clone()), decode::<StoppedVersion>(&value)?.stamp());
                }
            }
        }
        Ok(found)
    }

    async fn find_rollouts(&self, found: &mut Unapplied) -> Result<(), Error> {
        let mut read = redis::pipe();
        read.atomic().hkeys(keys::single("rollouts")).smembers(keys::single("delivering"));
        read.hgetall(keys::of("stops", "*"));
        let (rollouts, delivering, stops): (Vec<String>, Vec<String>, Fields) =
            self.query(&read).await?;
        for change in rollouts.iter().chain(&delivering) {
            found.underway.insert(parse(change)?);
        }
        for (name, stop) in &stops {
            if let Some(change) = name.strip_prefix("rollout ")
                && decode::<Stop>(stop)?.value.is_some()
            {
                found.halted.insert(parse(change)?);
            }
        }
        Ok(())
    }

    /// A stack can be behind only if a rollout has not reached it. Once Redis has lost the rollout,
    /// that shows only in a user, whose version has come back from another stack.
    async fn find_behind(
        &self,
        found: &mut Unapplied,
        known: &Known,
        stacks: &BTreeSet<StackRef>,
    ) -> Result<(), Error> {
        let mut placed = Vec::<(&ResourceKey, &StackRef, &Version)>::new();
        for (key, resource) in known.resources.iter().filter(|(_, it)| !it.is_complete) {
            let Some(version) = &resource.version else { continue };
            let is_unfinished =
                |it: &EventKey| found.underway.contains(it) || found.halted.contains(it);
            if key.kind() == Kind::IamUser || resource.rollout.as_ref().is_some_and(is_unfinished) {
                placed.extend(resource.stacks.intersection(stacks).map(|it| (key, it, version)));
            }
        }
        for batch in placed.chunks(BATCH) {
            let reads = Vec::from_iter(
                batch.iter().map(|(key, it, _)| Cmd::hget(keys::of("desired", it), key.as_str())),
            );
            let entries: Vec<Option<String>> = self.each(reads).await?;
            for ((key, _, newest), entry) in batch.iter().zip(entries) {
                let entry = entry.and_then(|it| decode::<EntryContent>(&it).ok());
                if entry.is_some_and(|it| it.version.content != newest.content) {
                    found.behind.insert((*key).clone());
                }
            }
        }
        Ok(())
    }
}
