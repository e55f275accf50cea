//! Events that reach their stacks in waves.

use tfleet_ledger::{EventOrigin, Rollout, RolloutState, StoredRollout, Transition};
use tfleet_schemas::{Reason, Status};

use tfleet_testing::*;

/// Sends ann to dev and then prod, and applies the first wave.
async fn after_first_wave() -> (TestLedger, StoredRollout) {
    let fleet = TestLedger::start().await;
    let mut event = fleet.accept("1", &user("ann", &["dev", "prod"])).await;
    event.rollout = Some(Rollout {
        id: event.event.clone(),
        event_id: event.event_id.clone(),
        actor: "pat".into(),
        overrides_freeze: false,
        stamps: event.versions.iter().map(|(key, version)| (key.clone(), version.stamp)).collect(),
        waves: vec![vec![stack("dev/iam")], vec![stack("prod/iam")]],
        wave: 0,
        state: RolloutState::Running,
        skipped: [].into(),
    });
    fleet.store(&event, &EventOrigin::default()).await;
    fleet.finish(fleet.begin().await.answering(Status::Applied, Reason::Applied)).await;
    let [stored] = fleet.rollouts().await.unwrap().try_into().unwrap();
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
