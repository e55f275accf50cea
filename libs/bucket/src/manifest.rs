//! The manifest: what a state is meant to hold, kept beside it so that it outlives Redis.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{
    AccountId, Address, Desired, Digest, Entry, Lookups, Moment, Resource, ResourceKey, RunId,
    StackId, to_json,
};

use crate::format::decode_format;
use crate::{Bucket, Error, Release, Releases, StackFiles, Tag, Tagged};

const SUFFIX: &str = ".manifest.json";
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub owner: ManagedBy,
    /// The newest version of each resource, and a tombstone for each deleted one.
    pub resources: Desired,
    /// Every object that `resources` declares, or that an earlier version declared and that may
    /// still exist.
    pub objects: BTreeMap<Address, Tracked>,
    /// Set before an apply, and cleared once the state is known to hold all that it did.
    pub applying: bool,
    /// The id of a change that AWS has accepted, and has not yet been seen to be in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_change: Option<String>,
    /// AWS may have accepted a later change than that, whose answer has not arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unanswered_change: bool,
    /// The fingerprint of the state that tfleet last left.
    pub state: Option<Digest>,
    /// The digest of all that state's instances. Older manifests lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<Digest>,
    /// Someone else has changed the state, and the deletions that follow have not been approved.
    pub suspect: bool,
    /// The digest of what the objects were rendered for: account and region.
    pub target: Option<Digest>,
    /// What `resources` were last rendered with.
    #[serde(rename = "findings")]
    pub lookups: Lookups,
    /// When something next expires. It stays in the past until a run has removed what expired.
    pub wake_at: Option<Moment>,
    /// Resources whose changes were cancelled part of the way, and stay so until they are sent again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub cancelled: BTreeSet<ResourceKey>,
    /// Plans that were rejected or have expired. They are kept here so that they outlive Redis.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub rejected: BTreeSet<RejectedPlan>,
    /// Objects whose `expires` had passed already when a run first saw it. Such a time may be a
    /// typing error, so it does not approve their deletion.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub backdated: BTreeSet<Address>,
    /// Objects that are no longer declared and still exist, each with the `expires` that it had. A
    /// deletion that is held or rejected does not extend their life.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expiring: BTreeMap<Address, Moment>,
    /// Deleted resources that never had an object.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub never_managed: BTreeSet<ResourceKey>,
    /// Resources whose last file failed in `tfleet run` before it was applied, and so was not kept.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_files: BTreeSet<ResourceKey>,
    /// Objects that were forgotten and have not been declared since. `undeclared: delete` spares them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub forgotten: BTreeSet<Address>,
    /// Undeclared objects whose deletion was asked for and has not been made yet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub undeclared: BTreeSet<Address>,
    /// How many checks in a row have had to repair each of these objects.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repairs: BTreeMap<Address, u32>,
    /// The templates that resources with variables were filled in from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub templates: BTreeMap<ResourceKey, Resource>,
    /// The record sets that have had a secret for a value.
    #[serde(rename = "concealed", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub masked: BTreeSet<Address>,
    /// The stamps of the versions that came with a review and have been applied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub used_reviews: BTreeMap<ResourceKey, u64>,
    /// What stays in force for a resource while the version that weakens it is held or rejected.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub safeguards: BTreeMap<ResourceKey, Safeguards>,
    /// Resources whose last try has failed, and whose dependants therefore wait.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed: BTreeSet<ResourceKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub releases: Option<Box<Releases>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagedBy {
    /// `tfleet run`.
    #[default]
    Local,
    Fleet,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Safeguards {
    pub protect: bool,
    /// No other time approves the deletion of one of the resource's objects.
    pub expiries: BTreeMap<Address, Moment>,
}

/// It binds each of its resources until that resource is sent again.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RejectedPlan {
    pub addresses: BTreeSet<Address>,
    /// The stamps of the versions that asked for the changes. It is empty if no resource did.
    pub resources: BTreeMap<ResourceKey, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    /// The resource that declares it, or last did.
    pub resource: ResourceKey,
    /// The digest of its configuration, if that is known to be applied.
    pub applied: Option<Digest>,
    /// tfleet has managed it, or saw it absent just before setting out to create it. Only such an
    /// object is imported unasked.
    pub ours: bool,
    /// Present while a secret is being made whose ciphertext is not in the state yet. It has the ids
    /// of the user's access keys from before.
    #[serde(rename = "minting", default, skip_serializing_if = "Option::is_none")]
    pub pending_credential: Option<BTreeSet<String>>,
}

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    /// Also makes each run's manifest differ from the last, so that a dead run's write fails its condition.
    run: &'a RunId,
    /// The other accounts that it names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    account_ids: BTreeMap<tfleet_schemas::AccountName, AccountId>,
    #[serde(flatten)]
    manifest: &'a Manifest,
}

