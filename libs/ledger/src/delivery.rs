//! Handing an event's parts to their stacks a few at a time, since Redis serves nobody else while a
//! script runs.
//!
//! A large event, and any event with a rollout, is first staged. One short script then accepts it, and
//! lists its deliveries. Whoever lists them makes them, and after a crash any dispatcher does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redis::Cmd;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{Desired, EventKey, StackRef, Work, to_json};

use crate::codec::{decode, millis, parse};
use crate::schedule::BATCH;
use crate::waiter::EventPart;
use crate::{Error, Ledger, keys, script};

/// What is staged for an event that is never accepted expires after this.
const STAGING_KEPT: Duration = Duration::from_hours(1);
const BYTES_AT_ONCE: usize = 1 << 20;
const STACKS_AT_ONCE: usize = 25;

/// One stack's part of an event, on its way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) work: Work,
    /// The event that gets the result.
    pub(crate) event: EventKey,
    pub(crate) event_id: String,
    pub(crate) actor: String,
    pub(crate) overrides_freeze: bool,
    /// Only the resources with these names, as [`tfleet_schemas::ResourceKey::in_any_account`] has them.
    pub(crate) only: Option<BTreeSet<String>>,
    /// A rollout goes on or is tried again, which lifts an earlier cancellation of the same event.
    pub(crate) is_resumed: bool,
}

impl Delivery {
    pub(crate) fn encode(&self) -> (String, String) {
        (format!("{} {}", self.event, self.work.stack), to_json(self))
    }
}

impl Ledger {
    /// Makes the deliveries that a crash has left.
    pub async fn deliver_all(&self) -> Result<(), Error> {
        let (events,): (Vec<String>,) =
            self.query(redis::pipe().smembers(keys::single("delivering"))).await?;
        for event in events {
            self.deliver(&parse(&event)?).await?;
        }
        Ok(())
    }

    /// Whether the change has waves to start, or deliveries to make.
    pub async fn is_underway(&self, change: &EventKey) -> Result<bool, Error> {
        let mut read = redis::pipe();
        read.atomic().hexists(keys::single("rollouts"), change.as_str());
        read.sismember(keys::single("delivering"), change.as_str());
        let (has_waves, has_deliveries): (bool, bool) = self.query(&read).await?;
        Ok(has_waves || has_deliveries)
    }

    pub(crate) async fn deliver(&self, event: &EventKey) -> Result<(), Error> {
        let (mut listed,): (Vec<String>,) =
            self.query(redis::pipe().hkeys(keys::of("undelivered", event))).await?;
        listed.sort();
        for fields in listed.chunks(STACKS_AT_ONCE) {
            while !self.try_deliver(event, fields).await? {}
        }
        if listed.is_empty() {
            self.try_deliver(event, &[]).await?;
        }
        Ok(())
    }

    /// Writes a hash under a name of its own. Gives its name and size, for a script that renames it.
    pub(crate) async fn stage(
        &self,
        fields: Box<dyn Iterator<Item = (String, String)> + Send + '_>,
    ) -> Result<serde_json::Value, Error> {
        let mut count = 0;
        let (key, mut fields) = (keys::of("staging", uuid::Uuid::now_v7()), fields.peekable());
        while fields.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(field) = fields.next_if(|_| bytes < BYTES_AT_ONCE && batch.len() < BATCH)
            {
                bytes += field.1.len();
                batch.push(field);
            }
            count += batch.len();
            let mut write = redis::pipe();
            write
                .atomic()
                .hset_multiple(&key, &batch)
                .cmd("PEXPIRE")
                .arg(&key)
                .arg(millis(STAGING_KEPT));
            self.query::<()>(&write).await?;
        }
        Ok(json!({"key": key, "fields": count}))
    }

    /// What the event has staged for each of these stacks.
    pub(crate) async fn staged(
        &self,
        event: &EventKey,
        stacks: &[&StackRef],
    ) -> Result<Vec<Desired>, Error> {
        let read = |stack: &&StackRef| Cmd::hget(keys::of("staged", event), stack.to_string());
        let staged = self.each::<Option<String>>(Vec::from_iter(stacks.iter().map(read))).await?;
        staged.iter().map(|entries| decode(entries.as_deref().unwrap_or("{}"))).collect()
    }

    /// Gives `false` if one of the resources got a newer version meanwhile.
    async fn try_deliver(&self, event: &EventKey, fields: &[String]) -> Result<bool, Error> {
        let reads = fields.iter().map(|field| Cmd::hget(keys::of("undelivered", event), field));
        let listed = self.each::<Option<String>>(Vec::from_iter(reads)).await?;
        let deliveries = listed.iter().flatten().map(|text| decode(text));
        let deliveries: Vec<Delivery> = deliveries.collect::<Result<_, _>>()?;
        let staged =
            self.staged(event, &Vec::from_iter(deliveries.iter().map(|it| &it.work.stack))).await?;

        let resources = BTreeSet::from_iter(staged.iter().flat_map(Desired::keys).cloned());
        let heads = self.heads(resources.iter().collect()).await?;
        let part = |(delivery, mut entries): (&Delivery, Desired)| {
            let Delivery { work, event_id, actor, overrides_freeze, only, .. } = delivery;
            // A resource that has a newer version by now reaches the stack through that version's own event.
            entries.retain(|key, entry| {
                let is_newest = heads[key].1 == Some(entry.version.stamp);
                (is_newest || work.dry_run.is_some())
                    && only.as_ref().is_none_or(|only| only.contains(&key.in_any_account()))
            });
            let (work, overrides_freeze) = (work.clone(), *overrides_freeze);
            let part_of = (delivery.event != *event).then_some(event);
            let part =
                EventPart { work, entries: &entries, event_id, actor, overrides_freeze, part_of };
            json!({
                "field": delivery.encode().0,
                "event": delivery.event,
                "is_resumed": delivery.is_resumed,
                "part": part.encode(),
            })
        };
        let args = json!({
            "event": event,
            "deliveries": Vec::from_iter(deliveries.iter().zip(staged).map(part)),
            "heads": BTreeMap::from_iter(heads.iter().map(|(key, (stored, _))| (key, stored))),
        });
        self.invoke(&script::DELIVER, args).await
    }
}
