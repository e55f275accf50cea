//! Every result says what happened.

use serde_json::json;
use tfleet_ledger::HealthStatus;
use tfleet_schemas::{Mode, Reason, Status};
use tfleet_testing::deletion;

use super::cloud::Fault;
use super::fleet::{Fleet, STACK, address, in_team, put};

#[tokio::test]
async fn a_result_counts_the_changes_of_all_attempts() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.cloud.lock().fault = Some((1, Fault::Throttled));
    let report = fleet.run(put("ann", json!({"access": {"groups": ["a"]}}))).await.report;
    assert_eq!((report.attempts, report.changes.create), (2, 2));
}

#[tokio::test]
async fn a_refusal_fails_only_the_event_whose_change_was_not_made() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.cloud.lock().fault = Some((1, Fault::Refused));
    let events = [fleet.submit(in_team("ann", "a")).await, fleet.submit(in_team("bob", "b")).await];
    assert_eq!(fleet.result(&events[0]).await.verdict.status, Status::Applied);
    assert_eq!(fleet.result(&events[1]).await.verdict.status, Status::Failed);
}

#[tokio::test]
async fn a_retry_applies_what_failed_and_only_then_is_the_stack_healthy() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.cloud.lock().fault = Some((0, Fault::Refused));
    assert_eq!(fleet.run(in_team("ann", "a")).await.verdict.status, Status::Failed);

    for (fault, status, health) in [
        (Some((0, Fault::Refused)), Status::Failed, HealthStatus::Failed),
        (None, Status::Applied, HealthStatus::Healthy),
    ] {
        fleet.cloud.lock().fault = fault;
        assert_eq!(fleet.check(Mode::Retry).await.verdict.status, status);
        assert_eq!(fleet.status(STACK).await.health.status, health);
    }
    assert_eq!(fleet.users(), ["ann"]);
}

#[tokio::test]
async fn what_a_crashed_run_made_is_imported_and_deleted_if_it_is_no_longer_wanted() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    fleet.cloud.lock().fault = Some((2, Fault::Crash));
    let kept = fleet.submit(in_team("ann", "a")).await;
    fleet.submit(in_team("bob", "b")).await;
    fleet.step().await;
    assert_eq!(fleet.users(), ["ann", "bob"]);

    assert_eq!(fleet.run(deletion("bob")).await.verdict.status, Status::Applied);
    assert_eq!(
        (fleet.result(&kept).await.verdict.status, fleet.users()),
        (Status::Applied, vec!["ann".into()])
    );
}

#[tokio::test]
async fn an_object_that_tfleet_did_not_make_is_taken_over_only_with_adopt() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.cloud.lock().objects.insert(address("ann"), json!({}));
    assert_eq!(fleet.run(put("ann", json!({}))).await.verdict.reason, Reason::AlreadyExists);
    assert_eq!(fleet.run(put("ann", json!({"adopt": true}))).await.report.changes.import, 1);
}

#[tokio::test]
async fn deleting_a_user_that_tfleet_could_not_take_over_says_that_it_was_never_managed() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    fleet.cloud.lock().objects.insert(address("ann"), json!({}));
    fleet.run(put("ann", json!({}))).await;
    assert_eq!(fleet.run(deletion("ann")).await.verdict.reason, Reason::NotFound);
    assert_eq!(fleet.users(), ["ann"]);
}

#[tokio::test]
async fn a_failure_stays_while_the_version_that_follows_it_is_held() {
    let mut fleet = Fleet::under(json!({})).await;
    fleet.cloud.lock().fault = Some((0, Fault::Refused));
    fleet.run(in_team("ann", "a")).await;
    fleet.reconfigure(json!({"approval": "changes"})).await;
    assert_eq!(fleet.run(in_team("ann", "b")).await.verdict.status, Status::AwaitingApproval);
    assert_eq!(fleet.status(STACK).await.health.status, HealthStatus::Failed);
}
