//! The selectors that are in force for one kind and name, and the accounts that they have reached.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_ledger::Error;
use tfleet_schemas::{
    Account, AccountId, AccountName, Accounts, Digest, EventKey, Kind, Labels, Original, Selector,
};

use crate::access::Sender;

/// Among the ledger's durable values. Each is named by `ResourceKey::in_any_account`.
pub(crate) const FOLDER: &str = "selectors";

/// Accounts are kept by their ids, so that a name passes nothing on to another account.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// Of those that an account matches, the last counts.
    pub(crate) selectors: Vec<StandingSelector>,
    /// An account stays here after its selector has gone, until its removal has been sent.
    pub(super) placed: BTreeMap<AccountId, Placed>,
    /// The changes that have deleted copies by a selector, and so not by an account's name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) deletions: BTreeSet<EventKey>,
    /// The copies whose removal a dispatcher has sent, in case Redis loses that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) removed: BTreeMap<AccountId, Placed>,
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
    /// What its set knows it by. A plain put or an undo leaves that as it is.
    pub(crate) change: EventKey,
    /// When it was sent, as in a version.
    pub(super) stamp: u64,
    /// The highest of its own and of those that it has followed, as in a version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) revision: Option<u64>,
    /// It is a deletion that leaves the objects in AWS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) forgets: bool,
    pub(crate) proof: Proof,
    /// The change that has sent its copies, if that is not `change`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) first_change: Option<EventKey>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) had_waves: bool,
    /// Later deletions of a module's regions: the accounts of each, and the names of the copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) deleted: Vec<(Selector, BTreeSet<String>)>,
    /// The accounts from which a deletion took copies when it was sent.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) reached: BTreeSet<AccountId>,
    /// The accounts in which a person had stopped its copy, when a removal took that stop's place.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) stopped_in: BTreeSet<AccountId>,
}

/// Whether a version may go to further accounts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proof {
    /// Its rollout has waves to go, or no account has applied it yet.
    Pending,
    InForce,
    /// A person has abandoned, rejected or cancelled it, or Redis has lost its rollout.
    Stopped,
}

/// What an account was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Placed {
    pub(super) basis: Basis,
    /// The names of its copies, which differ by region.
    pub(super) names: BTreeSet<String>,
    /// The names of earlier copies, whose removal may not have reached their stacks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) leaving: BTreeSet<String>,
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
    /// It has come to match a deletion, which takes its copies or keeps a selector from it.
    MatchesDeletion(&'a StandingSelector),
}

impl Placed {
    pub(super) fn new(basis: Basis) -> Self {
        Self { basis, names: BTreeSet::new(), leaving: BTreeSet::new(), was_unasked: false }
    }

    pub(super) fn all_names(&self) -> BTreeSet<String> {
        &self.names | &self.leaving
    }
}

impl Standing {
    /// `None` if nothing is left to remember.
    pub(crate) fn to_store(&self) -> Option<&Self> {
        Some(self).filter(|it| !(it.selectors.is_empty() && it.placed.is_empty()))
    }

    /// Takes back what was noted of an account since `before`, as its copies were not sent after all.
    pub(crate) fn take_back(&mut self, account: &AccountId, before: &Self) {
        self.placed.remove(account);
        self.placed.extend(before.placed.get(account).map(|it| (account.clone(), it.clone())));
    }

    /// Puts the copies whose removal has been sent back on record, so that they are looked at again.
    pub(super) fn doubt_removals(&mut self) {
        for (account, removed) in std::mem::take(&mut self.removed) {
            let placed = self.placed.entry(account).or_insert(Placed::new(removed.basis));
            placed.leaving.extend(&removed.leaving - &placed.names);
        }
    }

    /// Whether the account is named, or has copies that are to stay.
    pub(super) fn has(&self, account: &Account) -> bool {
        self.placed.get(&account.id).is_some_and(|it| !it.names.is_empty())
            || self.is_named(&account.id)
    }

    fn is_named(&self, account: &AccountId) -> bool {
        self.selectors.iter().any(|it| it.named.contains(account))
    }

    /// The one that has placed the account's copies, unless it has been replaced.
    pub(super) fn selector_of(&self, account: &AccountId) -> Option<&StandingSelector> {
        let stamp = self.placed.get(account)?.basis.stamp;
        self.selectors.iter().find(|it| it.stamp == stamp)
    }

    pub(super) fn winner(&self, labels: &Labels) -> Option<&StandingSelector> {
        self.selectors.iter().rfind(|it| it.matches(labels))
    }

    /// Whether an account's removal has to wait for a rollout: that of the selector that it has
    /// left or, if that was replaced, of any that may have replaced it.
    pub(super) fn delays_removal(&self, account: &AccountId) -> bool {
        match self.selector_of(account) {
            Some(own) => own.proof == Proof::Pending,
            None => self.selectors.iter().any(|it| it.proof == Proof::Pending),
        }
    }

