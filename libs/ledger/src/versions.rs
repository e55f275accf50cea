//! Each resource's recent versions, with their documents and the decisions on them.

use std::collections::{BTreeMap, BTreeSet};

use redis::Cmd;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{Digest, EventKey, Moment, ResourceKey, to_json};

use crate::codec::{decode, millis, parse};
use crate::schedule::BATCH;
use crate::{Error, Ledger, PlanState, keys, script};

const VERSIONS_KEPT: usize = 20;
/// A large resource keeps fewer versions, but never fewer than `MIN_KEPT`.
const BYTES_KEPT: usize = 8 << 20;
const MIN_KEPT: usize = 3;
const DECISIONS_KEPT: isize = 100;

/// One change to one resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastVersion {
    pub change_id: EventKey,
    pub event_id: String,
    pub source: String,
    pub actor: String,
    pub at: Moment,
    /// The digests of the documents. Each is absent if the resource did not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Digest>,
    #[serde(default)]
    pub forget: bool,
    pub revision: Option<u64>,
    pub undoes: Option<EventKey>,
    pub reason: Option<String>,
    /// A zone's changed record sets, each as its name and type. Absent if there are many.
    pub records: Option<BTreeSet<String>>,
}

#[derive(Debug)]
pub struct NewVersion {
    pub key: ResourceKey,
    pub version: PastVersion,
    pub documents: BTreeMap<Digest, String>,
}

/// An approval or a rejection of a version, in however many stacks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VersionDecision {
    pub state: PlanState,
    pub actor: String,
    pub reason: Option<String>,
    /// When the fleet accepted the version.
    pub sent: Moment,
}

impl Ledger {
    pub async fn add_versions(&self, versions: &[NewVersion]) -> Result<(), Error> {
        for batch in versions.chunks(BATCH) {
            let encode = |NewVersion { key, version, documents }: &NewVersion| {
                let bytes = documents.values().map(String::len).max().unwrap_or(0).max(1);
                let kept = (BYTES_KEPT / bytes).clamp(MIN_KEPT, VERSIONS_KEPT);
                json!({"key": key, "version": to_json(version), "documents": documents, "kept": kept})
            };
            let args = json!({
                "change": batch[0].version.change_id,
                "versions": Vec::from_iter(batch.iter().map(encode)),
                "keep": millis(self.retention().versions),
            });
            self.invoke::<()>(&script::ADD_VERSIONS, args).await?;
        }
        Ok(())
    }

    /// The versions of each resource, newest first.
    pub async fn versions(
        &self,
        resources: &[ResourceKey],
    ) -> Result<Vec<Vec<PastVersion>>, Error> {
        let mut all = Vec::new();
        for batch in resources.chunks(BATCH) {
            let reads = batch.iter().map(|key| Cmd::lrange(keys::of("versions", key), 0, -1));
            for list in self.each::<Vec<String>>(Vec::from_iter(reads)).await? {
                all.push(list.iter().filter_map(|it| decode(it).ok()).collect());
            }
        }
        Ok(all)
    }

    /// The resources that a change has altered, within `retention.versions`.
    pub async fn changed_by(&self, change: &EventKey) -> Result<Vec<ResourceKey>, Error> {
        let (names,): (BTreeSet<String>,) =
            self.query(redis::pipe().smembers(keys::of("changed_by", change))).await?;
        names.iter().map(|name| parse(name)).collect()
    }

    /// Keeps the selectors from around a change for as long as its versions.
    pub async fn note_replaced_selectors(
        &self,
        change: &EventKey,
        replaced: &impl Serialize,
    ) -> Result<(), Error> {
        let (key, life) = (keys::of("replaced", change), millis(self.retention().versions));
        self.query(redis::pipe().pset_ex(key, to_json(replaced), life).ignore()).await
    }

    pub async fn selectors_replaced_by<T: DeserializeOwned>(
        &self,
        change: &EventKey,
    ) -> Result<Option<T>, Error> {
        let (stored,): (Option<String>,) =
            self.query(redis::pipe().get(keys::of("replaced", change))).await?;
        stored.as_deref().map(decode).transpose()
    }

    /// Each document, if it is kept, with its variables that are known not to be sensitive.
    pub async fn documents(
        &self,
        wanted: &[(&ResourceKey, &Digest)],
    ) -> Result<Vec<Option<(Value, Vec<String>)>>, Error> {
        let mut all = Vec::new();
        for batch in wanted.chunks(BATCH) {
            let reads = batch.iter().map(|(key, digest)| {
                Cmd::hmget(keys::of("documents", key), &[digest.to_string(), plain_field(digest)])
            });
            let stored: Vec<(Option<String>, Option<String>)> =
                self.each(Vec::from_iter(reads)).await?;
            all.extend(stored.into_iter().map(|(document, plain)| {
                let plain = plain.and_then(|it| decode(&it).ok()).unwrap_or_default();
                Some((decode(&document?).ok()?, plain))
            }));
        }
        Ok(all)
    }

    pub async fn note_plain_variables(
        &self,
        key: &ResourceKey,
        document: &Digest,
        names: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let (documents, mut write) = (keys::of("documents", key), redis::pipe());
        write.atomic().hset(&documents, plain_field(document), to_json(names)).ignore();
        write.cmd("PEXPIRE").arg(&documents).arg(millis(self.retention().versions)).arg("NX");
        self.query(write.ignore()).await
    }

    pub async fn note_decision(
        &self,
        key: &ResourceKey,
        decision: &VersionDecision,
        at: Moment,
    ) -> Result<(), Error> {
        let (decisions, mut write) = (keys::of("decisions", key), redis::pipe());
        write.atomic().zadd(&decisions, to_json(decision), at.0.as_millisecond()).ignore();
        write.zremrangebyrank(&decisions, 0, -DECISIONS_KEPT - 1).ignore();
        write.cmd("PEXPIRE").arg(&decisions).arg(millis(self.retention().versions));
        self.query(write.ignore()).await
    }

    /// Oldest first.
    pub async fn decisions(&self, key: &ResourceKey) -> Result<Vec<VersionDecision>, Error> {
        let (stored,): (Vec<String>,) =
            self.query(redis::pipe().zrange(keys::of("decisions", key), 0, -1)).await?;
        Ok(stored.iter().filter_map(|it| decode(it).ok()).collect())
    }
}

/// `lua/add_versions.lua` drops a field together with the document whose digest it starts with.
fn plain_field(document: &Digest) -> String {
    format!("{document} plain")
}