impl Manifest {
    /// The resources that have objects, deleted resources included.
    pub fn with_objects(&self) -> BTreeSet<ResourceKey> {
        self.objects.values().map(|tracked| tracked.resource.clone()).collect()
    }

    /// Whether the last run left nothing to do.
    pub fn is_settled(&self) -> bool {
        !self.applying && self.objects.values().all(|tracked| tracked.applied.is_some())
    }

    /// A module's latest release, unless a newer version of it is pending.
    pub fn settled_release(&self) -> Option<&Release> {
        let release = self.releases.as_ref()?.latest()?;
        let (key, Entry { version, resource }) =
            self.resources.iter().max_by_key(|(_, it)| it.version.stamp)?;
        let is_settled = version.stamp == release.stamp
            || self.is_declined(key, version.stamp)
            || resource.as_ref().is_some_and(|it| it.state_operation().is_some());
        is_settled.then_some(release)
    }

    /// Whether that version has been cancelled or rejected.
    pub fn is_declined(&self, key: &ResourceKey, stamp: u64) -> bool {
        self.cancelled.contains(key)
            || self.rejected.iter().any(|plan| plan.resources.get(key) == Some(&stamp))
    }

    /// The resources as they were sent: with their variables, and not with those variables' values.
    pub fn declared(&self) -> Cow<'_, Desired> {
        let mut declared = Cow::Borrowed(&self.resources);
        for (key, template) in &self.templates {
            if let Some(entry) = declared.to_mut().get_mut(key) {
                entry.resource = Some(template.clone());
            }
        }
        declared
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        decode_format(bytes, FORMAT)
    }
}

impl StackFiles {
    pub async fn read_manifest(&self) -> Result<Option<Tagged<Manifest>>, Error> {
        let key = self.key(SUFFIX);
        let Some(Tagged { value, tag }) = self.bucket.read(&key).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.bucket.url_of(&key), cause };
        let manifest = Manifest::decode(&value).and_then(|manifest| match &self.names {
            Some(names) => names.apply(manifest, &value),
            None => Ok(manifest),
        });
        Ok(Some(Tagged { value: manifest.map_err(unreadable)?, tag }))
    }

    pub async fn write_manifest(
        &self,
        manifest: &Manifest,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<Tag, Error> {
        let with = |account_ids| to_json(&Stored { format: FORMAT, run, account_ids, manifest });
        let plain = with(BTreeMap::new());
        let ids = self.names.as_ref().map(|it| it.ids_in(&plain)).filter(|it| !it.is_empty());
        let stored = ids.map_or(plain, with);
        self.bucket.write(&self.key(SUFFIX), stored.into(), expected, run).await
    }
}

impl Bucket {
    /// Every stack that has a manifest, or those of one account.
    pub async fn stacks(
        &self,
        account: Option<&AccountId>,
    ) -> Result<Vec<(AccountId, StackId)>, Error> {
        let stack_of = |key: &str| {
            let (account, stack) = key.strip_suffix(SUFFIX)?.split_once('/')?;
            Some((account.parse().ok()?, stack.parse().ok()?))
        };
        self.list_stacks(account.map_or("", AccountId::as_str))?
            .try_filter_map(|(key, _)| std::future::ready(Ok(stack_of(&key))))
            .try_collect()
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have files like this, so it changes only with a migration.
    const FORMAT_1: &str = include_str!("../fixtures/manifest-1.json");

    #[test]
    fn format_1_is_read_whole_and_written_back_the_same() {
        let manifest = Manifest::decode(FORMAT_1.as_bytes()).unwrap();
        let stored = Stored {
            format: FORMAT,
            run: &"a-run".parse().unwrap(),
            account_ids: BTreeMap::new(),
            manifest: &manifest,
        };
        assert_eq!(
            serde_json::json!(stored),
            serde_json::from_str::<serde_json::Value>(FORMAT_1).unwrap()
        );
    }

    #[test]
    fn a_later_format_is_refused_and_not_guessed_at() {
        let later = FORMAT_1.replace(r#""format": 1"#, r#""format": 2"#);
        assert!(Manifest::decode(later.as_bytes()).unwrap_err().contains("upgrade tfleet"));
    }
}
