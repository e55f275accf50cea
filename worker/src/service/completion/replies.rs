//! Decides which result each waiting event gets from a run.

use std::collections::BTreeSet;

use tfleet_ledger::{Claim, PlanState, Waiter};
use tfleet_schemas::{Digest, EventKey, Reason, Status, Verdict};

use super::plans::Plans;
use crate::guard::PlannedChange;
use crate::run::RunOutcome;
use crate::settings::Settings;

/// An event, its waiter as it is to be stored if the result is not final, and its result.
pub(super) type EventResult = (EventKey, Waiter, Verdict);

pub(super) struct ReplyBuilder<'a> {
    pub(super) claim: &'a Claim,
    pub(super) run: &'a RunOutcome,
    pub(super) is_last_try: bool,
    pub(super) plans: Plans<'a>,
}

impl ReplyBuilder<'_> {
    /// The results that are final, or that differ from the event's last one.
    pub(super) fn results(&mut self, settings: &Settings) -> Vec<EventResult> {
        let (claim, mut results) = (self.claim, Vec::new());
        for (event, waiter) in &claim.waiters {
            let Some(mut verdict) = self.verdict_for(waiter) else { continue };
            verdict.credentials = self.run.credentials_of(&waiter.resources);
            verdict.digests = self.run.digests_for_review(&waiter.resources);
            // A state lock is nearly always gone in a moment.
            let is_brief = verdict.reason == Reason::StateLocked
                && (claim.postponed_for < settings.lock_patience || waiter.plan.is_some());
            let updated = after_result(waiter, &verdict);
            if verdict.status.is_final() || (updated != *waiter && !is_brief) {
                results.push((event.clone(), updated, verdict));
            }
        }
        results
    }

    /// The stack's own verdict. Held changes that no event waits for get a plan too.
    pub(super) fn overall(&mut self) -> Verdict {
        let (plan_id, verdict) = (self.plans.hold_the_rest(), self.run.overall());
        match verdict.status {
            Status::AwaitingApproval => Verdict { plan_id, ..verdict },
            _ => verdict,
        }
    }

    /// The result of a run that no event asked for, if the run has changed or found something.
    pub(super) fn announcement(&self, verdict: &Verdict, is_check: bool) -> Option<EventResult> {
        let Self { claim, run, plans, .. } = self;
        let is_unasked =
            claim.waiters.values().all(|it| it.plan.is_some() || it.told_waiting.is_some());
        let is_worth_sending = !(run.done.is_empty() && run.report.drift.is_empty())
            || run.summary.is_some()
            || matches!(verdict.status, Status::Failed | Status::Blocked)
            || plans.kept.keys().any(|id| !claim.plans.contains_key(id));
        let event_id =
            format!("{}-{}", if is_check { "drift" } else { "timer" }, run.report.run_id);
        ((is_unasked || is_check) && is_worth_sending).then(|| {
            (Digest::of(&event_id), Waiter { event_id, ..Waiter::default() }, verdict.clone())
        })
    }

    /// `None` while the waiter has to wait for another run.
    fn verdict_for(&mut self, waiter: &Waiter) -> Option<Verdict> {
        let own: BTreeSet<_> = waiter.resources.difference(&self.run.outdated).collect();
        let is_for_all = waiter.awaits_repair && own.is_empty();
        let concerns = |planned: &PlannedChange| {
            is_for_all || planned.owner.as_ref().is_some_and(|key| own.contains(key))
        };
        if own.is_empty() && !is_for_all {
            return Some(Verdict::newer_version_known());
        }
        let plan = waiter.plan.as_ref().and_then(|id| self.claim.plans.get(id));
        let cancelled = |reason, why| Some(Verdict::new(Status::Cancelled, reason, why));
        match plan {
            Some((PlanState::Rejected, _)) => {
                return cancelled(Reason::PlanRejected, "the plan was rejected");
            }
            Some((PlanState::Expired, _)) => {
                return cancelled(Reason::PlanExpired, "the plan expired unapproved");
            }
            _ => {}
        }

        let mut verdict = if is_for_all { self.run.overall() } else { self.run.verdict_on(&own) };
        if !(verdict.is_done() || self.run.is_dry_run) {
            verdict.unfinished = self.run.unfinished_of(&own);
        }
        match (verdict.status, plan) {
            (Status::Failed | Status::Cancelled, _)
                if self.run.error.is_some() && !self.is_last_try =>
            {
                None
            }
            // An event whose plan is pending does not fail because another event's run did.
            (Status::Failed, Some((PlanState::Pending, _))) => None,
            // Nor does an event that was waiting for a dependency, and may still be.
            (Status::Failed, _)
                if !self.run.is_judged
                    && waiter.awaits_others()
                    && !own.iter().any(|key| self.run.errors.has_failed(key)) =>
            {
                None
            }
            (Status::Waiting, _)
                if verdict.reason == Reason::MissingDependency
                    && self.run.is_underway(&waiter.resources) =>
            {
                None
            }
            (Status::AwaitingApproval, _) => {
                Some(Verdict { plan_id: self.plans.hold(concerns), ..verdict })
            }
            (Status::Applied | Status::Unchanged, Some(plan)) if self.plans.was_overtaken(plan) => {
                Some(Verdict::new(
                    Status::Superseded,
                    Reason::NoLongerWanted,
                    "a newer version no longer needs the held changes",
                ))
            }
            _ => Some(verdict),
        }
    }
}

/// The waiter as it is stored once its event has been sent this result.
pub(super) fn after_result(waiter: &Waiter, verdict: &Verdict) -> Waiter {
    match verdict.status {
        Status::AwaitingApproval => Waiter { plan: verdict.plan_id.clone(), ..waiter.clone() },
        Status::Waiting => Waiter { told_waiting: Some(verdict.reason), ..waiter.clone() },
        _ => waiter.clone(),
    }
}
