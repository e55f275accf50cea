//! Renaming accounts, setting them aside, and retiring them.

use serde_json::json;
use tfleet_ledger::{Pause, PlanState, Retirement};
use tfleet_schemas::{
    AccountSummary, AuditAction, ChangeRequest, FleetAccounts, Reason, Renames, Resource, Status,
};
use tfleet_testing::*;

fn group(account: &str, needs: &str) -> ChangeRequest {
    let needs = json!([{"iam_group": "ops", "account": needs}]);
    let group =
        json!({"kind": "iam_group", "name": "ops", "account": account, "depends_on": needs});
    ChangeRequest::from(&serde_json::from_value::<Resource>(group).unwrap())
}

async fn rename(fleet: &TestLedger, pairs: &[(&str, &str)]) -> bool {
    // A stack that was touched in the same millisecond counts as busy.
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let pair = |(old, new): &(&str, &str)| (old.parse().unwrap(), new.parse().unwrap());
    let lists = (&fleet.accounts().await.unwrap(), &FleetAccounts::default());
    fleet.rename_accounts(&Renames(pairs.iter().map(pair).collect()), lists, &[]).await.unwrap()
}

async fn set_aside(fleet: &TestLedger, names: &[&str]) {
    let accounts = names.iter().map(|it| AccountSummary::unknown(it.parse().unwrap())).collect();
    let list = FleetAccounts { accounts, ..FleetAccounts::default() };
    assert!(fleet.store_accounts(&fleet.accounts().await.unwrap(), &list, &[]).await.unwrap());
}

async fn pause(fleet: &TestLedger, scope: &str) {
    let (scope, since) = (scope.parse().unwrap(), "2027-01-01".parse().unwrap());
    let pause = Pause { scope, actor: "sre".into(), reason: None, since };
    let result = synthetic(Status::Waiting, Reason::Paused);
    fleet.pause(&pause, &result, &audit("sre", AuditAction::Pause)).await.unwrap();
}

/// The lasting keys whose name or content has `text`, but for records of the past.
fn mentioning(fleet: &TestLedger, text: &str) -> Vec<String> {
    let mentions = |key: &String| {
        let content: Vec<String> = match fleet.redis::<String>("TYPE", key, &[]).as_str() {
            "string" => vec![fleet.redis("GET", key, &[])],
            "hash" => fleet.redis("HGETALL", key, &[]),
            "set" => fleet.redis("SMEMBERS", key, &[]),
            "zset" => fleet.redis("ZRANGE", key, &["0", "-1"]),
            _ => Vec::new(),
        };
        key.contains(text) || content.concat().contains(text)
    };
    let past = ["durable:accounts", "outbox", "set_aside", "stopped", "stops:"];
    let keys = fleet.persistent_keys().into_iter();
    keys.filter(|key| !past.iter().any(|it| key.starts_with(it))).filter(mentions).collect()
}

#[tokio::test]
async fn after_a_rename_nothing_that_lasts_has_the_old_name() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", group("prod", "dev")).await;
    fleet.apply("2", group("dev", "prod")).await;
    let plan = fleet.hold_plan().await;
    pause(&fleet, "prod").await;
    fleet.send("3", user("bob", &["prod"])).await;
    assert_eq!(fleet.offer().await, []);

    assert!(rename(&fleet, &[("prod", "live")]).await);

    assert_eq!(mentioning(&fleet, "prod"), [""; 0]);
    assert_eq!(fleet.plan(&plan).await.unwrap().unwrap().stack, stack("live/iam"));
    assert!(
        fleet.resume(&"live".parse().unwrap(), &audit("sre", AuditAction::Resume)).await.unwrap()
    );
    let run = fleet.begin().await;
    assert!(run.claim.desired.contains_key(&"iam_group/live/ops".parse().unwrap()));
    fleet.finish(run.answering(Status::Applied, Reason::Applied)).await;
    assert_eq!(Vec::from_iter(fleet.outcomes("3").await.into_keys()), ["live/iam"]);
}

#[tokio::test]
async fn two_accounts_swap_their_names_once_neither_has_a_run() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["a"])).await;
    fleet.send("2", user("bob", &["b"])).await;
    let (run, swap) = (fleet.begin().await, [("a", "b"), ("b", "a")]);
    assert!(!rename(&fleet, &swap).await);

    fleet.finish(run.answering(Status::Applied, Reason::Applied)).await;
    fleet.send("3", user("cat", &["a"])).await;
    assert_eq!(fleet.offer().await, []);
    assert!(rename(&fleet, &swap).await);

    assert_eq!(fleet.resources(&stack("a/iam")).await.unwrap(), [key("bob")]);
    assert_eq!(fleet.resources(&stack("b/iam")).await.unwrap(), [key("ann"), key("cat")]);
    assert_eq!(names(&fleet.offer().await), ["b/iam"]);
}

#[tokio::test]
async fn an_account_that_is_set_aside_answers_its_events_and_runs_when_it_is_back() {
    let fleet = TestLedger::start().await;
    fleet.hold_plan().await;
    set_aside(&fleet, &["prod"]).await;
    fleet.send("1", user("bob", &["dev", "prod"])).await;
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
    assert_eq!(
        [fleet.reasons("held").await, fleet.reasons("1").await],
        [[Reason::AccountSetAside]; 2]
    );

    set_aside(&fleet, &[]).await;
    assert!(fleet.begin().await.claim.desired.contains_key(&key("bob")));
}

#[tokio::test]
async fn retiring_leaves_nothing_of_an_account_and_waits_for_its_run() {
    let fleet = TestLedger::start().await;
    let retire = async || {
        let (stored, audit) =
            (fleet.accounts().await.unwrap(), audit("sre", AuditAction::RetireAccount));
        fleet.retire_account(&stored, &"prod".parse().unwrap(), &audit).await.unwrap()
    };
    fleet.send("1", group("prod", "dev")).await;
    let run = fleet.begin().await;
    assert_eq!(retire().await, Retirement::Running);
    fleet.finish(run.answering(Status::Applied, Reason::Applied)).await;
    let plan = fleet.hold_plan().await;
    fleet.send("2", user("bob", &["dev", "prod"])).await;
    pause(&fleet, "prod/iam").await;

    assert_eq!(retire().await, Retirement::Done);

    // That event still waits for dev.
    assert_eq!(mentioning(&fleet, "prod"), [format!("event:{}", tfleet_schemas::Digest::of("2"))]);
    assert_eq!(fleet.plan(&plan).await.unwrap().unwrap().state, PlanState::Cancelled);
    assert_eq!(fleet.reasons("held").await, [Reason::AccountSetAside]);
}
