//! Turns a run's outcome into all that the ledger stores: results, plans, health and what comes next.

mod health;
mod plans;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{
    Claim, Completion, FrozenVersions, Health, LastCheck, Next, OwnedChanges, RunVerdict, Timers,
    Waiter,
};
use tfleet_schemas::{
    AuditAction, AuditEntry, Changes, Digest, EventKey, Mode, Moment, Reason, Report, Resource,
    ResourceKey, RunStatus, Scope, Selection, StackRef, Status, Verdict, Work,
};

use self::health::Evidence;
use self::plans::Plans;
use self::replies::{EventResult, ReplyBuilder, after_result};
use super::request::{self, check_mode, check_waiters};
use crate::error::{Failure, RunError};
use crate::guard::Hold;
use crate::retry;
use crate::run::RunOutcome;
use crate::settings::Settings;

/// A run that answers so many events gives each a report of only its own changes.
const BURST: usize = 10;
const EXPIRIES_KEPT: usize = 1000;
/// A frozen stack runs at least this often, in case the freeze has left the configuration.
const FREEZE_RECHECK: Duration = Duration::from_mins(15);

pub(super) fn complete(
    work: &Work,
    claim: &Claim,
    mut run: RunOutcome,
    settings: &Settings,
    now: Moment,
) -> Completion {
    let stack = &work.stack;
    run.report.attempts = claim.attempts;
    for (key, error) in &claim.unreadable {
        let message = format!("{key} cannot be read, so send it again or delete it: {error}");
        run.errors.add(key, Failure::permanent(Reason::Unreadable, message).verdict());
    }
    run.error = run.error.take().map(|error| awaiting_role(error, claim));
    let next = next(run.error.as_ref(), claim, settings);
    let (is_last_try, mode) = (next == Next::Done, check_mode(claim));
    let health = Evidence::of(claim, &run, is_last_try).health(now);
    let made_now = run.made();
    run.add_earlier(&claim.made);

    // Such a run does not plan the changes that other events wait for.
    let skips_waiters = request::operation(work, claim).uses_last_release();
    let plans = Plans::after(claim, &run, is_last_try, skips_waiters);
    let mut replies = ReplyBuilder { claim, run: &run, is_last_try, plans };
    let mut results = if skips_waiters { Vec::new() } else { replies.results(settings) };
    let verdict = match (&run.error, mode) {
        (Some(error), _) if !is_last_try => error.verdict(),
        (_, Some(Mode::Report)) => run.finding(),
        (_, Some(Mode::Retry)) => retry_verdict(replies.overall(), &health),
        (_, Some(Mode::Repair)) => repair_verdict(replies.overall(), &run),
        _ => replies.overall(),
    };

    let mut checked = Vec::new();
    if is_last_try {
        for (key, waiter) in check_waiters(claim) {
            if waiter.check.as_ref().is_some_and(|check| check.scheduled) {
                checked.push(key.clone());
            } else {
                let (event_id, resources) = (waiter.event_id.clone(), run.unfinished());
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

    let shapes =
        results.iter().filter(|_| mode != Some(Mode::Report)).filter_map(|(event, _, verdict)| {
            let plan = verdict.plan_id.as_ref().and_then(|id| plans.get(id));
            Some((
                event.clone(),
                run.shape(verdict, |it| plan.is_some_and(|plan| plan.changes.contains_key(it)))?,
            ))
        });
    let (shapes, own_reports) = (shapes.collect(), own_reports(&run, &results));

    let others_wait = skips_waiters && request::has_open_changes(claim);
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
        &run,
        &verdict,
        is_last_try,
        if is_last_try { &made } else { &made_now },
    );
    let is_routine = matches!(
        run.error,
        None | Some(RunError::Locked(_) | RunError::Paused(_) | RunError::AwaitsRole(_))
    );
    let timers = timers(claim, &run, settings, now);
    let release = run.manifest.as_ref().and_then(|it| it.releases.as_ref()?.latest());
    Completion {
        quiet: is_routine && results.is_empty() && audit.is_none() && made.is_empty(),
        checks_remain: is_last_try && claim.checks.len() > check_waiters(claim).count(),
        used_override: claim.freeze_override.is_some() && is_last_try && !skips_waiters,
        purgeable: purgeable(claim, &run),
        is_empty: is_empty(&run) && is_green(&verdict) && health.failures.is_empty(),
        changed: changed(claim, &run, &results),
        needs: needs(stack, claim),
        plain_variables: release.map(|it| (it.stamp, it.plain_variables.clone())),
        timers: timers.filter(|timers| !others_wait || !timers.frozen.is_empty()),
        last_check: last_check(&run, mode, is_last_try, &verdict, &health, now),
        outcome: RunVerdict {
            outcome: (&verdict).into(),
            reason: verdict.reason,
            message: verdict.message.clone(),
        },
        verdict: (is_last_try && !keeps_result).then_some(verdict),
        state: run.state_version.filter(|_| mode != Some(Mode::Report)),
        report: run.report,
        next,
        mode,
        made,
        health,
        results,
        shapes,
        own_reports,
        plans,
        ended_plans,
        checked,
        audit,
    }
}

/// If each result of a burst listed the whole run, their size would grow with the square of their number.
fn own_reports(run: &RunOutcome, results: &[EventResult]) -> BTreeMap<EventKey, Report> {
    let events = Vec::from_iter(results.iter().filter(|(_, waiter, _)| !waiter.awaits_repair));
    if events.len() < BURST {
        return BTreeMap::new();
    }
    let reports = run.reports_on(events.iter().map(|(_, waiter, _)| &waiter.resources));
    events.iter().map(|(event, ..)| event.clone()).zip(reports).collect()
}

fn is_green(verdict: &Verdict) -> bool {
    matches!(verdict.status, Status::Applied | Status::Unchanged)
}

/// A repair with nothing to do has found drift all the same, if some is not its to remove.
fn repair_verdict(verdict: Verdict, run: &RunOutcome) -> Verdict {
    let left = run.report.drift.iter().filter(|it| it.undeclared_in.is_some());
    let drifted = Verdict::of_drift(&Vec::from_iter(left.cloned()));
    drifted.filter(|_| verdict.status == Status::Unchanged).unwrap_or(verdict)
}

/// A retry has failed if a failure is still on record after it.
fn retry_verdict(verdict: Verdict, health: &Health) -> Verdict {
    health.failure().filter(|_| is_green(&verdict)).unwrap_or(verdict)
}

fn last_check(
    run: &RunOutcome,
    mode: Option<Mode>,
    is_last_try: bool,
    verdict: &Verdict,
    health: &Health,
    now: Moment,
) -> Option<LastCheck> {
    let verdict = match mode {
        Some(Mode::Report | Mode::Repair)
            if is_last_try || run.error == Some(RunError::Cancelled) =>
        {
            verdict.clone()
        }
        // An event's run that has compared the whole stack with AWS counts as a check too.
        None if run.examined.is_none() && run.error.is_none() => {
            health.drift_verdict().unwrap_or_else(|| verdict.clone())
        }
        _ => return None,
    };
    let (run_id, drift) = (run.report.run_id.clone(), run.report.drift.clone());
    Some(LastCheck { at: now, run_id, verdict, drift })
}

/// A run goes in the history if it has changed something, has failed for good or was cancelled.
/// The entry of the last attempt counts the changes of all attempts.
fn audit_entry(
    stack: &StackRef,
    run: &RunOutcome,
    verdict: &Verdict,
    is_last_try: bool,
    made: &OwnedChanges,
) -> Option<AuditEntry> {
    let is_worth_it = !made.is_empty()
        || run.summary.is_some()
        || (is_last_try && verdict.status == Status::Failed)
        || run.error == Some(RunError::Cancelled);
    let owners: BTreeSet<_> = made.iter().filter_map(|(owner, _)| owner.clone()).collect();
    let changes = Changes::from_iter(made.iter().map(|(_, change)| change));
    let detail = match run.report.attempts {
        attempts @ 2.. if is_last_try && !made.is_empty() => {
            format!("{changes}, in {attempts} attempts")
        }
        _ => changes.to_string(),
    };
    let cause = verdict.message.lines().next().filter(|_| verdict.status == Status::Failed);
    let detail = match cause.map(tfleet_schemas::cause_first) {
        Some(cause) if made.is_empty() => format!("{cause:.500}"),
        Some(cause) => format!("{detail}; {cause:.500}"),
        None => detail,
    };
    let others = run.other_accounts.iter().cloned().map(Scope::Account);
    let scopes = [Scope::Stack(stack.clone())].into_iter().chain(others);
    (is_worth_it && !run.is_dry_run).then(|| AuditEntry {
        run_id: Some(run.report.run_id.clone()),
        status: Some(verdict.status),
        outcome: Some(RunStatus::from(verdict)),
        detail: Some(detail),
        ..AuditEntry::new(AuditEntry::FLEET, AuditAction::Run, scopes).about(owners)
    })
}

/// Nobody would send again what a selector has brought to a new account, so that waits for its role.
/// A later version of the resource does not end the wait.
fn awaiting_role(error: RunError, claim: &Claim) -> RunError {
    let is_unasked = |waiter: &Waiter| {
        let mut entries = waiter.resources.iter().filter_map(|key| claim.desired.get(key));
        let is_followed = waiter.event_id.starts_with(Selection::EVENT_PREFIX);
        entries.any(|it| {
            it.version.selection == Some(Selection::Matched)
                || (is_followed && it.resource.is_some())
        })
    };
    match error {
        RunError::Failed(Failure { reason: Reason::BadCredentials, message, .. })
            if !claim.is_check && claim.waiters.values().any(is_unasked) =>
        {
            RunError::AwaitsRole(format!(
                "waiting until the account's role can be assumed: {message}"
            ))
        }
        other => other,
    }
}

fn next(error: Option<&RunError>, claim: &Claim, settings: &Settings) -> Next {
    match error {
        Some(RunError::AwaitsRole(why)) => {
            let delay =
                (claim.postponed_for / 4).max(settings.retry_initial).min(settings.retry_max);
            Next::Postpone { delay, note: why.clone() }
        }
        None | Some(RunError::OwnedByFleet) => Next::Done,
        Some(RunError::Locked(why) | RunError::Paused(why)) => {
            Next::Postpone { delay: settings.lock_poll, note: why.clone() }
        }
        Some(RunError::Interrupted) => {
            Next::Postpone { delay: Duration::ZERO, note: "its worker was stopped".to_owned() }
        }
        // The ledger ends cancelled work, since only the ledger knows which events were cancelled.
        Some(RunError::Cancelled) => {
            Next::Postpone { delay: Duration::ZERO, note: "it was cancelled".to_owned() }
        }
        Some(RunError::Failed(failure)) => {
            retry::after(failure, claim.attempts, settings).map_or(Next::Done, |delay| {
                Next::Retry {
                    delay,
                    note: failure.message.clone(),
                    back_off: failure.reason == Reason::AwsUnavailable,
                }
            })
        }
    }
}

fn timers(claim: &Claim, run: &RunOutcome, settings: &Settings, now: Moment) -> Option<Timers> {
    let manifest = run.manifest.as_ref().filter(|_| !run.is_dry_run)?;
    // If the time had passed when the run began, the run has just failed to apply that expiry.
    let wake_at = manifest
        .wake_at
        .map(|at| if at <= run.started_at { Moment(now.0 + settings.retry_max) } else { at });
    let frozen = frozen_versions(claim, run);
    let freeze = run.freeze.as_ref().filter(|_| !frozen.is_empty());
    let freeze_end = freeze.map(|freeze| freeze.until.min(Moment(now.0 + FREEZE_RECHECK)));
    let resources = || manifest.resources.values().filter_map(|entry| entry.resource.as_ref());
    let mut expiring: Vec<_> =
        resources().flat_map(Resource::expiries).filter(|it| now < it.at).collect();
    expiring.sort();
    expiring.truncate(EXPIRIES_KEPT);
    let zone = resources().find_map(Resource::delegation_target);
    Some(Timers {
        wake_at: wake_at.into_iter().chain(freeze_end).min(),
        expiring,
        delegation: zone.zip(run.report.outputs.get("name_servers").map(Digest::of)),
        frozen,
    })
}

/// The versions that a freeze holds, which are the only ones that an override lets through.
fn frozen_versions(claim: &Claim, run: &RunOutcome) -> FrozenVersions {
    let held = run.held().filter(|(_, hold)| *hold == Hold::Frozen);
    let left_out = run.errors.iter().filter(|(_, verdict)| verdict.reason == Reason::Frozen);
    let owners = held.map(|(it, _)| it.owner.as_ref()).chain(left_out.map(|(key, _)| Some(key)));
    let stamp = |key: &ResourceKey| {
        let saved = run.manifest.as_ref().and_then(|manifest| manifest.resources.get(key));
        saved.into_iter().chain(claim.desired.get(key)).map(|entry| entry.version.stamp).max()
    };
    owners.map(|owner| (owner.cloned(), owner.and_then(stamp).unwrap_or(0))).collect()
}

/// The resources whose dependants have to run again. A resource that is still waiting is not among
/// them, so two stacks that wait for each other's resources do not keep each other running.
fn changed(claim: &Claim, run: &RunOutcome, results: &[EventResult]) -> BTreeSet<ResourceKey> {
    if run.is_dry_run {
        return BTreeSet::new();
    }
    let answered = results.iter().flat_map(|(_, waiter, _)| &waiter.resources);
    let changed = run.owners_of_done();
    // A lost run may have changed any of the resources.
    let unknown = claim.desired.keys().filter(|_| claim.lapsed_run.is_some());
    answered.chain(changed).chain(&run.changed).chain(unknown).cloned().collect()
}

fn needs(stack: &StackRef, claim: &Claim) -> BTreeSet<StackRef> {
    let live = claim.desired.values().filter(|entry| entry.resource.is_some());
    let needed = live.flat_map(|entry| entry.version.controls.needs.resources(&stack.account));
    needed.filter_map(|it| it.stack()).filter(|it| it != stack).collect()
}

/// The stamps of the tombstones that the manifest has, and that have no objects left.
fn purgeable(claim: &Claim, run: &RunOutcome) -> BTreeMap<ResourceKey, u64> {
    let Some(manifest) = run.manifest.as_ref().filter(|_| !run.is_dry_run) else {
        return BTreeMap::new();
    };
    let with_objects = manifest.with_objects();
    let purgeable = claim.desired.iter().filter(|(key, entry)| {
        let saved = manifest.resources.get(key).filter(|saved| saved.resource.is_none());
        entry.resource.is_none()
            && !with_objects.contains(key)
            && saved.is_some_and(|saved| saved.version.stamp == entry.version.stamp)
    });
    purgeable.map(|(key, entry)| (key.clone(), entry.version.stamp)).collect()
}

/// Whether the stack has only tombstones left.
fn is_empty(run: &RunOutcome) -> bool {
    run.manifest.as_ref().is_some_and(|manifest| {
        !run.is_dry_run
            && manifest.objects.is_empty()
            && manifest.resources.values().all(|entry| entry.resource.is_none())
    })
}
