//! Reads from a claim what its run is to do.

use std::collections::BTreeSet;

use tfleet_ledger::{Claim, PlanState, Waiter};
use tfleet_schemas::{EventKey, Reason, ResourceKey};

use crate::halt::Halt;
use crate::run::{Checks, Consent};
use crate::{Failure, Settings};

/// Why the work is not to be run at all.
pub(super) fn excuse(claim: &Claim, settings: &Settings) -> Option<Halt> {
    if claim.cancelled {
        return Some(Halt::Cancelled);
    }
    let tries = claim.attempts.saturating_sub(1);
    let message = format!("gave up after {tries} tries, the last of which ended with its worker");
    (tries >= settings.max_attempts.get())
        .then(|| Failure::permanent(Reason::WorkerCrashed, message).into())
}

/// What people have said about the stack's work, as the guard reads it.
pub(super) fn consent(claim: &Claim) -> Consent {
    let urgent = claim.waiters.values().flat_map(|waiter| &waiter.urgent).filter(|(key, stamp)| {
        claim.desired.get(key).is_some_and(|entry| entry.version.stamp == **stamp)
    });
    let mut consent = Consent {
        cancelled: claim.withheld.clone(),
        thawed: claim.thawed,
        urgent: urgent.map(|(key, _)| key.clone()).collect(),
        ..Consent::default()
    };
    for (state, plan) in claim.plans.values() {
        match state {
            PlanState::Pending => {}
            PlanState::Approved => consent.approved.push(plan.changes.clone()),
            PlanState::Rejected | PlanState::Expired => consent.refused.push(plan.clone()),
        }
    }
    consent
}

pub(super) fn checks(claim: &Claim) -> Checks<'_> {
    Checks(checkers(claim).filter_map(|(_, waiter)| waiter.check.as_ref()).collect())
}

/// Those whose checks this run makes. Repairs come first, which leaves a report less to say.
pub(super) fn checkers(claim: &Claim) -> impl Iterator<Item = (&EventKey, &Waiter)> {
    let mode = |waiter: &Waiter| waiter.check.as_ref().map(|check| check.mode);
    let first = claim.checks.values().map(mode).max().filter(|_| claim.is_check);
    claim.checks.iter().filter(move |(_, waiter)| Some(mode(waiter)) == first)
}

/// The resources of each event that the run is the first to see to.
pub(super) fn asked(claim: &Claim) -> Vec<BTreeSet<ResourceKey>> {
    let is_new = |waiter: &&Waiter| {
        !(waiter.resources.is_empty() || waiter.awaits_repair)
            && waiter.plan.is_none()
            && !waiter.awaits_others()
    };
    claim.waiters.values().filter(is_new).map(|waiter| waiter.resources.clone()).collect()
}

/// Lifts the refusal of whatever is asked for anew, which a resumed rollout does with the very same
/// version. For objects that no resource declares, to ask for a repair is to ask anew.
pub(super) fn forgive(claim: &mut Claim) {
    let asked: BTreeSet<_> = asked(claim).into_iter().flatten().collect();
    let insists = checks(claim).insist();
    claim.plans.retain(|_, (state, plan)| {
        let is_refused = matches!(state, PlanState::Rejected | PlanState::Expired);
        let is_ownerless = plan.resources.is_empty();
        plan.resources.retain(|key, _| !(is_refused && asked.contains(key)));
        !(is_refused && insists && is_ownerless)
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_ledger::HeldPlan;
    use tfleet_schemas::Digest;

    use super::*;
    use crate::run::testing::{desired, key, user};

    /// The ledger has the version of ann with the stamp 2.
    fn claim(waiter: Waiter) -> Claim {
        let waiter = Waiter { resources: [key("iam_user/ann")].into(), ..waiter };
        let desired = desired(&[user("ann", json!({}))], 2);
        Claim { desired, waiters: [(Digest::of("event"), waiter)].into(), ..Claim::default() }
    }

    #[test]
    fn an_event_overrides_a_freeze_only_for_its_own_version() {
        let urgent = |stamp| {
            let urgent = [(key("iam_user/ann"), stamp)].into();
            consent(&claim(Waiter { urgent, ..Waiter::default() })).urgent.len()
        };
        assert_eq!((urgent(2), urgent(1)), (1, 0));
    }

    #[test]
    fn a_sender_lifts_a_refusal_and_one_who_waits_for_a_repair_does_not() {
        let still_refused = |awaits_repair| {
            let mut claim = claim(Waiter { awaits_repair, ..Waiter::default() });
            let plan =
                HeldPlan { resources: [(key("iam_user/ann"), 2)].into(), ..HeldPlan::default() };
            claim.plans.insert(Digest::of("plan"), (PlanState::Rejected, plan));
            forgive(&mut claim);
            consent(&claim).refused[0].resources.len()
        };
        assert_eq!((still_refused(false), still_refused(true)), (0, 1));
    }
}
