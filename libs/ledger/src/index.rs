//! Finding the resources that concern a new one, without reading every stack.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tfleet_schemas::{
    Desired, DnsName, Entry, Kind, Resource, ResourceKey, ResourceRef, StackRef, ZoneRef, to_json,
};

use crate::codec::{Fields, decode, parse};
use crate::{Error, Ledger, keys, script};

/// The indexes that a stack with these entries belongs in. A stack stays in an index until the stack
/// is removed: whoever uses an index reads the stack anyway.
pub(crate) fn indexes(stack: &StackRef, entries: &Desired) -> BTreeSet<String> {
    let resources = || entries.values().filter_map(|entry| entry.resource.as_ref());
    let delegations =
        resources().flat_map(Resource::delegation_sources).map(|zone| followers_of(&zone));
    let needs = entries.values().flat_map(|it| it.version.controls.needs.resources(&stack.account));
    let needs = needs.map(|needed| dependants_of(&needed));
    resources().filter_map(Resource::conflict_key).chain(delegations).chain(needs).collect()
}

/// `requeue_dependants` in `lua/prelude.lua` builds the same name.
pub(crate) fn dependants_of(ResourceRef { key, account }: &ResourceRef) -> String {
    match key.kind().has_account() {
        true => format!("dependants of {key}"),
        false => format!("dependants of {key} in {account}"),
    }
}

pub(crate) fn followers_of(zone: &ZoneRef) -> String {
    format!("followers of {}", zone.topic())
}

impl Ledger {
    /// The resources that `wanted` picks, of `stacks` and of the stacks that have one of
    /// `conflict_keys`. With `names`, it gives only the resources that mention one of those names,
    /// which spares reading all of a large zone for one record.
    pub async fn related_resources(
        &self,
        mut stacks: BTreeSet<StackRef>,
        conflict_keys: &BTreeSet<String>,
        wanted: impl Fn(&ResourceKey) -> bool,
        names: Option<&[&DnsName]>,
    ) -> Result<Vec<Resource>, Error> {
        let sets = conflict_keys.iter().map(|key| redis::Cmd::smembers(keys::of("index", key)));
        for stack in self.each::<Vec<String>>(sets).await?.iter().flatten() {
            stacks.insert(parse(stack)?);
        }
        let mut entries = Vec::new();
        if let Some(names) = names {
            for stack in &stacks {
                for (key, entry) in self.entries_mentioning(stack, names).await? {
                    entries.extend(wanted(&parse(&key)?).then_some(entry));
                }
            }
        } else {
            let mut reads = Vec::new();
            for (stack, stored) in stacks.iter().zip(self.resource_keys(&stacks).await?) {
                let stored = stored.into_iter().filter(&wanted);
                reads.extend(
                    stored.map(|key| redis::Cmd::hget(keys::of("desired", stack), key.as_str())),
                );
            }
            entries.extend(self.each::<Option<String>>(reads).await?.into_iter().flatten());
        }
        // An entry that cannot be read must not keep out the event that would replace it.
        Ok(entries.iter().filter_map(|entry| decode::<Entry>(entry).ok()?.resource).collect())
    }

    async fn entries_mentioning(
        &self,
        stack: &StackRef,
        names: &[&DnsName],
    ) -> Result<Fields, Error> {
        let texts = Vec::from_iter(names.iter().map(|name| to_json(&name.absolute())));
        self.invoke(&script::FIND_ENTRIES, json!({"stack": stack.to_string(), "texts": texts}))
            .await
    }

    /// How many resources of a kind each stack has, if with `more` that could exceed `limit`.
    pub async fn counts_near_limit(
        &self,
        more: &BTreeMap<StackRef, usize>,
        kind: Kind,
        limit: usize,
    ) -> Result<BTreeMap<StackRef, usize>, Error> {
        let sizes: Vec<usize> = self
            .each(more.keys().map(|stack| redis::Cmd::hlen(keys::of("desired", stack))))
            .await?;
        let large = more.iter().zip(sizes).filter(|((_, more), size)| size + *more > limit);
        let large: BTreeSet<_> = large.map(|((stack, _), _)| stack.clone()).collect();
        let counts = self
            .resource_keys(&large)
            .await?
            .into_iter()
            .map(|stored| stored.iter().filter(|key| key.kind() == kind).count());
        Ok(large.into_iter().zip(counts).collect())
    }

    async fn resource_keys(
        &self,
        stacks: &BTreeSet<StackRef>,
    ) -> Result<Vec<Vec<ResourceKey>>, Error> {
        let lists = self
            .each::<Vec<String>>(
                stacks.iter().map(|stack| redis::Cmd::hkeys(keys::of("desired", stack))),
            )
            .await?;
        lists.iter().map(|list| list.iter().map(|key| parse(key)).collect()).collect()
    }
}
