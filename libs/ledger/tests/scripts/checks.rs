//! Drift checks and their timers.

use tfleet_ledger::DriftTimer;
use tfleet_schemas::{Check, Coverage, Mode, Moment, Reason, Status};

use tfleet_testing::*;

const REPORT: Check = Check { mode: Mode::Report, coverage: Coverage::ALL, scheduled: true };

fn moment(text: &str) -> Moment {
    text.parse().unwrap()
}

async fn due_timer(fleet: &TestLedger) -> DriftTimer {
    fleet.reset_drift_timers().await.unwrap();
    let [timer] = fleet.due_drift_timers(moment("2001-01-01")).await.unwrap().try_into().unwrap();
    timer
}

async fn schedule_report(fleet: &TestLedger) {
    fleet.set_drift_timer(&due_timer(fleet).await, vec![REPORT], None).await.unwrap();
}

/// Ends a scheduled report that has found nothing.
async fn finish_report(fleet: &TestLedger, mut run: Run) -> tfleet_schemas::RunId {
    (run.completion.checked, run.completion.quiet) =
        (run.claim.checks.keys().cloned().collect(), true);
    fleet.finish(run).await
}

#[tokio::test]
async fn of_two_dispatchers_that_read_a_timer_only_the_first_sets_it() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    let (timer, next) = (due_timer(&fleet).await, Some(moment("2030-01-01")));
    fleet.set_drift_timer(&timer, Vec::new(), next).await.unwrap();
    fleet.set_drift_timer(&timer, vec![REPORT], None).await.unwrap();

    assert_eq!((fleet.status("prod/iam").await.next_check, fleet.offer().await), (next, vec![]));
    assert!(fleet.due_drift_timers(moment("2029-01-01")).await.unwrap().is_empty());
    assert_eq!(fleet.due_drift_timers(moment("2031-01-01")).await.unwrap()[0].planned, next);
}

#[tokio::test]
async fn a_change_never_finds_more_than_one_check_ahead_of_it() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod", "staging", "dev"])).await;
    fleet.ask_for_report("check", &["prod/iam", "staging/iam", "dev/iam"]).await;
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
    assert_eq!(fleet.offer().await, []);

    fleet.send("2", user("cat", &["staging"])).await;
    let mut change = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    assert!(!change.claim.is_check && change.lease.work.stack == stack("staging/iam"));
    change.completion.checks_remain = true;
    fleet.finish(change).await;

    let mut check = fleet.claim_work(stack("dev/iam").into()).await;
    while let Some(run) = check {
        fleet.finish(run.answering(Status::Unchanged, Reason::NoChanges)).await;
        let Some(next) = fleet.offer().await.pop() else { break };
        check = fleet.claim_work(next).await;
    }
    assert_eq!(fleet.reasons("check").await, [Reason::NoChanges; 3]);
}

#[tokio::test]
async fn a_check_that_is_scheduled_again_while_it_runs_never_makes_a_run_that_applies() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    schedule_report(&fleet).await;
    let run = fleet.begin().await;
    assert!(run.claim.is_check);
    schedule_report(&fleet).await;
    finish_report(&fleet, run).await;

    let [job] = fleet.offer().await.try_into().unwrap();
    assert!(fleet.claim_work(job).await.is_none());
    assert_eq!(fleet.offer().await, []);
}

#[tokio::test]
async fn a_report_is_not_the_stacks_last_run_and_only_the_latest_quiet_one_is_kept() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    let (last_run, mut kept_for) = (fleet.status("prod/iam").await.last_run, Vec::new());
    let mut reports = Vec::new();
    for _ in 0..2 {
        schedule_report(&fleet).await;
        reports.push(finish_report(&fleet, fleet.begin().await).await);
    }
    for run in reports {
        kept_for.push(fleet.redis::<u64>("TTL", &format!("run_end:{run}"), &[]));
    }
    assert!(kept_for[0] <= LONG.as_secs() && kept_for[1] > LONG.as_secs());
    assert_eq!(fleet.status("prod/iam").await.last_run, last_run);
}

#[tokio::test]
async fn a_stack_that_was_left_listed_with_no_resources_is_removed() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    fleet.redis::<()>("DEL", "desired:prod/iam", &[]);
    fleet.set_drift_timer(&due_timer(&fleet).await, Vec::new(), None).await.unwrap();
    assert!(fleet.stack_names().await.is_empty());
}
