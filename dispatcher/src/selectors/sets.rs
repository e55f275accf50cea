//! The standing selectors that a set has sent.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Error, Ledger};
use tfleet_schemas::{Accounts, EventKey, Kind, ResourceId, ResourceKey};

use super::standing::{FOLDER, Standing};

/// The copies that some changes' selectors have placed. `changes` has one for each kind and name.
pub(crate) async fn placed_by(
    ledger: &Ledger,
    changes: &BTreeMap<String, EventKey>,
    accounts: &Accounts,
) -> Result<BTreeMap<ResourceKey, ResourceId>, Error> {
    let mut copies = BTreeMap::new();
    for stored in ledger.durable::<Standing>(FOLDER, changes.keys().cloned().collect()).await? {
        let kind = stored.name.split('/').next().and_then(|it| it.parse::<Kind>().ok());
        let Some((kind, standing)) = kind.filter(|it| it.has_account()).zip(stored.value) else {
            continue;
        };
        let stamps = standing.stamps_of(&changes[&stored.name]);
        for (account, id) in accounts.iter().map(|(name, it)| (name, &it.id)) {
            let placed = standing.placed.get(id).filter(|it| stamps.contains(&it.basis.stamp));
            for name in placed.into_iter().flat_map(|it| &it.names) {
                let copy = ResourceId { kind, account: Some(account.clone()), name: name.clone() };
                copies.insert(copy.key(), copy);
            }
        }
    }
    Ok(copies)
}

impl Standing {
    /// Ends whichever of a change's selectors are left, and gives whether there were any. The set
    /// deletes their copies.
    pub(super) fn withdraw(&mut self, change: &EventKey) -> bool {
        let stamps = self.stamps_of(change);
        self.selectors.retain(|it| !stamps.contains(&it.stamp));
        self.placed.retain(|_, it| !stamps.contains(&it.basis.stamp));
        !stamps.is_empty()
    }

    fn stamps_of(&self, change: &EventKey) -> BTreeSet<u64> {
        self.selectors.iter().filter(|it| it.change == *change).map(|it| it.stamp).collect()
    }
}
