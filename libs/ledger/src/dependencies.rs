//! What a run has to know of its dependencies and its dependants.
//!
//! Nobody polls. A stack is in the index of each resource that it needs, and a change to that
//! resource enqueues the stack.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tfleet_schemas::{ResourceKey, ResourceRef, StackRef, Version};

use crate::codec::{Fields, decode, parse};
use crate::index::dependants_of;
use crate::{Error, Ledger, Waiter, keys};

/// What the ledger has of a resource in one stack.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DependencyStatus {
    /// The stamp of its newest version there, unless that is a deletion.
    pub stamp: Option<u64>,
    pub progress: EventProgress,
}

/// How far the events that sent a resource have come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventProgress {
    /// All have had their final results.
    #[default]
    Done,
    /// The resource has failed earlier in the same `tfleet run`, which has no ledger and keeps no such version.
    Failed,
    /// An event has been told to wait.
    Waiting,
    AwaitingApproval,
    /// An event has no result yet, so a run is on its way.
    Underway,
}

impl Ledger {
    pub async fn dependency_status(
        &self,
        stack: &StackRef,
        key: &ResourceKey,
    ) -> Result<DependencyStatus, Error> {
        #[derive(Deserialize)]
        struct Head {
            version: Version,
            resource: Option<IgnoredAny>,
        }
        let mut read = redis::pipe();
        read.atomic().hget(keys::of("desired", stack), key.as_str());
        let (entry, waiters): (Option<String>, Fields) =
            self.query(read.hgetall(keys::of("waiters", stack))).await?;
        let entry = entry.as_deref().map(decode::<Head>).transpose()?;

        let mut own = Vec::new();
        for (event, waiter) in waiters.iter().filter(|(_, it)| it.contains(key.as_str())) {
            // The stack's own run answers a waiter that cannot be read.
            let Ok(waiter) = decode::<Waiter>(waiter) else { continue };
            own.extend(waiter.resources.contains(key).then_some((event, waiter)));
        }
        // A pause answers an event and leaves its waiter as it is.
        let answer = format!("answer:{stack}");
        let asks =
            own.iter().map(|(event, _)| redis::Cmd::hexists(keys::of("event", event), &answer));
        let answered: Vec<bool> = self.each(asks).await?;
        let progress_of_each =
            own.iter().zip(answered).map(|((_, waiter), answered)| match waiter.plan {
                _ if !answered => EventProgress::Underway,
                Some(_) => EventProgress::AwaitingApproval,
                None => EventProgress::Waiting,
            });
        Ok(DependencyStatus {
            stamp: entry.and_then(|it| it.resource.map(|_| it.version.stamp)),
            progress: progress_of_each.max().unwrap_or_default(),
        })
    }

    /// The stacks that have ever depended on one of these resources.
    pub async fn dependants(&self, of: &[ResourceRef]) -> Result<BTreeSet<StackRef>, Error> {
        // Format 1 had one index for all of a user's accounts.
        let names =
            of.iter().flat_map(|it| [dependants_of(it), format!("dependants of {}", it.key)]);
        let sets = BTreeSet::from_iter(names).into_iter();
        let sets = sets.map(|name| redis::Cmd::smembers(keys::of("index", name)));
        self.each::<Vec<String>>(sets).await?.iter().flatten().map(|stack| parse(stack)).collect()
    }

    /// Subscribes `stack` to changes of these resources. Gives `true` if any subscription is new.
    pub async fn follow(&self, stack: &StackRef, of: &[ResourceRef]) -> Result<bool, Error> {
        let indexes: Vec<_> = of.iter().map(dependants_of).collect();
        let add = |index| {
            [
                redis::Cmd::sadd(keys::of("index", index), stack.to_string()),
                redis::Cmd::sadd(keys::of("indexed", stack), index),
            ]
        };
        let commands: Vec<_> = indexes.iter().flat_map(add).collect();
        Ok(self.each::<bool>(commands).await?.contains(&true))
    }
}
