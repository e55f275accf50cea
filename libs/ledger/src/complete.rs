//! Ending a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use tfleet_schemas::{
    AuditEntry, Digest, EventKey, Expiry, Mode, Moment, PlanId, PlanShape, Report, ResourceKey,
    StackRef, Status, Verdict, ZoneRef, to_json,
};

use crate::codec::{encode_each, encode_values, millis};
use crate::index::followers_of;
use crate::{
    Error, FrozenVersions, Health, HeldPlan, LastCheck, Lease, Ledger, Member, OwnedChanges,
    PlanState, PlanTransition, RunVerdict, StoredResult, Waiter, script,
};

/// All that a run leaves in the ledger.
#[derive(Debug, PartialEq)]
pub struct Completion {
    pub next: Next,
    pub outcome: RunVerdict,
    pub report: Report,
    /// The mode of the run's checks, if it was a check.
    pub mode: Option<Mode>,
    /// The changes that this try and the earlier ones have made.
    pub made: OwnedChanges,
    /// The stack's own result, for `status`. `None` keeps the last one.
    pub verdict: Option<Verdict>,
    pub health: Health,
    /// `None` keeps the last check.
    pub last_check: Option<LastCheck>,
    /// The result for each event. An event whose result is not final goes on waiting.
    pub results: Vec<(EventKey, Waiter, Verdict)>,
    /// The shape of the held or dry plan of each event that has one.
    pub shapes: BTreeMap<EventKey, PlanShape>,
    /// In a burst of events, the part of `report` that is each one's own.
    pub own_reports: BTreeMap<EventKey, Report>,
    /// The plans that the stack has from now on.
    pub plans: BTreeMap<PlanId, HeldPlan>,
    /// How each pending or approved plan that is not among `plans` has ended.
    pub ended_plans: BTreeMap<PlanId, PlanTransition>,
    /// The stamps of the tombstones that have no objects left, and that the stack can drop.
    pub purgeable: BTreeMap<ResourceKey, u64>,
    /// The stack has no resources and no objects left. It is removed unless it has new work.
    pub is_empty: bool,
    /// The digest of the state's version, if the run knows it.
    pub state: Option<Digest>,
    /// Absent if the run did not get to read the manifest.
    pub timers: Option<Timers>,
    /// The scheduled checks that the run has made. Those that someone asked for are in `results`.
    pub checked: Vec<EventKey>,
    /// Other checks still wait.
    pub checks_remain: bool,
    /// The run has used [`crate::Claim::freeze_override`].
    pub used_override: bool,
    pub audit: Option<AuditEntry>,
    /// The resources whose dependants are to run.
    pub changed: BTreeSet<ResourceKey>,
    /// The stacks that this one depends on.
    pub needs: BTreeSet<StackRef>,
    /// The stamp of a module's applied version, and its variables that are not sensitive.
    pub plain_variables: Option<(u64, BTreeSet<String>)>,
    /// The run has no result and no audit entry, so neither its report nor its log is kept.
    pub quiet: bool,
}

