//! How far each of a set's resources has come. No I/O and no clock.

use std::collections::BTreeSet;

use tfleet_ledger::{Known, LastSent, Set, Unapplied};
use tfleet_schemas::{EventKey, ResourceKey, StackRef, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Applied,
    /// A stack has yet to run it: it is queued, paused or frozen, or waits for a dependency.
    Waiting,
    /// It is in a rollout, or was rejected, cancelled or abandoned. Sending it would override that.
    Withheld,
    /// It has failed, is blocked or awaits approval, or a stack lacks it and is not going to get it.
    Due,
}

/// A set, and what the ledger has of its resources.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress<'a> {
    pub(super) set: &'a Set,
    pub(super) known: &'a Known,
    pub(super) unapplied: &'a Unapplied,
}

impl<'a> Progress<'a> {
    pub(super) fn version(&self, key: &ResourceKey) -> Option<&'a Version> {
        self.known.resources.get(key)?.version.as_ref()
    }

    pub(super) fn stacks(&self, key: &ResourceKey) -> &'a BTreeSet<StackRef> {
        static NONE: BTreeSet<StackRef> = BTreeSet::new();
        self.known.resources.get(key).map_or(&NONE, |it| &it.stacks)
    }

    /// What the set has last sent, unless someone has sent the resource since.
    pub(super) fn last_sent(&self, key: &ResourceKey) -> Option<&'a LastSent> {
        let last = self.set.sent.get(key)?;
        let is_own = |event: &str| last.change.as_str().starts_with(event);
        let is_newest = |it: &Version| it.stamp <= last.at || it.event().is_some_and(is_own);
        self.version(key).is_none_or(is_newest).then_some(last)
    }

    /// `is_stored` is whether the ledger has the version that the set wants.
    pub(super) fn state(&self, key: &ResourceKey, is_stored: bool) -> State {
        let (unapplied, last) = (self.unapplied, self.last_sent(key));
        let is_blocked = self.set.last_sent.contains(key)
            && self.stacks(key).iter().any(|it| unapplied.blocked.contains(it));
        let is_due = !is_stored
            || is_blocked
            || unapplied.behind.contains(key)
            || unapplied.resources.contains(key);

        let since = last.map_or(0, |it| it.at);
        let rollout = self.known.resources.get(key).and_then(|it| it.rollout.as_ref());
        let is_unfinished =
            |it: &EventKey| unapplied.underway.contains(it) || unapplied.halted.contains(it);
        if unapplied.stopped.get(key).is_some_and(|stamp| *stamp >= since) {
            State::Withheld
        } else if !is_due && !unapplied.pending.contains(key) {
            State::Applied
        } else if rollout.into_iter().chain(last.map(|it| &it.change)).any(is_unfinished) {
            State::Withheld
        } else if is_due {
            State::Due
        } else {
            State::Waiting
        }
    }

    /// How many of the set's resources are not applied everywhere, when there is no list to compare.
    pub(super) fn outstanding(&self) -> usize {
        let ids = self.set.members.iter().chain(self.set.removed.iter().map(|it| &it.id));
        let state = |key: ResourceKey| {
            let stamp = self.version(&key).map_or(0, |it| it.stamp);
            self.state(&key, self.last_sent(&key).is_none_or(|it| stamp >= it.at))
        };
        ids.map(|it| state(it.key())).filter(|it| *it != State::Applied).count()
    }
}
