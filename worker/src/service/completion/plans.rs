//! Decides which plans a stack has after a run, and how the others have ended.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Claim, HeldPlan, PlanState, PlanTransition};
use tfleet_schemas::{AuditEntry, Digest, Entry, Moment, PlanDetails, PlanId, ResourceKey, Status};

use crate::guard::{Hold, PlannedChange};
use crate::run::RunOutcome;
use crate::service::request::shown;

pub(super) struct Plans<'a> {
    claim: &'a Claim,
    run: &'a RunOutcome,
    /// The plans that the stack has from now on.
    pub(super) kept: BTreeMap<PlanId, HeldPlan>,
}

impl<'a> Plans<'a> {
    /// Keeps the plans that the run has neither used nor planned again. With `keeps_all`, the run
    /// did not look at the changes that wait.
    pub(super) fn after(
        claim: &'a Claim,
        run: &'a RunOutcome,
        is_last_try: bool,
        keeps_all: bool,
    ) -> Self {
        let mut plans = Self { claim, run, kept: BTreeMap::new() };
        for (id, (state, plan)) in &claim.plans {
            let keep = match state {
                _ if run.is_dry_run || keeps_all => true,
                PlanState::Pending => {
                    let has_failed = plan.resources.keys().any(|key| run.errors.has_failed(key));
                    !run.is_judged || run.error.is_some() || has_failed
                }
                PlanState::Approved => {
                    !is_last_try || (plans.is_held(plan, Hold::Frozen) && plans.is_intact(plan))
                }
                // A rejection binds a resource until its next version. For objects that no resource
                // declares, it lasts for as long as their changes are planned.
                _ => {
                    !run.is_judged
                        || plans.is_held(plan, Hold::PlanRejected)
                        || plan.resources.iter().any(|(key, stamp)| plans.stamp(key) == *stamp)
                }
            };
            if keep {
                plans.kept.insert(id.clone(), plan.clone());
            }
        }
        plans
    }

