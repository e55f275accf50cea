//! Events that reach their stacks in waves.
//!
//! A stack knows nothing of a rollout until its wave starts. So a stack that is never reached
//! keeps its old desired state, for every later run and every repair.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redis::Cmd;
use serde_json::json;
use tfleet_schemas::{
    Accepted, AuditEntry, Desired, EventKey, Moment, Reason, ResourceKey, RolloutId, Scope,
    StackRef, Status, Verdict, to_json,
};

use crate::codec::{decode, encode_each, millis, moment, parse};
use crate::delivery::Delivery;
use crate::schedule::BATCH;
use crate::{
    Contents, Error, EventOrigin, Ledger, PlanState, PlanTransition, Rollout, RolloutState,
    StoredResult, SyntheticResult, Transition, keys, script,
};

const STACKS_AT_ONCE: usize = 100;
/// The field of `staged:<event>` that has the rollout's [`Contents`].
pub(crate) const CONTENTS: &str = "contents";

/// A rollout as it was read, with the results that decide its next step.
#[derive(Debug)]
pub struct StoredRollout {
    pub rollout: Rollout,
    /// Present if the event has several resources, so that some may be able to go ahead of others.
    pub contents: Option<Contents>,
    /// The latest verdict of each stack of the wave that has one.
    pub verdicts: BTreeMap<StackRef, Verdict>,
    /// The same for the waves in [`Rollout::ahead`], by the event that gets their results.
    pub verdicts_ahead: BTreeMap<EventKey, BTreeMap<StackRef, Verdict>>,
    /// When a run last changed a stack of each of those waves, for this event or another.
    pub changed_at: BTreeMap<usize, Moment>,
    stored: String,
}

/// A rollout that one dispatcher is to look at.
#[derive(Debug)]
pub struct DueRollout {
    pub id: RolloutId,
    taken_until: u64,
}

impl Ledger {
    /// The oldest first.
    pub async fn rollouts(&self) -> Result<Vec<Rollout>, Error> {
        let (all,): (Vec<String>,) =
            self.query(redis::pipe().hvals(keys::single("rollouts"))).await?;
        let mut rollouts = all.iter().map(|it| decode(it)).collect::<Result<Vec<Rollout>, _>>()?;
        rollouts.sort_by_key(|it| it.stamps.values().next().copied());
        Ok(rollouts)
    }

    /// The rollouts that may reach further stacks of the scope's account with nobody's help.
    pub async fn moving_rollouts(&self, scope: &Scope) -> Result<Vec<RolloutId>, Error> {
        let indexed = keys::single("indexed_rollouts");
        let own = scope.account().map_or_else(|| indexed.clone(), |it| keys::of("rollouts_of", it));
        let mut read = redis::pipe();
        read.atomic().hkeys(keys::single("rollouts")).smembers(keys::single("still_rollouts"));
        read.smembers(indexed).smembers(own);
        type Ids = BTreeSet<String>;
        let (all, still, indexed, own): (Ids, Ids, Ids, Ids) = self.query(&read).await?;
        let moving =
            all.difference(&still).filter(|id| own.contains(*id) || !indexed.contains(*id));
        moving.map(|id| parse(id)).collect()
    }

    /// The rollouts in which something has happened or whose time has come, or with `all` every one.
    /// Each is due again after `patience`, unless it is advanced or put to rest.
    pub async fn due_rollouts(
        &self,
        all: bool,
        patience: Duration,
    ) -> Result<Vec<DueRollout>, Error> {
        let args = json!({"all": all, "patience": millis(patience)});
        let (taken_until, ids): (u64, Vec<String>) =
            self.invoke(&script::DUE_ROLLOUTS, args).await?;
        ids.iter().map(|id| Ok(DueRollout { id: parse(id)?, taken_until })).collect()
    }

    /// Leaves a rollout alone for `delay`, or until one of its stacks has a result.
    pub async fn rest_rollout(&self, due: &DueRollout, delay: Duration) -> Result<(), Error> {
        let args =
            json!({"rollout": due.id, "taken_until": due.taken_until, "delay": millis(delay)});
        self.invoke(&script::REST_ROLLOUT, args).await
    }

    pub async fn has_rollout(&self, change: &EventKey) -> Result<bool, Error> {
        let (has,) =
            self.query(redis::pipe().hexists(keys::single("rollouts"), change.as_str())).await?;
        Ok(has)
    }

