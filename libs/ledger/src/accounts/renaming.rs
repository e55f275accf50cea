//! Gives accounts new names in the ledger, in one step.
//!
//! The fleet's Redis user may not list keys, so they are found from the stacks. Records of the past,
//! such as ended runs and the history, keep the names that they were made under.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redis::Cmd;
use serde::Serialize;
use serde_json::{Value, json};
use tfleet_bucket::Stop;
use tfleet_schemas::{AuditEntry, Entry, FleetAccounts, Renames, Scope, to_json};

use super::StoredAccounts;
use crate::codec::{Fields, decode, millis};
use crate::schedule::BATCH;
use crate::{DurableWrite, Error, Ledger, PastVersion, Rollout, keys, script};

/// How long no new run starts in an account that waits to be renamed.
const HOLD: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    String,
    Hash,
    List,
    Set,
    Zset,
}
use Type::{Hash, List, Set, Zset};

/// The keys that can hold an account's name, as `lua/prelude.lua` describes them.
const OF_FLEET: &[(&str, Type)] = &[
    ("accounts", Zset),
    ("checks", Zset),
    ("delivering", Set),
    ("drift_timers", Zset),
    ("offered", Zset),
    ("other_accounts", Hash),
    ("parked", Set),
    ("rollouts", Hash),
    ("stacks", Set),
    ("timers", Zset),
    ("touched", Zset),
    ("versioned", Zset),
];
const OF_ACCOUNT: &[(&str, Type)] =
    &[("busy", Set), ("due", Zset), ("rollouts_of", Set), ("yielded", Set)];
const OF_WORK: &[(&str, Type)] = &[
    ("active", Hash),
    ("desired", Hash),
    ("doomed", Set),
    ("drift", Hash),
    ("indexed", Set),
    ("objects", Type::String),
    ("plans", Hash),
    ("waiters", Hash),
    ("withheld", Set),
    ("work", Hash),
];
const OF_RESOURCE: &[(&str, Type)] = &[
    ("decisions", Zset),
    ("documents", Hash),
    ("holders", Set),
    ("resource", Type::String),
    ("versions", List),
];
const OF_DELIVERY: &[(&str, Type)] = &[("event", Hash), ("staged", Hash), ("undelivered", Hash)];
const OF_CHANGE: &[(&str, Type)] = &[("changed_by", Set), ("replaced", Type::String)];
const DURABLE_FOLDERS: &[&str] = &["selectors", "sets"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    family: &'static str,
    member: Option<String>,
}

/// What becomes of one key.
#[derive(Debug, Serialize)]
struct Edit {
    key: String,
    to: String,
    r#type: Type,
    items: Vec<Item>,
}

/// A set's member, a hash's field with its value, or a string's value.
#[derive(Debug, Serialize)]
struct Item {
    name: String,
    to: String,
    expected: String,
    value: String,
}

impl Ledger {
    /// Moves stacks, resources, plans, rollouts and stops to the new names, and stores `list`. Gives
    /// `false` if it has to be tried again, as it does while one of the accounts has a run.
    pub async fn rename_accounts(
        &self,
        renames: &Renames,
        (before, list): (&StoredAccounts, &FleetAccounts),
        audit: &[AuditEntry],
    ) -> Result<bool, Error> {
        let mut hold = redis::pipe();
        for old in renames.0.keys() {
            hold.pset_ex(keys::of("backoff", old), "", millis(HOLD)).ignore();
        }
        hold.cmd("TIME").zrange(keys::single("leased"), 0, -1);
        let ((seconds, micros), leased): ((u64, u64), Vec<String>) = self.query(&hold).await?;
        if leased.iter().any(|work| renames.path(work).is_some()) {
            return Ok(false);
        }
        let mut args = self.encode_accounts(before, list, audit);
        let durable =
            [vec![before.stored.replace(Some(list))], self.renamed_durable(renames).await?];
        args["durable"] = json!(durable.concat());
        args["renames"] = json!(renames.0);
        args["since"] = json!(seconds * 1000 + micros / 1000);
        args["edits"] = json!(self.edits(renames).await?);
        args["stops"] = json!(self.renamed_stops(renames).await?);
        self.invoke(&script::RENAME_ACCOUNTS, args).await
    }

