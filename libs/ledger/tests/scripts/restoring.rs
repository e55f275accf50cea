//! Refilling the ledger from manifests.

use tfleet_ledger::{AcceptedEvent, Saved};

use tfleet_testing::*;

/// The manifest of a stack in which the event has been applied.
fn manifest(event: &AcceptedEvent, name: &str) -> Saved {
    let entries = event.stacks[&stack(name)].clone();
    let live = entries.iter().filter(|(_, entry)| entry.resource.is_some());
    Saved { with_objects: live.map(|(key, _)| key.clone()).collect(), entries, ..Saved::default() }
}

async fn restore(fleet: &TestLedger, name: &str, saved: &Saved, configured: &[&str]) {
    fleet.restore(&stack(name), saved, &accounts(configured)).await.unwrap();
}

/// Whether the stack has ann, as opposed to her tombstone.
async fn has_ann(fleet: &TestLedger, name: &str) -> bool {
    fleet.entries(&stack(name), &[key("ann")]).await.unwrap()[&key("ann")].resource.is_some()
}

#[tokio::test]
async fn an_emptied_ledger_learns_versions_and_stacks_and_runs_only_what_is_unsettled() {
    let fleet = TestLedger::start().await;
    let event = fleet.apply("1", user("ann", &["prod", "dev"])).await;
    fleet.flush();
    restore(&fleet, "prod/iam", &manifest(&event, "prod/iam"), &["prod", "dev"]).await;
    let unsettled = Saved { unsettled: true, ..manifest(&event, "dev/iam") };
    restore(&fleet, "dev/iam", &unsettled, &["prod", "dev"]).await;

    let known = &fleet.look_up(&[key("ann")]).await.unwrap().resources[&key("ann")];
    assert_eq!((known.version.as_ref(), known.stacks.len()), (event.versions.get(&key("ann")), 2));
    assert_eq!(names(&fleet.offer().await), ["dev/iam"]);
}

#[tokio::test]
async fn a_manifest_never_replaces_a_newer_version() {
    let fleet = TestLedger::start().await;
    let older = fleet.apply("1", user("ann", &["prod"])).await;
    fleet.send("2", deletion("ann")).await;
    restore(&fleet, "prod/iam", &manifest(&older, "prod/iam"), &["prod"]).await;
    assert!(!has_ann(&fleet, "prod/iam").await);
}

#[tokio::test]
async fn a_deletion_that_an_emptied_ledger_accepted_reaches_the_stack_with_the_rebuild() {
    let fleet = TestLedger::start().await;
    let put = fleet.apply("1", user("ann", &["prod"])).await;
    fleet.flush();
    fleet.send("2", deletion("ann")).await;
    restore(&fleet, "prod/iam", &manifest(&put, "prod/iam"), &["prod"]).await;
    assert_eq!(fleet.begin().await.claim.desired[&key("ann")].resource, None);
}

#[tokio::test]
async fn a_renamed_account_keeps_its_resources_and_its_stack_has_only_the_new_name() {
    let fleet = TestLedger::start().await;
    let event = fleet.apply("1", user("ann", &["prod"])).await;
    restore(&fleet, "live/iam", &manifest(&event, "prod/iam"), &["live"]).await;

    assert!(has_ann(&fleet, "live/iam").await);
    assert_eq!((fleet.stack_names().await, fleet.offer().await), (vec!["live/iam".into()], vec![]));
    let known = fleet.look_up(&[key("ann")]).await.unwrap();
    assert_eq!(known.resources[&key("ann")].stacks, [stack("live/iam")].into());
}

#[tokio::test]
async fn a_newer_version_under_an_accounts_old_name_makes_no_tombstone_under_the_new_one() {
    for newer in [user("ann", &["prod"]), deletion("ann")] {
        let fleet = TestLedger::start().await;
        let applied = fleet.apply("1", user("ann", &["prod"])).await;
        fleet.send("2", newer).await;
        restore(&fleet, "live/iam", &manifest(&applied, "prod/iam"), &["live"]).await;
        assert!(has_ann(&fleet, "live/iam").await);
        // The old stack stays until its event has a result.
        assert_eq!(fleet.stack_names().await, ["live/iam", "prod/iam"]);
    }
}

#[tokio::test]
async fn a_rebuild_restores_a_deleted_stacks_tombstone_and_not_the_stack() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    let deleted = fleet.send("2", deletion("ann")).await;
    fleet.flush();
    restore(&fleet, "prod/iam", &manifest(&deleted, "prod/iam"), &["prod"]).await;
    assert!(fleet.persistent_keys().iter().eq(["resource:iam_user/ann"]));
}

#[tokio::test]
async fn an_unreadable_entry_does_not_stop_a_rebuild() {
    let fleet = TestLedger::start().await;
    let mut saved = manifest(&fleet.apply("1", user("ann", &["prod"])).await, "prod/iam");
    saved
        .entries
        .extend(manifest(&fleet.accept("2", &user("bob", &["prod"])).await, "prod/iam").entries);
    fleet.redis::<()>("HSET", "desired:prod/iam", &["iam_user/ann", "{}"]);
    restore(&fleet, "prod/iam", &saved, &["prod"]).await;
    assert_eq!(fleet.resources(&stack("prod/iam")).await.unwrap(), [key("ann"), key("bob")]);
}
