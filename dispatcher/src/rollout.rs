//! Staged rollouts: dividing an event's stacks into waves, and deciding when the next wave starts.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use tfleet_ledger::{AcceptedEvent, Rollout, RolloutState, Transition};
use tfleet_schemas::{
    AccountName, Accounts, AuditAction, AuditEntry, Labels, Moment, Reason, Scope, StackRef,
    Status, Verdict,
};

use crate::synthetic::synthetic_result;

/// The `[rollout]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSettings {
    /// An account is in the first wave whose labels it matches. Other accounts form a final wave.
    pub waves: Vec<Labels>,
    /// A wave of more accounts than this is divided.
    pub size: Option<NonZeroUsize>,
    /// The bake time: how long to wait from a wave's last change until the next wave starts.
    #[serde(with = "humantime_serde")]
    pub wait: Duration,
}

impl RolloutSettings {
    /// The event's rollout, if it changes stacks of several waves.
    pub(crate) fn stage(
        &self,
        accepted: &AcceptedEvent,
        actor: &str,
        accounts: &Accounts,
    ) -> Option<Rollout> {
        let changed = accepted.stacks.iter().filter(|(_, entries)| !entries.is_empty());
        let waves = self.divide(changed.map(|(stack, _)| stack), accounts);
        let waves = after_dependencies(waves, accepted);
        (waves.len() > 1).then(|| Rollout {
            id: accepted.event.clone(),
            event_id: accepted.event_id.clone(),
            actor: actor.to_owned(),
            overrides_freeze: accepted.overrides_freeze,
            stamps: accepted.versions.iter().map(|(key, it)| (key.clone(), it.stamp)).collect(),
            waves,
            wave: 0,
            state: RolloutState::Running,
            skipped: BTreeSet::new(),
        })
    }

    fn divide<'a>(
        &self,
        stacks: impl Iterator<Item = &'a StackRef>,
        accounts: &Accounts,
    ) -> Vec<Vec<StackRef>> {
        let mut ranks = BTreeMap::<_, BTreeMap<&AccountName, Vec<_>>>::new();
        for stack in stacks {
            let labels = accounts.get(&stack.account).map(|account| &account.labels);
            let rank = self.waves.iter().position(|wave| labels.is_some_and(|it| wave.select(it)));
            let wave = ranks.entry(rank.unwrap_or(usize::MAX)).or_default();
            wave.entry(&stack.account).or_default().push(stack.clone());
        }
        let size = self.size.map_or(usize::MAX, NonZeroUsize::get);
        let ranks = ranks.into_values().map(|accounts| Vec::from_iter(accounts.into_values()));
        ranks.flat_map(|wave| Vec::from_iter(wave.chunks(size).map(<[_]>::concat))).collect()
    }
}

/// Moves each stack to a wave no earlier than those of its dependencies. Otherwise the rollout
/// would deadlock: the stack would wait for its dependencies, and they would wait for its wave to
/// end.
fn after_dependencies(waves: Vec<Vec<StackRef>>, accepted: &AcceptedEvent) -> Vec<Vec<StackRef>> {
    let entries =
        || accepted.stacks.iter().flat_map(|(stack, all)| all.iter().map(move |it| (stack, it)));
    let needs = entries().flat_map(|(stack, (_, it))| {
        it.version
            .controls
            .needs
            .resources(&stack.account)
            .into_iter()
            .map(move |needed| (stack, needed))
    });
    let needs: Vec<_> = needs.collect();
    if waves.len() < 2 || needs.is_empty() {
        return waves;
    }
    let stack_of: BTreeMap<_, _> =
        entries().map(|(stack, (key, _))| ((key, &stack.account), stack)).collect();
    let edges: Vec<_> = needs
        .iter()
        .filter_map(|(stack, it)| Some((*stack, *stack_of.get(&(&it.key, &it.account))?)))
        .collect();

    let mut ranks: BTreeMap<_, _> =
        (0..).zip(&waves).flat_map(|(rank, all)| all.iter().map(move |it| (it, rank))).collect();
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (stack, needed) in &edges {
            let latest: usize = ranks[needed].max(ranks[stack]);
            has_moved |= ranks.insert(stack, latest) != Some(latest);
        }
    }
    let mut ordered = BTreeMap::<_, Vec<_>>::new();
    ranks
        .into_iter()
        .for_each(|(stack, rank)| ordered.entry(rank).or_default().push(stack.clone()));
    ordered.into_values().collect()
}

