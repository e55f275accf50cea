//! Decides, from a run's record, who is told what and what happens next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{Claim, Conclusion, HeldPlan, Next, Outlook, PlanState, Waiter};
use tfleet_schemas::{
    Desired, Digest, EventKey, Moment, PlanId, Reason, Resource, ResourceKey, Status, Verdict,
};

use crate::halt::Halt;
use crate::run::{Consent, Record, expiries};
use crate::{Settings, retry};

const EXPIRIES_KEPT: usize = 1000;

/// The rulings on a stack's plans, as the guard reads them.
pub(super) fn consent(claim: &Claim) -> Consent {
    let mut consent = Consent::default();
    for (state, plan) in claim.plans.values() {
        match state {
            PlanState::Pending => {}
            PlanState::Approved => consent.approved.push(plan.changes.clone()),
            PlanState::Rejected | PlanState::Expired => {
                consent.withheld.extend(plan.resources.clone())
            }
        }
    }
    consent
}

pub(super) fn conclude(
    claim: &Claim,
    mut record: Record,
    settings: &Settings,
    now: Moment,
) -> Conclusion {
    record.report.attempts = claim.attempts;
    let next = next(record.halt.as_ref(), claim.attempts, settings);
    let mut judge =
        Judge { claim, record: &record, is_last_try: next == Next::Done, plans: BTreeMap::new() };
    judge.keep_plans();

    let mut answers = Vec::new();
    for (event, waiter) in &claim.waiters {
        let Some(mut verdict) = judge.answer(waiter) else { continue };
        verdict.credentials = record.credentials_of(&waiter.resources);
        // A lock is nearly always gone in a moment.
        let is_brief = verdict.reason == Reason::StateLocked
            && (claim.postponed_for < settings.lock_patience || waiter.plan.is_some());
        let told = once_told(waiter, &verdict);
        if verdict.status.is_final() || (told != *waiter && !is_brief) {
            answers.push((event.clone(), told, verdict));
        }
    }

    let verdict = judge.is_last_try.then(|| judge.overall());
    if answers.is_empty() {
        answers.extend(verdict.clone().and_then(|verdict| judge.announcement(verdict)));
    }
    let plans = judge.plans;
    Conclusion {
        next,
        verdict,
        answers,
        plans,
        spent: spent(claim, &record),
        outlook: outlook(&record, settings, now),
        state: record.edition,
        report: record.report,
    }
}

fn once_told(waiter: &Waiter, verdict: &Verdict) -> Waiter {
    match verdict.status {
        Status::AwaitingApproval => Waiter { plan: verdict.plan_id.clone(), ..waiter.clone() },
        Status::Waiting => Waiter { told_waiting: Some(verdict.reason), ..waiter.clone() },
        _ => waiter.clone(),
    }
}

fn next(halt: Option<&Halt>, attempts: u32, settings: &Settings) -> Next {
    match halt {
        None | Some(Halt::OwnedByFleet) => Next::Done,
        Some(Halt::Waiting(why)) => Next::Postpone { delay: settings.lock_poll, note: why.clone() },
        Some(Halt::Interrupted) => {
            Next::Postpone { delay: Duration::ZERO, note: "its worker was stopped".to_owned() }
        }
        Some(Halt::Failed(failure)) => {
            retry::after(failure, attempts, settings).map_or(Next::Done, |delay| Next::Retry {
                delay,
                note: failure.message.clone(),
                pause_account: failure.reason == Reason::AwsUnavailable,
            })
        }
    }
}

fn outlook(record: &Record, settings: &Settings, now: Moment) -> Option<Outlook> {
    let manifest = record.manifest.as_ref().filter(|_| !record.dry_run)?;
    // What was due when the run began has just been tried in vain.
    let wake_at = manifest
        .wake_at
        .map(|at| if at <= record.began { Moment(now.0 + settings.retry_max) } else { at });
    let expiring = expiries(&manifest.resources).into_iter().filter(|expiry| now < expiry.at);
    let zone = manifest
        .resources
        .values()
        .filter_map(|entry| entry.resource.as_ref())
        .find_map(Resource::leads);
    let lead = zone.zip(record.report.outputs.get("name_servers").map(Digest::of));
    Some(Outlook { wake_at, expiring: expiring.take(EXPIRIES_KEPT).collect(), lead })
}

