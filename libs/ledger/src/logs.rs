//! The logs of runs in progress, and of those that are not in the bucket.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{LogLine, RunId, StackRef};

use crate::codec::{decode, encode_each, millis, parse};
use crate::{Error, Lease, Ledger, keys, script};

/// How long a log that is in the bucket stays here too, for whoever is following it.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub run_id: RunId,
    pub lines: Vec<LogLine>,
    /// More may follow.
    pub live: bool,
}

impl Ledger {
    /// Adds the lines that follow the first `from`, and gives whether the run is to be cancelled.
    pub async fn append_log(
        &self,
        lease: &Lease,
        from: usize,
        lines: &[LogLine],
        live: bool,
    ) -> Result<bool, Error> {
        let args = json!({
            "work": lease.work.to_string(),
            "run": lease.run,
            "from": from,
            "lines": encode_each(lines),
            "live": live.then(|| millis(lease.ttl)),
            "keep": millis(self.retention().runs),
        });
        self.invoke(&script::LOG, args).await
    }

    /// Expires a log that is in the bucket, or is not to be kept.
    pub async fn expire_log(&self, run: &RunId) -> Result<(), Error> {
        let mut expire = redis::pipe();
        expire.cmd("PEXPIRE").arg(keys::of("log", run)).arg(millis(LINGER)).arg("LT");
        self.query(expire.ignore()).await
    }

    /// A run's lines after the first `skip`, if its log is here.
    pub async fn log(&self, run: &RunId, skip: usize) -> Result<Option<LogPage>, Error> {
        let (log, mut read) = (keys::of("log", run), redis::pipe());
        read.atomic().lrange(&log, skip.cast_signed(), -1).exists(&log);
        let (lines, exists, live): (Vec<String>, bool, bool) =
            self.query(read.exists(keys::of("live", run))).await?;
        let lines = lines.iter().map(|line| decode(line)).collect::<Result<_, _>>()?;
        Ok((exists || live).then(|| LogPage { run_id: run.clone(), lines, live }))
    }

    /// The stack's current run, or the last run whose log was kept.
    pub async fn latest_run(&self, stack: &StackRef) -> Result<Option<RunId>, Error> {
        let work = keys::of("work", stack);
        let (current, last): (Option<String>, Option<String>) =
            self.query(redis::pipe().hget(&work, "run").hget(&work, "last_run")).await?;
        current.or(last).as_deref().map(parse).transpose()
    }
}
