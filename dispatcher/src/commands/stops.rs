//! Getting what people have stopped into the bucket, where it outlives Redis.

use std::time::Duration;

use tfleet_ledger::{WorkerRequest, WorkerResponse};
use tfleet_schemas::AuditEntry;

use super::Commands;

/// How long an answer waits for each way to the bucket. The stop is in force meanwhile.
const PATIENCE: Duration = Duration::from_secs(4);

impl Commands {
    /// Makes the ledger's stops and the bucket's the same. If this process cannot, as a command line
    /// with no AWS credentials cannot, it asks a worker.
    pub async fn save_stops(&self) -> Result<(), String> {
        if let Some(bucket) = &self.bucket
            && let Ok(Ok(())) = tokio::time::timeout(PATIENCE, self.ledger.save_stops(bucket)).await
        {
            return Ok(());
        }
        match self
            .ledger
            .ask_worker(&WorkerRequest::SaveStops, AuditEntry::FLEET, [PATIENCE; 2])
            .await
        {
            Ok(WorkerResponse::Done(_)) => Ok(()),
            Ok(WorkerResponse::NotFound(why) | WorkerResponse::Failed(why)) => Err(why),
            Err(error) => Err(error.to_string()),
        }
    }
}
