//! The newest version of each resource, and the stacks that have it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_schemas::{ResourceKey, RolloutId, StackRef, Version};

use crate::codec::{decode, parse, take};
use crate::{Error, Ledger, OtherAccounts, keys};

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
    /// The rollout that carries the version, which a newer version may end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rollout: Option<RolloutId>,
}

/// What the ledger knew of some resources at one moment.
#[derive(Debug, Default)]
pub struct Known {
    /// Redis's clock, in microseconds.
    pub now: u64,
    pub resources: BTreeMap<ResourceKey, KnownResource>,
    /// Empty unless one of the resources is a module.
    pub other_accounts: OtherAccounts,
}

#[derive(Debug, Default)]
pub struct KnownResource {
    pub version: Option<Version>,
    pub stacks: BTreeSet<StackRef>,
    /// The rollout that has carried the version. It may have ended.
    pub rollout: Option<RolloutId>,
    pub(crate) stored: Option<String>,
    pub(crate) is_complete: bool,
    has_existed: bool,
}

impl KnownResource {
    /// Whether the ledger knows of no version but deletions, and of no stack that has the resource.
    pub fn was_never_managed(&self) -> bool {
        !self.has_existed && self.stacks.is_empty()
    }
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

        let mut known = Known { now: seconds * 1_000_000 + micros, ..Known::default() };
        if resources.iter().any(|key| key.kind() == tfleet_schemas::Kind::Module) {
            known.other_accounts = self.other_accounts().await?;
        }
        for key in resources {
            let stored: Option<String> = take(&mut replies)?;
            let stacks: Vec<String> = take(&mut replies)?;
            let head = stored.as_deref().map(decode::<Head>).transpose()?;
            let resource = KnownResource {
                has_existed: head.as_ref().is_some_and(|head| !head.never_managed),
                is_complete: head.as_ref().is_some_and(|head| head.complete),
                rollout: head.as_ref().and_then(|head| head.rollout.clone()),
                version: head.map(|head| head.version),
                stacks: stacks.iter().map(|stack| parse(stack)).collect::<Result<_, _>>()?,
                stored,
            };
            known.resources.insert(key.clone(), resource);
        }
        Ok(known)
    }

    /// Each resource's newest version as it is stored, and its stamp.
    pub(crate) async fn heads<'k>(
        &self,
        resources: BTreeSet<&'k ResourceKey>,
    ) -> Result<BTreeMap<&'k ResourceKey, (Option<String>, Option<u64>)>, Error> {
        let reads = resources.iter().map(|key| redis::Cmd::get(keys::of("resource", key)));
        let stored = self.each::<Option<String>>(Vec::from_iter(reads)).await?;
        let read = |(key, stored): (_, Option<String>)| {
            let head = stored.as_deref().map(decode::<Head>).transpose()?;
            Ok((key, (stored, head.map(|it| it.version.stamp))))
        };
        resources.into_iter().zip(stored).map(read).collect()
    }
}
