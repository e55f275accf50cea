//! Storing events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use tfleet_schemas::{
    Accepted, AuditEntry, Desired, EventKey, ResourceKey, StackRef, Version, Work, to_json,
};

use crate::codec::{encode_each, millis};
use crate::known::Head;
use crate::waiter::EventPart;
use crate::{DurableWrite, Error, EventOrigin, Known, Ledger, Rollout, script};

/// All that an accepted event stores.
#[derive(Debug, PartialEq)]
pub struct AcceptedEvent {
    pub event: EventKey,
    pub event_id: String,
    pub dry_run: bool,
    pub overrides_freeze: bool,
    pub versions: BTreeMap<ResourceKey, Version>,
    pub stacks: BTreeMap<StackRef, Desired>,
    /// The resources that the event deletes, that tfleet has never managed and that no stack has.
    pub never_managed: Vec<ResourceKey>,
    /// The stacks of its later waves get their parts only when their wave starts.
    pub rollout: Option<Rollout>,
    pub durable: Vec<DurableWrite>,
    pub audit: Vec<AuditEntry>,
}

impl AcceptedEvent {
    pub fn accepted(&self) -> Accepted {
        let stacks = self.stacks.keys().cloned().collect();
        let answer = match (&self.rollout, &self.never_managed[..]) {
            (Some(rollout), _) => Some(json!({"rollout_id": rollout.id})),
            (None, []) => None,
            (None, keys) => Some(json!({"never_managed": keys})),
        };
        Accepted { event_id: self.event_id.clone(), stacks, answer }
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
        let AcceptedEvent { event, event_id, dry_run, overrides_freeze, rollout, .. } = accepted;
        let resources = known.resources.iter().map(|(key, resource)| {
            let version = accepted.versions.get(key).filter(|_| !dry_run).cloned();
            let head = version.map(|version| Head {
                never_managed: version.content.is_none() && resource.was_never_managed(),
                complete: rollout.is_none(),
                version,
            });
            json!({
                "key": key,
                "expected": resource.stored,
                "holders": resource.stacks.len(),
                "head": head.as_ref().map(to_json),
            })
        });
        let later: BTreeSet<_> = rollout.iter().flat_map(Rollout::unreached).collect();
        let first = accepted.stacks.iter().filter(|(stack, _)| !later.contains(stack));
        let actor = accepted.audit.first().map_or("", |entry| &entry.actor);
        let parts = first.map(|(stack, entries)| {
            let work = Work { stack: stack.clone(), dry_run: dry_run.then(|| event.clone()) };
            EventPart { work, entries, event_id, actor, overrides_freeze: *overrides_freeze }
                .encode()
        });
        let staged = accepted.stacks.iter().filter(|_| rollout.is_some());
        let staged: BTreeMap<_, _> =
            staged.map(|(stack, entries)| (stack.to_string(), to_json(entries))).collect();
        let args = json!({
            "event": event,
            "receipt": self.receipt(event, &accepted.accepted(), origin),
            "resources": resources.collect::<Vec<_>>(),
            "parts": parts.collect::<Vec<_>>(),
            "rollout": rollout.as_ref().map(to_json),
            "staged": staged,
            "durable": accepted.durable,
            "settle": {"quiet": millis(settle.quiet), "limit": millis(settle.limit)},
            "audit": encode_each(&accepted.audit),
        });
        self.invoke(&script::ADMIT, args).await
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
