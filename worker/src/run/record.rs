//! What a run did, and what that means for each event's own resources.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_ledger::HeldPlan;
use tfleet_schemas::{
    Action, Address, Change, Changes, Credential, Digest, Moment, Reason, Report, ResourceKey,
    RunId, Status, Verdict,
};
use tfleet_terraform::Diagnostic;

use super::guard::{Hold, Owner};
use crate::Failure;
use crate::halt::Halt;

const ADDRESSES_NAMED: usize = 10;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) report: Report,
    /// The one time by which the whole run judges what has expired.
    pub(crate) began: Moment,
    pub(crate) halt: Option<Halt>,
    pub(crate) dry_run: bool,
    /// Resources of which the manifest knew a newer version.
    pub(crate) outdated: BTreeSet<ResourceKey>,
    /// Resources that were left out of the plan, in whole or in part, and why.
    pub(crate) setbacks: BTreeMap<ResourceKey, Verdict>,
    /// Resources whose objects have left the state and stayed in AWS.
    pub(crate) forgotten: BTreeSet<ResourceKey>,
    /// Everything that was to change, held or not.
    pub(crate) planned: BTreeMap<Owner, Vec<Change>>,
    /// Present once the guard has judged the plan.
    pub(crate) holds: Option<BTreeMap<Owner, Hold>>,
    /// Deletions that an expiry has approved, which go ahead even if their owner is held.
    pub(crate) expired: BTreeSet<Address>,
    /// The digest of each planned change, if any is held.
    pub(crate) digests: BTreeMap<Address, Digest>,
    pub(crate) done: BTreeSet<Change>,
    /// Present if the apply failed but its state is saved, so that `done` can be relied on.
    pub(crate) errors: Option<Vec<Diagnostic>>,
    pub(crate) credentials: BTreeMap<ResourceKey, Vec<Credential>>,
    /// The manifest and the state as the run left them.
    pub(crate) manifest: Option<Manifest>,
    pub(crate) edition: Option<Digest>,
}

impl Record {
    pub(crate) fn new(run: RunId, dry_run: bool) -> Self {
        Self {
            report: Report::new(run),
            began: crate::now(),
            halt: None,
            dry_run,
            outdated: BTreeSet::new(),
            setbacks: BTreeMap::new(),
            forgotten: BTreeSet::new(),
            planned: BTreeMap::new(),
            holds: None,
            expired: BTreeSet::new(),
            digests: BTreeMap::new(),
            done: BTreeSet::new(),
            errors: None,
            credentials: BTreeMap::new(),
            manifest: None,
            edition: None,
        }
    }

    /// The verdict on some resources: the gravest of what befell them.
    pub(crate) fn verdict_on(&self, resources: &BTreeSet<&ResourceKey>) -> Verdict {
        self.verdict(&resources.iter().map(|key| Some((*key).clone())).collect())
    }

    fn verdict(&self, owners: &BTreeSet<Owner>) -> Verdict {
        let own = || owners.iter().flat_map(|owner| self.changes_of(owner));
        let going = || own().filter(|(.., hold)| hold.is_none()).map(|(_, change, _)| change);
        let setbacks = owners.iter().flatten().filter_map(|key| self.setbacks.get(key));
        let setback = setbacks.cloned().min_by_key(gravity);

        if let Some(failed) =
            self.failure(going()).or(setback.clone().filter(|it| it.status == Status::Failed))
        {
            return failed;
        }
        if let Some(hold) = own().filter_map(|(.., hold)| hold).min() {
            let cause = |change: &&Change| {
                change.action.destroys()
                    || (hold == Hold::Sweeping && change.action == Action::Update)
            };
            let held = own().filter(|(.., own)| *own == Some(hold)).map(|(_, change, _)| change);
            return held_verdict(hold, &name_some(held.filter(cause)));
        }
        let forgets = owners.iter().flatten().any(|key| self.forgotten.contains(key));
        let changes = match Changes::from_iter(going()) {
            none if forgets && none == Changes::default() => {
                "no longer managed, and left in AWS".to_owned()
            }
            changes => changes.to_string(),
        };
        match setback {
            // Nothing of a dry run is kept, so there is nothing for it to wait with.
            Some(waits) if self.dry_run && waits.status == Status::Waiting => Verdict::new(
                Status::Planned,
                Reason::DryRun,
                format!("{changes}; {}", waits.message),
            ),
            Some(setback) => setback,
            None if self.dry_run => Verdict::new(Status::Planned, Reason::DryRun, changes),
            None if forgets || going().next().is_some() => {
                Verdict::new(Status::Applied, Reason::Applied, changes)
            }
            None => Verdict::new(Status::Unchanged, Reason::NoChanges, changes),
        }
    }

    /// The verdict on the whole stack.
    pub(crate) fn overall(&self) -> Verdict {
        let unplanned = self.setbacks.keys().chain(&self.forgotten).cloned().map(Some);
        let everyone = self.planned.keys().cloned().chain(unplanned).collect();
        self.halt.as_ref().map_or_else(|| self.verdict(&everyone), Halt::verdict)
    }

    /// Whether it failed before it could be planned in full.
    pub(crate) fn has_failed(&self, resource: &ResourceKey) -> bool {
        self.setbacks.get(resource).is_some_and(|verdict| verdict.status == Status::Failed)
    }