    pub async fn rollout(&self, id: &RolloutId) -> Result<Option<StoredRollout>, Error> {
        let mut read = redis::pipe();
        read.atomic()
            .hget(keys::single("rollouts"), id.as_str())
            .hget(keys::of("staged", id), CONTENTS);
        let (stored, contents): (Option<String>, Option<String>) = self.query(&read).await?;
        let Some(stored) = stored else { return Ok(None) };
        let rollout: Rollout = decode(&stored)?;

        let ahead = rollout.ahead.values().flat_map(|it| [(it.wave, &it.event), (it.wave, id)]);
        let ahead = BTreeSet::from_iter(ahead);
        let mut verdicts_ahead = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (wave, event) in &ahead {
            let verdicts = self.verdicts(event, &rollout.waves[*wave]).await?;
            verdicts_ahead.entry((*event).clone()).or_default().extend(verdicts);
        }
        let mut changed_at = BTreeMap::new();
        for wave in BTreeSet::from_iter(ahead.iter().map(|(wave, _)| *wave).chain([rollout.wave])) {
            let read = |stack| Cmd::hget(keys::of("work", stack), "changed_at");
            let times =
                self.each::<Option<i64>>(Vec::from_iter(rollout.waves[wave].iter().map(read)));
            if let Some(last) = times.await?.into_iter().flatten().max() {
                changed_at.insert(wave, moment(last)?);
            }
        }
        Ok(Some(StoredRollout {
            contents: contents.as_deref().map(decode).transpose()?,
            verdicts: self.verdicts(id, rollout.current()).await?,
            rollout,
            verdicts_ahead,
            changed_at,
            stored,
        }))
    }

