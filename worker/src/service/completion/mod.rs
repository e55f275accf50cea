//! Turns a run's record into all that the ledger stores: results, plans, health and what comes next.

mod attempts;
mod health;
mod plans;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{
    Checked, Claim, Completion, FrozenVersions, Health, Next, OwnedChanges, PlanState, RunVerdict,
    Timers, Waiter,
};
use tfleet_schemas::{
    AuditAction, AuditEntry, Changes, Digest, Mode, Moment, Reason, Resource, ResourceKey,
    RunStatus, Scope, StackRef, Status, Verdict,
};

use self::health::Evidence;
use self::plans::Plans;
use self::replies::{EventResult, ReplyBuilder, after_result};
use super::request::{check_waiters, checks};
use crate::halt::Halt;
use crate::run::{Hold, Record, expiries};
use crate::{Settings, retry};

const EXPIRIES_KEPT: usize = 1000;
/// A frozen stack runs at least this often, in case the freeze has left the configuration.
const FREEZE_RECHECK: Duration = Duration::from_mins(15);

pub(super) fn complete(
    stack: &StackRef,
    claim: &Claim,
    mut record: Record,
    settings: &Settings,
    now: Moment,
) -> Completion {
    record.report.attempts = claim.attempts;
    for (key, error) in &claim.unreadable {
        let message = format!("{key} cannot be read, so send it again or delete it: {error}");
        record
            .setbacks
            .insert(key.clone(), Verdict::new(Status::Failed, Reason::Unreadable, message));
    }
    let next = next(record.halt.as_ref(), claim.attempts, settings);
    let (is_last_try, mode) = (next == Next::Done, checks(claim).mode());
    let health = Evidence::of(claim, &record, is_last_try).health(now);
    let made_now = attempts::made_by(&record);
    attempts::add_earlier(&mut record, &claim.made);

    // A report, a refresh and a retry do not plan the changes that other events wait for.
    let skips_waiters = matches!(mode, Some(Mode::Report | Mode::Refresh | Mode::Steps));
    let plans = Plans::after(claim, &record, is_last_try, skips_waiters);
    let mut replies = ReplyBuilder { claim, record: &record, is_last_try, plans };
    let mut results = if skips_waiters { Vec::new() } else { replies.results(settings) };
    let verdict = match (&record.halt, mode) {
        (Some(halt), _) if !is_last_try => halt.verdict(),
        (_, Some(Mode::Report)) => record.finding(),
        (_, Some(Mode::Steps)) => retry_verdict(replies.overall(), &health),
        _ => replies.overall(),
    };

    let mut checked = Vec::new();
    if is_last_try {
        for (key, waiter) in check_waiters(claim) {
            if waiter.check.as_ref().is_some_and(|check| check.scheduled) {
                checked.push(key.clone());
            } else {
                let (event_id, resources) = (waiter.event_id.clone(), record.concerned());
                let waiter =
                    Waiter { event_id, resources, awaits_repair: true, ..Waiter::default() };
                results.push((key.clone(), after_result(&waiter, &verdict), verdict.clone()));
            }
        }
        if results.is_empty() {
            results.extend(replies.announcement(&verdict, mode.is_some()));
        }
    }
    let (ended_plans, plans) = (replies.plans.ended(now), replies.plans.kept);

    let is_pending = |(state, _): &(PlanState, _)| *state == PlanState::Pending;
    let others_wait =
        skips_waiters && (!claim.waiters.is_empty() || claim.plans.values().any(is_pending));
    // A check that went well must not hide a failure or a held plan that it did not look at.
    let keeps_result = match mode {
        None => false,
        Some(Mode::Report) => true,
        Some(Mode::Refresh) if others_wait => true,
        Some(_) => is_green(&verdict) && (others_wait || !health.failures.is_empty()),
    };
    let made: OwnedChanges = claim.made.union(&made_now).cloned().collect();
    let audit = audit_entry(
        stack,
        &record,
        &verdict,
        is_last_try,
        if is_last_try { &made } else { &made_now },
    );
    let is_routine = matches!(record.halt, None | Some(Halt::Waiting(_)));
    let timers = timers(claim, &record, settings, now);
    Completion {
        quiet: is_routine && results.is_empty() && audit.is_none() && made.is_empty(),
        checks_remain: is_last_try && claim.checks.len() > check_waiters(claim).count(),
        used_override: claim.freeze_override.is_some() && is_last_try && !skips_waiters,
        purgeable: purgeable(claim, &record),
        is_empty: is_empty(&record) && is_green(&verdict) && health.failures.is_empty(),
        changed: changed(claim, &record, &results),
        needs: needs(stack, claim),
        timers: timers.filter(|timers| !others_wait || !timers.frozen.is_empty()),
        last_check: last_check(&record, mode, is_last_try, &verdict, &health, now),
        outcome: RunVerdict {
            outcome: (&verdict).into(),
            reason: verdict.reason,
            message: verdict.message.clone(),
        },
        verdict: (is_last_try && !keeps_result).then_some(verdict),
        state: record.edition.filter(|_| mode != Some(Mode::Report)),
        report: record.report,
        next,
        mode,
        made,
        health,
        results,
        plans,
        ended_plans,
        checked,
        audit,
    }
}

