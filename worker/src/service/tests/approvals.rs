//! What was approved is what runs, and what was rejected stays rejected.

use serde_json::json;
use tfleet_ledger::PlanState;
use tfleet_schemas::{Action, AuditAction, Mode, Outcome, Reason, Status};
use tfleet_testing::{audit, deletion, stack};

use super::cloud::Fault;
use super::fleet::{Fleet, STACK, forget, in_team, plan_of, put};

#[tokio::test]
async fn a_held_deletion_keeps_back_no_other_event_and_goes_ahead_once_approved() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;
    let event = fleet.submit(deletion("ann")).await;
    let plan = plan_of(&fleet.result(&event).await, Reason::DeletionNeedsApproval);

    let other = fleet.run(in_team("bob", "b")).await;
    assert_eq!(fleet.status(STACK).await.plan_id.as_ref(), Some(&plan));
    assert_eq!(
        (other.verdict.status, fleet.users()),
        (Status::Applied, vec!["ann".into(), "bob".into()])
    );
    assert!(other.report.diff.unwrap().contains("aws_iam_user.ann (held)"));

    fleet.decide(&plan, PlanState::Approved).await;
    assert_eq!(fleet.result(&event).await.verdict.status, Status::Applied);
    assert_eq!(fleet.users(), ["bob"]);
    assert_eq!(fleet.plan(&plan).await.unwrap().unwrap().state, PlanState::Applied);
}

#[tokio::test]
async fn an_approval_does_not_cover_values_that_are_sent_after_it() {
    let mut fleet = Fleet::under(json!({"approval": "changes"})).await;
    let seen = plan_of(&fleet.run(in_team("ann", "seen")).await, Reason::ChangeNeedsApproval);
    fleet.decide(&seen, PlanState::Approved).await;

    let unseen = plan_of(&fleet.run(in_team("ann", "unseen")).await, Reason::ChangeNeedsApproval);

    assert_eq!(fleet.users(), [""; 0]);
    let end = fleet.plan(&seen).await.unwrap().unwrap().end.unwrap();
    assert_eq!((end.state, end.replaced_by), (PlanState::Replaced, Some(unseen)));
}

#[tokio::test]
async fn an_approval_is_for_one_account_id_and_one_region() {
    for moved in [
        json!({"approval": "changes", "id": "222222222222"}),
        json!({"approval": "changes", "region": "us-east-1"}),
    ] {
        let mut fleet = Fleet::under(json!({"approval": "changes"})).await;
        let event = fleet.submit(in_team("ann", "a")).await;
        let approved = plan_of(&fleet.result(&event).await, Reason::ChangeNeedsApproval);
        fleet.decide(&approved, PlanState::Approved).await;

        fleet.reconfigure(moved).await;

        assert_ne!(plan_of(&fleet.result(&event).await, Reason::ChangeNeedsApproval), approved);
        assert_eq!(fleet.users(), [""; 0]);
    }
}

#[tokio::test]
async fn an_approval_is_used_once() {
    let mut fleet = Fleet::under(json!({})).await;
    let mut plans = Vec::new();
    for _ in 0..2 {
        fleet.run(in_team("ann", "a")).await;
        plans.push(plan_of(&fleet.run(deletion("ann")).await, Reason::DeletionNeedsApproval));
        fleet.decide(&plans[0], PlanState::Approved).await;
        fleet.work().await;
    }
    assert_ne!(plans[0], plans[1]);
    assert_eq!(fleet.users(), ["ann"]);
}

#[tokio::test]
async fn an_approved_plan_is_finished_after_a_crash_with_no_second_approval() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(put("ann", json!({"access": {"groups": ["a", "b"]}}))).await;
    let event = fleet.submit(deletion("ann")).await;
    let plan = plan_of(&fleet.result(&event).await, Reason::DeletionNeedsApproval);

    fleet.cloud.lock().fault = Some((2, Fault::Crash));
    fleet.decide(&plan, PlanState::Approved).await;

    assert_eq!(fleet.result(&event).await.verdict.status, Status::Applied);
    assert!(fleet.cloud.lock().objects.is_empty());
}

#[tokio::test]
async fn a_rejection_outlives_redis_and_laxer_rules_until_the_resource_is_sent_again() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;
    let event = fleet.submit(deletion("ann")).await;
    let plan = plan_of(&fleet.result(&event).await, Reason::DeletionNeedsApproval);
    fleet.decide(&plan, PlanState::Rejected).await;
    assert_eq!(fleet.result(&event).await.verdict.reason, Reason::PlanRejected);

    assert_eq!(fleet.run(in_team("bob", "b")).await.report.changes.to_string(), "1 create");
    fleet.reconfigure(json!({"deletion": "allow"})).await;
    fleet.check(Mode::Repair).await;
    fleet.lose_redis().await;
    fleet.check(Mode::Repair).await;
    assert_eq!(fleet.users(), ["ann", "bob"]);

    assert_eq!(fleet.run(deletion("ann")).await.verdict.status, Status::Applied);
    assert_eq!(fleet.users(), ["bob"]);
}

