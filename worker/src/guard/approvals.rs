//! What people have decided, and whether an approval covers what is planned now.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, Digest, ResourceKey};

use super::change::Owner;

/// What people have decided about a stack's work, beyond the account's rules.
#[derive(Debug, Default)]
pub(crate) struct Approvals {
    /// `tfleet run --approve`.
    pub(crate) auto_approve: bool,
    /// `tfleet run --prune`.
    pub(crate) prune: bool,
    pub(crate) approved: Vec<ShownPlan>,
    pub(crate) pending: Vec<ShownPlan>,
    /// Plans that were rejected or have expired. The run copies them to the manifest.
    pub(crate) rejected: Vec<ShownPlan>,
    /// Resources whose newest version in the ledger has been cancelled.
    pub(crate) cancelled: BTreeSet<ResourceKey>,
    /// The stamps of cancelled versions, which after a loss of Redis only the manifest may have.
    pub(crate) cancelled_stamps: BTreeMap<ResourceKey, u64>,
    pub(crate) freeze_override: FreezeOverride,
}

#[derive(Debug)]
pub(crate) enum FreezeOverride {
    All,
    Only(BTreeSet<Owner>),
}

/// Held changes, as they were shown to people.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ShownPlan {
    pub(crate) changes: BTreeMap<Address, Digest>,
    /// The stamps of the versions that asked for the changes.
    pub(crate) resources: BTreeMap<ResourceKey, u64>,
}

/// Identifies what is done to one address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ChangeDigest {
    /// Covers the action, the values, the inputs, and the account's id and region.
    pub(crate) current: Digest,
    /// Plans in a ledger of format 1 have a digest that covers only the action and the values.
    /// It is present only if this account's manifest had the very version that asks for the
    /// change, which stands in for the rest. The number is that version's stamp.
    pub(crate) format_1: Option<(Digest, Option<u64>)>,
    /// A move or an output, which those plans showed and did not list.
    pub(crate) is_state_only: bool,
}

pub(crate) type Digests = BTreeMap<Address, ChangeDigest>;

impl Approvals {
    /// Whether someone has approved a plan or overridden a freeze.
    pub(crate) fn lets_more_through(&self) -> bool {
        !self.approved.is_empty()
            || !matches!(&self.freeze_override, FreezeOverride::Only(it) if it.is_empty())
    }
}

impl Default for FreezeOverride {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl FreezeOverride {
    pub(crate) fn covers(&self, owner: &Owner) -> bool {
        match self {
            Self::All => true,
            Self::Only(owners) => owners.contains(owner),
        }
    }
}

impl ShownPlan {
    /// Whether each of its changes is still to be made, with the values that were shown. After an
    /// apply that was cut short, `may_be_made` excuses the changes that are no longer planned.
    pub(crate) fn is_intact(&self, now: &Digests, may_be_made: bool) -> bool {
        self.changes.iter().all(|(address, shown)| {
            now.get(address).map_or(may_be_made, |it| it.current == *shown || self.was(shown, it))
        })
    }

    /// Whether an intact plan has the change at `address`.
    pub(crate) fn has(&self, address: &Address, now: &Digests) -> bool {
        let is_format_1 = || {
            let mut changes = self.changes.iter();
            changes.any(|(address, shown)| now.get(address).is_some_and(|it| self.was(shown, it)))
        };
        self.changes.contains_key(address)
            || (now.get(address).is_some_and(|it| it.is_state_only) && is_format_1())
    }

    fn was(&self, shown: &Digest, now: &ChangeDigest) -> bool {
        now.format_1.as_ref().is_some_and(|(digest, stamp)| {
            digest == shown
                && stamp.is_none_or(|stamp| self.resources.values().any(|it| *it == stamp))
        })
    }
}
