//! An event checks and repairs only its own resources.

use serde_json::json;
use tfleet_ledger::{HealthStatus, PlanState};
use tfleet_schemas::{Action, Approval, Mode, Reason, Status};
use tfleet_testing::deletion;

use super::fleet::{Fleet, STACK, address, in_team, plan_of, put};

/// A stack with ann and bob, whose teams someone has changed by hand.
async fn drifted() -> Fleet {
    let mut fleet = Fleet::under(json!({})).await;
    for user in ["ann", "bob"] {
        fleet.run(in_team(user, "declared")).await;
    }
    ["ann", "bob"].into_iter().for_each(|user| fleet.set_team_by_hand(user, "by hand"));
    fleet
}

#[tokio::test]
async fn sending_a_resource_again_repairs_it_and_no_other() {
    let mut fleet = drifted().await;
    assert_eq!(fleet.run(in_team("ann", "declared")).await.verdict.status, Status::Applied);
    assert_eq!([fleet.team("ann"), fleet.team("bob")], ["declared", "by hand"]);
}

#[tokio::test]
async fn a_run_that_has_to_look_at_everything_only_reports_the_drift_of_others() {
    let mut fleet = drifted().await;
    fleet.cloud.lock().objects.remove(&address("ann"));
    fleet.lose_redis().await;

    for team in ["first", "second"] {
        assert_eq!(fleet.run(in_team("cat", team)).await.verdict.status, Status::Applied);
        assert_eq!(
            (fleet.users(), fleet.team("bob")),
            (vec!["bob".into(), "cat".into()], json!("by hand"))
        );
        assert_eq!(fleet.status(STACK).await.health.drift.len(), 2);
    }

    assert_eq!(fleet.check(Mode::Repair).await.verdict.status, Status::Applied);
    assert_eq!([fleet.team("ann"), fleet.team("bob")], ["declared"; 2]);
    assert_eq!(fleet.status(STACK).await.health.status, HealthStatus::Healthy);
}

#[tokio::test]
async fn a_report_changes_nothing_and_declaring_what_was_done_by_hand_clears_its_drift() {
    let mut fleet = drifted().await;
    let report = fleet.check(Mode::Report).await;
    assert_eq!((report.verdict.status, report.report.drift.len()), (Status::Drifted, 2));

    for (user, health) in [("ann", HealthStatus::Drifted), ("bob", HealthStatus::Healthy)] {
        assert_eq!(fleet.run(in_team(user, "by hand")).await.verdict.status, Status::Unchanged);
        assert_eq!(fleet.status(STACK).await.health.status, health);
    }
}

#[tokio::test]
async fn a_burst_of_events_costs_one_plan() {
    let mut fleet = Fleet::under(json!({})).await;
    for user in ["ann", "bob", "cat"] {
        fleet.submit(in_team(user, "a")).await;
    }
    fleet.work().await;
    assert_eq!((fleet.users().len(), fleet.cloud.lock().plans), (3, 1));
}

#[tokio::test]
async fn a_report_leaves_nothing_for_a_later_run_to_repair_and_a_repair_can_need_approval() {
    let mut fleet = drifted().await;
    fleet.cloud.lock().objects.remove(&address("ann"));
    let report = fleet.check(Mode::Report).await.report;
    let repairs: Vec<_> = report.drift.iter().map(|it| it.repair.action).collect();
    assert_eq!(repairs, [Action::Create, Action::Update]);

    let mut careful = in_team("bob", "by hand");
    careful.version.controls.approval = Some(Approval::Changes);
    assert_eq!(fleet.run(careful).await.verdict.status, Status::Unchanged);
    assert_eq!(fleet.users(), ["bob"]);

    fleet.set_team_by_hand("bob", "again");
    let repair = fleet.ask(Mode::Repair).await;
    let plan = plan_of(&fleet.result(&repair).await, Reason::ChangeNeedsApproval);
    assert_eq!([fleet.team("ann"), fleet.team("bob")], ["declared", "again"]);
    fleet.decide(&plan, PlanState::Approved).await;
    assert_eq!(fleet.result(&repair).await.verdict.status, Status::Applied);
    assert_eq!(fleet.team("bob"), "by hand");
}

#[tokio::test]
async fn a_targeted_deletion_takes_all_of_a_resource_s_objects() {
    let mut fleet = Fleet::under(json!({"deletion": "allow"})).await;
    fleet.run(put("ann", json!({"access": {"groups": ["readers"]}}))).await;
    fleet.run(in_team("bob", "b")).await;
    let report = fleet.run(deletion("ann")).await.report;
    assert_eq!(
        (report.changes.delete, report.targeted, fleet.users()),
        (2, true, vec!["bob".into()])
    );
}

#[tokio::test]
async fn a_report_that_could_not_compare_a_resource_does_not_say_that_there_is_no_drift() {
    let mut fleet = drifted().await;
    fleet.reconfigure(json!({"disabled_kinds": ["iam_user"]})).await;
    let verdict = fleet.check(Mode::Report).await.verdict;
    assert_eq!((verdict.status, verdict.reason), (Status::Planned, Reason::KindDisabled));
}
