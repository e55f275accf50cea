//! Builds a run's request from its claim.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Claim, HeldPlan, Lease, PlanState, Waiter};
use tfleet_schemas::{Check, Coverage, EventKey, Mode, Reason, ResourceKey, Work};
use tfleet_terraform::Log;
use tokio_util::sync::CancellationToken;

use crate::error::{Failure, RunError};
use crate::guard::{Approvals, FreezeOverride, ShownPlan};
use crate::lease::LeaseGuard;
use crate::mode::RunMode;
use crate::request::{Operation, RunProgress, RunRequest};
use crate::settings::Settings;

/// `cancelled` is set before `interrupt`, if that is because someone has cancelled the run.
pub(super) fn build<'a>(
    claim: &'a Claim,
    lease_guard: &'a LeaseGuard,
    interrupt: &'a CancellationToken,
    cancelled: &'a CancellationToken,
    log: Log,
    observe: &'a (dyn Fn(RunProgress<'_>) + Sync),
) -> RunRequest<'a> {
    let Lease { work, run, .. } = lease_guard.lease();
    let (lapsed_run, unsaved_for) = (claim.lapsed_run.as_ref(), claim.unsaved_for);
    RunRequest {
        stack: &work.stack,
        run,
        mode: RunMode::Fleet { lease_guard, lapsed_run, unsaved_for },
        operation: operation(work, claim),
        desired: &claim.desired,
        events: new_events(claim),
        open: claim.waiters.values().flat_map(|it| it.resources.clone()).collect(),
        senders: senders(work, claim),
        has_changed_dependency: claim.dependency_changed,
        awaits_repair: awaits_repair(claim),
        has_undeclared: claim
            .health
            .drift
            .iter()
            .filter_map(|it| it.undeclared_in.clone())
            .collect(),
        is_partial: false,
        earlier_results: None,
        state_version: claim.state.as_ref(),
        approvals: approvals(claim),
        describe: false,
        interrupt,
        cancelled,
        log,
        observe,
    }
}

pub(super) fn operation(work: &Work, claim: &Claim) -> Operation {
    let nothing = Coverage::Only(BTreeSet::new());
    let coverage = checks(claim).fold(nothing, |all, check| all.union(&check.coverage));
    match check_mode(claim) {
        _ if work.dry_run.is_some() => Operation::DryRun,
        None => Operation::Apply,
        Some(Mode::Report) => Operation::Report(coverage),
        Some(Mode::Repair) => {
            Operation::Repair { coverage, is_scheduled: !is_manual_repair(claim) }
        }
        Some(Mode::Refresh) => Operation::Refresh,
        // A module is applied as a whole, so a newer version that waits would stop the retry too.
        Some(Mode::Retry) if work.stack.module().is_some() && has_open_changes(claim) => {
            Operation::RetrySteps
        }
        Some(Mode::Retry) => Operation::Retry,
    }
}

/// A report makes no event's changes, and no run makes those of a plan that is not approved.
fn senders(work: &Work, claim: &Claim) -> BTreeSet<String> {
    let is_approved = |id| matches!(claim.plans.get(id), Some((PlanState::Approved, _)));
    let serves_events = !operation(work, claim).uses_last_release();
    let events = claim
        .waiters
        .values()
        .filter(|it| serves_events && it.plan.as_ref().is_none_or(is_approved));
    let all = events.chain(check_waiters(claim).map(|(_, it)| it));
    let (waiting, new): (Vec<_>, Vec<_>) = all.partition(|it| it.awaits_others());
    let senders = BTreeSet::from_iter(new.iter().map(|it| it.actor.clone()));
    // Only the plan will show whether an event that waits for others gets its turn.
    if waiting.iter().all(|it| senders.contains(&it.actor)) { senders } else { BTreeSet::new() }
}

/// A scheduled repair has no waiter, but what is held of it is in a plan.
fn awaits_repair(claim: &Claim) -> bool {
    let is_open =
        |(state, _): &(PlanState, _)| matches!(state, PlanState::Pending | PlanState::Approved);
    claim.waiters.values().any(|waiter| waiter.awaits_repair) || claim.plans.values().any(is_open)
}

/// Whether an event has no final result yet, or a plan awaits approval.
pub(super) fn has_open_changes(claim: &Claim) -> bool {
    !claim.waiters.is_empty() || claim.plans.values().any(|(state, _)| *state == PlanState::Pending)
}

/// Why the work is not to be run at all.
pub(super) fn skip_reason(claim: &Claim, settings: &Settings) -> Option<RunError> {
    if claim.cancelled {
        return Some(RunError::Cancelled);
    }
    let tries = claim.attempts.saturating_sub(1);
    let message = format!("gave up after {tries} tries, the last of which lost its worker");
    (tries >= settings.max_attempts.get())
        .then(|| Failure::permanent(Reason::WorkerCrashed, message).into())
}

