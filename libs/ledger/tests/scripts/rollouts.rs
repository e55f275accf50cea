//! Events that reach their stacks in waves.

use tfleet_ledger::{Debounce, EventOrigin, Rollout, StoredRollout, Transition};
use tfleet_schemas::{FleetAccounts, Reason, Renames, Status};

use tfleet_testing::*;

/// Sends ann to dev and then prod, and applies the first wave.
async fn after_first_wave() -> (TestLedger, StoredRollout) {
    let fleet = TestLedger::start().await;
    let mut event = fleet.accept("1", &user("ann", &["dev", "prod"])).await;
    let stamps = event.versions.iter().map(|(key, version)| (key.clone(), version.stamp));
    let waves = vec![vec![stack("dev/iam")], vec![stack("prod/iam")]];
    event.rollout = Some(Rollout::new((&event.event, "1"), stamps.collect(), waves));
    fleet.store(&event, &EventOrigin::default()).await;
    fleet.finish(fleet.begin().await.answering(Status::Applied, Reason::Applied)).await;
    let stored = fleet.rollout(&event.event).await.unwrap().unwrap();
    (fleet, stored)
}

fn last_wave() -> Transition {
    Transition { start: vec![stack("prod/iam")], ..Transition::default() }
}

#[tokio::test]
async fn a_stack_gets_its_part_when_its_wave_starts_and_only_one_dispatcher_starts_it() {
    let (fleet, stored) = after_first_wave().await;
    assert_eq!(stored.verdicts[&stack("dev/iam")].status, Status::Applied);
    assert_eq!(fleet.stack_names().await, ["dev/iam"]);

    assert!(fleet.advance_rollout(&stored, &last_wave()).await.unwrap());
    assert!(!fleet.advance_rollout(&stored, &last_wave()).await.unwrap());
    assert!(fleet.begin().await.claim.desired.contains_key(&key("ann")));
    assert!(fleet.rollouts().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_wave_does_not_store_a_version_that_has_been_overtaken() {
    let (fleet, stored) = after_first_wave().await;
    assert!(!fleet.is_overtaken(&stored.rollout).await.unwrap());
    fleet.apply("2", user("ann", &["dev"])).await;
    assert!(fleet.is_overtaken(&stored.rollout).await.unwrap());

    fleet.advance_rollout(&stored, &last_wave()).await.unwrap();
    assert!(fleet.begin().await.claim.desired.is_empty());
}

#[tokio::test]
async fn an_abandoned_rollout_gives_the_stacks_that_it_never_reached_a_final_result() {
    let (fleet, stored) = after_first_wave().await;
    let result = Some(synthetic(Status::Cancelled, Reason::RolloutAbandoned));
    fleet.advance_rollout(&stored, &Transition { result, ..Transition::default() }).await.unwrap();

    assert_eq!(fleet.reasons("1").await, [Reason::Applied, Reason::RolloutAbandoned]);
    assert_eq!(fleet.progress(&stored.rollout.id).await.unwrap().1, Some(0));
    assert_eq!(fleet.stack_names().await, ["dev/iam"]);
}

#[tokio::test]
async fn a_rollout_is_looked_at_again_only_when_something_has_happened_to_it() {
    let (fleet, _) = after_first_wave().await;
    let rest = async || {
        let due = fleet.due_rollouts(false, LONG).await.unwrap();
        for rollout in &due {
            fleet.rest_rollout(rollout, 2 * LONG).await.unwrap();
        }
        due.len()
    };
    assert_eq!((rest().await, rest().await), (1, 0));
    fleet.apply("other", user("bob", &["dev"])).await;
    assert_eq!(rest().await, 0);
    fleet.send("newer", user("ann", &["dev"])).await;
    assert_eq!(rest().await, 1);
}

#[tokio::test]
async fn a_large_event_is_accepted_in_one_step_and_its_deliveries_outlive_a_crash() {
    let fleet = TestLedger::start().await;
    let accounts = Vec::from_iter((0..501).map(|number| format!("a{number}")));
    let event =
        fleet.accept("1", &user("ann", &Vec::from_iter(accounts.iter().map(String::as_str)))).await;
    // A key of the wrong type stops the deliveries at this stack.
    fleet.redis::<()>("SET", "desired:a400/iam", &[""]);
    let known = fleet.look_up(&[key("ann")]).await.unwrap();
    let settle = Debounce { quiet: LONG, limit: LONG };
    assert!(fleet.admit(&known, &event, &EventOrigin::default(), settle).await.is_err());
    assert!(fleet.stack_names().await.len() < 501);

    fleet.redis::<()>("DEL", "desired:a400/iam", &[]);
    fleet.deliver_all().await.unwrap();

    assert_eq!(fleet.stack_names().await.len(), 501);
    assert!(
        !fleet.persistent_keys().iter().any(|it| it.contains("staged") || it.contains("deliver"))
    );
}

#[tokio::test]
async fn a_rollout_is_found_only_by_the_accounts_that_it_has_yet_to_reach() {
    let (fleet, stored) = after_first_wave().await;
    let found =
        async |scope: &str| fleet.moving_rollouts(&scope.parse().unwrap()).await.unwrap().len();
    assert_eq!([found("*").await, found("prod").await, found("prod/iam").await], [1; 3]);
    assert_eq!([found("dev").await, found("lab").await], [0; 2]);

    // As format 1 has stored it.
    fleet.redis::<()>("DEL", "indexed_rollouts", &[]);
    assert_eq!(found("lab").await, 1);

    fleet.advance_rollout(&stored, &last_wave()).await.unwrap();
    assert!(!fleet.persistent_keys().iter().any(|it| it.contains("rollouts")));
}

#[tokio::test]
async fn an_event_and_its_parts_expire_only_once_their_rollout_has_ended() {
    let (fleet, stored) = after_first_wave().await;
    let (id, (part, _)) = (stored.rollout.id.clone(), stored.rollout.part(1));
    let kept = || [&id, &part].map(|it| fleet.persistent_keys().contains(&format!("event:{it}")));
    let started_early = [stack("prod/iam")].into();
    let ahead = Transition {
        next: Some(Rollout { parts: 1, started_early, ..stored.rollout.clone() }),
        start_some: [(stack("prod/iam"), ["iam_user/ann".to_owned()].into())].into(),
        ..last_wave()
    };
    fleet.advance_rollout(&stored, &ahead).await.unwrap();
    fleet.finish(fleet.begin().await.answering(Status::Applied, Reason::Applied)).await;
    assert_eq!(kept(), [true; 2]);

    let stored = fleet.rollout(&id).await.unwrap().unwrap();
    fleet.advance_rollout(&stored, &Transition::default()).await.unwrap();
    assert_eq!(kept(), [false; 2]);
}

#[tokio::test]
async fn a_rollout_is_found_by_an_accounts_new_name() {
    let (fleet, stored) = after_first_wave().await;
    let renames = Renames([("prod".parse().unwrap(), "live".parse().unwrap())].into());
    let lists = (&fleet.accounts().await.unwrap(), &FleetAccounts::default());
    assert!(fleet.rename_accounts(&renames, lists, &[]).await.unwrap());
    let found = fleet.moving_rollouts(&"live".parse().unwrap()).await.unwrap();
    assert_eq!(found, [stored.rollout.id]);
}

#[tokio::test]
async fn a_change_is_listed_as_having_progressed_when_a_stack_gives_it_a_result() {
    let (fleet, mut cursor) = (TestLedger::start().await, 0);
    assert_eq!(fleet.progressed(&mut cursor).await.unwrap(), None);

    // One of the two may fall in a new minute.
    let mut listed = Vec::new();
    for name in ["ann", "bob"] {
        let change = fleet.apply(name, user(name, &["dev"])).await.event;
        listed.extend(fleet.progressed(&mut cursor).await.unwrap().map(|it| it.contains(&change)));
    }
    assert!(matches!(listed[..], [true] | [true, true]), "{listed:?}");
}
