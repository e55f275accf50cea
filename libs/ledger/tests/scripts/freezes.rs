//! Overriding a freeze.

use std::collections::BTreeSet;

use tfleet_ledger::Timers;
use tfleet_schemas::{AuditAction, Reason, ResourceKey, Status};

use tfleet_testing::*;

/// A freeze holds ann, bob and an undeclared object.
async fn frozen() -> TestLedger {
    let fleet = TestLedger::start().await;
    fleet.send("1", user("ann", &["prod"])).await;
    fleet.send("2", user("bob", &["prod"])).await;
    let mut run = fleet.begin().await.answering(Status::Waiting, Reason::Frozen);
    let versions = run.claim.desired.iter().map(|(key, it)| (Some(key.clone()), it.version.stamp));
    let frozen = versions.chain([(None, 0)]).collect();
    run.completion.timers = Some(Timers { frozen, ..Timers::default() });
    fleet.finish(run).await;
    fleet
}

async fn override_freeze(fleet: &TestLedger) -> usize {
    let audit = audit("sre", AuditAction::OverrideFreeze);
    fleet.override_freeze(&[stack("prod/iam")], &audit).await.unwrap().len()
}

fn ann_and_undeclared() -> Option<BTreeSet<Option<ResourceKey>>> {
    Some([None, Some(key("ann"))].into())
}

#[tokio::test]
async fn an_override_covers_only_the_versions_that_were_held_at_that_moment() {
    let fleet = frozen().await;
    fleet.send("before", user("cat", &["prod"])).await;
    assert_eq!(override_freeze(&fleet).await, 1);
    fleet.send("newer", user("bob", &["prod"])).await;
    fleet.send("after", user("dan", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.freeze_override, ann_and_undeclared());
}

#[tokio::test]
async fn an_override_is_used_once_and_needs_something_to_be_held() {
    let fleet = frozen().await;
    override_freeze(&fleet).await;
    let mut run = fleet.begin().await;
    run.completion.timers = Some(Timers::default());
    fleet.finish(run).await;

    assert_eq!(override_freeze(&fleet).await, 0);
    fleet.send("3", user("ann", &["prod"])).await;
    assert_eq!(fleet.begin().await.claim.freeze_override, None);
}

#[tokio::test]
async fn an_override_with_no_list_of_versions_covers_those_that_were_stored_before_it() {
    let fleet = frozen().await;
    let stamp =
        fleet.entries(&stack("prod/iam"), &[key("ann")]).await.unwrap()[&key("ann")].version.stamp;
    fleet.redis::<()>("HSET", "work:prod/iam", &["thawed", &(stamp / 1000 + 1).to_string()]);
    let mut newer = fleet.accept("newer", &user("bob", &["prod"])).await;
    let entries = newer.stacks.values_mut().flat_map(|entries| entries.values_mut());
    entries.for_each(|entry| entry.version.stamp += 1_000_000);
    fleet.store(&newer, &Default::default()).await;
    assert_eq!(fleet.begin().await.claim.freeze_override, ann_and_undeclared());
}

#[tokio::test]
async fn an_override_ends_when_a_dependency_changes_before_the_run() {
    let fleet = frozen().await;
    fleet.follow(&stack("prod/iam"), &[user_in("dev", "cat")]).await.unwrap();
    fleet.send("dependency", user("cat", &["dev"])).await;
    let mut dependency = fleet.begin().await.answering(Status::Applied, Reason::Applied);
    dependency.completion.changed.insert(key("cat"));

    assert_eq!(override_freeze(&fleet).await, 1);
    fleet.finish(dependency).await;

    assert_eq!(fleet.begin().await.claim.freeze_override, None);
}
