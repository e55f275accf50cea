//! How runs end, and what they leave.

use std::time::Duration;

use tfleet_ledger::HealthStatus;
use tfleet_schemas::{AuditAction, Digest, Mode, Reason, RunStatus, Status};

use tfleet_testing::*;

#[tokio::test]
async fn a_completion_is_stored_once_and_its_run_can_be_looked_up() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let mut run = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    run.completion.audit = Some(audit("tfleet", AuditAction::Run));
    assert!(fleet.run(&run.lease.run).await.unwrap().is_none());
    for _ in 0..2 {
        assert!(fleet.complete(&run.lease, &run.completion).await.unwrap().is_some());
    }
    fleet.lose_run(&run.lease).await.unwrap();

    assert_eq!(fleet.history(AuditAction::Run).await.len(), 1);
    let end = fleet.run(&run.lease.run).await.unwrap().unwrap().end.unwrap();
    assert_eq!((end.verdict.outcome, end.attempt), (RunStatus::Applied, Some(1)));
    assert_eq!(fleet.status("prod/iam").await.last_run.unwrap().end, end);
}

#[tokio::test]
async fn a_run_whose_lease_has_lapsed_stores_nothing() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let run = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    assert_eq!(fleet.reclaim().await.unwrap(), []);
    fleet.lose(&run).await;

    assert!(!fleet.renew(&run.lease).await.unwrap());
    assert!(!fleet.flag_unsaved(&run.lease, Some("unsaved")).await.unwrap());
    assert!(fleet.complete(&run.lease, &run.completion).await.unwrap().is_none());
    assert_eq!(fleet.reasons("1").await, []);
}

#[tokio::test]
async fn a_lost_run_is_in_the_status_and_once_in_the_history_and_the_next_run_names_it() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let lost = fleet.begin().await;
    fleet.lose(&lost).await;
    let last = fleet.status("prod/iam").await.last_run.unwrap();
    assert_eq!((&last.run_id, last.end.verdict.outcome), (&lost.lease.run, RunStatus::Lost));

    let next = fleet.begin().await;
    fleet.lose_run(&lost.lease).await.unwrap();
    assert_eq!((next.claim.attempts, next.claim.lapsed_run.as_ref()), (2, Some(&last.run_id)));
    fleet.finish(next).await;

    let [entry] = fleet.history(AuditAction::Run).await.try_into().unwrap();
    assert_eq!((entry.run_id.as_ref(), entry.outcome), (Some(&last.run_id), Some(RunStatus::Lost)));
    assert_eq!(fleet.run(&last.run_id).await.unwrap().unwrap().end, Some(last.end));
    let after = fleet.status("prod/iam").await.last_run.unwrap().end.after_lost_run;
    assert_eq!(after, Some(last.run_id));
}

#[tokio::test]
async fn a_run_that_outlives_the_ledgers_data_still_ends_as_lost() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let run = fleet.begin().await;
    fleet.flush();
    fleet.lose_run(&run.lease).await.unwrap();
    let end = fleet.run(&run.lease.run).await.unwrap().unwrap().end.unwrap();
    assert_eq!((end.stack, end.verdict.outcome), (stack("prod/iam"), RunStatus::Lost));
    assert_eq!(fleet.persistent_keys(), ["history".to_owned()].into());
}

#[tokio::test]
async fn the_changes_of_earlier_attempts_are_kept_until_the_work_is_done() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.retrying(Duration::ZERO)).await;
    let second = fleet.begin().await;
    assert_eq!(second.claim.made, [(Some(key("ann")), creation("ann"))].into());
    fleet.finish(second.answering(Status::Applied, Reason::Applied)).await;

    fleet.send("2", user("bob", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.made, [].into());
}

