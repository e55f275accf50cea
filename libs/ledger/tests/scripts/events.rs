//! Storing events, and recognising repeats.

use std::time::Duration;

use tfleet_ledger::{AcceptedEvent, Debounce, EventOrigin, KnownEvent};
use tfleet_schemas::{AuditAction, Digest, Reason, ReturnAddress, Status};

use tfleet_testing::*;

#[tokio::test]
async fn an_event_is_stored_once() {
    let fleet = TestLedger::start().await;
    let event = fleet.send("1", user("ann", &["prod", "dev"])).await;
    assert!(!fleet.store(&event, &EventOrigin::default()).await);
    assert_eq!(names(&fleet.offer().await), ["dev/iam", "prod/iam"]);
    assert_eq!(fleet.history(AuditAction::Put).await.len(), 1);
}

#[tokio::test]
async fn an_event_is_not_stored_if_its_resource_has_changed_since_it_was_read() {
    let fleet = TestLedger::start().await;
    let known = fleet.look_up(&[key("ann")]).await.unwrap();
    let late = fleet.accept("late", &user("ann", &["dev"])).await;
    fleet.send("first", user("ann", &["prod"])).await;

    let settle = Debounce { quiet: LONG, limit: LONG };
    assert!(!fleet.admit(&known, &late, &EventOrigin::default(), settle).await.unwrap());
    assert_eq!(fleet.stack_names().await, ["prod/iam"]);
}

#[tokio::test]
async fn an_id_is_a_repeat_only_with_the_same_content_from_the_same_sender() {
    let fleet = TestLedger::start().await;
    let from = |sender: &str, content: &str| EventOrigin {
        sender: Some(sender.to_owned()),
        content: Some(Digest::of(content)),
        ..EventOrigin::default()
    };
    let event = fleet.accept("1", &user("ann", &["prod"])).await;
    fleet.store(&event, &from("pat", "ann")).await;

    let find = async |origin| fleet.find_event(&event.event, &origin).await.unwrap();
    assert!(matches!(find(from("pat", "ann")).await, KnownEvent::Replies(_)));
    assert!(matches!(find(from("pat", "bob")).await, KnownEvent::OtherContent));
    assert!(matches!(find(from("kim", "bob")).await, KnownEvent::OtherSender));
}

#[tokio::test]
async fn an_event_that_was_stored_without_its_digest_is_still_recognised() {
    let fleet = TestLedger::start().await;
    let event = fleet.send("1", user("ann", &["prod"])).await;
    let origin = EventOrigin { content: Some(Digest::of("any")), ..EventOrigin::default() };
    assert!(matches!(fleet.find_event(&event.event, &origin).await, Ok(KnownEvent::Replies(_))));
}

#[tokio::test]
async fn a_result_goes_to_the_address_of_each_repeat_and_stays_in_the_outbox_until_it_is_sent() {
    let fleet = TestLedger::start().await;
    let to = |queue: &str| EventOrigin {
        reply_to: Some(ReturnAddress { queue: queue.to_owned(), correlation_id: None }),
        ..EventOrigin::default()
    };
    let event = fleet.accept("1", &user("ann", &["prod"])).await;
    fleet.store(&event, &to("first")).await;
    for queue in ["second", "first"] {
        fleet.find_event(&event.event, &to(queue)).await.unwrap();
    }
    fleet.finish(fleet.begin().await.answering(Status::Applied, Reason::Applied)).await;

    let unsent = fleet.unsent(Duration::ZERO).await.unwrap();
    let [reply] = fleet.outgoing_replies(&unsent).await.unwrap().try_into().unwrap();
    assert!(reply.to.iter().map(|address| &address.queue).eq(["first", "second"]));
    fleet.mark_sent(&unsent).await.unwrap();
    assert!(fleet.unsent(Duration::ZERO).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_dry_run_sees_its_resources_and_stores_none() {
    let fleet = TestLedger::start().await;
    fleet.apply("1", user("ann", &["prod"])).await;
    let before = fleet.persistent_keys();
    let event = AcceptedEvent { dry_run: true, ..fleet.accept("2", &user("bob", &["prod"])).await };
    fleet.store(&event, &EventOrigin::default()).await;

    let run = fleet.begin().await;
    assert!(run.claim.desired.keys().eq(&[key("ann"), key("bob")]));
    fleet.finish(run.answering(Status::Planned, Reason::DryRun)).await;
    assert_eq!(fleet.resources(&stack("prod/iam")).await.unwrap(), [key("ann")]);
    assert_eq!(fleet.persistent_keys(), before);
}

#[tokio::test]
async fn a_name_that_was_only_ever_deleted_was_never_managed_and_has_its_tombstone() {
    let fleet = TestLedger::start().await;
    fleet.apply("put", user("ann", &["prod"])).await;
    for (id, name) in [("1", "ann"), ("2", "typo"), ("3", "typo")] {
        fleet.send(id, deletion(name)).await;
    }
    let known = fleet.look_up(&[key("ann"), key("typo")]).await.unwrap().resources;
    assert!(known.values().map(|it| it.was_never_managed()).eq([false, true]));
    assert_eq!(known[&key("typo")].version.as_ref().unwrap().content, None);
}
