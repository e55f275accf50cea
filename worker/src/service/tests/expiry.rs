//! An expiry is its own approval only if it was accepted before it passed.

use serde_json::json;
use tfleet_ledger::PlanState;
use tfleet_schemas::{ChangeRequest, Mode, Reason, Review, Status};
use tfleet_testing::{deletion, stack};

use super::fleet::{Fleet, STACK, in_team, plan_of, put};
use crate::testing::moment;

fn until(expires: &str, protect: bool) -> ChangeRequest {
    put("ann", json!({"protect": protect, "access": {"expires": expires}}))
}

#[tokio::test]
async fn an_expiry_that_was_accepted_in_time_needs_no_approval() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(until("2031-01-01", false)).await;
    fleet.now = moment("2031-01-01");
    fleet.run(in_team("bob", "b")).await;
    assert_eq!(fleet.users(), ["bob"]);
}

#[tokio::test]
async fn an_expiry_in_the_past_waits_for_approval_through_later_runs_and_a_loss_of_redis() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(until("2031-01-01", false)).await;
    plan_of(&fleet.run(until("2013-01-01", false)).await, Reason::DeletionNeedsApproval);

    fleet.run(in_team("bob", "b")).await;
    fleet.lose_redis().await;
    let plan = plan_of(&fleet.check(Mode::Repair).await, Reason::DeletionNeedsApproval);
    assert_eq!(fleet.users(), ["ann", "bob"]);

    fleet.decide(&plan, PlanState::Approved).await;
    fleet.work().await;
    assert_eq!(fleet.users(), ["bob"]);
}

#[tokio::test]
async fn correcting_a_mistyped_year_leaves_the_user_and_lets_it_expire_when_that_comes() {
    let mut fleet = Fleet::under(json!({})).await;
    for expires in ["2031-01-01", "2013-01-01"] {
        fleet.run(until(expires, false)).await;
    }
    assert_eq!(fleet.run(until("2031-01-01", false)).await.verdict.status, Status::Unchanged);
    fleet.now = moment("2031-01-01");
    fleet.check(Mode::Repair).await;
    assert_eq!(fleet.users(), [""; 0]);
}

#[tokio::test]
async fn protection_wins_over_an_expiry() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    fleet.run(until("2031-01-01", true)).await;
    fleet.now = moment("2031-01-01");
    assert_eq!(fleet.check(Mode::Repair).await.verdict.reason, Reason::Protected);
    assert_eq!(fleet.users(), ["ann"]);
}

#[tokio::test]
async fn a_deletion_that_is_held_or_rejected_does_not_extend_access() {
    let ann = |groups| put("ann", json!({"access": {"groups": groups, "expires": "2032-01-01"}}));
    for is_rejected in [false, true] {
        let mut fleet = Fleet::under(json!({})).await;
        fleet.run(ann(json!([{"name": "ops", "expires": "2031-01-01"}]))).await;
        fleet.run(ann(json!([]))).await;
        let plan = plan_of(&fleet.run(deletion("ann")).await, Reason::DeletionNeedsApproval);
        if is_rejected {
            fleet.decide(&plan, PlanState::Rejected).await;
        }
        for (year, objects) in [(2030, 2), (2031, 1), (2032, 0)] {
            fleet.now = moment(&format!("{year}-01-01"));
            fleet.check(Mode::Repair).await;
            assert_eq!(fleet.cloud.lock().objects.len(), objects, "{year}");
            let wake_at = fleet.workspace.manifest(&stack(STACK)).await.unwrap().unwrap().wake_at;
            assert_eq!(wake_at, (objects > 0).then(|| moment(&format!("{}-01-01", year + 1))));
        }
    }
}

#[tokio::test]
async fn a_user_that_expires_takes_with_it_a_grant_whose_own_expiry_was_backdated() {
    let ann = |group| put("ann", json!({"access": {"groups": [group], "expires": "2031-01-01"}}));
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(ann(json!("ops"))).await;
    let backdated = ann(json!({"name": "ops", "expires": "2013-01-01"}));
    plan_of(&fleet.run(backdated).await, Reason::DeletionNeedsApproval);
    fleet.now = moment("2031-01-01");
    fleet.check(Mode::Repair).await;
    assert!(fleet.cloud.lock().objects.is_empty());
}

fn under(review: Review, mut request: ChangeRequest) -> ChangeRequest {
    request.version.conditions.review = Some(review);
    request
}

#[tokio::test]
async fn an_expiry_that_no_review_has_shown_deletes_nothing_until_it_is_approved() {
    for (state, left) in [(PlanState::Rejected, vec!["ann"]), (PlanState::Approved, vec![])] {
        let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
        fleet.run(put("ann", json!({}))).await;
        let held = fleet.run(under(Review::default(), until("2031-01-01", false))).await;
        fleet.decide(&plan_of(&held, Reason::DiffersFromReview), state).await;
        fleet.work().await;
        fleet.now = moment("2031-01-01");
        fleet.check(Mode::Repair).await;
        assert_eq!(fleet.users(), left);
    }
}

#[tokio::test]
async fn a_dry_run_shows_a_new_expiry_and_its_review_lets_that_through() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.run(put("ann", json!({}))).await;
    let mut shown = fleet.dry_run(until("2031-01-01", false)).await;
    assert_eq!(shown.verdict.message, "update expires.iam_user/ann");
    let review = Review { changes: shown.verdict.digests.pop_first().unwrap().1, approves: false };
    let applied = fleet.run(under(review, until("2031-01-01", false))).await;
    assert_eq!(applied.verdict.status, Status::Applied);
    fleet.now = moment("2031-01-01");
    fleet.check(Mode::Repair).await;
    assert_eq!(fleet.users(), [""; 0]);
}

#[tokio::test]
async fn protection_lasts_while_its_lifting_is_held() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    fleet.run(until("2031-01-01", true)).await;
    let held = fleet.run(under(Review::default(), until("2031-01-01", false))).await;
    plan_of(&held, Reason::DiffersFromReview);
    fleet.now = moment("2031-01-01");
    fleet.check(Mode::Repair).await;
    let deleted = fleet.run(super::fleet::forget("ann")).await;
    assert_eq!((deleted.verdict.reason, fleet.users()), (Reason::Protected, vec!["ann".into()]));
}
