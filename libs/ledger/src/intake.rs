//! Storing events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tfleet_schemas::{
    Accepted, AuditEntry, Desired, Event, EventKey, ResourceKey, StackRef, Version, Work, to_json,
};

use crate::codec::{encode_each, millis};
use crate::delivery::Delivery;
use crate::known::{Head, KnownResource};
use crate::rollouts::CONTENTS;
use crate::schedule::BATCH;
use crate::waiter::EventPart;
use crate::{Contents, DurableWrite, Error, EventOrigin, Known, Ledger, Rollout, keys, script};

/// All that an accepted event stores.
#[derive(Debug, PartialEq)]
pub struct AcceptedEvent {
    pub event: EventKey,
    pub event_id: String,
    pub dry_run: bool,
    pub overrides_freeze: bool,
    /// A user stays as it is in the stacks that the event does not list.
    pub is_partial: bool,
    pub versions: BTreeMap<ResourceKey, Version>,
    pub stacks: BTreeMap<StackRef, Desired>,
    /// The resources that the event deletes, that tfleet has never managed and that no stack has.
    pub never_managed: Vec<ResourceKey>,
    /// The stacks of its later waves get their parts only when their wave starts.
    pub rollout: Option<Rollout>,
    pub contents: Option<Contents>,
    pub durable: Vec<DurableWrite>,
    pub audit: Vec<AuditEntry>,
    /// Further fields of the acceptance's `answer`.
    pub answer: Map<String, Value>,
}

impl AcceptedEvent {
    /// An event that stores nothing yet.
    pub fn of(event: &Event) -> Self {
        Self {
            event: event.key(),
            event_id: event.id.clone(),
            dry_run: event.dryrun,
            overrides_freeze: event.overridefreeze.is_some(),
            is_partial: false,
            versions: BTreeMap::new(),
            stacks: BTreeMap::new(),
            never_managed: Vec::new(),
            rollout: None,
            contents: None,
            durable: Vec::new(),
            audit: Vec::new(),
            answer: Map::new(),
        }
    }

    pub fn accepted(&self) -> Accepted {
        let stacks = self.stacks.keys().cloned().collect();
        let mut answer = self.answer.clone();
        answer.extend(match (&self.rollout, &self.never_managed[..]) {
            (Some(rollout), _) => Some(("rollout_id".into(), json!(rollout.id))),
            (None, []) => None,
            (None, keys) => Some(("never_managed".into(), json!(keys))),
        });
        let answer = (!answer.is_empty()).then_some(Value::Object(answer));
        Accepted { event_id: self.event_id.clone(), stacks, answer }
    }

    fn work(&self, stack: &StackRef) -> Work {
        Work { stack: stack.clone(), dry_run: self.dry_run.then(|| self.event.clone()) }
    }

    /// What `admit.lua` checks and writes for some resources, as the arguments of a few commands.
    fn encode_heads(&self, resources: &[(&ResourceKey, &KnownResource)]) -> Value {
        let (mut heads, mut expected, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut unheld, mut held) = (Vec::new(), BTreeMap::new());
        for &(key, resource) in resources {
            heads.push(keys::of("resource", key));
            expected.push(resource.stored.as_deref().unwrap_or_default());
            if resource.stacks.is_empty() {
                unheld.push(keys::of("holders", key));
            } else {
                held.insert(keys::of("holders", key), resource.stacks.len());
            }
            if let Some(version) = self.versions.get(key).filter(|_| !self.dry_run) {
                let head = Head {
                    never_managed: version.content.is_none() && resource.was_never_managed(),
                    complete: self.rollout.is_none() && !self.is_partial,
                    rollout: self.rollout.as_ref().map(|it| it.id.clone()),
                    version: version.clone(),
                };
                writes.extend([keys::of("resource", key), to_json(&head)]);
            }
        }
        json!({"heads": heads, "expected": expected, "writes": writes, "unheld": unheld, "held": held})
    }

    fn actor(&self) -> &str {
        self.audit.first().map_or("", |entry| &entry.actor)
    }
}

/// How long a stack that keeps changing is left to settle before it is run.
#[derive(Debug, Clone, Copy)]
pub struct Debounce {
    pub quiet: Duration,
    pub limit: Duration,
}

