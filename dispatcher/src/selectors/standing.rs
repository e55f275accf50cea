//! The selectors that are in force for one kind and name, and the accounts that they have reached.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_ledger::{Error, Ledger};
use tfleet_schemas::{
    Account, AccountId, AccountName, Accounts, Digest, EventKey, Original, Selector,
};

use crate::access::Sender;

/// Among the ledger's durable values. Each is named by `ResourceKey::in_any_account`.
pub(crate) const FOLDER: &str = "selectors";

/// Accounts are kept by their ids, so that a name passes nothing on to another account.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// Of those that an account matches, the last counts.
    pub(crate) selectors: Vec<StandingSelector>,
    pub(super) placed: BTreeMap<AccountId, Placed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StandingSelector {
    /// One, or for a user one for each entry of `access` that has one.
    pub(super) selectors: Vec<Selector>,
    /// `None` for a deletion, which keeps earlier selectors from the accounts that it matches.
    pub(super) original: Option<Original>,
    /// The accounts that a user's `access` names, which no selector concerns.
    pub(super) named: BTreeSet<AccountId>,
    pub(super) sender: Sender,
    pub(crate) change: EventKey,
    /// When it was sent, as in a version.
    pub(super) stamp: u64,
    pub(crate) proof: Proof,
}

/// Whether a version may go to further accounts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proof {
    /// Its rollout has waves to go, or no account has applied it yet.
    Pending,
    InForce,
    /// A person has abandoned, rejected or cancelled it.
    Stopped,
}

/// What an account was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Placed {
    pub(super) basis: Basis,
    /// The names of its copies, which differ by region.
    pub(super) names: BTreeSet<String>,
    /// A dispatcher sent it, so no publisher will send it again if Redis loses it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_unasked: bool,
}

/// All that an account's copies depend on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Basis {
    pub(super) stamp: u64,
    /// The index of the selector that the account matches.
    pub(super) entry: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<Digest>,
}

/// How an account differs from what it was given.
#[derive(Debug, PartialEq)]
pub(super) enum Difference<'a> {
    Matches(&'a StandingSelector, Basis),
    NoLongerMatches,
}

impl Standing {
    /// A new selector replaces those that are the same, and those with which it shares an account.
    /// Gives what the replaced ones had placed, for the caller to keep or remove.
    pub(super) fn put(
        &mut self,
        new: StandingSelector,
        placed: BTreeMap<AccountId, Placed>,
        is_user: bool,
    ) -> BTreeMap<AccountId, Placed> {
        let shared = placed.keys().filter_map(|id| self.placed.get(id));
        let mut replaced = BTreeSet::from_iter(shared.map(|it| it.basis.stamp));
        let is_same = |it: &&StandingSelector| is_user || it.selectors == new.selectors;
        replaced.extend(self.selectors.iter().filter(is_same).map(|it| it.stamp));

        self.selectors.retain(|it| !replaced.contains(&it.stamp));
        self.selectors.push(new);
        let before =
            self.placed.extract_if(.., |_, it| replaced.contains(&it.basis.stamp)).collect();
        self.placed.extend(placed);
        before
    }

    /// Ends the selectors that a deletion has taken from all of their accounts.
    pub(super) fn delete(&mut self, deletion: StandingSelector, from: &BTreeSet<&AccountId>) {
        let taken = self.placed.extract_if(.., |id, _| from.contains(id));
        let touched = BTreeSet::from_iter(taken.map(|(_, it)| it.basis.stamp));
        let left = BTreeSet::from_iter(self.placed.values().map(|it| it.basis.stamp));
        self.selectors.retain(|it| {
            let is_emptied = touched.contains(&it.stamp) && !left.contains(&it.stamp);
            !is_emptied && it.selectors != deletion.selectors
        });
        self.selectors.push(deletion);
        let first_put = self.selectors.iter().position(|it| it.original.is_some());
        self.selectors.drain(..first_put.unwrap_or(self.selectors.len()));
    }

    /// The accounts whose copies are not as the selectors have them. With `doubts`, those that a
    /// dispatcher has sent are listed too.
    pub(super) fn differences<'a>(
        &'a self,
        accounts: &'a Accounts,
        doubts: bool,
    ) -> impl Iterator<Item = (&'a AccountName, &'a Account, Difference<'a>)> {
        let is_named = |id| self.selectors.iter().any(|it| it.named.contains(id));
        let active =
            accounts.iter().filter(move |(_, it)| it.set_aside.is_none() && !is_named(&it.id));
        active.filter_map(move |(name, account)| {
            let placed = self.placed.get(&account.id);
            let last = self.selectors.iter().rfind(|it| it.matching(account).next().is_some());
            let difference = match last.filter(|it| it.original.is_some()) {
                Some(selector) => {
                    let basis = selector.basis(name, account)?;
                    let is_given = |it: &Placed| it.basis == basis && !(doubts && it.was_unasked);
                    (!placed.is_some_and(is_given))
                        .then_some(Difference::Matches(selector, basis))?
                }
                None => placed.map(|_| Difference::NoLongerMatches)?,
            };
            Some((name, account, difference))
        })
    }
}

impl StandingSelector {
    /// `None` unless the account matches exactly one of its selectors. Two entries of a user's `access`
    /// would give it different rights, so such an account is left as it is.
    pub(super) fn basis(&self, name: &AccountName, account: &Account) -> Option<Basis> {
        let [entry] = Vec::from_iter(self.matching(account))[..] else { return None };
        let target = || Digest::of(&(name, &account.labels, &account.region, account.regions()));
        let is_used = self.original.as_ref().is_some_and(Original::depends_on_target);
        Some(Basis { stamp: self.stamp, entry, target: is_used.then(target) })
    }

    fn matching(&self, account: &Account) -> impl Iterator<Item = usize> {
        (0..self.selectors.len()).filter(|index| self.selectors[*index].matches(&account.labels))
    }
}

/// The standing selectors whose resources take a value from elsewhere, which may be a secret. Each
/// comes with its resource's kind and name.
pub async fn selectors_with_inputs(ledger: &Ledger) -> Result<Vec<(String, Selector)>, Error> {
    let mut found = Vec::new();
    for stored in ledger.durable::<Standing>(FOLDER, ledger.durable_names(FOLDER).await?).await? {
        let all = stored.value.into_iter().flat_map(|it| it.selectors);
        let taking = all.filter(|it| it.original.as_ref().is_some_and(Original::takes_inputs));
        found.extend(taking.flat_map(|it| it.selectors).map(|it| (stored.name.clone(), it)));
    }
    Ok(found)
}
