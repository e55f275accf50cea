//! The standing selectors that a set has sent.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Error, Ledger};
use tfleet_schemas::{Account, Accounts, Digest, EventKey, ResourceId, ResourceKey};

use super::standing::{FOLDER, Proof, Standing, kind_of};

/// The selectors that end because their set no longer has them, or stores them again.
#[derive(Debug, Default)]
pub(crate) struct Withdrawn {
    /// By kind and name, the change that has stored them.
    pub(crate) changes: BTreeMap<String, EventKey>,
    /// The digests of the documents that the set still has, and leaves as they stand.
    pub(crate) kept: BTreeSet<Digest>,
}

/// The digest of each document that stands under these kinds and names, and whether it is in force.
pub(crate) async fn standing_documents(
    ledger: &Ledger,
    names: Vec<String>,
) -> Result<BTreeMap<Digest, bool>, Error> {
    let stored = ledger.durable::<Standing>(FOLDER, names).await?;
    let all = stored.into_iter().filter_map(|it| it.value).flat_map(|it| it.selectors);
    Ok(all.filter_map(|it| Some((Digest::of(&it.original?), it.proof == Proof::InForce))).collect())
}

/// A copy that a selector has placed.
#[derive(Debug)]
pub(crate) struct PlacedCopy {
    pub(crate) id: ResourceId,
    /// Its account has stopped matching or is set aside, so its removal is for the selectors to offer.
    pub(crate) is_left_behind: bool,
}

/// The copies that some changes' selectors have placed. `changes` has one for each kind and name.
pub(crate) async fn placed_by(
    ledger: &Ledger,
    changes: &BTreeMap<String, EventKey>,
    accounts: &Accounts,
) -> Result<BTreeMap<ResourceKey, PlacedCopy>, Error> {
    let mut copies = BTreeMap::new();
    for stored in ledger.durable::<Standing>(FOLDER, changes.keys().cloned().collect()).await? {
        let kind = kind_of(&stored.name)?;
        let Some(standing) = stored.value.filter(|_| kind.has_account()) else { continue };
        let stamps = standing.stamps_of(&changes[&stored.name]);
        for (own, account) in accounts {
            let placed = standing.placed.get(&account.id);
            let Some(placed) = placed.filter(|it| stamps.contains(&it.basis.stamp)) else {
                continue;
            };
            let is_left_behind = standing.has_left_behind(account);
            for name in &placed.names {
                let id = ResourceId { kind, account: Some(own.clone()), name: name.clone() };
                copies.insert(id.key(), PlacedCopy { id, is_left_behind });
            }
        }
    }
    Ok(copies)
}

impl Standing {
    /// Ends whichever of a change's selectors are left, and gives whether there were any. The set
    /// deletes their copies, but for any that are left behind. Those that are kept pass to the set's `new` change.
    pub(super) fn withdraw(
        &mut self,
        change: &EventKey,
        is_kept: impl Fn(&Digest) -> bool,
        new: &EventKey,
        accounts: &Accounts,
    ) -> bool {
        let has_any = !self.stamps_of(change).is_empty();
        for selector in self.selectors.iter_mut().filter(|it| it.change == *change) {
            if selector.original.as_ref().is_some_and(|it| is_kept(&Digest::of(it))) {
                selector.first_change = Some(selector.judged_by().clone());
                selector.change = new.clone();
            }
        }
        let stamps = self.stamps_of(change);
        let left = accounts.values().filter(|it| self.has_left_behind(it));
        let left = BTreeSet::from_iter(left.map(|it| &it.id));
        self.selectors.retain(|it| !stamps.contains(&it.stamp));
        self.placed.retain(|id, it| !stamps.contains(&it.basis.stamp) || left.contains(id));
        has_any
    }

    fn has_left_behind(&self, account: &Account) -> bool {
        account.set_aside.is_some()
            || self.selector_of(&account.id).is_some_and(|it| !it.matches(&account.labels))
    }

    fn stamps_of(&self, change: &EventKey) -> BTreeSet<u64> {
        self.selectors.iter().filter(|it| it.change == *change).map(|it| it.stamp).collect()
    }
}
