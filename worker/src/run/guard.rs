//! The deletion guard: decides whose changes go ahead.
//!
//! It holds back whole resources. One that has a held deletion changes in no other way either, so
//! the CNAME that replaces an A record waits with it, while the stack's other resources go ahead.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{
    Account, Action, Address, Change, DeletionPolicy, Desired, Digest, ResourceKey,
};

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
    /// It changes a large share of a zone, which no policy allows.
    Sweeping,
    /// The policy asks for approval.
    Unapproved,
    /// The policy would allow it, but the state is not as tfleet left it.
    Doubtful,
    Withheld,
}

impl Hold {
    pub(crate) fn can_be_approved(self) -> bool {
        matches!(self, Self::Sweeping | Self::Unapproved | Self::Doubtful)
    }
}

pub(super) struct Guard<'a> {
    pub(super) account: &'a Account,
    /// How many the zone has now.
    pub(super) record_sets: usize,
    pub(super) consent: &'a Consent,
    pub(super) desired: &'a Desired,
    pub(super) suspect: bool,
}

impl Guard<'_> {
    /// Who is held back, approvals aside.
    pub(super) fn holds(&self, planned: &BTreeMap<Owner, Vec<Change>>) -> BTreeMap<Owner, Hold> {
        // One resource's large change, while it is held, does not make another's small one large.
        let small: usize = planned
            .values()
            .map(|changes| disturbed(changes))
            .filter(|count| !self.is_large(*count))
            .sum();
        let is_sweeping = |count| count > 0 && self.is_large(small.max(count));
        planned
            .iter()
            .filter_map(|(owner, changes)| {
                Some((owner.clone(), self.hold(owner, changes, is_sweeping(disturbed(changes)))?))
            })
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
        hold.can_be_approved() && self.consent.approved.iter().filter(intact).any(covers)
    }

    fn hold(&self, owner: &Owner, changes: &[Change], sweeping: bool) -> Option<Hold> {
        let destroys = changes.iter().any(|change| change.action.destroys());
        if !(destroys || sweeping) {
            return None;
        }
        let Consent { blanket, prune, withheld, .. } = self.consent;
        let version = owner
            .as_ref()
            .and_then(|key| Some((key.clone(), self.desired.get(key)?.version.stamp)));
        match self.account.deletion {
            DeletionPolicy::Deny if destroys => Some(Hold::Denied),
            _ if version.is_some_and(|version| withheld.contains(&version)) => Some(Hold::Withheld),
            _ if owner.is_none() && !prune => Some(Hold::Doubtful),
            _ if *blanket => None,
            _ if sweeping => Some(Hold::Sweeping),
            DeletionPolicy::Allow => (self.suspect || owner.is_none()).then_some(Hold::Doubtful),
            _ => Some(Hold::Unapproved),
        }
    }

    fn is_large(&self, disturbed: usize) -> bool {
        let (percent, minimum) = (
            self.account.large_change_percent as usize,
            self.account.large_change_minimum as usize,
        );
        percent > 0 && self.record_sets >= minimum && disturbed * 100 >= self.record_sets * percent
    }
}

/// How many existing record sets are changed or removed.
fn disturbed(changes: &[Change]) -> usize {
    let alters = |change: &&Change| change.action == Action::Update || change.action.destroys();
    changes.iter().filter(alters).filter(|change| is_record(&change.address)).count()
}

pub(super) fn is_record(address: &Address) -> bool {
    address.resource_type() == "aws_route53_record"
}
