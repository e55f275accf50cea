//! Sets, the parts in which a large one is sent, and the reviews of pull requests.

mod unapplied;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_schemas::{
    CommitId, Digest, EventKey, Moment, ResourceId, ResourceKey, ReviewedPlans, to_json,
};

pub use self::unapplied::Unapplied;
use crate::codec::{decode, millis};
use crate::{Durable, Error, Ledger, keys};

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
    /// For its members and those in `removed`.
    pub sent: BTreeMap<ResourceKey, LastSent>,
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

/// What a set has last sent of one resource. Redis may lose that version before any stack has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LastSent {
    /// `None` for a deletion.
    pub digest: Option<Digest>,
    pub change: EventKey,
    /// Just before the version's stamp.
    pub at: u64,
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
