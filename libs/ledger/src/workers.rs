//! The list of workers and their leases. It is for people to read: scheduling does not use it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{Moment, RunId, Work, to_json};

use crate::codec::{decode, millis, moment, parse};
use crate::{Error, Ledger, keys, script};

/// A worker's heartbeat.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorkerInfo {
    pub id: String,
    pub host: String,
    pub version: String,
    pub concurrency: u32,
    pub started: Moment,
    /// It takes no more jobs.
    pub draining: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct HeldLease {
    #[serde(flatten)]
    pub work: Work,
    pub run_id: RunId,
    /// The `id` of its worker.
    pub worker: Option<String>,
    pub since: Option<Moment>,
    /// When the lease ends, unless it is renewed.
    pub expires: Moment,
}

impl Ledger {
    /// Lists a worker for `ttl` more.
    pub async fn heartbeat(&self, info: &WorkerInfo, ttl: Duration) -> Result<(), Error> {
        let args = json!({"list": "workers", "process": info.id, "report": to_json(info), "ttl": millis(ttl)});
        self.invoke(&script::WORKERS, args).await
    }

    /// The oldest first.
    pub async fn workers(&self) -> Result<Vec<WorkerInfo>, Error> {
        let stored: Vec<String> = self.invoke(&script::WORKERS, json!({"list": "workers"})).await?;
        let mut workers =
            stored.iter().map(|it| decode(it)).collect::<Result<Vec<WorkerInfo>, _>>()?;
        workers.sort_by_key(|worker| worker.started);
        Ok(workers)
    }

    /// Says for `ttl` more that this process has refused its configuration, and why.
    pub async fn report_refusal(&self, why: &str, ttl: Duration) -> Result<(), Error> {
        let args = json!({"list": "refusals", "process": self.process(), "report": why, "ttl": millis(ttl)});
        self.invoke(&script::WORKERS, args).await
    }

    pub async fn refusals(&self) -> Result<Vec<String>, Error> {
        let mut all: Vec<String> =
            self.invoke(&script::WORKERS, json!({"list": "refusals"})).await?;
        all.sort();
        Ok(all)
    }

    pub async fn leases(&self) -> Result<Vec<HeldLease>, Error> {
        let (leased,): (Vec<(String, f64)>,) =
            self.query(redis::pipe().zrange_withscores(keys::single("leased"), 0, -1)).await?;
        let read = |(work, _): &(String, f64)| {
            redis::Cmd::hmget(keys::of("work", work), &["run", "worker", "claimed_at"])
        };
        let runs: Vec<(Option<String>, Option<String>, Option<i64>)> =
            self.each(leased.iter().map(read).collect::<Vec<_>>()).await?;
        let mut leases = Vec::new();
        for ((work, expires), (run, worker, since)) in leased.iter().zip(runs) {
            // The run has ended between the two reads.
            let Some(run) = run else { continue };
            leases.push(HeldLease {
                work: parse(work)?,
                run_id: parse(&run)?,
                worker,
                since: since.map(moment).transpose()?,
                expires: moment(*expires as i64)?,
            });
        }
        leases.sort_by(|one, other| one.work.cmp(&other.work));
        Ok(leases)
    }
}
