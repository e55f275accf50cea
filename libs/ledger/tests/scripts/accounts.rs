//! Renaming accounts, setting them aside, and retiring them.

use serde_json::json;
use tfleet_ledger::{
    EarlyDecision, EventOrigin, NewVersion, Pause, PlanState, Retirement, Rollout,
};
use tfleet_schemas::{
    AccountSummary, AuditAction, ChangeRequest, Digest, FleetAccounts, Reason, Renames, Resource,
    ResourceKey, Status,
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
async fn a_rollout_its_decisions_and_a_user_s_dependants_follow_a_rename() {
    let fleet = TestLedger::start().await;
    let needing = json!({
        "kind": "iam_group", "name": "ops", "account": "prod", "depends_on": [{"iam_user": "ann"}],
    });
    let needing = serde_json::from_value::<Resource>(needing).unwrap();
    fleet.apply("1", ChangeRequest::from(&needing)).await;
    let mut event = fleet.accept("2", &user("ann", &["dev", "prod"])).await;
    let stamps = event.versions.iter().map(|(key, version)| (key.clone(), version.stamp));
    let waves = vec![vec![stack("dev/iam")], vec![stack("prod/iam")]];
    let mut rollout = Rollout::new((&event.event, "2"), stamps.collect(), waves);
    rollout.tolerated.insert("prod".parse().unwrap());
    event.rollout = Some(rollout);
    assert!(fleet.store(&event, &EventOrigin::default()).await);
    let early = EarlyDecision {
        group: None,
        state: PlanState::Approved,
        audit: &audit("sre", AuditAction::Approve),
        barred: Vec::new(),
        stacks: vec![(stack("prod/iam"), None)],
    };
    fleet.decide_in_advance(&event.event, &early).await.unwrap();

    assert!(rename(&fleet, &[("prod", "live")]).await);

    assert_eq!(mentioning(&fleet, "prod"), [""; 0]);
    assert_eq!(mentioning(&fleet, "decision:* live/iam"), [format!("event:{}", event.event)]);
}

#[tokio::test]
async fn a_resource_s_earlier_versions_follow_a_rename() {
    let fleet = TestLedger::start().await;
    let change = fleet.apply("1", group("prod", "dev")).await.event;
    let [old, new] =
        ["prod", "live"].map(|it| format!("iam_group/{it}/ops").parse::<ResourceKey>().unwrap());
    let document =
        |it: &str| json!({"kind": "iam_group", "name": "ops", "account": it, "spec": {}});
    let digest = Digest::of("document");
    let version = json!({
        "change_id": change, "event_id": "1", "source": "tests", "actor": "pat",
        "at": "2027-01-01T00:00:00Z", "after": digest,
    });
    let version = NewVersion {
        key: old,
        version: serde_json::from_value(version).unwrap(),
        documents: [(digest.clone(), document("prod").to_string())].into(),
    };
    fleet.add_versions(&[version]).await.unwrap();

    assert!(rename(&fleet, &[("prod", "live")]).await);

    let changed = fleet.changed_by(&change).await.unwrap();
    assert_eq!(changed, std::slice::from_ref(&new));
    assert_eq!(fleet.versions(&changed).await.unwrap()[0].len(), 1);
    let documents = fleet.documents(&[(&new, &digest)]).await.unwrap();
    assert_eq!(documents, [Some((document("live"), Vec::new()))]);
}

#[tokio::test]
async fn a_pause_keeps_no_event_of_an_account_that_is_set_aside_from_its_final_result() {
    let fleet = TestLedger::start().await;
    pause(&fleet, "prod").await;
    set_aside(&fleet, &["prod"]).await;
    for (id, name) in [("1", "ann"), ("2", "bob")] {
        fleet.send(id, user(name, &["prod"])).await;
        assert_eq!(fleet.offer().await, []);
        assert_eq!(fleet.reasons(id).await, [Reason::AccountSetAside]);
    }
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