#[tokio::test]
async fn a_forget_changes_the_state_only_once_it_is_approved_and_never_the_cloud() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;
    let objects =
        async |fleet: &Fleet| fleet.workspace.state(&stack(STACK)).await.unwrap().instances().len();

    let event = fleet.submit(forget("ann")).await;
    let plan = plan_of(&fleet.result(&event).await, Reason::DeletionNeedsApproval);
    assert_eq!(objects(&fleet).await, 1);

    fleet.decide(&plan, PlanState::Approved).await;
    assert_eq!(fleet.result(&event).await.report.resources[0].action, Action::Forget);
    assert_eq!((objects(&fleet).await, fleet.users()), (0, vec!["ann".into()]));
}

#[tokio::test]
async fn protection_stops_a_deletion_and_a_forget_until_a_put_lifts_it() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    for removal in [deletion("ann"), forget("ann")] {
        fleet.run(put("ann", json!({"protect": true}))).await;
        assert_eq!(fleet.run(removal).await.verdict.reason, Reason::Protected);
    }
    fleet.run(put("ann", json!({}))).await;
    assert_eq!(fleet.run(deletion("ann")).await.verdict.status, Status::Applied);
}

#[tokio::test]
async fn an_approval_applies_nothing_once_the_cloud_has_altered_its_changes() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;
    fleet.reconfigure(json!({"approval": "changes"})).await;
    let event = fleet.submit(in_team("ann", "b")).await;
    let stale = plan_of(&fleet.result(&event).await, Reason::ChangeNeedsApproval);

    fleet.set_team_by_hand("ann", "by hand");
    fleet.decide(&stale, PlanState::Approved).await;

    let fresh = plan_of(&fleet.result(&event).await, Reason::ChangeNeedsApproval);
    let diff = fleet.plan(&fresh).await.unwrap().unwrap().diff;
    assert!(diff.contains(r#"{"team":"by hand"} → {"team":"b"}"#), "{diff}");
    assert_eq!(fleet.team("ann"), "by hand");
    fleet.decide(&fresh, PlanState::Approved).await;
    assert_eq!(fleet.result(&event).await.verdict.status, Status::Applied);
    assert_eq!(fleet.team("ann"), "b");
}

#[tokio::test]
async fn a_held_deletion_that_is_no_longer_wanted_is_superseded_and_cannot_be_approved() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;
    let event = fleet.submit(deletion("ann")).await;
    let plan = plan_of(&fleet.result(&event).await, Reason::DeletionNeedsApproval);

    fleet.run(in_team("ann", "a")).await;

    assert_eq!(fleet.result(&event).await.verdict.reason, Reason::NoLongerWanted);
    let approval = audit("sre", AuditAction::Approve);
    let before = fleet.decide_plan(&plan, PlanState::Approved, &approval).await.unwrap();
    assert_ne!(before, Some(PlanState::Pending));
    assert_eq!((fleet.step().await, fleet.users()), (false, vec!["ann".into()]));
}

#[tokio::test]
async fn a_dry_run_shows_a_deletion_and_holds_nothing() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(in_team("ann", "a")).await;

    let Outcome { verdict, report } = fleet.dry_run(deletion("ann")).await;

    assert_eq!(
        (verdict.status, verdict.plan_id, report.changes.delete),
        (Status::Planned, None, 1)
    );
    assert_eq!((fleet.status(STACK).await.plan_id, fleet.users()), (None, vec!["ann".into()]));
}

#[tokio::test]
async fn a_standing_approval_expires_and_does_not_override_protect_or_deny() {
    let standing = |until| json!([{"kind": "iam_user", "name": "ann", "until": until}]);
    for (until, policy, protect, reason) in [
        ("2030-01-02", "approve", false, Reason::Applied),
        ("2029-12-31", "approve", false, Reason::DeletionNeedsApproval),
        ("2030-01-02", "deny", false, Reason::DeletionDenied),
        ("2030-01-02", "approve", true, Reason::Protected),
    ] {
        let rules = json!({"standing_approvals": standing(until), "deletion": policy});
        let mut fleet = Fleet::under(rules).await;
        fleet.run(put("ann", json!({"protect": protect}))).await;

        let verdict = fleet.run(deletion("ann")).await.verdict;

        assert_eq!((verdict.reason, fleet.users().is_empty()), (reason, reason == Reason::Applied));
        assert_eq!(verdict.plan_id.is_some(), reason == Reason::DeletionNeedsApproval);
    }
}
