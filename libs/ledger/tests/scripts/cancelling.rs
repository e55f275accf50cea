//! Cancelling queued, running and lost work.

use std::time::Duration;

use tfleet_ledger::{EventOrigin, Phase, Rollout};
use tfleet_schemas::{AccountSummary, AuditAction, Digest, FleetAccounts, Reason, Status};

use tfleet_testing::*;

const CANCELLED: [Reason; 1] = [Reason::CancelledOnRequest];

async fn last_result(fleet: &TestLedger) -> Status {
    fleet.status("prod/iam").await.result.unwrap().verdict.status
}

#[tokio::test]
async fn a_queued_event_is_answered_at_once_and_its_version_is_withheld_until_it_is_sent_again() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let [offered] = fleet.offer().await.try_into().unwrap();
    assert_eq!(fleet.cancel_prod().await, [false]);
    assert_eq!(fleet.reasons("1").await, CANCELLED);
    assert!(fleet.claim_work(offered).await.is_none());

    fleet.send("2", user("bob", &["prod"])).await;
    let run = fleet.begin().await;
    assert_eq!(run.claim.cancelled_versions, [key("ann")].into());
    fleet.finish(run).await;
    fleet.send("3", user("ann", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.cancelled_versions, [].into());
}

#[tokio::test]
async fn cancelling_an_idle_stack_does_nothing_and_leaves_a_pending_plan() {
    let fleet = TestLedger::start().await;
    let plan = fleet.hold_plan().await;
    assert!(fleet.cancel_prod().await.is_empty());
    assert_eq!(fleet.history(AuditAction::Cancel).await, []);
    assert_eq!(fleet.status("prod/iam").await.plans, [plan]);
}

#[tokio::test]
async fn a_running_event_is_answered_when_its_run_ends_and_a_later_event_still_runs() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let run = fleet.begin().await;
    assert!(!fleet.append_log(&run.lease, 0, &[], true).await.unwrap());
    assert_eq!(fleet.cancel_prod().await, [true]);
    assert!(fleet.append_log(&run.lease, 0, &[], true).await.unwrap());
    fleet.send("2", user("bob", &["prod"])).await;
    assert_eq!(fleet.reasons("1").await, []);

    fleet.finish(run.interrupted()).await;
    assert_eq!(
        (fleet.reasons("1").await, last_result(&fleet).await),
        (CANCELLED.into(), Status::Cancelled)
    );
    let next = fleet.begin().await.claim;
    assert!(!next.cancelled && next.waiters.values().map(|waiter| &waiter.event_id).eq(["2"]));
}

#[tokio::test]
async fn a_lost_run_that_is_cancelled_is_cleaned_up_after_and_not_tried_again() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let lost = fleet.begin().await;
    fleet.cancel_prod().await;
    fleet.lose(&lost).await;

    let clean_up = fleet.begin().await;
    assert!(clean_up.claim.cancelled);
    fleet.finish(clean_up.interrupted()).await;
    assert_eq!(fleet.reasons("1").await, CANCELLED);
    assert_eq!(fleet.status("prod/iam").await.phase, Phase::Idle);
}

#[tokio::test]
async fn an_event_that_is_cancelled_between_attempts_is_told_what_they_did() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.retrying(Duration::ZERO)).await;
    fleet.cancel_prod().await;
    let outcome = &fleet.outcomes("1").await["prod/iam"];
    assert_eq!(
        (outcome.verdict.status, &outcome.report.resources[..]),
        (Status::Cancelled, &[creation("ann")][..])
    );
}

#[tokio::test]
async fn a_cancelled_check_leaves_the_stacks_last_result() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.answering(Status::Failed, Reason::BadValue)).await;

    fleet.ask_for_report("queued", &["prod/iam"]).await;
    fleet.cancel_prod().await;
    fleet.ask_for_report("running", &["prod/iam"]).await;
    let run = fleet.begin().await;
    fleet.cancel_prod().await;
    fleet.finish(run.interrupted()).await;

    assert_eq!([fleet.reasons("queued").await, fleet.reasons("running").await], [CANCELLED; 2]);
    assert_eq!(last_result(&fleet).await, Status::Failed);
}

async fn withdraw_from_prod(fleet: &TestLedger, change: &str) -> usize {
    let (result, audit) =
        (synthetic(Status::Cancelled, Reason::PlanRejected), audit("sre", AuditAction::Reject));
    let (change, stacks) = (Digest::of(change), [stack("prod/iam")]);
    fleet.withdraw_change(&change, &stacks, &result, &audit).await.unwrap().len()
}

#[tokio::test]
async fn withdrawing_a_queued_change_leaves_other_changes_and_newer_versions() {
    let fleet = TestLedger::start().await;
    for (id, name) in [("1", "ann"), ("2", "bob"), ("3", "bob")] {
        fleet.send(id, user(name, &["prod"])).await;
    }
    for (change, stacks) in [("1", 1), ("2", 1), ("1", 0)] {
        assert_eq!(withdraw_from_prod(&fleet, change).await, stacks);
    }

    assert_eq!(fleet.reasons("1").await, [Reason::PlanRejected]);
    let claim = fleet.begin().await.claim;
    assert_eq!((claim.cancelled_versions, claim.waiters.len()), ([key("ann")].into(), 1));
}

#[tokio::test]
async fn withdrawing_a_change_stops_a_version_that_has_failed() {
    let fleet = TestLedger::start().await;
    let mut ann = user("ann", &["prod"]);
    ann.version.set_event(&Digest::of("1"));
    fleet.send("1", ann).await;
    fleet.finish(fleet.begin().await.answering(Status::Failed, Reason::BadValue)).await;

    assert_eq!(withdraw_from_prod(&fleet, "1").await, 1);

    fleet.send("2", user("bob", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.cancelled_versions, [key("ann")].into());
}

#[tokio::test]
async fn what_is_stopped_while_an_account_is_set_aside_is_not_applied_when_it_is_back() {
    for way in ["cancel", "reject", "abandon"] {
        let fleet = TestLedger::start().await;
        let set_aside = async |accounts: Vec<AccountSummary>| {
            let (before, list) = (
                fleet.accounts().await.unwrap(),
                FleetAccounts { accounts, ..FleetAccounts::default() },
            );
            assert!(fleet.store_accounts(&before, &list, &[]).await.unwrap());
        };
        fleet.apply("0", user("cat", &["prod"])).await;
        set_aside(vec![AccountSummary::unknown("prod".parse().unwrap())]).await;
        let mut event = fleet.accept("1", &user("ann", &["dev", "prod"])).await;
        let stamps = event.versions.iter().map(|(key, version)| (key.clone(), version.stamp));
        let waves = vec![vec![stack("prod/iam")], vec![stack("dev/iam")]];
        let rollout = Rollout::new((&event.event, "1"), stamps.collect(), waves);
        event.rollout = Some(rollout.clone());
        fleet.store(&event, &EventOrigin::default()).await;
        assert_eq!(fleet.offer().await, []);

        match way {
            "cancel" => assert_eq!(fleet.cancel_prod().await, [false]),
            "reject" => assert_eq!(withdraw_from_prod(&fleet, "1").await, 1),
            _ => {
                let result = synthetic(Status::Cancelled, Reason::RolloutAbandoned);
                let audit = audit("sre", AuditAction::AbandonRollout);
                fleet.withdraw(&rollout, &result, &audit).await.unwrap();
            }
        }

        set_aside(Vec::new()).await;
        fleet.send("2", user("bob", &["prod"])).await;
        assert_eq!(fleet.begin().await.claim.cancelled_versions, [key("ann")].into(), "{way}");
    }
}
