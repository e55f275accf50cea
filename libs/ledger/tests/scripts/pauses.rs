//! Pausing and resuming.

use tfleet_ledger::{EventOrigin, Pause, Phase};
use tfleet_schemas::{AuditAction, Reason, Status};

use tfleet_testing::*;

async fn pause(fleet: &TestLedger, scope: &str) -> bool {
    let (scope, since) = (scope.parse().unwrap(), "2027-01-01".parse().unwrap());
    let pause = Pause { scope, actor: "sre".into(), reason: None, since };
    let result = synthetic(Status::Waiting, Reason::Paused);
    fleet.pause(&pause, &result, &audit("sre", AuditAction::Pause)).await.unwrap()
}

async fn resume(fleet: &TestLedger, scope: &str) -> bool {
    fleet.resume(&scope.parse().unwrap(), &audit("sre", AuditAction::Resume)).await.unwrap()
}

#[tokio::test]
async fn paused_work_says_so_and_runs_once_every_pause_over_it_has_ended() {
    let fleet = TestLedger::start().await;
    assert_eq!([pause(&fleet, "prod").await, pause(&fleet, "prod").await], [true, false]);
    fleet.send("1", user("ann", &["prod", "dev"])).await;
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
    assert_eq!(fleet.reasons("1").await, [Reason::Paused]);
    assert_eq!(fleet.status("prod/iam").await.phase, Phase::Paused);

    pause(&fleet, "*").await;
    assert_eq!([resume(&fleet, "prod/iam").await, resume(&fleet, "prod").await], [false, true]);
    assert_eq!(fleet.offer().await, []);
    resume(&fleet, "*").await;
    assert_eq!(names(&fleet.offer().await), ["prod/iam"]);
}

#[tokio::test]
async fn a_job_that_was_offered_before_a_pause_is_not_run() {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    let [offered] = fleet.offer().await.try_into().unwrap();
    pause(&fleet, "prod/iam").await;
    assert!(fleet.claim_work(offered).await.is_none());
    resume(&fleet, "prod/iam").await;
    assert_eq!(fleet.begin().await.claim.attempts, 1);
}

#[tokio::test]
async fn a_pause_does_not_stop_a_dry_run() {
    let fleet = TestLedger::start().await;
    pause(&fleet, "*").await;
    let mut event = fleet.accept("1", &user("ann", &["prod"])).await;
    event.dry_run = true;
    fleet.store(&event, &EventOrigin::default()).await;
    assert_eq!(fleet.begin().await.lease.work.dry_run, Some(event.event));
}
