//! Finding the resources that concern a new one, without reading every stack.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{
    Desired, DnsName, Entry, Kind, Resource, ResourceKey, StackRef, ZoneRef, to_json,
};

use crate::codec::{decode, parse};
use crate::{Error, Ledger, keys};

/// The indexes that a stack with these entries belongs in. A stack never leaves one: whoever uses
/// an index reads the stack anyway.
pub(crate) fn indexes(stack: &StackRef, entries: &Desired) -> BTreeSet<String> {
    let resources = || entries.values().filter_map(|entry| entry.resource.as_ref());
    let follows =
        resources().flat_map(Resource::delegation_sources).map(|zone| followers_of(&zone));
    let needs = entries.values().flat_map(|it| it.version.controls.needs.resources(&stack.account));
    let needs = needs.map(|needed| dependants_of(&needed.key));
    resources().filter_map(Resource::conflict_key).chain(follows).chain(needs).collect()
}

/// `nudge_dependants` in the scripts' prelude spells it too.
pub(crate) fn dependants_of(resource: &ResourceKey) -> String {
    format!("dependants of {resource}")
}

pub(crate) fn followers_of(zone: &ZoneRef) -> String {
    format!("followers of {}", zone.topic())
}

impl Ledger {
    /// The resources of `stacks`, and of the stacks in `arenas`, that `wanted` picks. With `names`,
    /// only those that mention one of them, which spares parsing all of a large zone for one record.
    pub async fn neighbours(
        &self,
        mut stacks: BTreeSet<StackRef>,
        arenas: &BTreeSet<String>,
        wanted: impl Fn(&ResourceKey) -> bool,
        names: Option<&[&DnsName]>,
    ) -> Result<Vec<Resource>, Error> {
        let sets = arenas.iter().map(|arena| redis::Cmd::smembers(keys::of("index", arena)));
        for stack in self.each::<Vec<String>>(sets).await?.iter().flatten() {
            stacks.insert(parse(stack)?);
        }
        let mut reads = Vec::new();
        for (stack, held) in stacks.iter().zip(self.held_by(&stacks).await?) {
            let held = held.into_iter().filter(&wanted);
            reads
                .extend(held.map(|key| redis::Cmd::hget(keys::of("desired", stack), key.as_str())));
        }
        let entries = self.each::<Option<String>>(reads).await?.into_iter().flatten();
        let quoted: Option<Vec<_>> =
            names.map(|names| names.iter().map(|name| to_json(&name.absolute())).collect());
        let entries = entries.filter(|entry| {
            quoted.as_ref().is_none_or(|names| names.iter().any(|name| entry.contains(name)))
        });
        entries
            .filter_map(|entry| decode::<Entry>(&entry).map(|entry| entry.resource).transpose())
            .collect()
    }

    /// How many resources of a kind each stack has, if with `more` that could exceed `limit`.
    pub async fn crowded(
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
            .held_by(&large)
            .await?
            .into_iter()
            .map(|held| held.iter().filter(|key| key.kind() == kind).count());
        Ok(large.into_iter().zip(counts).collect())
    }

    async fn held_by(&self, stacks: &BTreeSet<StackRef>) -> Result<Vec<Vec<ResourceKey>>, Error> {
        let lists = self
            .each::<Vec<String>>(
                stacks.iter().map(|stack| redis::Cmd::hkeys(keys::of("desired", stack))),
            )
            .await?;
        lists.iter().map(|list| list.iter().map(|key| parse(key)).collect()).collect()
    }
}