impl Ledger {
    /// Stores an event and makes its stacks due. Stores nothing, and gives `false`, if `known` is
    /// out of date or the event has been stored meanwhile.
    pub async fn admit(
        &self,
        known: &Known,
        accepted: &AcceptedEvent,
        origin: &EventOrigin,
        settle: Debounce,
    ) -> Result<bool, Error> {
        let AcceptedEvent { event, event_id, overrides_freeze, rollout, .. } = accepted;
        let resources = Vec::from_iter(&known.resources);
        let resources = Vec::from_iter(resources.chunks(BATCH).map(|it| accepted.encode_heads(it)));
        let replaced =
            known.resources.iter().filter(|(key, _)| accepted.versions.contains_key(key));
        let overtaken = BTreeSet::from_iter(replaced.filter_map(|(_, it)| it.rollout.as_ref()));

        let is_staged = rollout.is_some()
            || accepted.stacks.values().map(|it| it.len().max(1)).sum::<usize>() > BATCH;
        let staged = if is_staged { self.stage_event(accepted).await? } else { json!({}) };
        let parts = accepted.stacks.iter().filter(|_| !is_staged).map(|(stack, entries)| {
            let (work, actor) = (accepted.work(stack), accepted.actor());
            let overrides_freeze = *overrides_freeze;
            EventPart { work, entries, event_id, actor, overrides_freeze, part_of: None }.encode()
        });
        let args = json!({
            "event": event,
            "receipt": self.receipt(event, &accepted.accepted(), origin),
            "resources": resources,
            "overtaken": overtaken,
            "parts": parts.collect::<Vec<_>>(),
            "rollout": rollout.as_ref().map(to_json),
            "accounts": rollout.as_ref().map(Rollout::accounts),
            "waves": rollout.as_ref().map(|it| to_json(&it.waves)),
            "staged": staged,
            "durable": accepted.durable,
            "settle": {"quiet": millis(settle.quiet), "limit": millis(settle.limit)},
            "audit": encode_each(&accepted.audit),
        });
        let is_stored = self.invoke(&script::ADMIT, args).await?;
        if is_stored && is_staged {
            self.deliver(event).await?;
        }
        Ok(is_stored)
    }

    /// Stages every stack's entries, and a delivery for each stack that is not in a later wave.
    async fn stage_event(&self, accepted: &AcceptedEvent) -> Result<Value, Error> {
        let entries = accepted.stacks.iter().map(|(stack, it)| (stack.to_string(), to_json(it)));
        let contents = accepted.contents.iter().map(|it| (CONTENTS.to_owned(), to_json(it)));
        let later: BTreeSet<_> = accepted.rollout.iter().flat_map(Rollout::unreached).collect();
        let deliveries =
            accepted.stacks.keys().filter(|it| !later.contains(it)).map(|stack| Delivery {
                work: accepted.work(stack),
                event: accepted.event.clone(),
                event_id: accepted.event_id.clone(),
                actor: accepted.actor().to_owned(),
                overrides_freeze: accepted.overrides_freeze,
                only: None,
                is_resumed: false,
            });
        Ok(json!({
            "staged": self.stage(Box::new(entries.chain(contents))).await?,
            "undelivered": self.stage(Box::new(deliveries.map(|it| it.encode()))).await?,
        }))
    }

    /// Remembers the answer to a command that no result follows, for when it is sent again.
    pub async fn acknowledge(
        &self,
        event: &EventKey,
        accepted: &Accepted,
        origin: &EventOrigin,
    ) -> Result<(), Error> {
        let args = json!({"receipt": self.receipt(event, accepted, origin)});
        self.invoke(&script::ACKNOWLEDGE, args).await
    }

    pub(crate) fn receipt(
        &self,
        event: &EventKey,
        accepted: &Accepted,
        origin: &EventOrigin,
    ) -> Value {
        json!({
            "event": event,
            "accepted": to_json(accepted),
            "open": accepted.stacks.len(),
            "origin": {
                "to": origin.reply_to.as_ref().map(to_json),
                "sender": origin.sender,
                "trace": origin.trace,
                "content": origin.content,
            },
            "keep": millis(self.retention().events),
        })
    }
}