fn is_green(verdict: &Verdict) -> bool {
    matches!(verdict.status, Status::Applied | Status::Unchanged)
}

/// A retry has failed if a failure is still on record after it.
fn retry_verdict(verdict: Verdict, health: &Health) -> Verdict {
    health.failure().filter(|_| is_green(&verdict)).unwrap_or(verdict)
}

fn last_check(
    record: &Record,
    mode: Option<Mode>,
    is_last_try: bool,
    verdict: &Verdict,
    health: &Health,
    now: Moment,
) -> Option<Checked> {
    let verdict = match mode {
        Some(Mode::Report | Mode::Repair)
            if is_last_try || record.halt == Some(Halt::Cancelled) =>
        {
            verdict.clone()
        }
        // An event's run that has compared the whole stack with AWS counts as a check too.
        None if record.examined.is_none() && record.halt.is_none() => {
            health.drift_verdict().unwrap_or_else(|| verdict.clone())
        }
        _ => return None,
    };
    let (run_id, drift) = (record.report.run_id.clone(), record.report.drift.clone());
    Some(Checked { at: now, run_id, verdict, drift })
}

/// A run goes in the history if it has changed something, has failed for good or was cancelled.
/// The entry of the last attempt counts the changes of all attempts.
fn audit_entry(
    stack: &StackRef,
    record: &Record,
    verdict: &Verdict,
    is_last_try: bool,
    made: &OwnedChanges,
) -> Option<AuditEntry> {
    let is_worth_it = !made.is_empty()
        || !record.forgotten.is_empty()
        || record.feat.is_some()
        || (is_last_try && verdict.status == Status::Failed)
        || record.halt == Some(Halt::Cancelled);
    let owners: BTreeSet<_> = made.iter().filter_map(|(owner, _)| owner.clone()).collect();
    let changes = Changes::from_iter(made.iter().map(|(_, change)| change));
    let detail = match record.report.attempts {
        attempts @ 2.. if is_last_try && !made.is_empty() => {
            format!("{changes}, in {attempts} attempts")
        }
        _ => changes.to_string(),
    };
    (is_worth_it && !record.dry_run).then(|| AuditEntry {
        run_id: Some(record.report.run_id.clone()),
        status: Some(verdict.status),
        outcome: Some(RunStatus::from(verdict)),
        detail: Some(detail),
        ..AuditEntry::new(AuditEntry::FLEET, AuditAction::Run, [Scope::Stack(stack.clone())])
            .about(owners)
    })
}

fn next(halt: Option<&Halt>, attempts: u32, settings: &Settings) -> Next {
    match halt {
        None | Some(Halt::OwnedByFleet) => Next::Done,
        Some(Halt::Waiting(why)) => Next::Postpone { delay: settings.lock_poll, note: why.clone() },
        Some(Halt::Interrupted) => {
            Next::Postpone { delay: Duration::ZERO, note: "its worker was stopped".to_owned() }
        }
        // The ledger ends cancelled work, since only the ledger knows which events were cancelled.
        Some(Halt::Cancelled) => {
            Next::Postpone { delay: Duration::ZERO, note: "it was cancelled".to_owned() }
        }
        Some(Halt::Failed(failure)) => {
            retry::after(failure, attempts, settings).map_or(Next::Done, |delay| Next::Retry {
                delay,
                note: failure.message.clone(),
                back_off: failure.reason == Reason::AwsUnavailable,
            })
        }
    }
}

