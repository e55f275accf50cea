//! Values that outlive Redis.

use tfleet_bucket::{Bucket, Settings};
use tfleet_ledger::{AcceptedEvent, Durable};
use tfleet_testing::{TestLedger, user};

async fn read(ledger: &TestLedger) -> Durable<u32> {
    ledger.durable("numbers", vec!["a b".into()]).await.unwrap().remove(0)
}

async fn write(ledger: &TestLedger, value: Option<u32>) {
    assert!(ledger.write_durable(&[read(ledger).await.replace(value.as_ref())]).await.unwrap());
}

#[tokio::test]
async fn an_event_is_not_stored_if_its_durable_value_has_changed_since_it_was_read() {
    let ledger = TestLedger::start().await;
    let durable = vec![read(&ledger).await.replace(Some(&1))];
    write(&ledger, Some(2)).await;

    let event = AcceptedEvent { durable, ..ledger.accept("e", &user("ann", &["prod"])).await };

    assert!(!ledger.store(&event, &Default::default()).await);
    assert_eq!((read(&ledger).await.value, ledger.stack_names().await.len()), (Some(2), 0));
}

#[tokio::test]
async fn the_newer_of_the_ledgers_value_and_the_buckets_copy_counts_and_so_does_a_removal() {
    let (ledger, folder) = (TestLedger::start().await, tempfile::tempdir().unwrap());
    let url = Some(format!("file://{}", folder.path().display()));
    let bucket =
        Bucket::open(&Settings { url, ..Settings::default() }, Default::default()).unwrap();
    write(&ledger, Some(1)).await;
    ledger.save_durable(&bucket).await.unwrap();

    ledger.flush();
    ledger.restore_durable(&bucket).await.unwrap();
    assert_eq!(read(&ledger).await.value, Some(1));

    write(&ledger, None).await;
    ledger.restore_durable(&bucket).await.unwrap();
    ledger.save_durable(&bucket).await.unwrap();
    ledger.redis::<()>("HSET", "durable:numbers", &["a b", "1 1"]);
    ledger.restore_durable(&bucket).await.unwrap();
    assert_eq!(read(&ledger).await.value, None);
}