    /// Stores some of the held changes as a plan. The same changes keep the same id for as long as
    /// they are pending, and never get that id again afterwards.
    pub(super) fn hold(&mut self, concerns: impl Fn(&PlannedChange) -> bool) -> Option<PlanId> {
        let active = self.run.active_version.as_ref().map(|version| version.stamp);
        let held = self.run.awaiting_approval(concerns);
        if held.changes.is_empty() {
            return None;
        }
        let entries = held.resources.iter().filter_map(|key| self.entry(key));
        let plan = HeldPlan {
            changes: held.digests.clone(),
            resources: held
                .resources
                .iter()
                .map(|it| (it.clone(), active.unwrap_or(self.stamp(it))))
                .collect(),
            listing: held.changes.clone(),
            diff: held.details.as_ref().map(PlanDetails::text).unwrap_or_default(),
            details: held.details.clone(),
            sent_by: entries.flat_map(|entry| entry.version.sent_by.clone()).collect(),
        };

        let same = |(_, (state, known)): &(_, &(PlanState, HeldPlan))| {
            *state == PlanState::Pending && self.run.is_shown_by(&held, &shown(known))
        };
        let known = self.claim.plans.iter().find(same).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| Digest::of(&(&self.run.report.run_id, &plan.changes)));
        self.kept.insert(id.clone(), plan);
        Some(id)
    }

    /// Stores a plan for the held changes that no pending plan has. Gives any one pending plan.
    pub(super) fn hold_the_rest(&mut self) -> Option<PlanId> {
        let first = self.pending().next().map(|(id, _)| id.clone());
        let covered: BTreeSet<_> =
            self.pending().flat_map(|(_, it)| it.changes.keys().cloned()).collect();
        self.hold(|planned| !covered.contains(planned.address())).or(first)
    }

    /// How each pending or approved plan has ended that the stack does not keep.
    pub(super) fn ended(&self, now: Moment) -> BTreeMap<PlanId, PlanTransition> {
        let ended = self.claim.plans.iter().filter(|(id, (state, _))| {
            matches!(state, PlanState::Pending | PlanState::Approved) && !self.kept.contains_key(id)
        });
        ended.map(|(id, (state, plan))| (id.clone(), self.end_of(*state, plan, now))).collect()
    }

    /// Whether a newer version has made the plan's changes needless.
    pub(super) fn was_overtaken(&self, (state, plan): &(PlanState, HeldPlan)) -> bool {
        let carried_out = self.run.done.iter().any(|done| {
            (done.action.destroys() || *state == PlanState::Approved)
                && plan.changes.contains_key(&done.address)
        });
        !carried_out && self.has_newer_version(plan)
    }

    fn end_of(&self, state: PlanState, plan: &HeldPlan, now: Moment) -> PlanTransition {
        let run = self.run;
        let end = |state, reason: &str| PlanTransition {
            state,
            at: now,
            actor: AuditEntry::FLEET.to_owned(),
            reason: Some(reason.to_owned()),
            run_id: Some(run.report.run_id.clone()),
            event_id: None,
            replaced_by: None,
        };
        let planned: BTreeSet<_> = run.changes().map(|it| &it.planned.change).collect();
        let planned_again: Vec<_> = plan.listing.iter().filter(|it| planned.contains(it)).collect();
        let is_same = !planned_again.is_empty() && self.is_intact(plan);
        let is_done = planned_again.iter().all(|change| run.done.contains(change));
        let overlaps = |(_, other): &(&PlanId, &HeldPlan)| {
            other.changes.keys().any(|address| plan.changes.contains_key(address))
                || other.resources.keys().any(|key| plan.resources.contains_key(key))
        };
        let is_new = |(id, _): &(&PlanId, &HeldPlan)| !self.claim.plans.contains_key(id);
        let replaced_by = self.pending().filter(is_new).find(overlaps).map(|(id, _)| id.clone());
        let verdict = match plan.resources.is_empty() {
            true => run.overall(),
            false => run.verdict_on(&plan.resources.keys().collect()),
        };
        let (is_approved, is_overtaken) =
            (state == PlanState::Approved, self.has_newer_version(plan));

        if is_same && is_done && (is_approved || !is_overtaken) {
            let why = if is_approved { "it was approved" } else { "it no longer needed approval" };
            end(PlanState::Applied, why)
        } else if is_overtaken && !(is_approved && is_same && replaced_by.is_none()) {
            let mut end = end(PlanState::Replaced, "a newer version was sent");
            let waiters = self.claim.waiters.values();
            let newest = waiters
                .filter(|it| it.resources.iter().any(|key| plan.resources.contains_key(key)))
                .max_by_key(|waiter| (waiter.stamp, waiter.plan.is_none()));
            if let Some(waiter) = newest.filter(|waiter| !waiter.actor.is_empty()) {
                end.actor.clone_from(&waiter.actor);
            }
            PlanTransition { event_id: newest.map(|it| it.event_id.clone()), replaced_by, ..end }
        } else if replaced_by.is_some() {
            PlanTransition {
                replaced_by,
                ..end(PlanState::Replaced, "the changes are different now")
            }
        } else if !matches!(verdict.status, Status::Applied | Status::Unchanged) {
            end(if is_approved { PlanState::Failed } else { PlanState::Replaced }, &verdict.message)
        } else if is_approved && self.claim.lapsed_run.is_some() {
            let run_id = self.claim.lapsed_run.clone();
            PlanTransition { run_id, ..end(PlanState::Applied, "it was approved") }
        } else {
            end(PlanState::Replaced, "the changes are no longer needed")
        }
    }

    fn pending(&self) -> impl Iterator<Item = (&PlanId, &HeldPlan)> {
        self.kept.iter().filter(|(id, _)| {
            self.claim.plans.get(id).is_none_or(|(state, _)| *state == PlanState::Pending)
        })
    }

    fn is_held(&self, plan: &HeldPlan, reason: Hold) -> bool {
        self.run.held().any(|(it, hold)| hold == reason && plan.changes.contains_key(it.address()))
    }

    /// Whether none of the plan's changes is known to have other values now.
    fn is_intact(&self, plan: &HeldPlan) -> bool {
        shown(plan).is_intact(&self.run.digests, true)
    }

    fn has_newer_version(&self, plan: &HeldPlan) -> bool {
        let active = self.run.active_version.as_ref().map(|version| version.stamp);
        plan.resources
            .iter()
            .any(|(key, stamp)| self.stamp(key) != *stamp && active != Some(*stamp))
    }

    fn stamp(&self, key: &ResourceKey) -> u64 {
        self.entry(key).map_or(0, |entry| entry.version.stamp)
    }

    /// The version of a resource that the run has planned.
    fn entry(&self, key: &ResourceKey) -> Option<&Entry> {
        let saved = self.run.manifest.as_ref().and_then(|manifest| manifest.resources.get(key));
        let is_void =
            self.run.outdated.contains(key) || self.claim.cancelled_versions.contains(key);
        self.claim.desired.get(key).filter(|_| !is_void).or(saved)
    }
}
