//! The logs of runs that have ended.

use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use tfleet_schemas::{LogLine, RunId};

use crate::{Bucket, Error};

const FOLDER: &str = "logs";

impl Bucket {
    pub async fn save_log(&self, run: &RunId, lines: &[LogLine]) -> Result<(), Error> {
        self.write_lines(&key(run), lines, run).await
    }

    pub async fn read_log(&self, run: &RunId) -> Result<Option<Vec<LogLine>>, Error> {
        self.read_lines(&key(run)).await
    }

    /// Removes logs older than `keep`, and counts them.
    pub async fn prune_logs(&self, keep: Duration) -> Result<usize, Error> {
        let cutoff = Timestamp::now().checked_sub(keep).unwrap_or(Timestamp::MIN);
        let (mut logs, mut removed) = (std::pin::pin!(self.list(FOLDER)?), 0);
        while let Some((key, meta)) = logs.try_next().await? {
            if meta.last_modified.timestamp() < cutoff.as_second() {
                self.remove(&key).await?;
                removed += 1;
            } else if self.lists_in_order() {
                // Run ids sort by time, so the rest are younger still.
                break;
            }
        }
        Ok(removed)
    }
}

fn key(run: &RunId) -> String {
    format!("{FOLDER}/{run}.jsonl")
}