    async fn edits(&self, renames: &Renames) -> Result<Vec<Edit>, Error> {
        let mut unread =
            Vec::from_iter(OF_FLEET.iter().map(|&(family, of)| (Key { family, member: None }, of)));
        unread.extend(renames.0.keys().flat_map(|old| each_of(OF_ACCOUNT, old.as_str())));
        let (mut seen, mut edits) = (BTreeSet::new(), Vec::new());
        while !unread.is_empty() {
            let batch = unread.split_off(unread.len().saturating_sub(BATCH));
            let batch = Vec::from_iter(batch.into_iter().filter(|it| seen.insert(it.0.clone())));
            let replies =
                self.each::<redis::Value>(batch.iter().map(|(key, of)| key.read(*of))).await?;
            for ((key, of), reply) in batch.into_iter().zip(replies) {
                let content = content(of, reply).map_err(redis::RedisError::from)?;
                unread.extend(
                    content.iter().flat_map(|(name, value)| key.leads_to(name, value, renames)),
                );
                edits.extend(key.edit(of, content, renames));
            }
        }
        Ok(edits)
    }

    async fn renamed_durable(&self, renames: &Renames) -> Result<Vec<DurableWrite>, Error> {
        let mut writes = Vec::new();
        for folder in DURABLE_FOLDERS {
            let mut names = BTreeSet::from_iter(self.durable_names(folder).await?);
            names.extend(Vec::from_iter(names.iter().filter_map(|name| renames.path(name))));
            let stored = self.durable::<Value>(folder, Vec::from_iter(names)).await?;
            let present = stored.iter().filter_map(|it| Some((it.name.clone(), it.value.clone()?)));
            let mut all = Value::Object(present.collect());
            renames.apply_to_members(&mut all);
            let changed = stored.iter().filter(|it| all.get(&it.name) != it.value.as_ref());
            writes.extend(changed.map(|it| it.replace(all.get(&it.name))));
        }
        Ok(writes)
    }

    /// A stop is lifted under its old name and set under the new one, so that the bucket's copy follows.
    async fn renamed_stops(&self, renames: &Renames) -> Result<Vec<Value>, Error> {
        let (stopped,): (Vec<String>,) =
            self.query(redis::pipe().smembers(keys::single("stopped"))).await?;
        let renamed =
            |old: String| Some((renames.account(&old).or_else(|| renames.path(&old))?, old));
        let scopes = Vec::from_iter(stopped.into_iter().filter_map(renamed));
        let reads = scopes.iter().map(|(_, old)| Cmd::hgetall(keys::of("stops", old)));
        let mut moves = Vec::new();
        for ((new, old), stops) in scopes.iter().zip(self.each::<Fields>(reads).await?) {
            for (name, text) in stops {
                let Some(mut value) = decode::<Stop>(&text)?.value else { continue };
                if name == "pause" {
                    let mut pause: Value = decode(&value)?;
                    pause["scope"] = json!(new.parse::<Scope>().ok());
                    let message = pause.pointer_mut("/notice/verdict/message").into_iter();
                    message.for_each(|it| {
                        *it = json!(it.as_str().map(|it| it.replacen(old.as_str(), new, 1)))
                    });
                    value = pause.to_string();
                }
                let to = renames.path(&name).unwrap_or_else(|| name.clone());
                moves.push(json!({
                    "scope": old, "name": name, "expected": text, "to_scope": new, "to": to, "value": value,
                }));
            }
        }
        Ok(moves)
    }
}

impl Key {
    fn name(&self, member: Option<&String>) -> String {
        member.map_or_else(|| keys::single(self.family), |member| keys::of(self.family, member))
    }

    fn read(&self, of: Type) -> Cmd {
        let name = self.name(self.member.as_ref());
        match of {
            Type::String => Cmd::get(name),
            Hash => Cmd::hgetall(name),
            List => Cmd::lrange(name, 0, -1),
            Set => Cmd::smembers(name),
            Zset => Cmd::zrange(name, 0, -1),
        }
    }

