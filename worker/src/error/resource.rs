//! Errors that concern one resource, and stop no other.

use std::collections::BTreeMap;

use tfleet_schemas::{Reason, ResourceKey, Status, Verdict};

use super::failure::Failure;

/// Why a resource's new version cannot be accepted yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Unmet {
    /// A run that will settle the dependency is on its way, so the sender is told nothing yet.
    Underway(String),
    Waiting(Reason, String),
    Failed(Failure),
}

/// The resources that a run leaves out, in whole or in part, each with its verdict.
#[derive(Debug, Clone, Default)]
pub(crate) struct ResourceErrors {
    verdicts: BTreeMap<ResourceKey, Verdict>,
    /// Those whose new version is left for a later run.
    deferred: BTreeMap<ResourceKey, Unmet>,
}

impl Unmet {
    pub(crate) fn verdict(&self) -> Verdict {
        match self {
            Self::Underway(why) => Verdict::new(Status::Waiting, Reason::MissingDependency, why),
            Self::Waiting(reason, why) => Verdict::new(Status::Waiting, *reason, why),
            Self::Failed(failure) => failure.verdict(),
        }
    }
}

impl ResourceErrors {
    /// Of several errors of one resource, the first of the most severe counts.
    pub(crate) fn add(&mut self, key: &ResourceKey, verdict: Verdict) {
        if self.verdicts.get(key).is_none_or(|known| severity(&verdict) > severity(known)) {
            self.verdicts.insert(key.clone(), verdict);
        }
    }

    pub(crate) fn defer(&mut self, key: &ResourceKey, why: Unmet) {
        self.add(key, why.verdict());
        self.deferred.insert(key.clone(), why);
    }

    pub(crate) fn extend(&mut self, other: Self) {
        other.verdicts.into_iter().for_each(|(key, verdict)| self.add(&key, verdict));
        self.deferred.extend(other.deferred);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&ResourceKey, &Verdict)> {
        self.verdicts.iter()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &ResourceKey> {
        self.verdicts.keys()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.verdicts.is_empty()
    }

    pub(crate) fn contains(&self, key: &ResourceKey) -> bool {
        self.verdicts.contains_key(key)
    }

    pub(crate) fn messages_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.verdicts.values_mut().map(|verdict| &mut verdict.message)
    }

    pub(crate) fn worst<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a ResourceKey>,
    ) -> Option<&Verdict> {
        let verdicts = keys.into_iter().filter_map(|key| self.verdicts.get(key));
        verdicts.min_by_key(|verdict| std::cmp::Reverse(severity(verdict)))
    }

    pub(crate) fn has_failed(&self, key: &ResourceKey) -> bool {
        self.verdicts.get(key).is_some_and(|verdict| verdict.status == Status::Failed)
    }

    pub(crate) fn is_deferred(&self, key: &ResourceKey) -> bool {
        self.deferred.contains_key(key)
    }

    /// Whether all that some resources wait for will come with nobody's help.
    pub(crate) fn is_underway<'a>(&self, keys: impl IntoIterator<Item = &'a ResourceKey>) -> bool {
        let mut waiting = keys.into_iter().filter(|key| self.verdicts.contains_key(key));
        waiting.all(|key| matches!(self.deferred.get(key), Some(Unmet::Underway(_))))
    }

    /// A failure to read a resource's inputs that another attempt may not have.
    pub(crate) fn transient(&self) -> Option<&Failure> {
        self.deferred.values().find_map(|why| match why {
            Unmet::Failed(failure) if failure.transient => Some(failure),
            _ => None,
        })
    }
}

/// The verdict on a resource that needs `what`.
pub(crate) fn waiting_for(what: &str) -> Verdict {
    let message = format!("it needs {what}, which does not exist yet");
    Verdict::new(Status::Waiting, Reason::MissingDependency, message)
}

fn severity(verdict: &Verdict) -> Option<usize> {
    [Status::Waiting, Status::Blocked, Status::Failed].iter().position(|it| *it == verdict.status)
}
