//! Keeps what people have stopped the same in the ledger and in the bucket.
//!
//! Either may be the newer: Redis can be emptied or rewound, and the bucket can be away when someone
//! pauses. So the two are merged stop by stop, and the later of each counts.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use tfleet_bucket::{Bucket, Stops, Tag};
use tfleet_schemas::{Address, PlanId, RolloutId, to_json};

use crate::codec::decode;
use crate::{Error, Ledger, keys, script};

const SAVED: &str = "stops_saved";
/// Starts the value of that key while a merge is being written.
const PENDING: &str = "pending ";

/// A version that was cancelled, or of which a plan was rejected.
#[derive(Debug, Clone, Deserialize)]
pub struct StoppedVersion {
    stamp: String,
    /// The rejected plan. Absent for a cancellation.
    pub plan: Option<PlanId>,
    #[serde(default)]
    addresses: BTreeMap<Address, bool>,
}

impl StoppedVersion {
    pub fn stamp(&self) -> u64 {
        self.stamp.parse().unwrap_or_default()
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.addresses.keys()
    }
}

impl Ledger {
    /// Returns once the ledger and the bucket both have every stop.
    pub async fn save_stops(&self, bucket: &Bucket) -> Result<(), Error> {
        Ok(self.merge_stops(bucket).await??)
    }

    /// Returns once the ledger has every stop that the bucket has. If the two agree already, it
    /// costs one look at each.
    pub async fn restore_stops(&self, bucket: &Bucket) -> Result<(), Error> {
        self.merge_stops(bucket).await.map(drop)
    }

    /// Whether the bucket had all of the ledger's stops when the two were last compared.
    pub async fn are_stops_saved(&self) -> Result<bool, Error> {
        Ok(self.saved_tag().await?.is_some_and(|tag| !tag.starts_with(PENDING)))
    }

    /// Why a rollout was halted or abandoned, unless it has been resumed since.
    pub async fn halt_of(&self, rollout: &RolloutId) -> Result<Option<String>, Error> {
        let mut read = redis::pipe();
        read.hget(keys::of("stops", "*"), format!("rollout {rollout}"));
        let (stop,): (Option<String>,) = self.query(&read).await?;
        Ok(stop.as_deref().map(decode::<tfleet_bucket::Stop>).transpose()?.and_then(|it| it.value))
    }

    /// The inner error means that only the bucket is behind.
    async fn merge_stops(
        &self,
        bucket: &Bucket,
    ) -> Result<Result<(), tfleet_bucket::Error>, Error> {
        let (tag, saved) = tokio::join!(bucket.stops_tag(), self.saved_tag());
        if Some(to_json(&tag?)) == saved? {
            return Ok(Ok(()));
        }
        loop {
            let (stored, tag) = bucket.read_stops().await?.map(|it| (it.value, it.tag)).unzip();
            let (stored, writer) = (stored.unwrap_or_default(), uuid::Uuid::now_v7());
            let pending = format!("{PENDING}{writer}");
            let all: Vec<(String, String, String)> = self
                .invoke(&script::MERGE_STOPS, json!({"stops": stored, "pending": pending}))
                .await?;
            let mut merged = Stops::new();
            for (scope, name, stop) in all {
                merged.entry(scope).or_default().insert(name, decode(&stop)?);
            }

            let tag: Option<Tag> = match merged == stored {
                true => tag,
                false => match bucket.write_stops(merged, tag.as_ref(), &writer.into()).await {
                    Ok(tag) => Some(tag),
                    Err(tfleet_bucket::Error::Changed(_)) => continue,
                    Err(error) => return Ok(Err(error)),
                },
            };
            // A stop that was made meanwhile has removed the key.
            let args =
                json!({"key": keys::single(SAVED), "expected": pending, "value": to_json(&tag)});
            return self.invoke::<bool>(&script::SET, args).await.map(|_| Ok(()));
        }
    }

    async fn saved_tag(&self) -> Result<Option<String>, Error> {
        let (saved,) = self.query(redis::pipe().get(keys::single(SAVED))).await?;
        Ok(saved)
    }
}