    /// Keeps the copies with these names from the accounts that the deletion matches, now or later.
    pub(super) fn delete_copies(
        &mut self,
        deletion: &StandingSelector,
        names: &BTreeSet<String>,
        accounts: &Accounts,
    ) {
        for selector in self.selectors.iter_mut().filter(|it| it.original.is_some()) {
            selector
                .deleted
                .extend(deletion.selectors.iter().map(|it| (it.clone(), names.clone())));
        }
        for account in accounts.values().filter(|it| deletion.matches(&it.labels)) {
            let Some(placed) = self.placed.get_mut(&account.id) else { continue };
            if account.set_aside.is_some() && !deletion.forgets {
                placed.leaving.extend(placed.names.intersection(names).cloned());
            }
            placed.names.retain(|it| !names.contains(it));
        }
    }

    /// A new selector replaces those that are the same, and those with which it shares an account.
    /// Gives what the replaced ones had placed, for the caller to keep or remove.
    pub(super) fn put(
        &mut self,
        new: StandingSelector,
        placed: BTreeMap<AccountId, Placed>,
        is_user: bool,
    ) -> BTreeMap<AccountId, Placed> {
        let shared = placed.keys().filter_map(|id| self.placed.get(id));
        let shared = shared.filter(|it| it.leaving.is_empty() || !it.names.is_empty());
        let mut replaced = BTreeSet::from_iter(shared.map(|it| it.basis.stamp));
        let is_same = |it: &&StandingSelector| is_user || it.selectors == new.selectors;
        replaced.extend(self.selectors.iter().filter(is_same).map(|it| it.stamp));

        self.selectors.retain(|it| !replaced.contains(&it.stamp));
        self.selectors.push(new);
        let is_replaced =
            |id: &_, it: &mut Placed| replaced.contains(&it.basis.stamp) || placed.contains_key(id);
        let before = self.placed.extract_if(.., is_replaced).collect();
        self.placed.extend(placed);
        before
    }

    /// Ends the selectors that a deletion has taken from all of their accounts.
    pub(super) fn delete(&mut self, deletion: StandingSelector, from: &BTreeSet<&AccountId>) {
        self.removed.retain(|id, _| !from.contains(id));
        let taken = self.placed.extract_if(.., |id, _| from.contains(id));
        let (reached, touched): (_, BTreeSet<_>) =
            taken.map(|(id, it)| (id, it.basis.stamp)).collect();
        let left = BTreeSet::from_iter(self.placed.values().map(|it| it.basis.stamp));
        self.selectors.retain(|it| {
            let is_emptied = touched.contains(&it.stamp) && !left.contains(&it.stamp);
            !is_emptied && it.selectors != deletion.selectors
        });
        let first_put = self.selectors.iter().position(|it| it.original.is_some());
        self.selectors.drain(..first_put.unwrap_or(self.selectors.len()));
        self.deletions.retain(|_| first_put.is_some());
        self.selectors.push(StandingSelector { reached, ..deletion });
    }

    /// The accounts whose copies are not as the selectors have them. With `doubts`, those that a
    /// dispatcher has sent are listed too.
    pub(super) fn differences<'a>(
        &'a self,
        accounts: &'a Accounts,
        doubts: bool,
    ) -> impl Iterator<Item = (&'a AccountName, &'a Account, Difference<'a>)> {
        let active =
            accounts.iter().filter(move |(_, it)| it.set_aside.is_none() && !self.is_named(&it.id));
        active.filter_map(move |(name, account)| {
            let placed = self.placed.get(&account.id);
            let difference = match self.winner(&account.labels) {
                Some(deletion) if deletion.original.is_none() => {
                    let is_kept_out = !deletion.reached.contains(&account.id)
                        && self.would_place(deletion, &account.labels);
                    (placed.is_some() || is_kept_out)
                        .then_some(Difference::MatchesDeletion(deletion))?
                }
                Some(selector) => {
                    let basis = selector.basis(name, account)?;
                    let is_given = |it: &Placed| {
                        it.basis == basis && it.leaving.is_empty() && !(doubts && it.was_unasked)
                    };
                    (!placed.is_some_and(is_given))
                        .then_some(Difference::Matches(selector, basis))?
                }
                None => placed.map(|_| Difference::NoLongerMatches)?,
            };
            Some((name, account, difference))
        })
    }

    /// Whether an account with these labels may have got a copy, but for the deletion. A deletion
    /// that was stopped has still ended the selectors that it emptied.
    fn would_place(&self, deletion: &StandingSelector, labels: &Labels) -> bool {
        let mut puts = self.selectors.iter().filter(|it| it.original.is_some());
        puts.any(|it| it.matches(labels))
            || (deletion.proof == Proof::Stopped && self.selectors.last() == Some(deletion))
    }
}

impl StandingSelector {
    /// The change whose results decide its proof.
    pub(super) fn judged_by(&self) -> &EventKey {
        self.first_change.as_ref().unwrap_or(&self.change)
    }

    pub(super) fn matches(&self, labels: &Labels) -> bool {
        self.selectors.iter().any(|it| it.matches(labels))
    }

    pub(super) fn has_deleted(&self, copy: &str, labels: &Labels) -> bool {
        let copy = copy.to_ascii_lowercase();
        self.deleted.iter().any(|(from, names)| names.contains(&copy) && from.matches(labels))
    }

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

/// The kind in the name under which a [`Standing`] is stored.
pub(super) fn kind_of(name: &str) -> Result<Kind, Error> {
    let kind = name.split('/').next().and_then(|kind| kind.parse().ok());
    kind.ok_or_else(|| Error::Unreadable(format!("{name} names no kind")))
}
