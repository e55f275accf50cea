//! A rollout as it is stored, and its steps.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{
    AccountName, AuditEntry, Digest, EventKey, Moment, ResourceKey, RolloutId, StackRef,
};

use crate::SyntheticResult;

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
    /// It has halted in some wave, and was resumed.
    #[serde(default)]
    pub was_resumed: bool,
    /// A person has halted it, so no resource goes ahead.
    #[serde(default)]
    pub is_stopped: bool,
    /// How many accounts may fail.
    #[serde(default)]
    pub tolerance: usize,
    /// The accounts that have failed in earlier waves.
    #[serde(default)]
    pub tolerated: BTreeSet<AccountName>,
    /// The resources that have gone on to later waves while others fail or wait.
    #[serde(default)]
    pub ahead: BTreeMap<String, Ahead>,
    /// The stacks of later waves that have got all of their resources that way.
    #[serde(default)]
    pub started_early: BTreeSet<StackRef>,
    /// How many times stacks have got only some of them.
    #[serde(default)]
    pub parts: usize,
    /// The resources whose later stacks have been told to wait, since the state last changed.
    #[serde(default)]
    pub told: BTreeSet<String>,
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

/// How far a resource has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ahead {
    pub wave: usize,
    /// The event that gets the results of the wave's stacks that have other resources to come.
    pub event: EventKey,
}

/// Which of an event's resources go where. Each is named as [`ResourceKey::in_any_account`] names it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Each set of resources, with the stacks that get exactly those.
    pub stacks: Vec<(BTreeSet<String>, Vec<StackRef>)>,
    /// The resources of the event that each one depends on.
    pub needs: BTreeMap<String, BTreeSet<String>>,
}

/// One step of a rollout.
#[derive(Debug, Default, PartialEq)]
pub struct Transition {
    /// The rollout afterwards. `None` ends it.
    pub next: Option<Rollout>,
    /// The stacks that get their part of the event.
    pub start: Vec<StackRef>,
    /// The stacks that get only some of their resources, under the rollout's next [`Rollout::part`].
    pub start_some: BTreeMap<StackRef, BTreeSet<String>>,
    /// Stacks that have had their final result, and are to be run again.
    pub retry: Vec<StackRef>,
    /// The result for the stacks that the rollout has not reached.
    pub result: Option<SyntheticResult>,
    /// Only these of them get it.
    pub told: Option<BTreeSet<StackRef>>,
    pub audit: Option<AuditEntry>,
}

impl Rollout {
    /// A rollout that starts with its first wave.
    pub fn new(
        (id, event_id): (&EventKey, &str),
        stamps: BTreeMap<ResourceKey, u64>,
        waves: Vec<Vec<StackRef>>,
    ) -> Self {
        Self {
            id: id.clone(),
            event_id: event_id.to_owned(),
            actor: String::new(),
            overrides_freeze: false,
            stamps,
            waves,
            wave: 0,
            state: RolloutState::Running,
            skipped: BTreeSet::new(),
            was_resumed: false,
            is_stopped: false,
            tolerance: 0,
            tolerated: BTreeSet::new(),
            ahead: BTreeMap::new(),
            started_early: BTreeSet::new(),
            parts: 0,
            told: BTreeSet::new(),
        }
    }

    pub fn current(&self) -> &[StackRef] {
        self.waves.get(self.wave).map_or(&[], Vec::as_slice)
    }

    pub fn reached(&self) -> impl Iterator<Item = &StackRef> {
        self.waves.iter().take(self.wave + 1).flatten().chain(&self.started_early)
    }

    pub fn unreached(&self) -> impl Iterator<Item = &StackRef> {
        let later = self.waves.iter().skip(self.wave + 1).flatten();
        later.filter(|stack| !self.started_early.contains(stack))
    }

    /// Each of its accounts, with whether it has yet to reach a stack there.
    pub(crate) fn accounts(&self) -> BTreeMap<&AccountName, bool> {
        let mut accounts = BTreeMap::from_iter(self.reached().map(|it| (&it.account, false)));
        accounts.extend(self.unreached().map(|it| (&it.account, true)));
        accounts
    }

    /// The key and the id of an event that stands for some of this one's resources. A stack's result
    /// for the event itself has to be about all of them.
    pub fn part(&self, number: usize) -> (EventKey, String) {
        (Digest::of(&(&self.id, number)), format!("{}-part-{number}", self.event_id))
    }
}
