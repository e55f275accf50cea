//! How a rollout as a whole moves from wave to wave.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Rollout, RolloutState, SyntheticResult, Transition};
use tfleet_schemas::{
    AccountName, AuditAction, AuditEntry, Moment, Reason, Scope, StackRef, Status, Verdict,
};

use crate::synthetic::synthetic_result;

pub(super) type Verdicts = BTreeMap<StackRef, Verdict>;

/// What an operator asks of a rollout that does not go on by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    /// Run the failed stacks again. If the rollout has never halted, end its bake time.
    Retry,
    SkipFailed,
    SkipWait,
}

/// The rollout's next transition, if any. `baked_at` is the end of the bake time, counted from the
/// wave's last real change: an event that changed nothing there does not delay it.
pub(super) fn step(
    rollout: &Rollout,
    verdicts: &Verdicts,
    baked_at: Option<Moment>,
    now: Moment,
) -> Option<Transition> {
    let cause = |(stack, it): (&StackRef, &Verdict)| {
        let why = tfleet_schemas::cause_first(it.message.lines().next().unwrap_or_default());
        let why = if why.is_empty() { why } else { format!(": {why:.200}") };
        format!("{stack}: {}, {}{why}", it.status, it.reason)
    };
    if let RolloutState::Halted { .. } = rollout.state {
        return None;
    } else if let Some(failure) = intolerable(rollout, verdicts) {
        return Some(halt(rollout, AuditEntry::FLEET, cause(failure)));
    } else if let RolloutState::Baking { until } = rollout.state {
        return (until <= now).then(|| start_next_wave(rollout, verdicts));
    }
    if let Some(waiting) = unfinished(rollout, verdicts).find(|(_, it)| !it.status.is_final()) {
        let stall = becomes(rollout, RolloutState::Stalled { cause: cause(waiting) });
        return (rollout.state == RolloutState::Running).then_some(stall);
    }
    if !rollout.current().iter().all(|it| verdicts.contains_key(it) || rollout.skipped.contains(it))
    {
        return None;
    }
    Some(match baked_at.filter(|until| now < *until) {
        Some(until) => becomes(rollout, RolloutState::Baking { until }),
        None => start_next_wave(rollout, verdicts),
    })
}

/// Halts a rollout on a person's behalf, so that none of its resources goes on.
pub(crate) fn stop(rollout: &Rollout, actor: &str, cause: String) -> Transition {
    halt(&Rollout { is_stopped: true, ..rollout.clone() }, actor, cause)
}

pub(crate) fn supersede() -> Transition {
    let message = "a newer version came before the rollout had reached this stack";
    let result = Some(synthetic_result(Status::Superseded, Reason::NewerVersionKnown, message));
    Transition { result, ..Transition::default() }
}

/// The transition and its name in the history, or why the rollout is in no state for the request.
/// Two people who give the same one therefore never move a rollout twice.
pub(crate) fn resume(
    rollout: &Rollout,
    verdicts: &Verdicts,
    asked: Resume,
) -> Result<(Transition, AuditAction), &'static str> {
    use RolloutState::{Baking, Halted, Running, Stalled};
    let mut next = Rollout { was_resumed: true, is_stopped: false, ..rollout.clone() };
    match (&rollout.state, asked) {
        (Baking { .. }, Resume::Retry) if rollout.was_resumed => {
            Err("has been resumed already, and waits between two waves: --skip-wait ends that")
        }
        (Baking { .. }, Resume::Retry | Resume::SkipWait) => {
            Ok((start_next_wave(rollout, verdicts), AuditAction::SkipWait))
        }
        (Baking { .. }, Resume::SkipFailed) => {
            Err("has nothing to skip, and waits between two waves")
        }
        (_, Resume::SkipWait) => Err("is not waiting between two waves"),
        (Halted { .. } | Stalled { .. }, Resume::SkipFailed) => {
            next.skipped.extend(unfinished(rollout, verdicts).map(|(stack, _)| stack.clone()));
            Ok((becomes(&next, Running), AuditAction::SkipFailed))
        }
        (Halted { .. }, Resume::Retry) => {
            let retry = failures(rollout, verdicts).map(|(stack, _)| stack.clone()).collect();
            Ok((Transition { retry, ..becomes(&next, Running) }, AuditAction::ResumeRollout))
        }
        (Running | Stalled { .. }, _) => {
            Err("has not halted: its current wave is still running or waiting")
        }
    }
}

