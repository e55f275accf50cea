//! Dividing an event's stacks into waves.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use tfleet_ledger::{AcceptedEvent, Rollout};
use tfleet_schemas::{AccountName, Accounts, Labels, StackRef};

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
    /// How many of a rollout's accounts may fail before it halts.
    tolerance: Tolerance,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
enum Tolerance {
    Accounts(usize),
    Percent(usize),
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Accounts(0)
    }
}

impl TryFrom<serde_json::Value> for Tolerance {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let read = match text.trim().strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|it| *it <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Accounts),
        };
        read.ok_or("expected a number of accounts, or a share such as \"5%\"")
    }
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
        let reached = BTreeSet::from_iter(waves.iter().flatten().map(|stack| &stack.account));
        let tolerance = match self.tolerance {
            Tolerance::Accounts(count) => count,
            Tolerance::Percent(percent) => reached.len() * percent / 100,
        };
        (waves.len() > 1).then(|| {
            let stamps = accepted.versions.iter().map(|(key, it)| (key.clone(), it.stamp));
            Rollout {
                actor: actor.to_owned(),
                overrides_freeze: accepted.overrides_freeze,
                tolerance,
                ..Rollout::new((&accepted.event, &accepted.event_id), stamps.collect(), waves)
            }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stack(account: &str) -> StackRef {
        format!("{account}/iam").parse().unwrap()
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
    fn a_tolerance_is_a_count_or_a_share() {
        let read = |value| serde_json::from_value::<Tolerance>(value).ok();
        assert_eq!(read(json!(3)), Some(Tolerance::Accounts(3)));
        assert_eq!(read(json!("5 %")), Some(Tolerance::Percent(5)));
        assert_eq!([json!(-1), json!(0.5), json!("101%")].map(read), [None; 3]);
    }
}
