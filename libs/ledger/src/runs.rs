//! How runs have ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    AuditAction, AuditEntry, Moment, Reason, Report, RunId, RunStatus, StackRef, Work, to_json,
};

use crate::codec::{decode, millis, moment, parse};
use crate::{Error, Lease, Ledger, keys, script};

const LOST: &str = "its worker stopped renewing the lease, so what the run changed is not known";

/// A run's own outcome, as opposed to the result of any one of its events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunVerdict {
    pub outcome: RunStatus,
    pub reason: Reason,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunEnd {
    #[serde(flatten)]
    pub stack: StackRef,
    #[serde(flatten)]
    pub verdict: RunVerdict,
    /// Absent if Redis lost its data during the run.
    pub started: Option<Moment>,
    pub ended: Moment,
    /// Which try it was, counted from 1.
    pub attempt: Option<u32>,
    /// The lost run that this one took over from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_lost_run: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    pub run_id: RunId,
    #[serde(flatten)]
    pub end: RunEnd,
}

/// All that is kept of a run, but for its log.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    /// Absent for a run that was stored in format 1.
    #[serde(flatten)]
    pub end: Option<RunEnd>,
    /// Empty if the run was lost, or had nothing to report.
    #[serde(flatten)]
    pub report: Report,
}

impl LastRun {
    /// Reads what `end_run` in the scripts has written.
    pub(crate) fn read(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Stored {
            run_id: RunId,
            work: String,
            #[serde(flatten)]
            verdict: RunVerdict,
            started_ms: Option<i64>,
            ended_ms: i64,
            attempt: Option<u32>,
            after_lost_run: Option<RunId>,
        }
        let Stored { run_id, work, verdict, started_ms, ended_ms, attempt, after_lost_run } =
            decode(json)?;
        let (started, ended) = (started_ms.map(moment).transpose()?, moment(ended_ms)?);
        let stack = parse::<Work>(&work)?.stack;
        Ok(Self { run_id, end: RunEnd { stack, verdict, started, ended, attempt, after_lost_run } })
    }
}

impl Ledger {
    /// A run that has ended within `retention.runs`.
    pub async fn run(&self, id: &RunId) -> Result<Option<RunDetail>, Error> {
        let mut read = redis::pipe();
        read.get(keys::of("run_end", id)).get(keys::of("run", id));
        let (end, report): (Option<String>, Option<String>) = self.query(&read).await?;
        let end = end.as_deref().map(LastRun::read).transpose()?.map(|run| run.end);
        let report = report.as_deref().map(decode).transpose()?;
        let is_known = end.is_some() || report.is_some();
        Ok(is_known.then(|| RunDetail { end, report: report.unwrap_or(Report::new(id.clone())) }))
    }

    /// Ends a run as lost, unless it has an outcome. [`Self::reclaim`] does the same, but cannot
    /// find the run if Redis has lost its data.
    pub async fn lose_run(&self, lease: &Lease) -> Result<(), Error> {
        let args =
            json!({"work": lease.work.to_string(), "run": lease.run, "lost": self.lost_run()});
        self.invoke(&script::LOSE_RUN, args).await
    }

    /// The argument of `end_lost_run` in the scripts, which fills in the run and its stack.
    pub(crate) fn lost_run(&self) -> Value {
        let (outcome, message) = (RunStatus::Lost, LOST.to_owned());
        let audit = AuditEntry {
            outcome: Some(outcome),
            detail: Some(message.clone()),
            ..AuditEntry::new(AuditEntry::FLEET, AuditAction::Run, [])
        };
        json!({
            "ending": to_json(&RunVerdict { outcome, reason: Reason::WorkerCrashed, message }),
            "audit": to_json(&audit),
            "keep": millis(self.retention().runs),
        })
    }
}
