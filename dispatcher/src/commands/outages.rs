//! What keeps the whole fleet from working.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_bucket::Bucket;

use super::{Commands, Result};

const PROBE_EVERY: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub of: Part,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Workers,
    Broker,
    Bucket,
    Redis,
}

/// When the bucket was last tried, and whether it has failed. It is tried only while someone asks.
#[derive(Debug, Default)]
pub(super) struct BucketProbe(Arc<Mutex<(Option<Instant>, bool)>>);

impl Outage {
    pub(crate) fn new(of: Part) -> Self {
        let message = match of {
            Part::Workers => "No worker is taking jobs, so nothing is planned, applied or checked.",
            Part::Broker => "RabbitMQ cannot be reached, so no event arrives and no job starts.",
            Part::Bucket => {
                "The state bucket cannot be read. Runs fail or wait, and logs and the history are missing."
            }
            Part::Redis => {
                "Redis cannot be reached. Nothing runs, and what you see may be out of date."
            }
        };
        Self { of, message: message.to_owned() }
    }
}

impl Commands {
    pub(crate) async fn outages(&self) -> Result<Vec<Outage>> {
        let has_workers = self.ledger.workers().await?.iter().any(|it| !it.draining);
        let has_bucket = !self.bucket.as_ref().is_some_and(|it| self.bucket_probe.has_failed(it));
        let parts = [(Part::Workers, has_workers), (Part::Bucket, has_bucket)].into_iter();
        Ok(parts.filter(|(_, works)| !works).map(|(part, _)| Outage::new(part)).collect())
    }
}

impl BucketProbe {
    /// Answers at once with what the last try found, and starts another if that was a while ago.
    fn has_failed(&self, bucket: &Bucket) -> bool {
        let (tried, has_failed) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if tried.is_none_or(|at| at.elapsed() > PROBE_EVERY) {
            *tried = Some(Instant::now());
            let (probe, bucket) = (self.0.clone(), bucket.clone());
            tokio::spawn(async move {
                let answer = tokio::time::timeout(PROBE_TIMEOUT, bucket.stops_tag()).await;
                probe.lock().unwrap_or_else(PoisonError::into_inner).1 =
                    !matches!(answer, Ok(Ok(_)));
            });
        }
        *has_failed
    }
}
