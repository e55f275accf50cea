//! Decisions on plans, and how plans end.

use std::time::Duration;

use tfleet_ledger::{PlanState, PlanTransition, Retention, StoredPlan};
use tfleet_schemas::{AuditAction, PlanId, Reason, Status};

use tfleet_testing::*;

async fn decide(
    fleet: &TestLedger,
    id: &PlanId,
    state: PlanState,
    actor: &str,
) -> Option<PlanState> {
    fleet.decide_plan(id, state, &audit(actor, AuditAction::Approve)).await.unwrap()
}

async fn shown(fleet: &TestLedger, id: &PlanId) -> StoredPlan {
    fleet.plan(id).await.unwrap().unwrap()
}

/// Ends the run, and with it the plan.
async fn end_as(fleet: &TestLedger, mut run: Run, id: &PlanId, state: PlanState) {
    let end = PlanTransition {
        state,
        at: "2027-01-01".parse().unwrap(),
        actor: "tfleet".into(),
        reason: None,
        run_id: Some(run.lease.run.clone()),
        event_id: None,
        replaced_by: None,
    };
    run.completion.plans.clear();
    run.completion.ended_plans.insert(id.clone(), end);
    fleet.finish(run.answering(Status::Applied, Reason::Applied)).await;
}

fn who_and_why(transition: Option<PlanTransition>) -> (String, String) {
    transition.map(|it| (it.actor, it.reason.unwrap())).unwrap()
}

#[tokio::test]
async fn the_first_decision_counts_and_makes_the_stack_run() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    assert_eq!(fleet.offer().await, []);
    assert_eq!(decide(&fleet, &id, PlanState::Approved, "kim").await, Some(PlanState::Pending));
    assert_eq!(decide(&fleet, &id, PlanState::Rejected, "lee").await, Some(PlanState::Approved));

    assert_eq!(fleet.history(AuditAction::Approve).await.len(), 1);
    assert_eq!(fleet.status("prod/iam").await.plans, []);
    assert_eq!(fleet.begin().await.claim.plans[&id].0, PlanState::Approved);
}

#[tokio::test]
async fn a_plan_that_has_ended_is_kept_whole_for_its_retention_and_takes_no_decision() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    decide(&fleet, &id, PlanState::Approved, "kim").await;
    end_as(&fleet, fleet.begin().await, &id, PlanState::Applied).await;

    let plan = shown(&fleet, &id).await;
    assert_eq!((plan.state, plan.resources), (PlanState::Applied, vec![creation("ann")]));
    assert_eq!(who_and_why(plan.approval), ("kim".into(), "kim's reason".into()));
    assert_eq!(plan.sent_by, ["pat".to_owned()].into());
    assert_eq!(decide(&fleet, &id, PlanState::Approved, "lee").await, Some(PlanState::Applied));
    let kept_for = Duration::from_millis(fleet.redis("PTTL", &format!("plan:{id}"), &[]));
    assert!(kept_for.abs_diff(fleet.retention().plans) < LONG);
}

#[tokio::test]
async fn a_pending_plan_that_a_run_has_replaced_cannot_be_approved() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    fleet.send("newer", user("ann", &["prod"])).await;
    end_as(&fleet, fleet.begin().await, &id, PlanState::Replaced).await;
    assert_eq!(decide(&fleet, &id, PlanState::Approved, "kim").await, Some(PlanState::Replaced));
    assert_eq!((shown(&fleet, &id).await.expires, fleet.offer().await), (None, vec![]));
}

#[tokio::test]
async fn a_rejection_during_a_run_is_not_overwritten_by_that_run() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    fleet.send("newer", user("ann", &["prod"])).await;
    let run = fleet.begin().await;
    decide(&fleet, &id, PlanState::Rejected, "lee").await;
    end_as(&fleet, run, &id, PlanState::Replaced).await;

    let plan = shown(&fleet, &id).await;
    assert_eq!(plan.state, PlanState::Rejected);
    assert_eq!(who_and_why(plan.end), ("lee".into(), "lee's reason".into()));
}

#[tokio::test]
async fn a_plan_that_is_cancelled_after_its_approval_reads_cancelled_and_approves_nothing() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    decide(&fleet, &id, PlanState::Approved, "kim").await;
    fleet.cancel_prod().await;

    let plan = shown(&fleet, &id).await;
    assert_eq!(plan.state, PlanState::Cancelled);
    assert_eq!(who_and_why(plan.end), ("sre".into(), "sre's reason".into()));
    fleet.send("other", user("bob", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.plans[&id].0, PlanState::Rejected);
}

#[tokio::test]
async fn a_plan_that_was_applied_before_its_run_heard_of_a_cancellation_reads_applied() {
    let fleet = TestLedger::start().await;
    let id = fleet.hold_plan().await;
    decide(&fleet, &id, PlanState::Approved, "kim").await;
    let run = fleet.begin().await;
    fleet.cancel_prod().await;
    end_as(&fleet, run, &id, PlanState::Applied).await;
    assert_eq!(shown(&fleet, &id).await.state, PlanState::Applied);
}

#[tokio::test]
async fn a_plan_expires_only_after_its_retention() {
    for (plans, state) in [(LONG, PlanState::Pending), (Duration::ZERO, PlanState::Expired)] {
        let fleet = TestLedger::with_retention(Retention { plans, ..Retention::default() }).await;
        let id = fleet.hold_plan().await;
        fleet.expire_plans().await.unwrap();
        assert_eq!(shown(&fleet, &id).await.state, state);
        assert_eq!(fleet.offer().await.len(), fleet.history(AuditAction::Expire).await.len());
    }
}
