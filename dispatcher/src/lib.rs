//! Turns events into desired state and jobs.
//!
//! A dispatcher keeps nothing in memory that matters. Several may run: RabbitMQ gives the events to
//! one of them, and the ledger gives each piece of due work to one.

mod clashes;
mod commands;
mod desk;
mod drift;
mod fan_out;
mod intake;
mod rollout;
mod scheduler;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Deserialize;
use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_ledger::{Ledger, Notice};
use tfleet_schemas::{Accounts, Moment, Reason, Status, Verdict};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use crate::desk::{Cancellation, Desk, DeskError, Order, RolloutSummary};
pub use crate::rollout::Staging;

/// The `[dispatcher]` table of the configuration.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How often it looks for work that has become due. A new event is looked at at once.
    #[serde(with = "humantime_serde")]
    pub tick: Duration,
    /// How often it looks for lapsed leases, lost jobs and unsent results, and retries after a failure.
    #[serde(with = "humantime_serde")]
    pub sweep: Duration,
    /// When a result counts as unsent, and a job as lost if the queue is empty.
    #[serde(with = "humantime_serde")]
    pub resend_after: Duration,
    /// When a job counts as lost although the queue has a backlog that it may be part of.
    #[serde(with = "humantime_serde")]
    pub backlog_resend_after: Duration,
    /// How long a stack that changes again before its run has ended must be quiet for the next.
    #[serde(with = "humantime_serde")]
    pub settle: Duration,
    #[serde(with = "humantime_serde")]
    pub settle_max: Duration,
    /// How soon a stack is run again if its run did not get as far as what has expired.
    #[serde(with = "humantime_serde")]
    pub expiry_retry: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tick: Duration::from_millis(100),
            sweep: Duration::from_secs(1),
            resend_after: Duration::from_secs(5),
            backlog_resend_after: Duration::from_mins(5),
            settle: Duration::from_millis(250),
            settle_max: Duration::from_secs(5),
            expiry_retry: Duration::from_mins(5),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Broker(#[from] tfleet_broker::Error),
    #[error(transparent)]
    Ledger(#[from] tfleet_ledger::Error),
}

#[derive(Debug)]
pub struct Dispatcher {
    settings: Settings,
    staging: Staging,
    accounts: Accounts,
    desk: Desk,
    broker: Broker,
    ledger: Ledger,
    /// Tells the scheduler that events have been stored.
    stored: Notify,
    subscribed: AtomicBool,
}

impl Dispatcher {
    /// It reads the bucket only to answer questions about logs and the history.
    pub fn new(
        settings: Settings,
        staging: Staging,
        accounts: Accounts,
        broker: Broker,
        ledger: Ledger,
        bucket: Option<Bucket>,
    ) -> Self {
        let (desk, (stored, subscribed)) = (Desk::new(ledger.clone(), bucket), Default::default());
        Self { settings, staging, accounts, desk, broker, ledger, stored, subscribed }
    }

    /// Serves until `stop`, outlasting any failure of RabbitMQ or Redis. It can be stopped at any
    /// point, for the same reason that it can be killed at any point.
    pub async fn serve(&self, stop: &CancellationToken) {
        stop.run_until_cancelled(async {
            tokio::join!(self.take_events(), self.schedule(), self.sweep())
        })
        .await;
        self.subscribed.store(false, Ordering::Relaxed);
        self.broker.close().await;
    }

    /// Whether it is subscribed to the events, as the active consumer or a standby.
    pub fn is_ready(&self) -> bool {
        self.subscribed.load(Ordering::Relaxed)
    }
}

fn now() -> Moment {
    Moment(jiff::Timestamp::now())
}

fn notice(status: Status, reason: Reason, message: impl Into<String>) -> Notice {
    Notice { run: uuid::Uuid::now_v7().into(), verdict: Verdict::new(status, reason, message) }
}