fn timers(claim: &Claim, record: &Record, settings: &Settings, now: Moment) -> Option<Timers> {
    let manifest = record.manifest.as_ref().filter(|_| !record.dry_run)?;
    // If the time had passed when the run began, the run has just failed to apply that expiry.
    let wake_at = manifest
        .wake_at
        .map(|at| if at <= record.began { Moment(now.0 + settings.retry_max) } else { at });
    let frozen = frozen_versions(claim, record);
    let freeze = record.freeze.as_ref().filter(|_| !frozen.is_empty());
    let freeze_end = freeze.map(|freeze| freeze.until.min(Moment(now.0 + FREEZE_RECHECK)));
    let expiring = expiries(&manifest.resources).into_iter().filter(|expiry| now < expiry.at);
    let zone = manifest
        .resources
        .values()
        .filter_map(|entry| entry.resource.as_ref())
        .find_map(Resource::delegation_target);
    Some(Timers {
        wake_at: wake_at.into_iter().chain(freeze_end).min(),
        expiring: expiring.take(EXPIRIES_KEPT).collect(),
        delegation: zone.zip(record.report.outputs.get("name_servers").map(Digest::of)),
        frozen,
    })
}

/// The versions that a freeze holds, which are the only ones that an override lets through.
fn frozen_versions(claim: &Claim, record: &Record) -> FrozenVersions {
    let held = record.changes().filter(|(.., held)| held.is_some_and(|it| it.hold == Hold::Frozen));
    let left_out = record.setbacks.iter().filter(|(_, verdict)| verdict.reason == Reason::Frozen);
    let owners = held.map(|(owner, ..)| owner.as_ref()).chain(left_out.map(|(key, _)| Some(key)));
    let stamp = |key: &ResourceKey| {
        let saved = record.manifest.as_ref().and_then(|manifest| manifest.resources.get(key));
        saved.into_iter().chain(claim.desired.get(key)).map(|entry| entry.version.stamp).max()
    };
    owners.map(|owner| (owner.cloned(), owner.and_then(stamp).unwrap_or(0))).collect()
}

/// The resources whose dependants have to run again. A resource that is still waiting is not among
/// them, so two stacks that wait for each other's resources do not keep each other running.
fn changed(claim: &Claim, record: &Record, results: &[EventResult]) -> BTreeSet<ResourceKey> {
    if record.dry_run {
        return BTreeSet::new();
    }
    let answered = results.iter().flat_map(|(_, waiter, _)| &waiter.resources);
    let done = record.changes().filter(|(_, change, _)| record.done.contains(change));
    let changed = done.filter_map(|(owner, ..)| owner.as_ref()).chain(&record.forgotten);
    // A lost run may have changed any of the resources.
    let unknown = claim.desired.keys().filter(|_| claim.lapsed_run.is_some());
    answered.chain(changed).chain(&record.news).chain(unknown).cloned().collect()
}

fn needs(stack: &StackRef, claim: &Claim) -> BTreeSet<StackRef> {
    let live = claim.desired.values().filter(|entry| entry.resource.is_some());
    let needed = live.flat_map(|entry| entry.version.controls.needs.resources(&stack.account));
    needed.filter_map(|it| it.stack()).filter(|it| it != stack).collect()
}

/// The stamps of the tombstones that the manifest has, and that have no objects left.
fn purgeable(claim: &Claim, record: &Record) -> BTreeMap<ResourceKey, u64> {
    let Some(manifest) = record.manifest.as_ref().filter(|_| !record.dry_run) else {
        return BTreeMap::new();
    };
    let with_objects = manifest.lingering();
    let purgeable = claim.desired.iter().filter(|(key, entry)| {
        let saved = manifest.resources.get(key).filter(|saved| saved.resource.is_none());
        entry.resource.is_none()
            && !with_objects.contains(key)
            && saved.is_some_and(|saved| saved.version.stamp == entry.version.stamp)
    });
    purgeable.map(|(key, entry)| (key.clone(), entry.version.stamp)).collect()
}

/// Whether the stack has only tombstones left.
fn is_empty(record: &Record) -> bool {
    record.manifest.as_ref().is_some_and(|manifest| {
        !record.dry_run
            && manifest.objects.is_empty()
            && manifest.resources.values().all(|entry| entry.resource.is_none())
    })
}
