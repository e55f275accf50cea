//! Which work is offered, and who may claim it.

use std::time::Duration;

use tfleet_ledger::{Debounce, EventOrigin, Next, Phase, Timers};
use tfleet_schemas::{Reason, Status};

use tfleet_testing::*;

#[tokio::test]
async fn only_offered_work_can_be_claimed_and_only_by_one_run() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    assert!(fleet.claim_work(stack("prod/iam").into()).await.is_none());

    let run = fleet.begin().await;
    assert!(fleet.claim_work(stack("prod/iam").into()).await.is_none());
    // The answer to the first call may have been lost.
    assert_eq!(fleet.claim(&run.lease).await.unwrap().unwrap().attempts, 1);
}

#[tokio::test]
async fn events_that_come_during_a_run_share_one_more_run() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let first = fleet.begin().await;
    fleet.send("2", user("bob", &["prod"])).await;
    fleet.send("3", user("cat", &["prod"])).await;
    assert_eq!(fleet.offer().await, []);
    fleet.finish(first.answering(Status::Applied, Reason::Applied)).await;

    let second = fleet.begin().await;
    assert_eq!(second.claim.waiters.len(), 2);
    fleet.finish(second.answering(Status::Applied, Reason::Applied)).await;
    assert_eq!(fleet.status("prod/iam").await.phase, Phase::Idle);
}

#[tokio::test]
async fn an_idle_stack_starts_at_once_and_a_burst_is_left_to_settle() {
    let fleet = TestLedger::start().await;
    for (id, name, account) in [("1", "ann", "dev"), ("2", "bob", "prod"), ("3", "cat", "prod")] {
        let known = fleet.look_up(&[key(name)]).await.unwrap();
        let event = fleet.accept(id, &user(name, &[account])).await;
        let settle = Debounce { quiet: LONG, limit: LONG };
        fleet.admit(&known, &event, &EventOrigin::default(), settle).await.unwrap();
    }
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
}

#[tokio::test]
async fn an_account_has_no_more_runs_than_its_limit() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod", "dev"])).await;
    let mut dry_run = fleet.accept("2", &user("bob", &["prod"])).await;
    dry_run.dry_run = true;
    fleet.store(&dry_run, &EventOrigin::default()).await;

    let offered = fleet.dispatch(|_| 1).await.unwrap();
    assert_eq!(names(&offered), ["dev/iam", "prod/iam"]);
    assert_eq!(fleet.dispatch(|_| 1).await.unwrap(), []);
    fleet.finish(fleet.claim_work(stack("prod/iam").into()).await.unwrap()).await;
    assert_eq!(fleet.dispatch(|_| 1).await.unwrap()[0].dry_run, Some(dry_run.event));
}

#[tokio::test]
async fn a_backoff_delays_its_own_account_only_and_a_new_event_does_not_end_it() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.retrying(LONG)).await;
    fleet.send("2", user("bob", &["prod", "dev"])).await;
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
    assert_eq!(fleet.status("prod/iam").await.note.as_deref(), Some("busy"));
}

#[tokio::test]
async fn a_retry_spends_an_attempt_and_a_postponement_does_not() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.finish(fleet.begin().await.retrying(Duration::ZERO)).await;
    let mut run = fleet.begin().await;
    assert_eq!(run.claim.attempts, 2);
    run.completion.next = Next::Postpone { delay: Duration::ZERO, note: "locked".into() };
    fleet.finish(run).await;
    assert_eq!(fleet.begin().await.claim.attempts, 2);
}

#[tokio::test]
async fn an_offer_is_overdue_only_until_it_is_claimed() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let offered = fleet.offer().await;
    assert_eq!(fleet.overdue_offers(LONG).await.unwrap(), []);
    assert_eq!(fleet.overdue_offers(Duration::ZERO).await.unwrap(), offered);
    fleet.claim_work(offered[0].clone()).await.unwrap();
    assert_eq!(fleet.overdue_offers(Duration::ZERO).await.unwrap(), []);
}

#[tokio::test]
async fn a_stack_runs_when_its_timer_runs_out() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let mut run = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    run.completion.timers =
        Some(Timers { wake_at: "2001-01-01".parse().ok(), ..Timers::default() });
    fleet.finish(run).await;
    assert_eq!(fleet.offer().await, []);

    fleet.fire_timers(LONG).await.unwrap();
    assert_eq!(names(&fleet.offer().await), ["prod/iam"]);
}

#[tokio::test]
async fn a_stack_runs_when_a_resource_that_it_follows_has_changed() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("bob", &["dev"])).await;
    assert!(fleet.follow(&stack("dev/iam"), &[user_in("prod", "ann")]).await.unwrap());
    assert!(!fleet.follow(&stack("dev/iam"), &[user_in("prod", "ann")]).await.unwrap());
    fleet.apply("3", user("cat", &["lab"])).await;
    fleet.follow(&stack("lab/iam"), &[user_in("lab", "ann")]).await.unwrap();
    fleet.send("2", user("ann", &["prod"])).await;
    let mut run = fleet.begin().await;
    run.completion.changed.insert(key("ann"));
    fleet.finish(run).await;

    let dependant = fleet.begin().await;
    assert_eq!(
        (dependant.lease.work.stack, dependant.claim.dependency_changed),
        (stack("dev/iam"), true)
    );
}
