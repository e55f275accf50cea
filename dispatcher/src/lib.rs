//! Turns events into desired state and jobs.
//!
//! A dispatcher keeps nothing in memory that matters. Several may run: RabbitMQ gives the events to
//! one of them, and the ledger gives each piece of due work to one.

mod access;
mod api;
mod board;
mod clashes;
mod commands;
mod dashboard;
mod desk;
mod drift;
mod fan_out;
mod intake;
mod load;
mod rollout;
mod scheduler;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_ledger::{Ledger, SyntheticResult};
use tfleet_schemas::{AccountName, Accounts, Moment, Reason, Status, Verdict};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;

pub use crate::access::{Access, Principal, Token};
pub use crate::api::{Http, Receipt, router, wire};
use crate::board::Board;
pub use crate::commands::answers;
pub use crate::desk::{Cancellation, Desk, DeskError, Order, RolloutSummary};
use crate::load::Samples;
pub use crate::rollout::RolloutSettings;
pub use crate::webhook::Webhook;

/// How long a worker's configuration may lag behind a dispatcher's, as a mounted ConfigMap can.
const RELOAD_SKEW: Duration = Duration::from_mins(3);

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
    /// How often it notes the load, for the dashboard's charts.
    #[serde(with = "humantime_serde")]
    pub sample: Duration,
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
            sample: Duration::from_secs(5),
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

/// The part of the configuration that can change while a dispatcher runs.
#[derive(Debug)]
pub struct Rules {
    pub accounts: Accounts,
    pub staging: RolloutSettings,
    pub access: Access,
    pub webhooks: BTreeMap<String, Webhook>,
}

#[derive(Debug)]
pub struct Dispatcher {
    settings: Settings,
    http: Http,
    rules: watch::Sender<Arc<Rules>>,
    /// The accounts that a reload has added lately, and when.
    newcomers: watch::Sender<BTreeMap<AccountName, Instant>>,
    desk: Desk,
    broker: Broker,
    ledger: Ledger,
    board: Board,
    samples: Samples,
    /// Held from looking for clashes to storing, so that the queue and the API take turns.
    admitting: Mutex<()>,
    /// Tells the scheduler that events have been stored.
    stored: Notify,
    subscribed: AtomicBool,
}

impl Dispatcher {
    /// It reads the bucket only to answer questions about logs and the history.
    pub fn new(
        settings: Settings,
        http: Http,
        rules: Rules,
        broker: Broker,
        ledger: Ledger,
        bucket: Option<Bucket>,
    ) -> Self {
        Self {
            settings,
            http,
            rules: watch::Sender::new(rules.into()),
            newcomers: watch::Sender::default(),
            desk: Desk::new(ledger.clone(), bucket),
            broker,
            board: Board::new(ledger.clone()),
            ledger,
            samples: Samples::default(),
            admitting: Mutex::default(),
            stored: Notify::new(),
            subscribed: AtomicBool::default(),
        }
    }

    /// Takes effect for the events and requests that come from now on.
    pub fn reconfigure(&self, rules: Rules) {
        let before = self.rules();
        self.newcomers.send_modify(|newcomers| {
            newcomers.retain(|_, since| since.elapsed() < RELOAD_SKEW);
            let added = rules.accounts.keys().filter(|name| !before.accounts.contains_key(name));
            newcomers.extend(added.map(|name| (name.clone(), Instant::now())));
        });
        self.rules.send_replace(rules.into());
    }

    fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    fn is_new(&self, account: &AccountName) -> bool {
        self.newcomers.borrow().get(account).is_some_and(|since| since.elapsed() < RELOAD_SKEW)
    }

    /// Does endless work, and starts it afresh whenever the rules change.
    async fn under_each_rules<F: Future>(&self, work: impl Fn(Arc<Rules>) -> F) {
        let mut changes = self.rules.subscribe();
        loop {
            let rules = changes.borrow_and_update().clone();
            let work = async {
                work(rules).await;
                std::future::pending().await
            };
            tokio::select! { () = work => {}, _ = changes.changed() => {} }
        }
    }

    /// Serves until `stop`, outlasting any failure of RabbitMQ or Redis. It can be stopped at any
    /// point, for the same reason that it can be killed at any point.
    pub async fn serve(&self, stop: &CancellationToken) {
        stop.run_until_cancelled(async {
            tokio::join!(
                self.take_events(),
                self.schedule(),
                self.sweep(),
                self.sample(),
                self.call_webhooks()
            )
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

fn notice(status: Status, reason: Reason, message: impl Into<String>) -> SyntheticResult {
    SyntheticResult {
        run: uuid::Uuid::now_v7().into(),
        verdict: Verdict::new(status, reason, message),
    }
}