#[tokio::test]
async fn a_stack_with_no_stored_health_has_the_health_of_its_last_result() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.answering(Status::Failed, Reason::BadValue)).await;
    fleet.redis::<()>("HDEL", "work:prod/iam", &["health", "last_outcome"]);

    let health = fleet.status("prod/iam").await.health;
    assert_eq!(
        (health.status, health.failures[0].reason),
        (HealthStatus::Failed, Reason::BadValue)
    );
}

#[tokio::test]
async fn an_unreadable_entry_is_listed_and_the_rest_is_claimed() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.send("2", user("bob", &["prod"])).await;
    fleet.redis::<()>("HSET", "desired:prod/iam", &["iam_user/ann", "{}", "new_kind/x", "{}"]);

    let claim = fleet.begin().await.claim;
    assert!(claim.unreadable.keys().eq([&key("ann")]) && claim.desired.keys().eq([&key("bob")]));
    assert_eq!(claim.waiters.len(), 2);
}

#[tokio::test]
async fn an_unreadable_waiter_fails_when_it_is_claimed_and_can_be_cancelled_before() {
    let newer_kind = r#"{"event_id": "1", "resources": ["new_kind/x"]}"#;
    for (damaged, is_cancelled) in [("{", false), ("{", true), (newer_kind, false)] {
        let fleet = TestLedger::start().await;
        let event = fleet.send("1", user("ann", &["prod"])).await.event;
        fleet.redis::<()>("HSET", "waiters:prod/iam", &[event.as_str(), damaged]);
        let reason = if is_cancelled {
            fleet.cancel_prod().await;
            Reason::CancelledOnRequest
        } else {
            assert!(fleet.begin().await.claim.waiters.is_empty());
            Reason::Unreadable
        };
        assert_eq!(fleet.reasons("1").await, [reason]);
    }
}

#[tokio::test]
async fn an_unreadable_check_never_becomes_a_run_that_applies() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    fleet.ask_for_report("check", &["prod/iam"]).await;
    let newer_mode = r#"{"event_id": "check", "resources": [], "check": {"mode": "new"}}"#;
    fleet.redis::<()>("HSET", "waiters:prod/iam", &[Digest::of("check").as_str(), newer_mode]);

    let claim = fleet.begin().await.claim;
    let modes = claim.checks.values().map(|waiter| waiter.check.as_ref().unwrap().mode);
    assert!(claim.is_check && modes.eq([Mode::Report]));
    assert_eq!(fleet.reasons("check").await, [Reason::Unreadable]);
}

/// Deletes ann, and claims the run that leaves her stack empty.
async fn emptying(fleet: &TestLedger) -> Run {
    fleet.apply("put", user("ann", &["prod"])).await;
    fleet.follow(&stack("prod/iam"), &[user_in("prod", "bob")]).await.unwrap();
    let stamp = fleet.send("delete", deletion("ann")).await.versions[&key("ann")].stamp;
    let mut run = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    (run.completion.purgeable, run.completion.is_empty) = ([(key("ann"), stamp)].into(), true);
    run
}

#[tokio::test]
async fn a_deleted_stack_leaves_only_its_tombstone() {
    let fleet = TestLedger::start().await;
    fleet.finish(emptying(&fleet).await).await;
    assert_eq!(fleet.reasons("delete").await, [Reason::Applied]);
    // The history and the outbox are emptied once their entries are passed on.
    assert!(fleet.persistent_keys().iter().eq(["history", "outbox", "resource:iam_user/ann"]));
    assert!(
        !fleet.look_up(&[key("ann")]).await.unwrap().resources[&key("ann")].was_never_managed()
    );
}

#[tokio::test]
async fn a_resource_that_is_sent_during_its_deletion_keeps_its_entry_and_its_stack() {
    let fleet = TestLedger::start().await;
    let run = emptying(&fleet).await;
    fleet.send("again", user("ann", &["prod"])).await;
    fleet.finish(run).await;
    assert!(fleet.begin().await.claim.desired[&key("ann")].resource.is_some());
}
