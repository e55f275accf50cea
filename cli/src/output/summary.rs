//! The results of a change to many accounts: a count while they come, and then each kind of result once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use console::style;
use tfleet_schemas::{AccountName, GroupId, StackRef, StackResult, Status};

use super::print::count;

/// A change to more accounts than this is summed up.
pub(super) const FEW_ACCOUNTS: usize = 3;
const ACCOUNTS_NAMED: usize = 5;

/// Results that say the same, with the first of them.
#[derive(Debug)]
pub(super) struct Alike {
    pub(super) first: StackResult,
    pub(super) stacks: Vec<StackRef>,
}

#[derive(Debug, Default)]
pub(super) struct Summary(BTreeMap<(String, String, Option<GroupId>), Alike>);

impl Summary {
    pub(super) fn add(&mut self, result: &StackResult) {
        let verdict = &result.outcome.verdict;
        let kind =
            (verdict.status.to_string(), verdict.reason.to_string(), verdict.group_id.clone());
        let new = || Alike { first: result.clone(), stacks: Vec::new() };
        self.0.entry(kind).or_insert_with(new).stacks.push(result.stack.clone());
    }

    /// What needs a person comes first, and among that the odd ones.
    pub(super) fn kinds(&self) -> Vec<&Alike> {
        let mut kinds = Vec::from_iter(self.0.values());
        kinds.sort_by_key(|it| (it.first.outcome.verdict.is_done(), it.stacks.len()));
        kinds
    }

    /// As in `298 applied, 2 failed`.
    pub(super) fn counts(&self) -> String {
        let of =
            |status| self.0.values().filter(move |it| it.first.outcome.verdict.status == status);
        let counts =
            Status::ALL.map(|status| (of(status).map(|it| it.stacks.len()).sum::<usize>(), status));
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        Vec::from_iter(counts.map(|(count, status)| format!("{count} {status}"))).join(", ")
    }
}

/// As in `7 accounts: a, b, c, d, e, and 2 more`, with the number of stacks if that is another.
pub(crate) fn accounts_of<'a>(stacks: impl IntoIterator<Item = &'a StackRef>) -> String {
    let stacks = Vec::from_iter(stacks);
    let accounts = BTreeSet::from_iter(stacks.iter().map(|it| &it.account));
    let mut names =
        Vec::from_iter(accounts.iter().copied().take(ACCOUNTS_NAMED).map(AccountName::to_string));
    if accounts.len() > ACCOUNTS_NAMED {
        names.push(format!("and {} more", accounts.len() - ACCOUNTS_NAMED));
    }
    let several =
        (stacks.len() > accounts.len()).then(|| format!("{} in ", count(stacks.len(), "stack")));
    let heading = format!("{}{}", several.unwrap_or_default(), count(accounts.len(), "account"));
    format!("{}: {}", style(heading).bold(), names.join(", "))
}

/// How long the rest will take, if it goes as fast as what is done.
pub(super) fn estimate(done: usize, total: usize, elapsed: Duration) -> Option<String> {
    let left = (done > 0)
        .then(|| elapsed.as_secs_f64() * total.saturating_sub(done) as f64 / done as f64)?;
    Some(match left {
        ..90.0 => format!("about {:.0} s left", left.ceil()),
        _ => format!("about {:.0} min left", left / 60.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_follows_the_pace_so_far() {
        let after = |done| estimate(done, 300, Duration::from_secs(10));
        assert_eq!(after(0), None);
        assert_eq!(
            [after(100), after(10)].map(Option::unwrap),
            ["about 20 s left", "about 5 min left"]
        );
    }
}
