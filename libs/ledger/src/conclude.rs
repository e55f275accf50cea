//! Ending a run.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{
    Desired, Digest, EventKey, Expiry, Moment, Outcome, PlanId, Report, Status, Verdict, ZoneRef,
    to_json,
};

use crate::codec::{encode_values, millis};
use crate::index::followers_of;
use crate::{Answer, Error, HeldPlan, Lease, Ledger, Waiter, script};

/// All that a run leaves in the ledger.
#[derive(Debug, PartialEq)]
pub struct Conclusion {
    pub next: Next,
    pub report: Report,
    /// The stack's own verdict, for `status`. `None` keeps the last one.
    pub verdict: Option<Verdict>,
    /// Who is told what. A waiter whose verdict is not final goes on waiting.
    pub answers: Vec<(EventKey, Waiter, Verdict)>,
    /// The plans that the stack has from now on.
    pub plans: BTreeMap<PlanId, HeldPlan>,
    /// Tombstones with nothing left to remove, which the stack can forget.
    pub spent: Desired,
    /// The edition of the state, if the run knows it.
    pub state: Option<Digest>,
    /// Absent if the run did not get to read the manifest.
    pub outlook: Option<Outlook>,
}

/// What a stack's manifest and state mean for the future.
#[derive(Debug, Default, PartialEq)]
pub struct Outlook {
    /// When the stack is to run with no event.
    pub wake_at: Option<Moment>,
    /// The soonest, for `status`.
    pub expiring: Vec<Expiry>,
    /// Its zone and the digest of that zone's name servers. When that changes, followers run.
    pub lead: Option<(ZoneRef, Digest)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Next {
    /// Run again only if the work has changed meanwhile.
    Done,
    /// Try again, having spent an attempt.
    Retry { delay: Duration, note: String, pause_account: bool },
    /// Try again, having spent no attempt: something other than the work was in the way.
    Postpone { delay: Duration, note: String },
}

impl Ledger {
    /// Stores a conclusion, puts its answers in the outbox and ends the lease, all in one step.
    /// Gives the answers, or `None`, having stored nothing, if the lease has lapsed.
    pub async fn conclude(
        &self,
        lease: &Lease,
        conclusion: &Conclusion,
    ) -> Result<Option<Vec<Answer>>, Error> {
        let Conclusion { next, report, verdict, answers, plans, spent, state, outlook } =
            conclusion;
        let (next, delay, note, pause_account) = match next {
            Next::Done => ("done", Duration::ZERO, None, false),
            Next::Retry { delay, note, pause_account } => {
                ("retry", *delay, Some(note), *pause_account)
            }
            Next::Postpone { delay, note } => ("postpone", *delay, Some(note), false),
        };
        let (stored, answers): (Vec<_>, Vec<_>) = answers
            .iter()
            .map(|(event, waiter, verdict)| {
                let answer = Answer::new(event, waiter, lease, verdict);
                let waiter = (!verdict.status.is_final() && !waiter.resources.is_empty())
                    .then(|| to_json(waiter));
                (json!({"event": event, "text": answer.text(), "waiter": waiter}), answer)
            })
            .unzip();
        let outcome =
            verdict.clone().map(|verdict| to_json(&Outcome { verdict, report: report.clone() }));
        let outlook = outlook.as_ref();
        let timer =
            outlook.map(|outlook| json!({"at": outlook.wake_at.map(|at| at.0.as_millisecond())}));
        let lead = outlook.and_then(|outlook| outlook.lead.as_ref());
        let lead =
            lead.map(|(zone, digest)| json!({"index": followers_of(zone), "name_servers": digest}));
        let expiring = outlook.map(|outlook| to_json(&outlook.expiring));
        let args = json!({
            "timer": timer,
            "lead": lead,
            "failed": verdict.as_ref().is_some_and(|verdict| verdict.status == Status::Failed),
            "work": lease.work.to_string(),
            "stack": lease.work.stack.to_string(),
            "run": lease.run,
            "next": next,
            "delay": millis(delay),
            "pause_account": pause_account,
            "report": to_json(report),
            "answers": stored,
            "plans": encode_values(plans),
            "spent": encode_values(spent),
            "fields": {"note": note, "outcome": outcome, "state": state, "expiring": expiring},
            "keep_run": millis(self.retention().runs),
            "keep_event": millis(self.retention().events),
        });
        let held: bool = self.invoke(&script::CONCLUDE, args).await?;
        Ok(held.then_some(answers))
    }
}
