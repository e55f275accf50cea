//! The worker service: slots that take jobs from the queue, and the background tasks beside them.

mod accounts;
mod background;
mod completion;
mod job;
mod log;
mod maintenance;
mod request;
mod run_span;
mod senders;
mod settle;
#[cfg(test)]
mod tests;
mod worker_requests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::join_all;
use tfleet_broker::{Broker, Queue, Subscription};
use tfleet_ledger::Ledger;
use tfleet_schemas::Accounts;
use tfleet_terraform::Policy;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::maintenance::{Maintenance, Rebuilt};
use crate::aws::Aws;
use crate::clock::now;
use crate::error::Failure;
use crate::runner::Runner;
use crate::settings::Settings;

#[derive(Debug)]
pub struct Worker {
    /// Replaced when the configuration is. A run keeps the one that it began with.
    runner: watch::Sender<Arc<Runner>>,
    /// The version of the ledger's list that the runner's accounts follow.
    accounts_version: watch::Sender<Option<u64>>,
    accounts_wanted: Notify,
    settings: Settings,
    broker: Broker,
    ledger: Ledger,
    /// No new job is taken.
    stop: CancellationToken,
    /// Runs in progress are to save their state and leave their jobs to other workers.
    interrupt: CancellationToken,
    subscribed: AtomicU32,
    /// Those in the slots, and those that only wait for AWS.
    runs: TaskTracker,
}

impl Worker {
    pub fn new(
        runner: Runner,
        broker: Broker,
        ledger: Ledger,
        stop: CancellationToken,
        interrupt: CancellationToken,
    ) -> Self {
        let (settings, runner) =
            (runner.workspace.settings.clone(), watch::Sender::new(runner.into()));
        Self {
            runner,
            accounts_version: watch::Sender::new(None),
            accounts_wanted: Notify::new(),
            settings,
            broker,
            ledger,
            stop,
            interrupt,
            subscribed: AtomicU32::new(0),
            runs: TaskTracker::new(),
        }
    }

    /// Takes effect for the runs that begin from now on.
    pub async fn reconfigure(
        &self,
        changes: (Accounts, &Settings, Policy),
        aws: &Aws,
    ) -> Result<(), Failure> {
        let runner = self.runner().reconfigured(changes, aws, &self.ledger).await?;
        self.runner.send_replace(runner.into());
        Ok(())
    }

    fn runner(&self) -> Arc<Runner> {
        self.runner.borrow().clone()
    }

    /// Serves until it is stopped and has drained, outlasting any failure of RabbitMQ or Redis.
    pub async fn serve(self: Arc<Self>) {
        let (settings, started) = (&self.settings, now());
        let drained = async {
            join_all((0..settings.concurrency.get()).map(|_| self.slot())).await;
            self.runs.close();
            self.runs.wait().await;
        };
        let supervise = async {
            self.stop.run_until_cancelled(self.background_tasks()).await;
            tracing::info!("draining");
            tokio::time::sleep(settings.drain).await;
            self.interrupt.cancel();
            std::future::pending().await
        };
        tokio::select! { () = drained => {}, () = supervise => {}, () = self.heartbeat(started) => {} }
        self.deregister(started).await;
        self.broker.close().await;
    }

    pub fn is_ready(&self) -> bool {
        !self.stop.is_cancelled() && self.subscribed.load(Ordering::Relaxed) > 0
    }

    /// Each slot has a channel of its own and holds one job at most. So no job waits behind a run,
    /// and a channel that RabbitMQ closes, as it does when a run outlasts its timeout, costs nothing.
    async fn slot(self: &Arc<Self>) {
        while let Some(subscribed) =
            self.stop.run_until_cancelled(self.broker.subscribe(Queue::Jobs, 1)).await
        {
            if let Err(error) = async { self.take_jobs(subscribed?).await }.await {
                tracing::warn!(%error, "not taking jobs; trying again");
                self.wait_to_retry().await;
            }
        }
    }

    async fn take_jobs(
        self: &Arc<Self>,
        mut jobs: Subscription,
    ) -> Result<(), tfleet_broker::Error> {
        if self.subscribed.fetch_add(1, Ordering::Relaxed) + 1 == self.settings.concurrency.get() {
            let terraform = &self.runner().terraform;
            tracing::info!(
                terraform = terraform.version(),
                proxy = terraform.has_proxy(),
                "worker ready"
            );
        }
        let taken = async {
            while let Some(delivery) = self.stop.run_until_cancelled(jobs.next()).await {
                let delivery = delivery?;
                self.handle(&delivery).await?;
                // Once stopping, the acknowledgement would only fetch another job.
                if !self.stop.is_cancelled() {
                    delivery.ack().await?;
                }
            }
            Ok(())
        };
        let outcome = taken.await;
        self.subscribed.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Waits before trying RabbitMQ or Redis again. Gives `false` if the worker is stopping.
    async fn wait_to_retry(&self) -> bool {
        let delay = crate::retry::delay(1, &self.settings);
        self.stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_some()
    }
}
