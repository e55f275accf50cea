//! The deletion guard: decides whose changes go ahead.
//!
//! It holds back whole resources. One that has a held deletion changes in no other way either, so
//! the CNAME that replaces an A record waits with it, while the stack's other resources go ahead.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, Change, DeletionPolicy, Desired, Digest, ResourceKey};

/// Whose change it is. `None` owns the objects in the state that no resource ever declared.
pub(crate) type Owner = Option<ResourceKey>;

/// What people have said, beyond the account's policy.
#[derive(Debug, Default)]
pub(crate) struct Consent {
    /// `--allow-deletion`.
    pub(crate) blanket: bool,
    /// `--prune`.
    pub(crate) prune: bool,
    /// Approved plans: the digest of each change.
    pub(crate) approved: Vec<BTreeMap<Address, Digest>>,
    /// Resources whose plan was rejected or has expired, each with the stamp of that version.
    pub(crate) withheld: BTreeSet<(ResourceKey, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    Denied,
    /// The policy asks for approval.
    Unapproved,
    /// The policy would allow it, but the state is not as tfleet left it.
    Doubtful,
    Withheld,
}

pub(super) struct Guard<'a> {
    pub(super) policy: DeletionPolicy,
    pub(super) consent: &'a Consent,
    pub(super) desired: &'a Desired,
    pub(super) suspect: bool,
}

impl Guard<'_> {
    /// Who is held back, approvals aside.
    pub(super) fn holds(&self, planned: &BTreeMap<Owner, Vec<Change>>) -> BTreeMap<Owner, Hold> {
        planned
            .iter()
            .filter_map(|(owner, changes)| Some((owner.clone(), self.hold(owner, changes)?)))
            .collect()
    }

    /// Whether all of `changes` were approved, with the values that they have now. A plan in which
    /// any change has other values now approves nothing.
    pub(super) fn approves(
        &self,
        hold: Hold,
        changes: &[Change],
        now: &BTreeMap<Address, Digest>,
    ) -> bool {
        let intact = |plan: &&BTreeMap<Address, Digest>| {
            plan.iter()
                .all(|(address, approved)| now.get(address).is_none_or(|digest| digest == approved))
        };
        let covers =
            |plan: &BTreeMap<_, _>| changes.iter().all(|change| plan.contains_key(&change.address));
        matches!(hold, Hold::Unapproved | Hold::Doubtful)
            && self.consent.approved.iter().filter(intact).any(covers)
    }

    fn hold(&self, owner: &Owner, changes: &[Change]) -> Option<Hold> {
        if !changes.iter().any(|change| change.action.destroys()) {
            return None;
        }
        let Consent { blanket, prune, withheld, .. } = self.consent;
        let version = owner
            .as_ref()
            .and_then(|key| Some((key.clone(), self.desired.get(key)?.version.stamp)));
        match self.policy {
            DeletionPolicy::Deny => Some(Hold::Denied),
            _ if version.is_some_and(|version| withheld.contains(&version)) => Some(Hold::Withheld),
            _ if owner.is_none() && !prune => Some(Hold::Doubtful),
            _ if *blanket => None,
            DeletionPolicy::Approve => Some(Hold::Unapproved),
            DeletionPolicy::Allow => (self.suspect || owner.is_none()).then_some(Hold::Doubtful),
        }
    }
}