/// The rollout's next transition, if any. `baked_at` is the end of the bake time, counted from the
/// wave's last real change: an event that changed nothing there does not delay it.
pub(crate) fn step(
    rollout: &Rollout,
    verdicts: &BTreeMap<StackRef, Verdict>,
    baked_at: Option<Moment>,
    now: Moment,
) -> Option<Transition> {
    let becomes = |state| Transition {
        next: Some(Rollout { state, ..rollout.clone() }),
        ..Transition::default()
    };
    if let RolloutState::Halted { .. } = rollout.state {
        return None;
    } else if let Some((stack, verdict)) = failures(rollout, verdicts).next() {
        let cause = format!("{stack}: {}, {}", verdict.status, verdict.reason);
        return Some(halt(rollout, AuditEntry::FLEET, cause));
    } else if let RolloutState::Baking { until } = rollout.state {
        return (until <= now).then(|| start_next_wave(rollout));
    }
    if let Some((stack, verdict)) = unfinished(rollout, verdicts).next() {
        let cause = format!("{stack}: {}, {}", verdict.status, verdict.reason);
        let message = format!("rollout {} waits for {cause}", rollout.id);
        let result = Some(synthetic_result(Status::Waiting, Reason::RolloutWaiting, message));
        let stall = Transition { result, ..becomes(RolloutState::Stalled { cause }) };
        return (rollout.state == RolloutState::Running).then_some(stall);
    }
    if verdicts.len() < rollout.current().len() {
        return None;
    }
    Some(match baked_at.filter(|until| now < *until) {
        Some(until) => becomes(RolloutState::Baking { until }),
        None => start_next_wave(rollout),
    })
}

pub(crate) fn halt(rollout: &Rollout, actor: &str, cause: String) -> Transition {
    let message = format!("rollout {} has halted at {cause}", rollout.id);
    Transition {
        result: Some(synthetic_result(Status::Waiting, Reason::RolloutHalted, message)),
        audit: Some(AuditEntry {
            detail: Some(cause.clone()),
            ..audit_entry(rollout, actor, AuditAction::HaltRollout)
        }),
        next: Some(Rollout { state: RolloutState::Halted { cause }, ..rollout.clone() }),
        ..Transition::default()
    }
}

fn start_next_wave(rollout: &Rollout) -> Transition {
    let (wave, state, skipped) = (rollout.wave + 1, RolloutState::Running, BTreeSet::new());
    let next = Rollout { wave, state, skipped, ..rollout.clone() };
    let start = next.current().to_vec();
    Transition {
        next: (wave + 1 < next.waves.len()).then_some(next),
        start,
        ..Transition::default()
    }
}

pub(crate) fn supersede() -> Transition {
    let message = "a newer version came before the rollout had reached this stack";
    let result = Some(synthetic_result(Status::Superseded, Reason::NewerVersionKnown, message));
    Transition { result, ..Transition::default() }
}

/// Retries the failed stacks or, with `skip_failed`, skips the failed and waiting ones. A rollout
/// that is baking starts its next wave at once.
pub(crate) fn resume(
    rollout: &Rollout,
    verdicts: &BTreeMap<StackRef, Verdict>,
    skip_failed: bool,
) -> Option<Transition> {
    let failed = failures(rollout, verdicts).map(|(stack, _)| stack.clone());
    let mut next = Rollout { state: RolloutState::Running, ..rollout.clone() };
    match rollout.state {
        RolloutState::Baking { .. } => Some(start_next_wave(rollout)),
        RolloutState::Halted { .. } | RolloutState::Stalled { .. } if skip_failed => {
            next.skipped.extend(unfinished(rollout, verdicts).map(|(stack, _)| stack.clone()));
            Some(Transition { next: Some(next), ..Transition::default() })
        }
        RolloutState::Halted { .. } => {
            Some(Transition { next: Some(next), retry: failed.collect(), ..Transition::default() })
        }
        RolloutState::Running | RolloutState::Stalled { .. } => None,
    }
}

pub(crate) fn audit_entry(rollout: &Rollout, actor: &str, action: AuditAction) -> AuditEntry {
    let audit =
        AuditEntry::new(actor, action, rollout.waves.concat().into_iter().map(Scope::Stack));
    AuditEntry {
        event_id: Some(rollout.event_id.clone()),
        ..audit.about(rollout.stamps.keys().cloned())
    }
}