/// The approvals, rejections, cancellations and freeze overrides that the guard has to follow.
fn approvals(claim: &Claim) -> Approvals {
    let freeze_override =
        claim.waiters.values().flat_map(|waiter| &waiter.freeze_override).filter(|(key, stamp)| {
            claim.desired.get(key).is_some_and(|entry| entry.version.stamp == **stamp)
        });
    let overridden = claim.freeze_override.iter().flatten().cloned();
    let mut approvals = Approvals {
        cancelled: claim.cancelled_versions.clone(),
        freeze_override: FreezeOverride::Only(
            freeze_override.map(|(key, _)| Some(key.clone())).chain(overridden).collect(),
        ),
        ..Approvals::default()
    };
    for (state, plan) in claim.plans.values() {
        match state {
            PlanState::Pending => approvals.pending.push(shown(plan)),
            PlanState::Approved => approvals.approved.push(shown(plan)),
            _ => approvals.rejected.push(shown(plan)),
        }
    }
    // Redis may have lost these plans, and the versions that they are about.
    let mut lost = BTreeMap::<_, ShownPlan>::new();
    for (key, stop) in &claim.stopped {
        match &stop.plan {
            None => _ = approvals.cancelled_stamps.insert(key.clone(), stop.stamp()),
            Some(id) if claim.plans.contains_key(id) => {}
            Some(id) => {
                let plan = lost.entry(id).or_default();
                plan.changes.extend(stop.addresses().map(|it| (it.clone(), id.clone())));
                plan.resources.insert(key.clone(), stop.stamp());
            }
        }
    }
    approvals.rejected.extend(lost.into_values());
    approvals
}

pub(super) fn shown(plan: &HeldPlan) -> ShownPlan {
    ShownPlan { changes: plan.changes.clone(), resources: plan.resources.clone() }
}

/// The mode that all of the run's checks have.
pub(super) fn check_mode(claim: &Claim) -> Option<Mode> {
    checks(claim).next().map(|check| check.mode)
}

fn checks(claim: &Claim) -> impl Iterator<Item = &Check> {
    check_waiters(claim).filter_map(|(_, waiter)| waiter.check.as_ref())
}

fn is_manual_repair(claim: &Claim) -> bool {
    checks(claim).any(|check| check.mode == Mode::Repair && !check.scheduled)
}

/// The waiters whose checks this run makes. Repairs come first, so a report finds less drift.
pub(super) fn check_waiters(claim: &Claim) -> impl Iterator<Item = (&EventKey, &Waiter)> {
    let mode = |waiter: &Waiter| waiter.check.as_ref().map(|check| check.mode);
    let first = claim.checks.values().map(mode).max().filter(|_| claim.is_check);
    claim.checks.iter().filter(move |(_, waiter)| Some(mode(waiter)) == first)
}

/// The resources of each event that the run is the first to handle.
pub(super) fn new_events(claim: &Claim) -> Vec<BTreeSet<ResourceKey>> {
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
    let sent: BTreeSet<_> = new_events(claim).into_iter().flatten().collect();
    let is_manual_repair = is_manual_repair(claim);
    claim.plans.retain(|_, (state, plan)| {
        let is_rejected = matches!(state, PlanState::Rejected | PlanState::Expired);
        let is_ownerless = plan.resources.is_empty();
        plan.resources.retain(|key, _| !(is_rejected && sent.contains(key)));
        !(is_rejected && is_manual_repair && is_ownerless)
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_schemas::Digest;

    use super::*;
    use crate::testing::{desired, key, user};

    /// The ledger has the version of ann with the stamp 2.
    fn claim(waiter: Waiter) -> Claim {
        let waiter = Waiter { resources: [key("iam_user/ann")].into(), ..waiter };
        let desired = desired(&[user("ann", json!({}))], 2);
        Claim { desired, waiters: [(Digest::of("event"), waiter)].into(), ..Claim::default() }
    }

    #[test]
    fn an_event_overrides_a_freeze_only_for_its_own_version() {
        let freeze_override = |stamp| {
            let freeze_override = [(key("iam_user/ann"), stamp)].into();
            approvals(&claim(Waiter { freeze_override, ..Waiter::default() }))
                .freeze_override
                .covers(&Some(key("iam_user/ann")))
        };
        assert_eq!((freeze_override(2), freeze_override(1)), (true, false));
    }

    #[test]
    fn an_override_lets_through_only_the_resources_that_the_ledger_lists() {
        let freeze_override = Some([Some(key("iam_user/bob"))].into());
        let approvals = approvals(&Claim { freeze_override, ..claim(Waiter::default()) });
        let owners = [Some(key("iam_user/bob")), Some(key("iam_user/ann")), None];
        assert_eq!(
            owners.map(|owner| approvals.freeze_override.covers(&owner)),
            [true, false, false]
        );
    }

    #[test]
    fn sending_a_resource_clears_its_rejection_and_waiting_for_a_repair_does_not() {
        let still_rejected = |awaits_repair| {
            let mut claim = claim(Waiter { awaits_repair, ..Waiter::default() });
            let plan =
                HeldPlan { resources: [(key("iam_user/ann"), 2)].into(), ..HeldPlan::default() };
            claim.plans.insert(Digest::of("plan"), (PlanState::Rejected, plan));
            clear_rejections(&mut claim);
            approvals(&claim).rejected[0].resources.len()
        };
        assert_eq!((still_rejected(false), still_rejected(true)), (0, 1));
    }
}