    /// Whether every one of its resources has a newer version by now.
    pub async fn is_overtaken(&self, rollout: &Rollout) -> Result<bool, Error> {
        let resources = Vec::from_iter(rollout.stamps.keys());
        // Nearly always, the first is enough to tell.
        let (first, rest) = resources.split_at(resources.len().min(1));
        for batch in [first].into_iter().chain(rest.chunks(BATCH)) {
            let heads = self.heads(batch.iter().copied().collect()).await?;
            if heads.iter().any(|(key, (_, stamp))| stamp.as_ref() == rollout.stamps.get(key)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives `false`, having done nothing, if someone else has moved the rollout meanwhile.
    pub async fn advance_rollout(
        &self,
        before: &StoredRollout,
        step: &Transition,
    ) -> Result<bool, Error> {
        let rollout = &before.rollout;
        let whole = |stack: &StackRef| Delivery {
            work: stack.clone().into(),
            event: rollout.id.clone(),
            event_id: rollout.event_id.clone(),
            actor: rollout.actor.clone(),
            overrides_freeze: rollout.overrides_freeze,
            only: None,
            is_resumed: true,
        };
        let (part, part_id) = rollout.part(rollout.parts + 1);
        let some = |(stack, only): (&StackRef, &BTreeSet<String>)| Delivery {
            event: part.clone(),
            event_id: part_id.clone(),
            only: Some(only.clone()),
            ..whole(stack)
        };
        let awaited = || step.start.iter().chain(&step.retry);
        let deliveries = awaited().map(whole).chain(step.start_some.iter().map(some));
        let receipt = (!step.start_some.is_empty()).then(|| {
            let stacks = step.start_some.keys().cloned().collect();
            let accepted = Accepted { event_id: part_id.clone(), stacks, answer: None };
            self.receipt(&part, &accepted, &EventOrigin::default())
        });
        let told = rollout.unreached().filter(|stack| {
            step.result.is_some() && step.told.as_ref().is_none_or(|told| told.contains(stack))
        });
        let halt = match (&step.next, &step.result) {
            (Some(Rollout { state: RolloutState::Halted { cause }, .. }), _) => Some(cause),
            (None, Some(SyntheticResult { verdict, .. }))
                if verdict.status == Status::Cancelled =>
            {
                Some(&verdict.message)
            }
            _ => None,
        };
        let parts = (1..=rollout.parts).map(|number| rollout.part(number).0);
        let events = Vec::from_iter(parts.chain([rollout.id.clone()]));
        let args = json!({
            "events": events,
            "keep_event": millis(self.retention().events),
            "accounts": step.next.as_ref().unwrap_or(rollout).accounts(),
            "halt": halt,
            "is_still": halt.is_some()
                && step.next.as_ref().is_some_and(|next| next.is_stopped || before.contents.is_none()),
            "event": rollout.id,
            "event_id": rollout.event_id,
            "expected": before.stored,
            "rollout": step.next.as_ref().map(to_json),
            "deliveries": BTreeMap::from_iter(deliveries.map(|it| it.encode())),
            "awaited": Vec::from_iter(awaited().map(StackRef::to_string)),
            "part": receipt,
            "reopened": step.retry.len(),
            "told": Vec::from_iter(told.map(StackRef::to_string)),
            "result": step.result.as_ref().map(|result| self.encode_result(result)),
            "audit": encode_each(&step.audit),
        });
        let has_moved = self.invoke(&script::ADVANCE_ROLLOUT, args).await?;
        self.deliver(&rollout.id).await?;
        Ok(has_moved)
    }

    /// Takes back what a halted rollout has handed to stacks, and they have not applied: its events
    /// that wait there get `result`, their plans are rejected, and no later run applies their versions.
    pub async fn withdraw(
        &self,
        rollout: &Rollout,
        result: &SyntheticResult,
        audit: &AuditEntry,
    ) -> Result<(), Error> {
        self.deliver(&rollout.id).await?;
        let mut reached = vec![(rollout.id.clone(), Vec::from_iter(rollout.reached().cloned()))];
        for (part, _) in (1..=rollout.parts).map(|number| rollout.part(number)) {
            let stacks = self.accepted(&part).await?.map(|it| it.stacks);
            reached.push((part, stacks.unwrap_or_default()));
        }
        for (event, stacks) in &reached {
            let verdicts = self.verdicts(event, stacks).await?;
            // A stack that is set aside keeps its versions for when its account is back.
            let is_over = |it: &Verdict| it.is_done() && it.reason != Reason::AccountSetAside;
            let open = stacks.iter().filter(|it| !verdicts.get(it).is_some_and(is_over));
            for batch in Vec::from_iter(open).chunks(STACKS_AT_ONCE) {
                let versions = |(stack, entries): (&&StackRef, Desired)| {
                    let is_open = |key: &_| verdicts.get(stack).is_none_or(|it| it.is_about(key));
                    let open = entries.into_iter().filter(|(key, _)| is_open(key));
                    let stamps = open.map(|(key, entry)| (key, entry.version.stamp.to_string()));
                    (stack.to_string(), BTreeMap::from_iter(stamps))
                };
                let staged = self.staged(&rollout.id, batch).await?;
                let versions = BTreeMap::from_iter(batch.iter().zip(staged).map(versions));
                self.withdraw_versions(event, versions, result, audit).await?;
            }
        }
        Ok(())
    }

    /// The same for any change, in those of `stacks` where it still waits. Gives those.
    pub async fn withdraw_change(
        &self,
        change: &EventKey,
        stacks: &[StackRef],
        result: &SyntheticResult,
        audit: &AuditEntry,
    ) -> Result<Vec<StackRef>, Error> {
        self.deliver(change).await?;
        let mut withdrawn = Vec::new();
        for batch in stacks.chunks(STACKS_AT_ONCE) {
            let all = BTreeMap::from_iter(batch.iter().map(|it| (it.to_string(), BTreeMap::new())));
            withdrawn.extend(self.withdraw_versions(change, all, result, audit).await?);
        }
        Ok(withdrawn)
    }

    async fn withdraw_versions(
        &self,
        event: &EventKey,
        stamps: BTreeMap<String, BTreeMap<ResourceKey, String>>,
        result: &SyntheticResult,
        audit: &AuditEntry,
    ) -> Result<Vec<StackRef>, Error> {
        let args = json!({
            "event": event,
            "stacks": stamps,
            "result": self.encode_result(result),
            "rejection": PlanTransition::by(PlanState::Rejected, audit).encode(),
            "plan_end": to_json(&PlanTransition::by(PlanState::Cancelled, audit)),
        });
        let withdrawn: Vec<String> = self.invoke(&script::WITHDRAW, args).await?;
        withdrawn.iter().map(|stack| parse(stack)).collect()
    }

    /// An event's latest verdict from each of these stacks that has given one.
    async fn verdicts(
        &self,
        event: &EventKey,
        stacks: &[StackRef],
    ) -> Result<BTreeMap<StackRef, Verdict>, Error> {
        let read = |stack| Cmd::hget(keys::of("event", event), format!("answer:{stack}"));
        let answers = self.each::<Option<String>>(Vec::from_iter(stacks.iter().map(read))).await?;
        let answered = stacks.iter().zip(answers).filter_map(|(stack, it)| Some((stack, it?)));
        answered.map(|(stack, it)| Ok((stack.clone(), StoredResult::verdict_of(&it)?))).collect()
    }
}