/// Tombstones that the manifest has, and that have no objects left.
fn spent(claim: &Claim, record: &Record) -> Desired {
    let Some(manifest) = record.manifest.as_ref().filter(|_| !record.dry_run) else {
        return Desired::new();
    };
    let lingering = manifest.lingering();
    let spent = claim.desired.iter().filter(|(key, entry)| {
        entry.resource.is_none()
            && !lingering.contains(key)
            && manifest.resources.get(key) == Some(entry)
    });
    spent.map(|(key, entry)| (key.clone(), entry.clone())).collect()
}

struct Judge<'a> {
    claim: &'a Claim,
    record: &'a Record,
    is_last_try: bool,
    /// The plans that the stack has from now on.
    plans: BTreeMap<PlanId, HeldPlan>,
}

impl Judge<'_> {
    /// Carries over the plans that this run has neither used nor looked at again.
    fn keep_plans(&mut self) {
        for (id, (state, plan)) in &self.claim.plans {
            let keep = match state {
                PlanState::Pending => {
                    let was_set_back = plan.resources.keys().any(|key| self.record.has_failed(key));
                    self.record.holds.is_none() || self.record.halt.is_some() || was_set_back
                }
                PlanState::Approved => !self.is_last_try,
                PlanState::Rejected | PlanState::Expired => {
                    plan.resources.iter().any(|(key, stamp)| self.stamp(key) == *stamp)
                }
            };
            if keep {
                self.plans.insert(id.clone(), plan.clone());
            }
        }
    }

    /// `None` while the waiter has to wait for another run.
    fn answer(&mut self, waiter: &Waiter) -> Option<Verdict> {
        let own: BTreeSet<_> = waiter.resources.difference(&self.record.outdated).collect();
        let concerns =
            |owner: &Option<ResourceKey>| owner.as_ref().is_some_and(|key| own.contains(key));
        if own.is_empty() {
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

        let verdict = self.record.verdict_on(&own);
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
                    && waiter.told_waiting == Some(Reason::MissingDependency) =>
            {
                None
            }
            (Status::AwaitingApproval, _) => {
                Some(Verdict { plan_id: self.hold(concerns), ..verdict })
            }
            (Status::Applied | Status::Unchanged, Some((_, plan))) if self.was_overtaken(plan) => {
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
    fn overall(&mut self) -> Verdict {
        let covered: BTreeSet<_> =
            self.plans.values().flat_map(|plan| plan.resources.keys().cloned()).collect();
        let unclaimed = self.hold(|owner| owner.as_ref().is_none_or(|key| !covered.contains(key)));
        let mut verdict = self.record.overall();
        if verdict.status == Status::AwaitingApproval {
            let is_open = |id: &&PlanId| {
                self.claim.plans.get(id).is_none_or(|(state, _)| *state == PlanState::Pending)
            };
            verdict.plan_id = unclaimed.or_else(|| self.plans.keys().find(is_open).cloned());
        }
        verdict
    }

    /// The result of a run that no event asked for, if there is anything to tell.
    fn announcement(&self, verdict: Verdict) -> Option<(EventKey, Waiter, Verdict)> {
        let is_unasked =
            self.claim.waiters.values().all(|it| it.plan.is_some() || it.told_waiting.is_some());
        let is_news = !self.record.done.is_empty()
            || matches!(verdict.status, Status::Failed | Status::Blocked)
            || self.plans.keys().any(|id| !self.claim.plans.contains_key(id));
        let event_id = format!("timer-{}", self.record.report.run_id);
        (is_unasked && is_news)
            .then(|| (Digest::of(&event_id), Waiter { event_id, ..Waiter::default() }, verdict))
    }

    /// Files the held changes of some resources as a plan. The same changes keep the same id for as
    /// long as they are pending, and never get it back afterwards.
    fn hold(&mut self, concerns: impl Fn(&Option<ResourceKey>) -> bool) -> Option<PlanId> {
        let plan = self.record.held_plan(concerns, |key| self.stamp(key));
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

    fn was_overtaken(&self, plan: &HeldPlan) -> bool {
        let carried_out = self
            .record
            .done
            .iter()
            .any(|done| done.action.destroys() && plan.changes.contains_key(&done.address));
        !carried_out && plan.resources.iter().any(|(key, stamp)| self.stamp(key) != *stamp)
    }

    fn stamp(&self, key: &ResourceKey) -> u64 {
        let saved = self.record.manifest.as_ref().and_then(|manifest| manifest.resources.get(key));
        let sent = self.claim.desired.get(key).filter(|_| !self.record.outdated.contains(key));
        sent.or(saved).map_or(0, |entry| entry.version.stamp)
    }
}

#[cfg(test)]
mod tests;
