//! Events that reach their stacks in waves.
//!
//! A stack knows nothing of a rollout until its wave starts. So a stack that is never reached
//! keeps its old desired state, for every later run and every repair.

use std::collections::{BTreeMap, BTreeSet};

use redis::Cmd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    AuditEntry, Desired, Moment, ResourceKey, RolloutId, StackRef, Status, Verdict, to_json,
};

use crate::codec::{decode, encode_each, millis, moment};
use crate::schedule::BATCH;
use crate::waiter::EventPart;
use crate::{Error, Known, Ledger, StoredResult, SyntheticResult, keys, script};

/// A rollout exists for as long as it has a wave to start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub id: RolloutId,
    pub event_id: String,
    pub actor: String,
    pub overrides_freeze: bool,
    /// The version of each resource that it carries.
    pub stamps: BTreeMap<ResourceKey, u64>,
    pub waves: Vec<Vec<StackRef>>,
    /// The index of the last wave that was started.
    pub wave: usize,
    #[serde(flatten)]
    pub state: RolloutState,
    /// Stacks of that wave whose failure no longer halts it.
    pub skipped: BTreeSet<StackRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum RolloutState {
    Running,
    /// A stack of the wave waits for something that may take long, and later waves' results say so.
    Stalled {
        cause: String,
    },
    #[serde(rename = "resting")]
    Baking {
        until: Moment,
    },
    Halted {
        cause: String,
    },
}

/// A rollout as it was read, with the latest verdict of each stack of its wave that has one.
#[derive(Debug)]
pub struct StoredRollout {
    pub rollout: Rollout,
    pub verdicts: BTreeMap<StackRef, Verdict>,
    /// When a run last changed one of those stacks, for this event or another.
    pub changed_at: Option<Moment>,
    stored: String,
}

/// One step of a rollout.
#[derive(Debug, Default, PartialEq)]
pub struct Transition {
    /// The rollout afterwards. `None` ends it.
    pub next: Option<Rollout>,
    /// The stacks of the wave that starts.
    pub start: Vec<StackRef>,
    /// Stacks that have had their final result, and are to be run again.
    pub retry: Vec<StackRef>,
    /// The result for the stacks that the rollout has not reached.
    pub result: Option<SyntheticResult>,
    pub audit: Option<AuditEntry>,
}

impl Rollout {
    pub fn current(&self) -> &[StackRef] {
        self.waves.get(self.wave).map_or(&[], Vec::as_slice)
    }

    pub fn unreached(&self) -> impl Iterator<Item = &StackRef> {
        self.waves.iter().skip(self.wave + 1).flatten()
    }

    fn is_newest(&self, key: &ResourceKey, known: &Known) -> bool {
        let newest = known.resources.get(key).and_then(|it| it.version.as_ref());
        newest.map(|version| &version.stamp) == self.stamps.get(key)
    }
}

impl Ledger {
    pub async fn rollouts(&self) -> Result<Vec<StoredRollout>, Error> {
        let (all,): (Vec<String>,) =
            self.query(redis::pipe().hvals(keys::single("rollouts"))).await?;
        let mut rollouts = Vec::new();
        for stored in all {
            let rollout: Rollout = decode(&stored)?;
            let read = |stack| Cmd::hget(keys::of("event", &rollout.id), format!("answer:{stack}"));
            let reads: Vec<_> = rollout.current().iter().map(read).collect();
            let mut verdicts = BTreeMap::new();
            for (stack, answer) in rollout.current().iter().zip(self.each(reads).await?) {
                if let Some::<String>(answer) = answer {
                    verdicts.insert(stack.clone(), StoredResult::verdict_of(&answer)?);
                }
            }
            let read = |stack| Cmd::hget(keys::of("work", stack), "changed_at");
            let reads: Vec<_> = rollout.current().iter().map(read).collect();
            let changed_at = self.each::<Option<i64>>(reads).await?.into_iter().flatten().max();
            let changed_at = changed_at.map(moment).transpose()?;
            rollouts.push(StoredRollout { rollout, verdicts, changed_at, stored });
        }
        rollouts.sort_by_key(|it| it.rollout.stamps.values().next().copied());
        Ok(rollouts)
    }

    /// Whether every one of its resources has a newer version by now.
    pub async fn is_overtaken(&self, rollout: &Rollout) -> Result<bool, Error> {
        let resources: Vec<_> = rollout.stamps.keys().cloned().collect();
        for batch in resources.chunks(BATCH) {
            let known = self.look_up(batch).await?;
            if batch.iter().any(|key| rollout.is_newest(key, &known)) {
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
        let stacks = [&step.start[..], &step.retry].concat();
        let read = |stack: &StackRef| Cmd::hget(keys::of("staged", &rollout.id), stack.to_string());
        let reads: Vec<_> = stacks.iter().map(read).collect();
        let staged = self.each::<Option<String>>(reads).await?;
        let staged = staged.iter().map(|entries| decode(entries.as_deref().unwrap_or("{}")));
        let staged: Vec<Desired> = staged.collect::<Result<_, _>>()?;

        // A resource that has a newer version by now reaches these stacks through that version's own event.
        let resources: BTreeSet<_> = staged.iter().flat_map(Desired::keys).cloned().collect();
        let known = self.look_up(&Vec::from_iter(resources)).await?;
        let parts = stacks.into_iter().zip(staged).map(|(stack, mut entries)| {
            entries.retain(|key, _| rollout.is_newest(key, &known));
            let Rollout { event_id, actor, overrides_freeze, .. } = rollout;
            let (work, overrides_freeze) = (stack.into(), *overrides_freeze);
            EventPart { work, entries: &entries, event_id, actor, overrides_freeze }.encode()
        });
        let heads = known.resources.iter().map(|(key, resource)| (key, &resource.stored));
        let unreached = rollout.unreached().filter(|_| step.result.is_some());
        let halt = match (&step.next, &step.result) {
            (Some(Rollout { state: RolloutState::Halted { cause }, .. }), _) => Some(cause),
            (None, Some(SyntheticResult { verdict, .. }))
                if verdict.status == Status::Cancelled =>
            {
                Some(&verdict.message)
            }
            _ => None,
        };
        let args = json!({
            "halt": halt,
            "keep_halt": millis(self.retention().logs),
            "event": rollout.id,
            "event_id": rollout.event_id,
            "expected": before.stored,
            "heads": heads.collect::<BTreeMap<_, _>>(),
            "rollout": step.next.as_ref().map(to_json),
            "parts": parts.collect::<Vec<_>>(),
            "reopened": step.retry.len(),
            "unreached": unreached.map(StackRef::to_string).collect::<Vec<_>>(),
            "result": step.result.as_ref().map(|result| self.encode_result(result)),
            "audit": encode_each(&step.audit),
        });
        self.invoke(&script::ADVANCE_ROLLOUT, args).await
    }
}
