//! A change's groups, and decisions that are given before a stack has its plan.

use tfleet_ledger::{EarlyDecision, HeldPlan, PlanState, Waiter};
use tfleet_schemas::{AuditAction, Digest, GroupId, PlanId, PlanShape, Reason, Status};
use tfleet_testing::*;

/// Sends ann to dev and prod, and has dev hold a plan. Prod's run is under way.
async fn held_in_dev() -> (TestLedger, GroupId, Run) {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["dev", "prod"])).await;
    let mut work = fleet.offer().await;
    work.sort_by_key(ToString::to_string);
    let prod = fleet.claim_work(work.pop().unwrap()).await.unwrap();
    hold(&fleet, fleet.claim_work(work.remove(0)).await.unwrap(), "same").await;
    let group = fleet.outcomes("1").await["dev/iam"].verdict.group_id.clone().unwrap();
    (fleet, group, prod)
}

async fn hold(fleet: &TestLedger, run: Run, shape: &str) -> PlanId {
    let mut run = run.answering(Status::AwaitingApproval, Reason::ChangeNeedsApproval);
    let id = Digest::of(&run.lease.run);
    for (event, waiter, verdict) in &mut run.completion.results {
        (waiter.plan, verdict.plan_id) = (Some(id.clone()), Some(id.clone()));
        run.completion.shapes.insert(event.clone(), PlanShape::of([], &shape));
    }
    let (resources, sent_by) = ([(key("ann"), 1)].into(), ["Pat".to_owned()].into());
    run.completion.plans =
        [(id.clone(), HeldPlan { resources, sent_by, ..HeldPlan::default() })].into();
    fleet.finish(run).await;
    id
}

async fn approve_in_prod(fleet: &TestLedger, group: &GroupId, only: Option<&str>, barred: &[&str]) {
    let early = EarlyDecision {
        group: Some(group),
        state: PlanState::Approved,
        audit: &audit("sre", AuditAction::Approve),
        barred: barred.iter().map(|it| (*it).to_owned()).collect(),
        stacks: vec![(stack("prod/iam"), only.map(|user| vec![key(user)]))],
    };
    fleet.decide_in_advance(&Digest::of("1"), &early).await.unwrap();
}

async fn state(fleet: &TestLedger, plan: &PlanId) -> PlanState {
    fleet.plan(plan).await.unwrap().unwrap().state
}

#[tokio::test]
async fn equal_plans_share_a_group_within_their_change_only() {
    let (fleet, group, prod) = held_in_dev().await;
    let plan = hold(&fleet, prod, "same").await;
    assert_eq!(fleet.plan(&plan).await.unwrap().unwrap().group_id, Some(group.clone()));
    assert_eq!(fleet.change_of_group(&group).await.unwrap(), Some(Digest::of("1")));

    fleet.send("2", user("ann", &["dev", "prod"])).await;
    hold(&fleet, begin_dev(&fleet).await, "same").await;
    assert_ne!(fleet.outcomes("2").await["dev/iam"].verdict.group_id, Some(group));
}

async fn begin_dev(fleet: &TestLedger) -> Run {
    fleet.offer().await;
    fleet.claim_work(stack("dev/iam").into()).await.unwrap()
}

#[tokio::test]
async fn an_approval_in_advance_is_used_once_with_no_held_result_and_is_in_the_history() {
    let (fleet, group, prod) = held_in_dev().await;
    approve_in_prod(&fleet, &group, Some("ann"), &["sre"]).await;

    let plan = hold(&fleet, prod, "same").await;

    assert_eq!(state(&fleet, &plan).await, PlanState::Approved);
    assert!(!fleet.outcomes("1").await.contains_key("prod/iam"));
    let [entry] = fleet.history(AuditAction::Approve).await.try_into().unwrap();
    assert_eq!((entry.actor.as_str(), entry.plan_id, entry.scopes.len()), ("sre", Some(plan), 1));
    let again = hold(&fleet, fleet.begin().await, "same").await;
    assert_eq!(state(&fleet, &again).await, PlanState::Pending);
}

#[tokio::test]
async fn it_covers_no_other_plan_no_other_resource_and_nothing_that_the_approver_has_sent() {
    for (shape, only, barred) in
        [("other", None, &[][..]), ("same", Some("bob"), &[]), ("same", None, &["pat"])]
    {
        let (fleet, group, prod) = held_in_dev().await;
        approve_in_prod(&fleet, &group, only, barred).await;
        let plan = hold(&fleet, prod, shape).await;
        assert_eq!(state(&fleet, &plan).await, PlanState::Pending, "{shape} {only:?} {barred:?}");
    }
}

#[tokio::test]
async fn a_rejection_of_the_change_wins_over_an_approval_in_advance() {
    let (fleet, group, prod) = held_in_dev().await;
    approve_in_prod(&fleet, &group, None, &[]).await;
    fleet.reject_in_advance(&Digest::of("1"), &audit("sre", AuditAction::Reject)).await.unwrap();
    let plan = hold(&fleet, prod, "same").await;
    assert_eq!(state(&fleet, &plan).await, PlanState::Rejected);
}

#[tokio::test]
async fn different_plans_of_one_run_are_in_different_groups_and_an_unasked_one_is_in_none() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let mut run =
        fleet.begin().await.answering(Status::AwaitingApproval, Reason::ChangeNeedsApproval);
    let (change, waiter, verdict) = run.completion.results[0].clone();
    let part = Waiter { part_of: Some(change.clone()), ..waiter };
    run.completion.results.push((Digest::of("part"), part, verdict.clone()));
    run.completion.results.push((Digest::of("timer"), Waiter::default(), verdict));
    for (event, _, _) in &run.completion.results {
        run.completion.shapes.insert(event.clone(), PlanShape::of([], event));
    }
    fleet.finish(run).await;

    let groups: Vec<String> = fleet.redis("KEYS", "group:*", &[]);
    let patterns: Vec<String> = fleet.redis("KEYS", "patterns:*", &[]);
    assert_eq!((groups.len(), patterns), (2, vec![format!("tfleet:1:patterns:{change}")]));
}