    /// The keys that one of this key's members or fields names.
    fn leads_to(&self, name: &str, value: &str, renames: &Renames) -> Vec<(Key, Type)> {
        let is_renamed = || self.member.as_ref().and_then(|it| renames.path(it)).is_some();
        match self.family {
            "stacks" | "due" | "busy" => each_of(OF_WORK, name),
            "desired" | "versioned" => each_of(OF_RESOURCE, name),
            "versions" => decode::<PastVersion>(name)
                .map(|it| each_of(OF_CHANGE, it.change_id.as_str()))
                .unwrap_or_default(),
            "indexed" => each_of(&[("index", Set)], name),
            "plans" if is_renamed() => each_of(&[("plan", Hash)], name),
            "waiters" => each_of(&[("event", Hash)], name),
            "plan" if name == "change" => each_of(&[("event", Hash)], value),
            "event" if name == "part_of" => each_of(&[("event", Hash)], value),
            "delivering" => each_of(OF_DELIVERY, name),
            "rollouts" => {
                let ahead = decode::<Rollout>(value).map(|it| it.ahead).unwrap_or_default();
                let parts =
                    ahead.values().flat_map(|it| each_of(&[("event", Hash)], it.event.as_str()));
                parts.chain(each_of(OF_DELIVERY, name)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn edit(&self, of: Type, content: Vec<(String, String)>, renames: &Renames) -> Option<Edit> {
        let is_account = |family| OF_ACCOUNT.iter().any(|it| it.0 == family);
        let member = self.member.as_ref().map(|member| match is_account(self.family) {
            true => renames.account(member).unwrap_or_else(|| member.clone()),
            false => renamed_name(member, renames).unwrap_or_else(|| member.clone()),
        });
        let (key, to) = (self.name(self.member.as_ref()), self.name(member.as_ref()));
        let is_absent = content.is_empty();
        let item = |(name, expected): (String, String)| {
            let to = match self.family {
                "accounts" => renames.account(&name),
                // Only their keys name an account.
                "decisions" | "versions" => None,
                _ => renamed_name(&name, renames),
            };
            let value = self.renamed_value(&expected, renames);
            (to.is_some() || value.is_some()).then(|| Item {
                to: to.unwrap_or_else(|| name.clone()),
                value: value.unwrap_or_else(|| expected.clone()),
                name,
                expected,
            })
        };
        let items = Vec::from_iter(content.into_iter().filter_map(item));
        let is_changed = !items.is_empty() || (key != to && !is_absent);
        is_changed.then_some(Edit { key, to, r#type: of, items })
    }

    fn renamed_value(&self, text: &str, renames: &Renames) -> Option<String> {
        if !renames.may_concern(text) {
            return None;
        }
        let Ok(before) = serde_json::from_str::<Value>(text) else { return renames.path(text) };
        let mut value = before.clone();
        match self.family {
            "other_accounts" => renames.in_names(&mut value),
            _ => renames.apply(&mut value),
        }
        // The scripts look for an entry's stamp as text, so its version has to come first.
        let as_entry = || Some(to_json(&serde_json::from_value::<Entry>(value.clone()).ok()?));
        let is_entry = matches!(self.family, "active" | "desired");
        (value != before)
            .then(|| is_entry.then(as_entry).flatten().unwrap_or_else(|| value.to_string()))
    }
}

fn each_of(families: &[(&'static str, Type)], member: &str) -> Vec<(Key, Type)> {
    let key = |&(family, of)| (Key { family, member: Some(member.to_owned()) }, of);
    families.iter().map(key).collect()
}

/// Names and values. A string has no name, and the members of a set or a list have no values.
fn content(of: Type, reply: redis::Value) -> Result<Vec<(String, String)>, redis::ParsingError> {
    Ok(match of {
        Type::String => {
            let value: Option<String> = redis::from_redis_value(reply)?;
            Vec::from_iter(value.map(|value| (String::new(), value)))
        }
        Hash => Vec::from_iter(redis::from_redis_value::<BTreeMap<_, _>>(reply)?),
        List | Set | Zset => {
            let members: Vec<String> = redis::from_redis_value(reply)?;
            members.into_iter().map(|member| (member, String::new())).collect()
        }
    })
}

/// The new form of a stack, a resource's key, an event's field for a stack, or an index's name.
fn renamed_name(name: &str, renames: &Renames) -> Option<String> {
    let after = |start: &str| Some(format!("{start}{}", renames.path(name.strip_prefix(start)?)?));
    let of_followers = || {
        let (account, domain) = name.strip_prefix("followers of ")?.split_once('/')?;
        Some(format!("followers of {}/{domain}", renames.account(account)?))
    };
    let of_zone = || {
        let (domain, account) = name.strip_prefix("the public zone ")?.rsplit_once(" of ")?;
        Some(format!("the public zone {domain} of {}", renames.account(account)?))
    };
    let of_user = || {
        let (user, account) = name.strip_prefix("dependants of ")?.rsplit_once(" in ")?;
        Some(format!("dependants of {user} in {}", renames.account(account)?))
    };
    // A decision, a group's member or a delivery.
    let after_id = || {
        let (id, stack) = name.split_once(' ')?;
        Some(format!("{id} {}", renames.path(stack)?))
    };
    ["", "answer:", "dependants of "]
        .into_iter()
        .find_map(after)
        .or_else(of_user)
        .or_else(after_id)
        .or_else(of_followers)
        .or_else(of_zone)
}
