//! Decides, from a run's record, who is told what and what happens next.

mod judge;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{Checked, Claim, Completion, Next, PlanState, Timers, Waiter};
use tfleet_schemas::{
    AuditAction, AuditEntry, Changes, Desired, Digest, EventKey, Mode, Moment, Reason, Resource,
    ResourceKey, Scope, StackRef, Status, Verdict,
};

use self::judge::Judge;
use super::orders::{checkers, checks};
use crate::halt::Halt;
use crate::run::{Hold, Record, expiries};
use crate::{Settings, retry};

const EXPIRIES_KEPT: usize = 1000;
/// A frozen stack runs at least this often, in case the freeze has left the configuration.
const FREEZE_RECHECK: Duration = Duration::from_mins(15);

type Answer = (EventKey, Waiter, Verdict);

pub(super) fn complete(
    stack: &StackRef,
    claim: &Claim,
    mut record: Record,
    settings: &Settings,
    now: Moment,
) -> Completion {
    record.report.attempts = claim.attempts;
    let next = next(record.halt.as_ref(), claim.attempts, settings);
    let (is_last_try, mode) = (next == Next::Done, checks(claim).mode());
    let only_reports = mode == Some(Mode::Report);
    let is_aside = mode.is_some_and(Mode::is_aside);
    let mut judge = Judge { claim, record: &record, is_last_try, is_aside, plans: BTreeMap::new() };
    judge.keep_plans();

    let mut answers = if is_aside { Vec::new() } else { answers(&mut judge, settings) };
    let verdict =
        is_last_try.then(|| if only_reports { record.finding() } else { judge.overall() });
    let mut checked = Vec::new();
    if let Some(verdict) = &verdict {
        for (key, waiter) in checkers(claim) {
            if waiter.check.as_ref().is_some_and(|check| check.scheduled) {
                checked.push(key.clone());
            } else {
                let (event_id, resources) = (waiter.event_id.clone(), record.concerned());
                let waiter =
                    Waiter { event_id, resources, awaits_repair: true, ..Waiter::default() };
                answers.push((key.clone(), once_told(&waiter, verdict), verdict.clone()));
            }
        }
        if answers.is_empty() {
            answers.extend(announcement(&judge, verdict, mode.is_some()));
        }
    }

    let plans = judge.plans;
    let deed = deed(stack, &record, verdict.as_ref());
    let saw_all = matches!(mode, Some(Mode::Report | Mode::Repair))
        || (mode.is_none() && record.holds.is_some() && !record.report.targeted);
    let drift = verdict.clone().filter(|_| saw_all).map(|verdict| {
        let (run_id, drift) = (record.report.run_id.clone(), record.report.drift.clone());
        Checked { at: now, run_id, verdict, drift }
    });
    let is_routine = matches!(record.halt, None | Some(Halt::Waiting(_)));
    // What is held or waiting says more of the stack than that a refresh went well.
    let is_pending = |(state, _): &(PlanState, _)| *state == PlanState::Pending;
    let has_more_to_come = !claim.waiters.is_empty() || claim.plans.values().any(is_pending);
    Completion {
        quiet: is_routine && answers.is_empty() && deed.is_none(),
        checks_remain: is_last_try && claim.checks.len() > checkers(claim).count(),
        thaw_spent: claim.thawed && is_last_try && !is_aside,
        verdict: verdict.filter(|_| !(only_reports || (is_aside && has_more_to_come))),
        spent: spent(claim, &record),
        news: news(claim, &record, &answers),
        needs: needs(stack, claim),
        outlook: outlook(&record, settings, now).filter(|_| !(is_aside && has_more_to_come)),
        state: record.edition.filter(|_| !only_reports),
        report: record.report,
        next,
        answers,
        plans,
        checked,
        drift,
        deed,
    }
}

/// The events that have something new to hear.
fn answers(judge: &mut Judge<'_>, settings: &Settings) -> Vec<Answer> {
    let (claim, mut answers) = (judge.claim, Vec::new());
    for (event, waiter) in &claim.waiters {
        let Some(mut verdict) = judge.answer(waiter) else { continue };
        verdict.credentials = judge.record.credentials_of(&waiter.resources);
        // A lock is nearly always gone in a moment.
        let is_brief = verdict.reason == Reason::StateLocked
            && (claim.postponed_for < settings.lock_patience || waiter.plan.is_some());
        let told = once_told(waiter, &verdict);
        if verdict.status.is_final() || (told != *waiter && !is_brief) {
            answers.push((event.clone(), told, verdict));
        }
    }
    answers
}

/// The result of a run that no event asked for, if there is anything to tell.
fn announcement(judge: &Judge<'_>, verdict: &Verdict, is_check: bool) -> Option<Answer> {
    let Judge { claim, record, plans, .. } = judge;
    let is_unasked =
        claim.waiters.values().all(|it| it.plan.is_some() || it.told_waiting.is_some());
    let is_news = !(record.done.is_empty() && record.report.drift.is_empty())
        || record.feat.is_some()
        || matches!(verdict.status, Status::Failed | Status::Blocked)
        || plans.keys().any(|id| !claim.plans.contains_key(id));
    let event_id = format!("{}-{}", if is_check { "drift" } else { "timer" }, record.report.run_id);
    ((is_unasked || is_check) && is_news)
        .then(|| (Digest::of(&event_id), Waiter { event_id, ..Waiter::default() }, verdict.clone()))
}

