//! The running dispatcher: what its tasks share, and the loop that runs them.

mod admit;
mod intake;
mod load;
mod parts;
mod refusals;
mod rollouts;
mod scheduler;
mod selectors;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_ledger::Ledger;
use tfleet_schemas::{AccountName, Accounts};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::intake::Transport;
pub(crate) use self::load::Sample;
use self::load::Samples;
use crate::access::AccessSettings;
use crate::commands::Commands;
use crate::rollout::RolloutSettings;
use crate::settings::{Http, Settings};
use crate::status_cache::StatusCache;
use crate::webhook::Webhook;

/// How long a worker's configuration may lag behind a dispatcher's, as a mounted ConfigMap can.
const RELOAD_SKEW: Duration = Duration::from_mins(3);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Broker(#[from] tfleet_broker::Error),
    #[error(transparent)]
    Ledger(#[from] tfleet_ledger::Error),
}

/// The part of the configuration that can change while a dispatcher runs.
#[derive(Debug, Clone)]
pub struct Rules {
    pub accounts: Accounts,
    pub staging: RolloutSettings,
    pub access: AccessSettings,
    pub webhooks: BTreeMap<String, Webhook>,
}

#[derive(Debug)]
pub struct Dispatcher {
    pub(crate) settings: Settings,
    pub(crate) http: Http,
    rules: watch::Sender<Arc<Rules>>,
    /// The accounts that a reload has added lately, and when.
    new_accounts: watch::Sender<BTreeMap<AccountName, Instant>>,
    pub(crate) commands: Commands,
    pub(crate) broker: Broker,
    pub(crate) ledger: Ledger,
    pub(crate) status_cache: StatusCache,
    pub(crate) samples: Samples,
    /// Held from the conflict check until the event is stored, to serialize the queue and the API.
    intake_lock: Mutex<()>,
    /// The names of the selectors that events have stored since the last sweep.
    new_selectors: std::sync::Mutex<BTreeSet<String>>,
    /// Tells the scheduler that events have been stored.
    pub(crate) stored: Notify,
    subscribed: AtomicBool,
}

impl Dispatcher {
    /// The bucket is used only to read logs, the history and selectors, and to save what people have stopped.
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
            new_accounts: watch::Sender::default(),
            commands: Commands::new(ledger.clone(), bucket),
            broker,
            status_cache: StatusCache::new(ledger.clone()),
            ledger,
            samples: Samples::default(),
            intake_lock: Mutex::default(),
            new_selectors: Default::default(),
            stored: Notify::new(),
            subscribed: AtomicBool::default(),
        }
    }

    /// Takes effect for the events and requests that come from now on.
    pub fn reconfigure(&self, mut rules: Rules) {
        let before = self.rules();
        // Removing the last grant must not let everyone in.
        rules.access.is_present |= before.access.is_present;
        self.new_accounts.send_modify(|new_accounts| {
            new_accounts.retain(|_, since| since.elapsed() < RELOAD_SKEW);
            let added = rules.accounts.keys().filter(|name| !before.accounts.contains_key(name));
            new_accounts.extend(added.map(|name| (name.clone(), Instant::now())));
        });
        self.rules.send_replace(rules.into());
    }

    /// Like [`Self::reconfigure`], for the accounts alone. It does nothing if they are the same.
    pub fn set_accounts(&self, accounts: Accounts) {
        let before = self.rules();
        if before.accounts != accounts {
            tracing::info!(accounts = accounts.len(), "the accounts have changed");
            self.reconfigure(Rules { accounts, ..Rules::clone(&before) });
        }
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    fn is_new(&self, account: &AccountName) -> bool {
        self.new_accounts.borrow().get(account).is_some_and(|since| since.elapsed() < RELOAD_SKEW)
    }

    /// Runs `work` for ever, and restarts it whenever the rules change.
    async fn restart_on_reload<F: Future>(&self, work: impl Fn(Arc<Rules>) -> F) {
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

    /// Serves until `stop`, and survives outages of RabbitMQ and Redis. Every step is safe against
    /// a crash, so it is also safe to cancel at any point.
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

    /// Whether the dispatcher is subscribed to `tfleet.events`, as the active consumer or a
    /// standby.
    pub fn is_ready(&self) -> bool {
        self.subscribed.load(Ordering::Relaxed)
    }
}
