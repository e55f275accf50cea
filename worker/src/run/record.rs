//! What a run did, and what that means for each event's own resources.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_ledger::HeldPlan;
use tfleet_schemas::{
    Action, Address, Change, Changes, Credential, Digest, Frozen, Moment, Reason, Redactor, Report,
    ResourceKey, RunId, Status, Verdict, Version,
};
use tfleet_terraform::{Diagnostic, PlanDetail};

use super::guard::{Held, Hold, Holds, Owner, Planned};
use super::readiness::Unmet;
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
    /// Those of them that were not taken up, each with whether a run that it waits for is on its way.
    pub(crate) held_back: BTreeMap<ResourceKey, bool>,
    /// Resources that their dependants have to look at again, although no object has changed.
    pub(crate) news: BTreeSet<ResourceKey>,
    /// What a module's plan does besides changing objects.
    pub(crate) notes: Vec<String>,
    /// What was done to a module or a cluster besides changing objects.
    pub(crate) feat: Option<String>,
    /// The version of a module or a cluster that the run is about, if a newer one was declined.
    pub(crate) in_force: Option<Version>,
    pub(crate) redactor: Redactor,
    /// Resources whose objects have left the state and stayed in AWS.
    pub(crate) forgotten: BTreeSet<ResourceKey>,
    /// Everything that was to change, held or not.
    pub(crate) planned: Planned,
    /// Present once the guard has judged the plan.
    pub(crate) holds: Option<Holds>,
    /// What the policy said of each resource that it did not allow.
    pub(crate) vetoes: BTreeMap<Owner, String>,
    /// The freeze that was in force.
    pub(crate) freeze: Option<Frozen>,
    /// Deletions that an expiry has approved.
    pub(crate) expired: BTreeSet<Address>,
    /// The digest of each planned change, if any is held.
    pub(crate) digests: BTreeMap<Address, Digest>,
    pub(crate) detail: PlanDetail,
    pub(crate) done: BTreeSet<Change>,
    /// The objects that the run compared with AWS, or `None` if that is all of the stack.
    pub(crate) examined: Option<BTreeSet<Address>>,
    /// Resources that an event deletes, and that the stack has never had.
    pub(crate) never_managed: BTreeSet<ResourceKey>,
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
            held_back: BTreeMap::new(),
            news: BTreeSet::new(),
            notes: Vec::new(),
            feat: None,
            in_force: None,
            redactor: Redactor::default(),
            forgotten: BTreeSet::new(),
            planned: BTreeMap::new(),
            holds: None,
            vetoes: BTreeMap::new(),
            freeze: None,
            expired: BTreeSet::new(),
            digests: BTreeMap::new(),
            detail: PlanDetail::default(),
            done: BTreeSet::new(),
            examined: Some(BTreeSet::new()),
            never_managed: BTreeSet::new(),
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
        let held = || own().filter_map(|(_, change, held)| Some((change, held?)));
        if let Some((_, first)) = held().min_by_key(|(_, held)| held.hold) {
            let alike =
                held().filter(|(_, held)| held.hold == first.hold).map(|(change, _)| change);
            return self.held_verdict(first, alike.collect(), going().collect());
        }
        let forgets = owners.iter().flatten().any(|key| self.forgotten.contains(key));
        let changes = match Changes::from_iter(going()) {
            none if forgets && none == Changes::default() => {
                "no longer managed, and left in AWS".to_owned()
            }
            none if none == Changes::default() => {
                self.feat.clone().unwrap_or_else(|| none.to_string())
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
            None if forgets || self.feat.is_some() || going().next().is_some() => {
                Verdict::new(Status::Applied, Reason::Applied, changes)
            }
            None => Verdict::new(Status::Unchanged, Reason::NoChanges, changes),
        }
    }

    fn held_verdict(&self, held: &Held, mut changes: Vec<&Change>, made: Changes) -> Verdict {
        let (status, reason, why) = held.hold.meaning();
        changes.sort_by_key(|change| !change.action.destroys());
        let mut message = format!("{why}: {}", name_some(changes));
        match (held.hold, &self.freeze, self.vetoes.get(&held.cause)) {
            (Hold::Frozen, Some(Frozen { name, until }), _) => {
                message = format!("the freeze {name:?} lasts until {until}, and {message}");
            }
            (Hold::Vetoed | Hold::Unvetted, _, Some(said)) => message.extend(["\n", said]),
            _ => {}
        }
        if !self.dry_run && made != Changes::default() {
            message += &format!("\nthe rest was applied: {made}");
        }
        Verdict::new(status, reason, message)
    }

    /// The verdict of a check that only reports.
    pub(crate) fn finding(&self) -> Verdict {
        let (overall, drift) = (self.overall(), &self.report.drift);
        match overall.status {
            _ if !drift.is_empty() && self.halt.is_none() => {
                let repairs = name_some(drift.iter().map(|drifted| &drifted.repair));
                let message = format!("AWS has changed, and a repair would {repairs}");
                Verdict::new(Status::Drifted, Reason::DriftDetected, message)
            }
            Status::Failed => overall,
            _ if self.planned.is_empty() => {
                Verdict::new(Status::Unchanged, Reason::NoChanges, "no drift")
            }
            _ => {
                let outstanding = Changes::from_iter(self.planned.values().flatten());
                let message =
                    format!("no drift, but earlier changes are outstanding: {outstanding}");
                Verdict::new(Status::Planned, Reason::DryRun, message)
            }
        }
    }

    /// The resources that have changes still to come.
    pub(crate) fn concerned(&self) -> BTreeSet<ResourceKey> {
        let held = self.changes().filter(|(.., held)| held.is_some_and(|it| it.hold.is_proposed()));
        held.filter_map(|(owner, ..)| owner.as_ref()).chain(self.setbacks.keys()).cloned().collect()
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

    /// Leaves a resource's new version for a later run.
    pub(super) fn hold_back(&mut self, key: &ResourceKey, why: &Unmet) {
        self.held_back.insert(key.clone(), matches!(why, Unmet::Underway(_)));
        self.set_back(key, why.verdict());
    }

    /// Whether all that some resources wait for will come with no one's help.
    pub(crate) fn is_underway(&self, resources: &BTreeSet<ResourceKey>) -> bool {
        let mut set_back = resources.iter().filter(|key| self.setbacks.contains_key(key));
        set_back.all(|key| self.held_back.get(key) == Some(&true))
    }

    /// Some changes as text.
    pub(super) fn describe(&self, changes: &[Change]) -> String {
        let notes: String = self.notes.iter().map(|note| format!("• {note}\n")).collect();
        notes + &self.detail.describe(changes)
    }

    /// The changes that await approval: those that `concerns` picks, and those that
    /// they wait for or that wait for them.
    pub(crate) fn held_plan(
        &self,
        concerns: impl Fn(&Owner, &Change) -> bool,
        stamp: impl Fn(&ResourceKey) -> u64,
    ) -> HeldPlan {
        let held = self.changes().filter_map(|(owner, change, held)| Some((owner, change, held?)));
        let open: Vec<_> = held.filter(|(.., held)| held.hold.can_be_approved()).collect();
        let own = open.iter().filter(|(owner, change, _)| concerns(owner, change));
        let causes: BTreeSet<_> = own.map(|(.., held)| &held.cause).collect();

        let mut plan = HeldPlan::default();
        for (owner, change, _) in open.iter().filter(|(.., held)| causes.contains(&held.cause)) {
            let digest = self.digests.get(&change.address).cloned();
            plan.changes.extend(digest.map(|digest| (change.address.clone(), digest)));
            plan.resources.extend(owner.iter().map(|key| (key.clone(), stamp(key))));
            plan.listing.push((*change).clone());
        }
        plan.diff = self.describe(&plan.listing);
        plan
    }

    /// Each planned change, with its owner and what holds it.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (&Owner, &Change, Option<&Held>)> {
        self.planned.keys().flat_map(|owner| self.changes_of(owner))
    }

    fn changes_of<'a>(
        &'a self,
        owner: &'a Owner,
    ) -> impl Iterator<Item = (&'a Owner, &'a Change, Option<&'a Held>)> {
        let changes = self.planned.get(owner).into_iter().flatten();
        changes.map(move |it| (owner, it, self.holds.as_ref().and_then(|all| all.get(&it.address))))
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = (&Change, Hold)> {
        self.changes().filter_map(|(_, change, held)| Some((change, held?.hold)))
    }

    /// Adds the time since `started` to a step's total.
    pub(super) fn time(&mut self, step: &str, started: Instant) {
        tfleet_telemetry::step(step, started);
        *self.report.timings.entry(step.to_owned()).or_default() += millis_since(started);
    }

    pub(super) fn close(&mut self, started: Instant) {
        let held = self.held().filter(|(_, hold)| hold.is_proposed());
        let held: BTreeSet<_> = held.map(|(change, _)| change.clone()).collect();
        let dry = self.planned.values().flatten().filter(|_| self.dry_run);
        let listed: BTreeSet<_> = self.done.iter().chain(&held).chain(dry).cloned().collect();
        self.report.changes = listed.iter().collect();
        self.report.resources = listed.into_iter().collect();
        self.report.held = held.into_iter().collect();
        self.report.duration_ms = millis_since(started);

        // AWS and the stores answer tfleet's own calls too, and may quote what they refuse.
        let failure =
            if let Some(Halt::Failed(it)) = &mut self.halt { Some(&mut it.message) } else { None };
        for message in self.setbacks.values_mut().map(|it| &mut it.message).chain(failure) {
            *message = self.redactor.redact(message);
        }
    }
}

/// Lower is graver.
fn gravity(verdict: &Verdict) -> Option<usize> {
    [Status::Failed, Status::Blocked, Status::Waiting]
        .iter()
        .position(|status| *status == verdict.status)
}

fn name_some<'a>(changes: impl IntoIterator<Item = &'a Change>) -> String {
    let mut names: Vec<_> =
        changes.into_iter().map(|change| format!("{} {}", change.action, change.address)).collect();
    if names.len() > ADDRESSES_NAMED {
        let more = names.split_off(ADDRESSES_NAMED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

fn millis_since(started: Instant) -> u64 {
    started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
