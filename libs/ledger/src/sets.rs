//! Sets, the parts in which a large one is sent, and the reviews of pull requests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use redis::Cmd;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{
    CommitId, Digest, EventKey, Moment, ResourceId, ResourceKey, ReviewedPlans, StackRef, Status,
    Verdict, to_json,
};

use crate::codec::{decode, millis, parse};
use crate::{Durable, Error, Health, Ledger, keys};

const FOLDER: &str = "sets";
const PARTS_KEPT: Duration = Duration::from_hours(1);
const REVIEWS_KEPT: Duration = Duration::from_hours(90 * 24);

/// Resources that are sent as a whole. This is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Set {
    pub owner: SetOwner,
    pub members: Vec<ResourceId>,
    /// Its documents that have a selector, by their kind and name.
    pub documents: BTreeMap<String, SetDocuments>,
    /// The former members whose deletion may not be finished.
    pub removed: Vec<Removed>,
    /// What the last event that changed something has put or deleted.
    pub last_sent: BTreeSet<ResourceKey>,
    /// The commit that the set is at, and then those that are known to be older.
    pub commits: Vec<CommitId>,
    pub commit_time: Option<Moment>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SetOwner {
    /// A repository whose job has signed in, a verified sender, or else an event's `source`.
    pub id: String,
    /// The name that its versions have in `sent_by`. Absent if nobody has verified it.
    pub sender: Option<String>,
    /// `id` is a repository.
    pub is_repository: bool,
    /// The repository that any other sender has named.
    pub named_repository: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SetDocuments {
    pub digest: Digest,
    /// The change that has stored their standing selectors.
    pub change: EventKey,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    pub id: ResourceId,
    /// When the set lost it, on the clock of versions' stamps.
    pub at: u64,
    pub is_large_loss: bool,
}

/// What keeps some stacks from their desired state, other than time and people's stops.
#[derive(Debug, Default)]
pub struct Unapplied {
    /// The resources that have failed, or await approval.
    pub resources: BTreeSet<ResourceKey>,
    /// The stacks whose last result was `blocked`.
    pub blocked: BTreeSet<StackRef>,
}

impl Ledger {
    pub async fn set(&self, name: &str) -> Result<Durable<Set>, Error> {
        Ok(self.durable(FOLDER, vec![name.to_owned()]).await?.remove(0))
    }

    pub async fn sets(&self) -> Result<Vec<Durable<Set>>, Error> {
        self.durable(FOLDER, self.durable_names(FOLDER).await?).await
    }

    /// The name of the set of each of these resources that is in one.
    pub async fn sets_of(
        &self,
        resources: &[ResourceKey],
    ) -> Result<BTreeMap<ResourceKey, String>, Error> {
        let (wanted, mut found) = (BTreeSet::from_iter(resources), BTreeMap::new());
        for stored in self.sets().await? {
            let members = stored.value.iter().flat_map(|it| &it.members).map(ResourceId::key);
            found.extend(
                members.filter(|it| wanted.contains(it)).map(|it| (it, stored.name.clone())),
            );
        }
        Ok(found)
    }

    pub async fn unapplied(&self, stacks: &BTreeSet<&StackRef>) -> Result<Unapplied, Error> {
        let read = |stack: &&StackRef| Cmd::hmget(keys::of("work", stack), &["health", "verdict"]);
        let reads = Vec::from_iter(stacks.iter().map(read));
        let states: Vec<(Option<String>, Option<String>)> = self.each(reads).await?;
        let mut found = Unapplied::default();
        for (stack, (health, verdict)) in stacks.iter().zip(states) {
            let health: Health = health.and_then(|it| decode(&it).ok()).unwrap_or_default();
            found.resources.extend(health.failures.into_iter().flat_map(|it| it.resources));
            let verdict = verdict.and_then(|it| decode::<Verdict>(&it).ok());
            if verdict.is_some_and(|it| it.status == Status::Blocked) {
                found.blocked.insert((*stack).clone());
            }
        }
        let (ids,): (Vec<String>,) =
            self.query(redis::pipe().zrange(keys::single("pending_plans"), 0, -1)).await?;
        let ids = ids.iter().map(|id| parse(id)).collect::<Result<Vec<Digest>, _>>()?;
        let plans = try_join_all(Vec::from_iter(ids.iter().map(|id| self.plan(id)))).await?;
        found.resources.extend(plans.into_iter().flatten().flat_map(|it| it.requested_by));
        Ok(found)
    }

    /// Stores one part of a set, and gives the numbers of all that are stored.
    pub async fn store_part(
        &self,
        id: &Digest,
        number: u32,
        event: &str,
    ) -> Result<BTreeSet<u32>, Error> {
        let (key, mut store) = (keys::of("parts", id), redis::pipe());
        store.atomic().hset(&key, number, event).ignore();
        store.cmd("PEXPIRE").arg(&key).arg(millis(PARTS_KEPT)).ignore().hkeys(&key);
        let (numbers,) = self.query(&store).await?;
        Ok(numbers)
    }

    pub async fn parts(&self, id: &Digest) -> Result<BTreeMap<u32, String>, Error> {
        let (parts,) = self.query(redis::pipe().hgetall(keys::of("parts", id))).await?;
        Ok(parts)
    }

    pub async fn drop_parts(&self, id: &Digest) -> Result<(), Error> {
        self.query(redis::pipe().del(keys::of("parts", id)).ignore()).await
    }

    pub async fn keep_review(&self, id: &Digest, plans: &ReviewedPlans) -> Result<(), Error> {
        let (key, life) = (keys::of("review", id), millis(REVIEWS_KEPT));
        self.query(redis::pipe().pset_ex(key, to_json(plans), life).ignore()).await
    }

    pub async fn review(&self, id: &Digest) -> Result<Option<ReviewedPlans>, Error> {
        let (plans,): (Option<String>,) =
            self.query(redis::pipe().get(keys::of("review", id))).await?;
        plans.as_deref().map(decode).transpose()
    }
}