/// The wave's stacks that have failed or are waiting, and have not been skipped.
fn unfinished<'a>(
    rollout: &Rollout,
    verdicts: &'a BTreeMap<StackRef, Verdict>,
) -> impl Iterator<Item = (&'a StackRef, &'a Verdict)> {
    verdicts.iter().filter(|(stack, verdict)| {
        !matches!(verdict.status, Status::Applied | Status::Unchanged | Status::Superseded)
            && !rollout.skipped.contains(stack)
    })
}

fn failures<'a>(
    rollout: &Rollout,
    verdicts: &'a BTreeMap<StackRef, Verdict>,
) -> impl Iterator<Item = (&'a StackRef, &'a Verdict)> {
    unfinished(rollout, verdicts).filter(|(_, verdict)| verdict.status.is_final())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_schemas::Digest;

    use super::*;

    fn stack(account: &str) -> StackRef {
        format!("{account}/iam").parse().unwrap()
    }

    /// A rollout whose first wave is `a` and `b`.
    fn rollout() -> Rollout {
        Rollout {
            id: Digest::of("e"),
            event_id: "e".into(),
            actor: "ci".into(),
            overrides_freeze: false,
            stamps: BTreeMap::new(),
            waves: vec![vec![stack("a"), stack("b")], vec![stack("c")], vec![stack("d")]],
            wave: 0,
            state: RolloutState::Running,
            skipped: BTreeSet::new(),
        }
    }

    fn verdicts(statuses: &[Status]) -> BTreeMap<StackRef, Verdict> {
        let verdict = |status: &Status| Verdict::new(*status, Reason::Applied, "");
        [stack("a"), stack("b")].into_iter().zip(statuses.iter().map(verdict)).collect()
    }

    /// The bake time ends at noon.
    fn step_at(rollout: &Rollout, statuses: &[Status], time: &str) -> Option<Transition> {
        let at = |time| format!("2027-01-01T{time}Z").parse().unwrap();
        step(rollout, &verdicts(statuses), Some(at("12:00")), at(time))
    }

    #[test]
    fn canaries_come_first_and_a_large_wave_is_divided() {
        let account =
            |labels| json!({"id": "111111111111", "region": "eu-west-2", "labels": labels});
        let (plain, canary) = (account(json!({})), account(json!({"ring": "canary"})));
        let accounts = json!({"a": plain, "b": plain, "c": plain, "z": canary});
        let settings = json!({"waves": [{"ring": "canary"}, {"ring": "unused"}], "size": 2});
        let settings: RolloutSettings = serde_json::from_value(settings).unwrap();
        let stacks = ["a", "b", "c", "z"].map(stack);
        assert_eq!(
            settings.divide(stacks.iter(), &serde_json::from_value(accounts).unwrap()),
            [&stacks[3..], &stacks[..2], &stacks[2..3]]
        );
    }

    #[test]
    fn the_next_wave_starts_after_all_results_and_the_bake_time() {
        let both = [Status::Applied, Status::Unchanged];
        assert_eq!(step_at(&rollout(), &both[..1], "13:00"), None);
        let baking = step_at(&rollout(), &both, "11:00").unwrap().next.unwrap();
        assert_eq!(step_at(&baking, &both, "11:59"), None);
        assert_eq!(step_at(&baking, &both, "12:00").unwrap().start, [stack("c")]);
    }

    #[test]
    fn a_failure_halts_at_once_and_until_it_is_retried_or_skipped() {
        let halt = step_at(&rollout(), &[Status::Failed], "13:00").unwrap();
        assert_eq!(halt.result.unwrap().verdict.reason, Reason::RolloutHalted);
        let (halted, results) = (halt.next.unwrap(), [Status::Failed, Status::Applied]);
        assert_eq!(step_at(&halted, &results, "13:00"), None);

        assert_eq!(resume(&halted, &verdicts(&results), false).unwrap().retry, [stack("a")]);
        let skipping = resume(&halted, &verdicts(&results), true).unwrap().next.unwrap();
        assert_eq!(step_at(&skipping, &results, "13:00").unwrap().start, [stack("c")]);
    }

    #[test]
    fn a_waiting_canary_stalls_later_waves_which_get_one_waiting_result() {
        let held = [Status::Applied, Status::Waiting];
        let stall = step_at(&rollout(), &held, "13:00").unwrap();
        assert_eq!(stall.result.unwrap().verdict.reason, Reason::RolloutWaiting);
        let stalled = stall.next.unwrap();
        assert_eq!(step_at(&stalled, &held, "13:00"), None);
        let skipping = resume(&stalled, &verdicts(&held), true).unwrap().next.unwrap();
        assert_eq!(step_at(&skipping, &held, "13:00").unwrap().start, [stack("c")]);
    }
}
