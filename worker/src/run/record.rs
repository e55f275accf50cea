//! What a run did, and what that means for each event's own resources.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_ledger::HeldPlan;
use tfleet_schemas::{
    Address, Change, Changes, Digest, Reason, Report, ResourceKey, RunId, Status, Verdict,
};
use tfleet_terraform::Diagnostic;

use super::guard::{Hold, Owner};
use crate::Failure;
use crate::halt::Halt;

const ADDRESSES_NAMED: usize = 10;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) report: Report,
    pub(crate) halt: Option<Halt>,
    pub(crate) dry_run: bool,
    /// Resources of which the manifest knew a newer version.
    pub(crate) outdated: BTreeSet<ResourceKey>,
    /// Everything that was to change, held or not.
    pub(crate) planned: BTreeMap<Owner, Vec<Change>>,
    /// Present once the guard has judged the plan.
    pub(crate) holds: Option<BTreeMap<Owner, Hold>>,
    /// The digest of each planned change, if any is held.
    pub(crate) digests: BTreeMap<Address, Digest>,
    pub(crate) done: BTreeSet<Change>,
    /// Present if the apply failed but its state is saved, so that `done` can be relied on.
    pub(crate) errors: Option<Vec<Diagnostic>>,
    /// The manifest and the state as the run left them.
    pub(crate) manifest: Option<Manifest>,
    pub(crate) edition: Option<Digest>,
}

impl Record {
    pub(crate) fn new(run: RunId, dry_run: bool) -> Self {
        let (outdated, planned, digests, done) = Default::default();
        let (halt, holds, errors, manifest, edition) = Default::default();
        Self {
            report: Report::new(run),
            halt,
            dry_run,
            outdated,
            planned,
            holds,
            digests,
            done,
            errors,
            manifest,
            edition,
        }
    }

    /// The verdict on the resources that `concerns` picks.
    pub(crate) fn verdict(&self, concerns: impl Fn(&Owner) -> bool) -> Verdict {
        let own = || self.planned.iter().filter(|(owner, _)| concerns(owner));
        let going = || {
            own().filter(|(owner, _)| self.hold(owner).is_none()).flat_map(|(_, changes)| changes)
        };

        if let Some(halt) = &self.halt {
            let Some(errors) = &self.errors else { return halt.verdict() };
            let undone: BTreeSet<_> = going()
                .filter(|change| !self.done.contains(change))
                .map(|change| &change.address)
                .collect();
            let is_own = |error: &&Diagnostic| {
                error.address.as_ref().is_some_and(|address| undone.contains(address))
            };
            if matches!(halt, Halt::Failed(_)) && errors.iter().any(|error| is_own(&error)) {
                return Halt::from(Failure::of_errors(errors.iter().filter(is_own))).verdict();
            } else if !undone.is_empty() {
                return halt.verdict();
            }
        }

        let changes = Changes::from_iter(going());
        if self.dry_run {
            return Verdict::new(Status::Planned, Reason::DryRun, changes.to_string());
        }
        match own().filter_map(|(owner, _)| self.hold(owner)).min() {
            Some(hold) => {
                let held = own()
                    .filter(|(owner, _)| self.hold(owner) == Some(hold))
                    .flat_map(|(_, changes)| changes);
                held_verdict(hold, &name_some(held.filter(|change| change.action.destroys())))
            }
            None if going().next().is_some() => {
                Verdict::new(Status::Applied, Reason::Applied, changes.to_string())
            }
            None => Verdict::new(Status::Unchanged, Reason::NoChanges, changes.to_string()),
        }
    }

    /// The verdict on the whole stack.
    pub(crate) fn overall(&self) -> Verdict {
        self.halt.as_ref().map_or_else(|| self.verdict(|_| true), Halt::verdict)
    }

    /// The changes that await approval, of the resources that `concerns` picks.
    pub(crate) fn held_plan(
        &self,
        concerns: impl Fn(&Owner) -> bool,
        stamp: impl Fn(&ResourceKey) -> u64,
    ) -> HeldPlan {
        let mut plan = HeldPlan::default();
        for (owner, changes) in self.planned.iter().filter(|(owner, _)| concerns(owner)) {
            if let Some(Hold::Unapproved | Hold::Doubtful) = self.hold(owner) {
                let digests =
                    changes.iter().filter_map(|change| self.digests.get_key_value(&change.address));
                plan.changes
                    .extend(digests.map(|(address, digest)| (address.clone(), digest.clone())));
                plan.resources.extend(owner.iter().map(|key| (key.clone(), stamp(key))));
            }
        }
        plan
    }

    pub(super) fn hold(&self, owner: &Owner) -> Option<Hold> {
        self.holds.as_ref()?.get(owner).copied()
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &Change> {
        self.planned
            .iter()
            .filter(|(owner, _)| self.hold(owner).is_some())
            .flat_map(|(_, changes)| changes)
    }

    /// Adds the time since `started` to a step's total.
    pub(super) fn time(&mut self, step: &str, started: Instant) {
        *self.report.timings.entry(step.to_owned()).or_default() += millis_since(started);
    }

    pub(super) fn close(&mut self, started: Instant) {
        let held: BTreeSet<_> = self.held().cloned().collect();
        let dry = self.planned.values().flatten().filter(|_| self.dry_run);
        let listed: BTreeSet<_> = self.done.iter().chain(&held).chain(dry).cloned().collect();
        self.report.changes = listed.iter().collect();
        self.report.resources = listed.into_iter().collect();
        self.report.held = held.into_iter().collect();
        self.report.duration_ms = millis_since(started);
    }
}

fn held_verdict(hold: Hold, deletions: &str) -> Verdict {
    let (status, reason, why) = match hold {
        Hold::Denied => (Status::Blocked, Reason::DeletionDenied, "the account denies deletions"),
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
