//! Finds resources, record sets and objects across the fleet.
//!
//! The first search reads every stack into memory. Later ones read only the stacks that have changed.

mod index;
mod items;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Error, Ledger, PastVersion};
use tfleet_schemas::{Address, EventKey, Kind, Moment, ResourceKey, Scope, SearchQuery, StackRef};
use tokio::sync::Mutex;

use self::index::Query;
use self::items::Searchable;

const STACKS_AT_ONCE: usize = 16;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hits {
    /// Matches of a whole name or value come first.
    pub items: Vec<Hit>,
    /// Whether more matched than `limit`.
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub stack: StackRef,
    /// The resource that has it.
    pub kind: Kind,
    pub name: String,
    /// The set that the resource is in.
    pub set: Option<String>,
    /// The object. It is null if the resource itself has matched.
    pub address: Option<Address>,
    /// The text that has matched.
    pub matched: String,
    /// A record set's name and type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    /// Who last changed the record set or the resource, and when, as far as that is known.
    pub changed_by: Option<String>,
    pub changed_at: Option<Moment>,
    pub change_id: Option<EventKey>,
}

#[derive(Debug, Default)]
pub(crate) struct Search(Mutex<Cached>);

#[derive(Debug, Default)]
struct Cached {
    /// Each with the hash of what it was made from.
    stacks: BTreeMap<StackRef, (u64, Searchable)>,
    /// Stacks that are to be read again. A search that is given up leaves them for the next.
    stale: Vec<StackRef>,
    hasher: RandomState,
    /// The time of the last look for changes, in milliseconds on Redis's clock.
    until: u64,
}

impl Search {
    pub(crate) async fn find(
        &self,
        ledger: &Ledger,
        query: &SearchQuery,
        sees: impl Fn(&StackRef) -> bool,
    ) -> Result<Hits, Error> {
        let mut found = {
            let mut cached = self.0.lock().await;
            cached.refresh(ledger).await?;
            cached.find(query, &sees)
        };
        let more = found.len() > query.limit;
        found.truncate(query.limit);
        let keys = Vec::from_iter(BTreeSet::from_iter(found.iter().map(|(key, _)| key.clone())));
        let mut versions = BTreeMap::from_iter(keys.iter().zip(ledger.versions(&keys).await?));
        // A user's newest version may concern only accounts that the caller may not see.
        let users = Vec::from_iter(keys.iter().filter(|it| !it.kind().has_account()).cloned());
        for (key, user) in ledger.look_up(&users).await?.resources {
            if let Some(all) = versions.get_mut(&key).filter(|_| !user.stacks.iter().all(&sees)) {
                all.clear();
            }
        }
        let sets = ledger.sets_of(&keys).await?;
        let items = found.into_iter().map(|(key, hit)| Hit {
            set: sets.get(&key).cloned(),
            ..hit.with_last_change(&versions[&key])
        });
        Ok(Hits { items: items.collect(), more })
    }
}

impl Cached {
    async fn refresh(&mut self, ledger: &Ledger) -> Result<(), Error> {
        self.read_stale(ledger).await?;
        let touched = ledger.touched(self.until).await?;
        let added = touched.stacks.iter().filter(|it| !self.stacks.contains_key(it)).count();
        let has_lost_data = touched.until < self.until;
        self.stale = touched.stacks;
        if self.stacks.len() + added != touched.total || has_lost_data {
            let all = ledger.stacks(&Scope::Fleet).await?;
            self.stacks.retain(|stack, _| !has_lost_data && all.binary_search(stack).is_ok());
            self.stale.extend(all.into_iter().filter(|it| !self.stacks.contains_key(it)));
            self.stale.sort();
            self.stale.dedup();
        }
        self.until = touched.until;
        self.read_stale(ledger).await
    }

    async fn read_stale(&mut self, ledger: &Ledger) -> Result<(), Error> {
        while !self.stale.is_empty() {
            let rest = self.stale.len().saturating_sub(STACKS_AT_ONCE);
            let contents = ledger.contents(&self.stale[rest..]).await?;
            for (stack, contents) in self.stale.split_off(rest).into_iter().zip(contents) {
                let hash = self.hasher.hash_one(&contents);
                if self.stacks.get(&stack).is_none_or(|(known, _)| *known != hash) {
                    self.stacks.insert(stack, (hash, Searchable::from(&contents)));
                }
            }
        }
        Ok(())
    }

    /// At most one more than the limit, if so many match.
    fn find(
        &self,
        query: &SearchQuery,
        sees: impl Fn(&StackRef) -> bool,
    ) -> Vec<(ResourceKey, Hit)> {
        let text = query.q.trim();
        let text = text.strip_suffix('.').filter(|it| it.contains('.')).unwrap_or(text);
        // 192.0.2.1 is not a part of 192.0.2.10.
        let only_whole = text.parse::<IpAddr>().is_ok();
        let (wanted, room) = (Query::new(text), query.limit + 1);
        let [mut whole, mut partial] = [Vec::new(), Vec::new()];
        for (stack, (_, searchable)) in &self.stacks {
            let mut matches = searchable.index.matches(&wanted).peekable();
            let is_in_account = query.account.as_ref().is_none_or(|it| *it == stack.account);
            if matches.peek().is_none() || !is_in_account || !sees(stack) {
                continue;
            }
            // The applied and the pending version of a resource may both match.
            let mut seen = BTreeSet::new();
            let (own_whole, own_partial): (Vec<_>, Vec<_>) = matches
                .filter(|it| it.is_whole || !(only_whole || partial.len() >= room))
                .partition(|it| it.is_whole);
            for (matches, hits) in [(own_whole, &mut whole), (own_partial, &mut partial)] {
                for found in matches {
                    let item = &searchable.items[found.item];
                    if hits.len() < room
                        && seen.insert((item.resource, &item.address, &item.record))
                    {
                        let owner = &searchable.resources[item.resource];
                        let hit = Hit {
                            stack: stack.clone(),
                            kind: owner.key.kind(),
                            name: owner.name.clone(),
                            set: None,
                            address: item.address.clone(),
                            matched: searchable.index.text_of(&found),
                            record: item.record.as_deref().map(str::to_owned),
                            changed_by: owner.sent_by.last().cloned(),
                            changed_at: owner.sent,
                            change_id: None,
                        };
                        hits.push((owner.key.clone(), hit));
                    }
                }
            }
            if whole.len() >= room {
                break;
            }
        }
        whole.extend(partial);
        whole
    }
}

impl Hit {
    fn with_last_change(self, versions: &[PastVersion]) -> Self {
        let changes_it = |version: &&PastVersion| {
            version
                .records
                .as_ref()
                .zip(self.record.as_ref())
                .is_none_or(|(all, own)| all.contains(own))
        };
        match versions.iter().find(changes_it) {
            Some(PastVersion { actor, at, change_id, .. }) => Self {
                changed_by: Some(actor.clone()),
                changed_at: Some(*at),
                change_id: Some(change_id.clone()),
                ..self
            },
            // The record set is older than all the versions that are kept.
            None if !versions.is_empty() => Self { changed_by: None, changed_at: None, ..self },
            None => self,
        }
    }
}