pub(crate) fn audit_entry(rollout: &Rollout, actor: &str, action: AuditAction) -> AuditEntry {
    let audit =
        AuditEntry::new(actor, action, rollout.waves.concat().into_iter().map(Scope::Stack));
    AuditEntry {
        event_id: Some(rollout.event_id.clone()),
        change_id: Some(rollout.id.clone()),
        ..audit.about(rollout.stamps.keys().cloned())
    }
}

/// What the stacks of later waves are told in this state.
pub(super) fn waiting_result(Rollout { id, state, .. }: &Rollout) -> Option<SyntheticResult> {
    let (reason, message) = match state {
        RolloutState::Halted { cause } => (Reason::RolloutHalted, format!("has halted at {cause}")),
        RolloutState::Stalled { cause } => (Reason::RolloutWaiting, format!("waits for {cause}")),
        RolloutState::Running | RolloutState::Baking { .. } => return None,
    };
    Some(synthetic_result(Status::Waiting, reason, format!("rollout {id} {message}")))
}

fn becomes(rollout: &Rollout, state: RolloutState) -> Transition {
    let next = Rollout { state, told: BTreeSet::new(), ..rollout.clone() };
    Transition { result: waiting_result(&next), next: Some(next), ..Transition::default() }
}

fn halt(rollout: &Rollout, actor: &str, cause: String) -> Transition {
    let audit = audit_entry(rollout, actor, AuditAction::HaltRollout);
    let audit = Some(AuditEntry { detail: Some(cause.clone()), ..audit });
    Transition { audit, ..becomes(rollout, RolloutState::Halted { cause }) }
}

fn start_next_wave(rollout: &Rollout, verdicts: &Verdicts) -> Transition {
    let mut next = Rollout {
        wave: rollout.wave + 1,
        state: RolloutState::Running,
        skipped: BTreeSet::new(),
        tolerated: failed_accounts(rollout, verdicts),
        ..rollout.clone()
    };
    next.ahead.retain(|_, ahead| ahead.wave > rollout.wave + 1);
    let mut start = next.current().to_vec();
    start.retain(|stack| !next.started_early.remove(stack));
    let next = (next.wave + 1 < next.waves.len()).then_some(next);
    Transition { next, start, ..Transition::default() }
}

/// A failure at which the rollout halts. No tolerance covers what a person has stopped, or a first
/// wave in which every stack has failed.
fn intolerable<'a>(
    rollout: &Rollout,
    verdicts: &'a Verdicts,
) -> Option<(&'a StackRef, &'a Verdict)> {
    let failed = Vec::from_iter(failures(rollout, verdicts));
    let is_too_many = failed_accounts(rollout, verdicts).len() > rollout.tolerance
        || (rollout.wave == 0 && failed.len() == rollout.current().len());
    failed.into_iter().find(|(_, verdict)| is_too_many || verdict.status == Status::Cancelled)
}

fn failed_accounts(rollout: &Rollout, verdicts: &Verdicts) -> BTreeSet<AccountName> {
    let now = failures(rollout, verdicts).map(|(stack, _)| &stack.account);
    now.chain(&rollout.tolerated).cloned().collect()
}

/// The wave's stacks that have failed or are waiting, and have not been skipped.
fn unfinished<'a>(
    rollout: &Rollout,
    verdicts: &'a Verdicts,
) -> impl Iterator<Item = (&'a StackRef, &'a Verdict)> {
    verdicts
        .iter()
        .filter(|(stack, verdict)| !verdict.is_done() && !rollout.skipped.contains(stack))
}

fn failures<'a>(
    rollout: &Rollout,
    verdicts: &'a Verdicts,
) -> impl Iterator<Item = (&'a StackRef, &'a Verdict)> {
    unfinished(rollout, verdicts).filter(|(_, verdict)| verdict.status.is_final())
}