    pub(crate) fn credentials_of<'a>(
        &self,
        resources: impl IntoIterator<Item = &'a ResourceKey>,
    ) -> Vec<Credential> {
        resources
            .into_iter()
            .filter_map(|key| self.credentials.get(key))
            .flatten()
            .cloned()
            .collect()
    }

    /// What the run's halt means for some changes: nothing, if they were all made.
    fn failure<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Option<Verdict> {
        let halt = self.halt.as_ref()?;
        let Some(errors) = &self.errors else { return Some(halt.verdict()) };
        let undone: BTreeSet<_> = changes
            .filter(|change| !self.done.contains(change))
            .map(|change| &change.address)
            .collect();
        let is_own = |error: &&Diagnostic| {
            error.address.as_ref().is_some_and(|address| undone.contains(address))
        };
        if matches!(halt, Halt::Failed(_)) && errors.iter().any(|error| is_own(&error)) {
            return Some(Halt::from(Failure::of_errors(errors.iter().filter(is_own))).verdict());
        }
        (!undone.is_empty()).then(|| halt.verdict())
    }

    /// What was planned as a creation stays one, although it came about in a way that ends in an import.
    pub(super) fn note_done(&mut self, changes: Vec<Change>) {
        let planned =
            self.planned.values().flatten().filter(|change| change.action == Action::Create);
        let creations: BTreeSet<_> = planned.map(|change| &change.address).collect();
        for Change { address, action } in changes {
            let action = if creations.contains(&address) { Action::Create } else { action };
            self.done.insert(Change { address, action });
        }
    }

    /// Of several setbacks for one resource, the first of the gravest counts.
    pub(super) fn set_back(&mut self, key: &ResourceKey, verdict: Verdict) {
        if self.setbacks.get(key).is_none_or(|known| gravity(&verdict) < gravity(known)) {
            self.setbacks.insert(key.clone(), verdict);
        }
    }

    /// The changes that await approval, of the resources that `concerns` picks.
    pub(crate) fn held_plan(
        &self,
        concerns: impl Fn(&Owner) -> bool,
        stamp: impl Fn(&ResourceKey) -> u64,
    ) -> HeldPlan {
        let mut plan = HeldPlan::default();
        for (owner, change, hold) in self.changes().filter(|(owner, ..)| concerns(owner)) {
            if hold.is_some_and(Hold::can_be_approved) {
                plan.changes.extend(
                    self.digests
                        .get(&change.address)
                        .map(|digest| (change.address.clone(), digest.clone())),
                );
                plan.resources.extend(owner.iter().map(|key| (key.clone(), stamp(key))));
            }
        }
        plan
    }

    /// Each planned change, with its owner and what holds it.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&Owner, &Change, Option<Hold>)> {
        self.planned.keys().flat_map(|owner| self.changes_of(owner))
    }

    fn changes_of<'a>(
        &'a self,
        owner: &'a Owner,
    ) -> impl Iterator<Item = (&'a Owner, &'a Change, Option<Hold>)> {
        let hold = self.holds.as_ref().and_then(|holds| holds.get(owner).copied());
        let changes = self.planned.get(owner).into_iter().flatten();
        changes.map(move |change| {
            (owner, change, hold.filter(|_| !self.expired.contains(&change.address)))
        })
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (&Change, Hold)> {
        self.changes().filter_map(|(_, change, hold)| Some((change, hold?)))
    }

    /// Adds the time since `started` to a step's total.
    pub(super) fn time(&mut self, step: &str, started: Instant) {
        *self.report.timings.entry(step.to_owned()).or_default() += millis_since(started);
    }

    pub(super) fn close(&mut self, started: Instant) {
        // A change that was rejected is no longer proposed.
        let held = self.held().filter(|(_, hold)| *hold != Hold::Withheld);
        let held: BTreeSet<_> = held.map(|(change, _)| change.clone()).collect();
        let dry = self.planned.values().flatten().filter(|_| self.dry_run);
        let listed: BTreeSet<_> = self.done.iter().chain(&held).chain(dry).cloned().collect();
        self.report.changes = listed.iter().collect();
        self.report.resources = listed.into_iter().collect();
        self.report.held = held.into_iter().collect();
        self.report.duration_ms = millis_since(started);
    }
}

/// Lower is graver.
fn gravity(verdict: &Verdict) -> Option<usize> {
    [Status::Failed, Status::Blocked, Status::Waiting]
        .iter()
        .position(|status| *status == verdict.status)
}

fn held_verdict(hold: Hold, deletions: &str) -> Verdict {
    let (status, reason, why) = match hold {
        Hold::Denied => (Status::Blocked, Reason::DeletionDenied, "the account denies deletions"),
        Hold::Sweeping => (
            Status::AwaitingApproval,
            Reason::LargeChange,
            "a change to so much of a zone needs approval",
        ),
        Hold::Unapproved => {
            (Status::AwaitingApproval, Reason::DeletionNeedsApproval, "deletions need approval")
        }
        Hold::Doubtful => (
            Status::AwaitingApproval,
            Reason::StateChangedElsewhere,
            "the state was changed outside tfleet, so deletions need approval",
        ),
        Hold::Withheld => (
            Status::Cancelled,
            Reason::PlanRejected,
            "not approved, and withheld until the resource is sent again",
        ),
    };
    Verdict::new(status, reason, format!("{why}: {deletions}"))
}

fn name_some<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let mut names: Vec<_> =
        changes.map(|change| format!("{} {}", change.action, change.address)).collect();
    if names.len() > ADDRESSES_NAMED {
        let more = names.split_off(ADDRESSES_NAMED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

fn millis_since(started: Instant) -> u64 {
    started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
