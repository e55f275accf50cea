//! Builds a run's request from its claim.

use std::collections::BTreeSet;

use tfleet_ledger::{Claim, PlanState, Waiter};
use tfleet_schemas::{EventKey, Reason, ResourceKey};

use crate::halt::Halt;
use crate::run::{Checks, Consent};
use crate::{Failure, Settings};

/// Why the work is not to be run at all.
pub(super) fn skip_reason(claim: &Claim, settings: &Settings) -> Option<Halt> {
    if claim.cancelled {
        return Some(Halt::Cancelled);
    }
    let tries = claim.attempts.saturating_sub(1);
    let message = format!("gave up after {tries} tries, the last of which lost its worker");
    (tries >= settings.max_attempts.get())
        .then(|| Failure::permanent(Reason::WorkerCrashed, message).into())
}

/// The approvals, rejections, cancellations and freeze overrides that the guard has to follow.
pub(super) fn consent(claim: &Claim) -> Consent {
    let urgent = claim.waiters.values().flat_map(|waiter| &waiter.urgent).filter(|(key, stamp)| {
        claim.desired.get(key).is_some_and(|entry| entry.version.stamp == **stamp)
    });
    let overridden = claim.freeze_override.iter().flatten().flatten();
    let mut consent = Consent {
        cancelled: claim.withheld.clone(),
        urgent: urgent.map(|(key, _)| key).chain(overridden).cloned().collect(),
        ..Consent::default()
    };
    for (state, plan) in claim.plans.values() {
        match state {
            PlanState::Pending => {}
            PlanState::Approved => consent.approved.push(plan.changes.clone()),
            _ => consent.refused.push(plan.clone()),
        }
    }
    consent
}

pub(super) fn checks(claim: &Claim) -> Checks<'_> {
    Checks(check_waiters(claim).filter_map(|(_, waiter)| waiter.check.as_ref()).collect())
}

/// The waiters whose checks this run makes. Repairs come first, so a report finds less drift.
pub(super) fn check_waiters(claim: &Claim) -> impl Iterator<Item = (&EventKey, &Waiter)> {
    let mode = |waiter: &Waiter| waiter.check.as_ref().map(|check| check.mode);
    let first = claim.checks.values().map(mode).max().filter(|_| claim.is_check);
    claim.checks.iter().filter(move |(_, waiter)| Some(mode(waiter)) == first)
}

/// The resources of each event that the run is the first to handle.
pub(super) fn asked(claim: &Claim) -> Vec<BTreeSet<ResourceKey>> {
    let is_new = |waiter: &&Waiter| {
        !(waiter.resources.is_empty() || waiter.awaits_repair)
            && waiter.plan.is_none()
            && !waiter.awaits_others()
    };
    let readable = |waiter: &Waiter| -> BTreeSet<_> {
        waiter.resources.iter().filter(|key| !claim.unreadable.contains_key(key)).cloned().collect()
    };
    claim.waiters.values().filter(is_new).map(readable).filter(|it| !it.is_empty()).collect()
}

/// Clears the rejection of each resource that is sent again, even with the same stamp, as a resumed
/// rollout does. For objects that no resource declares, a repair that someone asks for clears it.
pub(super) fn clear_rejections(claim: &mut Claim) {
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
    fn an_override_lets_through_only_the_resources_that_the_ledger_lists() {
        let freeze_override = Some([Some(key("iam_user/bob"))].into());
        let consent = consent(&Claim { freeze_override, ..claim(Waiter::default()) });
        assert_eq!((consent.thawed, consent.urgent), (false, [key("iam_user/bob")].into()));
    }

    #[test]
    fn sending_a_resource_clears_its_rejection_and_waiting_for_a_repair_does_not() {
        let still_refused = |awaits_repair| {
            let mut claim = claim(Waiter { awaits_repair, ..Waiter::default() });
            let plan =
                HeldPlan { resources: [(key("iam_user/ann"), 2)].into(), ..HeldPlan::default() };
            claim.plans.insert(Digest::of("plan"), (PlanState::Rejected, plan));
            clear_rejections(&mut claim);
            consent(&claim).refused[0].resources.len()
        };
        assert_eq!((still_refused(false), still_refused(true)), (0, 1));
    }
}
