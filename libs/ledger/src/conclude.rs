//! Ending a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{
    AuditEntry, Desired, Digest, EventKey, Expiry, Moment, PlanId, Report, ResourceKey, StackRef,
    Status, Verdict, ZoneRef, to_json,
};

use crate::codec::{encode_each, encode_values, millis};
use crate::index::followers_of;
use crate::{Checked, Error, HeldPlan, Lease, Ledger, StoredResult, Waiter, script};

/// All that a run leaves in the ledger.
#[derive(Debug, PartialEq)]
pub struct Completion {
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
    pub outlook: Option<Timers>,
    /// The scheduled checks that the run has made. Those that someone asked for are in `answers`.
    pub checked: Vec<EventKey>,
    /// Other checks still wait.
    pub checks_remain: bool,
    /// What `status` is to say of drift. `None` keeps what it says.
    pub drift: Option<Checked>,
    /// The run has made use of [`crate::Claim::thawed`].
    pub thaw_spent: bool,
    pub deed: Option<AuditEntry>,
    /// The resources whose dependants are to run.
    pub news: BTreeSet<ResourceKey>,
    /// The stacks that this one depends on.
    pub needs: BTreeSet<StackRef>,
    /// Nobody is told of the run, so neither its report nor its log is worth keeping.
    pub quiet: bool,
}

/// What a stack's manifest and state mean for the future.
#[derive(Debug, Default, PartialEq)]
pub struct Timers {
    /// When the stack is to run with no event.
    pub wake_at: Option<Moment>,
    /// The soonest, for `status`.
    pub expiring: Vec<Expiry>,
    /// Its zone and the digest of that zone's name servers. When that changes, followers run.
    pub lead: Option<(ZoneRef, Digest)>,
    /// A freeze is holding changes.
    pub frozen: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Next {
    /// Run again only if the work has changed meanwhile.
    Done,
    /// Try again, having spent an attempt.
    Retry { delay: Duration, note: String, back_off: bool },
    /// Try again, having spent no attempt: something other than the work was in the way.
    Postpone { delay: Duration, note: String },
}

impl Ledger {
    /// Stores a conclusion, puts its answers in the outbox and ends the lease, all in one step.
    /// Gives the answers, or `None`, having stored nothing, if the lease has lapsed.
    pub async fn complete(
        &self,
        lease: &Lease,
        conclusion: &Completion,
    ) -> Result<Option<Vec<StoredResult>>, Error> {
        let Completion { next, report, verdict, answers, plans, spent, state, outlook, .. } =
            conclusion;
        let (next, delay, note, back_off) = match next {
            Next::Done => ("done", Duration::ZERO, None, false),
            Next::Retry { delay, note, back_off } => ("retry", *delay, Some(note), *back_off),
            Next::Postpone { delay, note } => ("postpone", *delay, Some(note), false),
        };
        let (stored, answers): (Vec<_>, Vec<_>) = answers
            .iter()
            .map(|(event, waiter, verdict)| {
                let answer = StoredResult::new(event, waiter, lease, verdict);
                let has_a_stake = !waiter.resources.is_empty() || waiter.awaits_repair;
                let waiter = (!verdict.status.is_final() && has_a_stake).then(|| to_json(waiter));
                (json!({"event": event, "text": answer.text(), "waiter": waiter}), answer)
            })
            .unzip();
        let outlook = outlook.as_ref();
        let timer =
            outlook.map(|outlook| json!({"at": outlook.wake_at.map(|at| at.0.as_millisecond())}));
        let lead = outlook.and_then(|outlook| outlook.lead.as_ref());
        let lead =
            lead.map(|(zone, digest)| json!({"index": followers_of(zone), "name_servers": digest}));
        let fields = json!({
            "note": note,
            "verdict": verdict.as_ref().map(to_json),
            "report": verdict.as_ref().map(|_| to_json(report)),
            "state": state,
            "needs": to_json(&conclusion.needs),
            "last_run": (!conclusion.quiet).then_some(&lease.run),
            "expiring": outlook.map(|outlook| to_json(&outlook.expiring)),
            "frozen": outlook.filter(|outlook| outlook.frozen).map(|_| ""),
            "drift": conclusion.drift.as_ref().map(to_json),
        });
        let outdated = [outlook.map(|_| "frozen"), conclusion.thaw_spent.then_some("thawed")];
        // The report also tells a repeat of this call that the first one ran.
        let keep_run = if conclusion.quiet { lease.ttl } else { self.retention().runs };
        let args = json!({
            "timer": timer,
            "lead": lead,
            "news": conclusion.news,
            "succeeded": verdict.as_ref().is_some_and(|verdict| verdict.status != Status::Failed),
            "work": lease.work.to_string(),
            "stack": lease.work.stack.to_string(),
            "run": lease.run,
            "next": next,
            "delay": millis(delay),
            "back_off": back_off,
            "report": to_json(report),
            "answers": stored,
            "plans": encode_values(plans),
            "spent": encode_values(spent),
            "checked": conclusion.checked,
            "checks_remain": conclusion.checks_remain,
            "deeds": encode_each(&conclusion.deed),
            "fields": fields,
            "outdated_fields": outdated.into_iter().flatten().collect::<Vec<_>>(),
            "keep_run": millis(keep_run),
            "keep_event": millis(self.retention().events),
        });
        let held: bool = self.invoke(&script::CONCLUDE, args).await?;
        Ok(held.then_some(answers))
    }
}