/// When a stack has to run again, and what other stacks read from it.
#[derive(Debug, Default, PartialEq)]
pub struct Timers {
    /// When the stack is to run with no event.
    pub wake_at: Option<Moment>,
    /// The soonest expiries, for `status`.
    pub expiring: Vec<Expiry>,
    /// The stack's zone and the digest of its name servers. When the digest changes, the stacks
    /// that delegate to the zone run.
    pub delegation: Option<(ZoneRef, Digest)>,
    pub frozen: FrozenVersions,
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
    /// Stores a completion, puts its results in the outbox and ends the lease, all in one step.
    /// Gives the results, or `None`, having stored nothing, if the lease has lapsed.
    pub async fn complete(
        &self,
        lease: &Lease,
        completion: &Completion,
    ) -> Result<Option<Vec<StoredResult>>, Error> {
        let Completion { report, verdict, mode, made, quiet, .. } = completion;
        let (next, delay, note, back_off) = match &completion.next {
            Next::Done => ("done", Duration::ZERO, None, false),
            Next::Retry { delay, note, back_off } => ("retry", *delay, Some(note), *back_off),
            Next::Postpone { delay, note } => ("postpone", *delay, Some(note), false),
        };
        let (mut encoded, mut results) = (Vec::new(), BTreeMap::new());
        for (event, waiter, verdict) in &completion.results {
            let (change, mut verdict) = (waiter.part_of.as_ref().unwrap_or(event), verdict.clone());
            // A result that no event has asked for is of no change, and so of no group.
            let can_wait = !waiter.resources.is_empty() || waiter.awaits_repair;
            if let Some(shape) = completion.shapes.get(event).filter(|_| can_wait) {
                verdict.group_id = Some(self.join_group((change, event), shape, lease).await?);
            }
            let member = verdict.group_id.clone().map(|group_id| Member {
                change: change.clone(),
                group_id,
                plan_id: verdict.plan_id.clone(),
                run_id: lease.run.clone(),
                message: verdict.message.lines().next().unwrap_or_default().to_owned(),
            });
            let own = completion.own_reports.get(event).cloned();
            let result = StoredResult::new(event, waiter, lease, (&verdict, own));
            let waiter = (!verdict.status.is_final() && can_wait).then(|| to_json(waiter));
            encoded.push(
                json!({"event": event, "text": result.text(), "waiter": waiter, "member": member}),
            );
            results.insert(event.as_str(), result);
        }
        let ended_plans = completion.ended_plans.iter().map(|(id, end)| {
            (id, json!({"text": to_json(end), "was_applied": end.state == PlanState::Applied}))
        });
        // As text, since Lua would print so large a number with an exponent.
        let purgeable = completion.purgeable.iter().map(|(key, stamp)| (key, stamp.to_string()));
        let timers = completion.timers.as_ref();
        let timer = timers.map(|it| json!({"at": it.wake_at.map(|at| at.0.as_millisecond())}));
        let delegation = timers
            .and_then(|timers| timers.delegation.as_ref())
            .map(|(zone, digest)| json!({"index": followers_of(zone), "name_servers": digest}));
        let retention = self.retention();
        let args = json!({
            "work": lease.work.to_string(),
            "stack": lease.work.stack.to_string(),
            "run": lease.run,
            "next": next,
            "delay": millis(delay),
            "back_off": back_off,
            "ending": completion.outcome,
            "report": to_json(report),
            "quiet": quiet,
            "is_drift_report": *mode == Some(Mode::Report),
            "only_checked": mode.is_some() && made.is_empty(),
            "succeeded": verdict.as_ref().is_some_and(|verdict| verdict.status != Status::Failed),
            "results": encoded,
            "plans": encode_values(&completion.plans),
            "ended_plans": ended_plans.collect::<BTreeMap<_, _>>(),
            "purgeable": purgeable.collect::<BTreeMap<_, _>>(),
            "is_empty": completion.is_empty,
            "checked": completion.checked,
            "checks_remain": completion.checks_remain,
            "used_override": completion.used_override,
            "timer": timer,
            "delegation": delegation,
            "changed": completion.changed,
            "audit": encode_each(&completion.audit),
            "fields": work_fields(lease, completion, note),
            "outdated_fields": Vec::from_iter(timers.map(|_| "frozen")),
            // The report also tells a repeat of this call that the first one ran.
            "keep_report": millis(if *quiet { lease.ttl } else { retention.runs }),
            "keep_run": millis(retention.runs),
            "keep_event": millis(retention.events),
            "keep_group": self.keep_group(),
            "keep_plan": millis(retention.plans),
        });
        let stored: Option<Vec<String>> = self.invoke(&script::COMPLETE, args).await?;
        Ok(stored
            .map(|events| events.iter().filter_map(|it| results.remove(it.as_str())).collect()))
    }
}

/// The fields of the work hash that a completion sets. One that is null keeps its value.
fn work_fields(lease: &Lease, completion: &Completion, note: Option<&String>) -> Value {
    let Completion { verdict, report, made, timers, .. } = completion;
    let frozen = timers.as_ref().map(|timers| &timers.frozen).filter(|it| !it.is_empty());
    json!({
        "note": note,
        "verdict": verdict.as_ref().map(to_json),
        "report": verdict.as_ref().map(|_| to_json(report)),
        "health": to_json(&completion.health),
        "drift": completion.last_check.as_ref().map(to_json),
        "made": (!made.is_empty() && completion.next != Next::Done).then(|| to_json(made)),
        "state": completion.state,
        "needs": to_json(&completion.needs),
        "plain_variables": completion.plain_variables.as_ref().map(to_json),
        "last_run": (!completion.quiet).then_some(&lease.run),
        "expiring": timers.as_ref().map(|timers| to_json(&timers.expiring)),
        "frozen": frozen.map(to_json),
    })
}
