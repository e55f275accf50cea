//! How busy the fleet is: now, for Prometheus, and over the last hour, for the dashboard.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use tfleet_broker::Queue;
use tfleet_ledger::{Cursor, Error};
use tfleet_schemas::{Moment, Status};
use tfleet_telemetry::metrics;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Dispatcher;
use crate::clock::now;

const SAMPLES_KEPT: usize = 720;
const RESULTS_AT_ONCE: usize = 500;
/// A scrape is answered within this time, with whatever could be read.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Samples = watch::Sender<VecDeque<Sample>>;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Sample {
    at: Moment,
    /// Jobs that are due, not paused and not started.
    backlog: u64,
    backlog_age_ms: u64,
    running: u64,
    /// The depth of `tfleet.events`, or null if RabbitMQ was unreachable.
    events: Option<usize>,
    /// How many first results came since the previous sample. The latencies below run from each
    /// event's acceptance to that result.
    results: usize,
    latency_p50_ms: Option<u64>,
    latency_p95_ms: Option<u64>,
}

impl Dispatcher {
    /// The dispatcher's metrics, in Prometheus's text format.
    pub async fn metrics(&self) -> String {
        let depth = async |queue: Queue| Some((queue.name().to_owned(), self.depth(queue).await?));
        let (fleet, queues) = tokio::join!(
            timeout(SCRAPE_TIMEOUT, self.fleet_gauges()),
            join_all(Queue::ALL.map(depth))
        );
        metrics::of_dispatcher(
            fleet.ok().and_then(Result::ok),
            queues.into_iter().flatten().collect(),
        )
    }

    pub(crate) async fn sample(&self) {
        let mut cursor = None;
        loop {
            match self.take_sample(&mut cursor).await {
                Ok(sample) => self.samples.send_modify(|samples| {
                    samples.drain(..(samples.len() + 1).saturating_sub(SAMPLES_KEPT));
                    samples.push_back(sample);
                }),
                // The sweep already warns when Redis is unreachable.
                Err(error) => tracing::debug!(%error, "cannot sample the load"),
            }
            tokio::time::sleep(self.settings.sample).await;
        }
    }

    async fn take_sample(&self, cursor: &mut Option<Cursor>) -> Result<Sample, Error> {
        let cursor = match cursor {
            Some(cursor) => cursor,
            None => cursor.insert(self.ledger.feed_end().await?),
        };
        let mut latencies = Vec::new();
        while let batch @ [.., last] = &self.ledger.feed(*cursor, RESULTS_AT_ONCE).await?[..] {
            latencies.extend(batch.iter().filter_map(|entry| entry.took));
            *cursor = last.cursor;
        }
        latencies.sort();
        let millis = |duration: Duration| duration.as_millis() as u64;
        let percentile = |share: usize| {
            let rank = (latencies.len() * share).div_ceil(100).checked_sub(1)?;
            Some(millis(latencies[rank]))
        };
        let load = self.ledger.load().await?;
        Ok(Sample {
            at: now(),
            backlog: load.backlog,
            backlog_age_ms: millis(load.backlog_age),
            running: load.running,
            results: latencies.len(),
            latency_p50_ms: percentile(50),
            latency_p95_ms: percentile(95),
            events: self.depth(Queue::Events).await,
        })
    }

    async fn fleet_gauges(&self) -> Result<metrics::FleetGauges, Error> {
        let (load, stacks) = (self.ledger.load().await?, self.status_cache.current().await?);
        let with = |status: Option<Status>| {
            let name = status.map_or("none".to_owned(), |status| status.to_string());
            (name, stacks.values().filter(|stack| stack.status == status).count())
        };
        Ok(metrics::FleetGauges {
            backlog: load.backlog,
            backlog_age: load.backlog_age,
            running: load.running,
            stacks: Status::ALL.map(Some).into_iter().chain([None]).map(with).collect(),
            drifted: stacks.values().filter(|stack| stack.has_drifted).count(),
            waiting_approvals: stacks.values().map(|stack| stack.plans.len()).sum(),
            workers: self.ledger.workers().await?.len(),
        })
    }

    async fn depth(&self, queue: Queue) -> Option<usize> {
        Some(timeout(SCRAPE_TIMEOUT, self.broker.depth(queue)).await.ok()?.ok()? as usize)
    }
}