/// A run goes in the history if it has changed something, or has failed to for good.
fn deed(stack: &StackRef, record: &Record, verdict: Option<&Verdict>) -> Option<AuditEntry> {
    let has_failed = verdict.is_some_and(|verdict| verdict.status == Status::Failed);
    let verdict = verdict.cloned().or_else(|| record.halt.as_ref().map(Halt::verdict))?;
    let is_worth_it = !record.done.is_empty()
        || !record.forgotten.is_empty()
        || record.feat.is_some()
        || has_failed;
    let done = record.changes().filter(|(_, change, _)| record.done.contains(change));
    let mut owners: Vec<_> = done.filter_map(|(owner, ..)| owner.clone()).collect();
    owners.dedup();
    (is_worth_it && !record.dry_run).then(|| AuditEntry {
        run_id: Some(record.report.run_id.clone()),
        status: Some(verdict.status),
        detail: Some(Changes::from_iter(&record.done).to_string()),
        ..AuditEntry::new(AuditEntry::FLEET, AuditAction::Run, [Scope::Stack(stack.clone())])
            .about(owners)
    })
}

fn once_told(waiter: &Waiter, verdict: &Verdict) -> Waiter {
    match verdict.status {
        Status::AwaitingApproval => Waiter { plan: verdict.plan_id.clone(), ..waiter.clone() },
        Status::Waiting => Waiter { told_waiting: Some(verdict.reason), ..waiter.clone() },
        _ => waiter.clone(),
    }
}

fn next(halt: Option<&Halt>, attempts: u32, settings: &Settings) -> Next {
    match halt {
        None | Some(Halt::OwnedByFleet) => Next::Done,
        Some(Halt::Waiting(why)) => Next::Postpone { delay: settings.lock_poll, note: why.clone() },
        Some(Halt::Interrupted) => {
            Next::Postpone { delay: Duration::ZERO, note: "its worker was stopped".to_owned() }
        }
        // The ledger ends cancelled work, since it alone knows which events were cancelled.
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

fn outlook(record: &Record, settings: &Settings, now: Moment) -> Option<Timers> {
    let manifest = record.manifest.as_ref().filter(|_| !record.dry_run)?;
    // What was due when the run began has just been tried in vain.
    let wake_at = manifest
        .wake_at
        .map(|at| if at <= record.began { Moment(now.0 + settings.retry_max) } else { at });
    let is_frozen = record.held().any(|(_, hold)| hold == Hold::Frozen)
        || record.setbacks.values().any(|it| it.reason == Reason::Frozen);
    let freeze = record.freeze.as_ref().filter(|_| is_frozen);
    let thaw = freeze.map(|freeze| freeze.until.min(Moment(now.0 + FREEZE_RECHECK)));
    let wake_at = wake_at.into_iter().chain(thaw).min();
    let expiring = expiries(&manifest.resources).into_iter().filter(|expiry| now < expiry.at);
    let zone = manifest
        .resources
        .values()
        .filter_map(|entry| entry.resource.as_ref())
        .find_map(Resource::delegation_target);
    let lead = zone.zip(record.report.outputs.get("name_servers").map(Digest::of));
    Some(Timers {
        wake_at,
        expiring: expiring.take(EXPIRIES_KEPT).collect(),
        lead,
        frozen: is_frozen,
    })
}

/// The resources whose dependants have to look again. A run that only finds them waiting still has
/// no news, so two stacks that wait for each other's resources do not keep each other running.
fn news(claim: &Claim, record: &Record, answers: &[Answer]) -> BTreeSet<ResourceKey> {
    if record.dry_run {
        return BTreeSet::new();
    }
    let answered = answers.iter().flat_map(|(_, waiter, _)| &waiter.resources);
    let done = record.changes().filter(|(_, change, _)| record.done.contains(change));
    let changed = done.filter_map(|(owner, ..)| owner.as_ref()).chain(&record.forgotten);
    // What a dead run did, it told nobody.
    let unknown = claim.desired.keys().filter(|_| claim.lapsed_run.is_some());
    answered.chain(changed).chain(&record.news).chain(unknown).cloned().collect()
}

fn needs(stack: &StackRef, claim: &Claim) -> BTreeSet<StackRef> {
    let live = claim.desired.values().filter(|entry| entry.resource.is_some());
    let needed = live.flat_map(|entry| entry.version.controls.needs.resources(&stack.account));
    needed.filter_map(|it| it.stack()).filter(|it| it != stack).collect()
}

/// Tombstones that the manifest has, and that have no objects left.
fn spent(claim: &Claim, record: &Record) -> Desired {
    let Some(manifest) = record.manifest.as_ref().filter(|_| !record.dry_run) else {
        return Desired::new();
    };
    let lingering = manifest.lingering();
    let spent = claim.desired.iter().filter(|(key, entry)| {
        entry.resource.is_none()
            && !lingering.contains(key)
            && manifest.resources.get(key) == Some(entry)
    });
    spent.map(|(key, entry)| (key.clone(), entry.clone())).collect()
}
