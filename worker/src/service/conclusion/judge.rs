//! Decides what a run means for each event, and which plans the stack has afterwards.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Claim, HeldPlan, PlanState, Waiter};
use tfleet_schemas::{Change, Digest, PlanId, Reason, ResourceKey, Status, Verdict};

use crate::run::{Hold, Record};

pub(super) struct Judge<'a> {
    pub(super) claim: &'a Claim,
    pub(super) record: &'a Record,
    pub(super) is_last_try: bool,
    /// The run is about what was last applied, and leaves whatever is to come as it is.
    pub(super) is_aside: bool,
    /// The plans that the stack has from now on.
    pub(super) plans: BTreeMap<PlanId, HeldPlan>,
}

impl Judge<'_> {
    /// Carries over the plans that this run has neither used nor looked at again.
    pub(super) fn keep_plans(&mut self) {
        for (id, (state, plan)) in &self.claim.plans {
            let keep = match state {
                _ if self.record.dry_run || self.is_aside => true,
                PlanState::Pending => {
                    let was_set_back = plan.resources.keys().any(|key| self.record.has_failed(key));
                    self.record.holds.is_none() || self.record.halt.is_some() || was_set_back
                }
                PlanState::Approved => !self.is_last_try || self.holds(plan, Hold::Frozen),
                PlanState::Rejected | PlanState::Expired => {
                    // That includes objects which no resource declares.
                    self.record.holds.is_none()
                        || self.holds(plan, Hold::Withheld)
                        || plan.resources.iter().any(|(key, stamp)| self.stamp(key) == *stamp)
                }
            };
            if keep {
                self.plans.insert(id.clone(), plan.clone());
            }
        }
    }

    /// `None` while the waiter has to wait for another run.
    pub(super) fn answer(&mut self, waiter: &Waiter) -> Option<Verdict> {
        let own: BTreeSet<_> = waiter.resources.difference(&self.record.outdated).collect();
        let is_for_all = waiter.awaits_repair && own.is_empty();
        let concerns = |owner: &Option<ResourceKey>, _: &Change| {
            is_for_all || owner.as_ref().is_some_and(|key| own.contains(key))
        };
        if own.is_empty() && !is_for_all {
            return Some(Verdict::newer_version_known());
        }
        let told = waiter.plan.as_ref().and_then(|id| self.claim.plans.get(id));
        let cancelled = |reason, why| Some(Verdict::new(Status::Cancelled, reason, why));
        match told {
            Some((PlanState::Rejected, _)) => {
                return cancelled(Reason::PlanRejected, "the plan was rejected");
            }
            Some((PlanState::Expired, _)) => {
                return cancelled(Reason::PlanExpired, "the plan expired unapproved");
            }
            _ => {}
        }

        let verdict = if is_for_all { self.record.overall() } else { self.record.verdict_on(&own) };
        match (verdict.status, told) {
            (Status::Failed | Status::Cancelled, _)
                if self.record.halt.is_some() && !self.is_last_try =>
            {
                None
            }
            // Another event's failure is not the outcome of a plan that nobody has ruled on.
            (Status::Failed, Some((PlanState::Pending, _))) => None,
            // Nor is it that of a resource which was waiting for something, and may be still.
            (Status::Failed, _)
                if self.record.holds.is_none()
                    && waiter.awaits_others()
                    && !own.iter().any(|key| self.record.has_failed(key)) =>
            {
                None
            }
            (Status::Waiting, _)
                if verdict.reason == Reason::MissingDependency
                    && self.record.is_underway(&waiter.resources) =>
            {
                None
            }
            (Status::AwaitingApproval, _) => {
                Some(Verdict { plan_id: self.hold(concerns), ..verdict })
            }
            (Status::Applied | Status::Unchanged, Some(told)) if self.was_overtaken(told) => {
                Some(Verdict::new(
                    Status::Superseded,
                    Reason::NoLongerWanted,
                    "a newer version no longer needs the held changes",
                ))
            }
            _ => Some(verdict),
        }
    }

    /// The stack's own verdict. Held changes that no event waits for get a plan too.
    pub(super) fn overall(&mut self) -> Verdict {
        let is_open = |id: &PlanId| {
            self.claim.plans.get(id).is_none_or(|(state, _)| *state == PlanState::Pending)
        };
        let open: BTreeMap<_, _> = self.plans.iter().filter(|(id, _)| is_open(id)).collect();
        let first = open.keys().next().map(|id| (*id).clone());
        let covered: BTreeSet<_> =
            open.values().flat_map(|it| it.changes.keys().cloned()).collect();
        let unclaimed = self.hold(|_, change| !covered.contains(&change.address));
        let mut verdict = self.record.overall();
        if verdict.status == Status::AwaitingApproval {
            verdict.plan_id = unclaimed.or(first);
        }
        verdict
    }

    /// Files the held changes of some resources as a plan. The same changes keep the same id for as
    /// long as they are pending, and never get it back afterwards.
    fn hold(&mut self, concerns: impl Fn(&Option<ResourceKey>, &Change) -> bool) -> Option<PlanId> {
        let in_force = self.record.in_force.as_ref().map(|version| version.stamp);
        let plan = self.record.held_plan(concerns, |key| in_force.unwrap_or(self.stamp(key)));
        if plan.changes.is_empty() {
            return None;
        }
        let same = |(_, (state, known)): &(_, &(PlanState, HeldPlan))| {
            *state == PlanState::Pending && known.changes == plan.changes
        };
        let known = self.claim.plans.iter().find(same).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| Digest::of(&(&self.record.report.run_id, &plan.changes)));
        self.plans.insert(id.clone(), plan);
        Some(id)
    }

    fn holds(&self, plan: &HeldPlan, reason: Hold) -> bool {
        self.record
            .held()
            .any(|(it, hold)| hold == reason && plan.changes.contains_key(&it.address))
    }

    fn was_overtaken(&self, (state, plan): &(PlanState, HeldPlan)) -> bool {
        let carried_out = self.record.done.iter().any(|done| {
            (done.action.destroys() || *state == PlanState::Approved)
                && plan.changes.contains_key(&done.address)
        });
        !carried_out && plan.resources.iter().any(|(key, stamp)| self.stamp(key) != *stamp)
    }

    fn stamp(&self, key: &ResourceKey) -> u64 {
        let saved = self.record.manifest.as_ref().and_then(|manifest| manifest.resources.get(key));
        let is_void = self.record.outdated.contains(key) || self.claim.withheld.contains(key);
        let sent = self.claim.desired.get(key).filter(|_| !is_void);
        sent.or(saved).map_or(0, |entry| entry.version.stamp)
    }
}
