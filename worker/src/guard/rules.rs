//! The guard's rules, as one table.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::{Manifest, RejectedPlan};
use tfleet_schemas::{
    Account, Action, Approval, Controls, Coverage, DeletionPolicy, Moment, ResourceKey, Selection,
    Version,
};

use super::approvals::Approvals;
use super::change::Cause::{
    self, Drift, Event, Expiry, InDoubt, MissingFromState, Operator, PostApply, Repair, Retirement,
    Undeclared,
};
use super::change::{Owner, PlannedChange};
use super::dependent::Grouping;
use super::hold::Hold;

const REVIEWED: &[Cause] = Cause::REVIEWED;
/// Access that is meant to end has to end, so only `protect` and `deletion = "deny"` stop an expiry
/// or a retirement.
const REMOVING: &[Cause] =
    &[Event, Operator, Repair, Undeclared, MissingFromState, InDoubt, Expiry, Retirement];
pub(super) const FREEZABLE: &[Cause] =
    &[Event, Operator, Repair, Undeclared, MissingFromState, InDoubt, PostApply];

type Rule = (Hold, &'static [Cause], fn(&Case<'_>) -> bool);

/// A change is held by the first rule that names its cause and whose condition holds.
#[rustfmt::skip]
const RULES: [Rule; 19] = [
    (Hold::Drift,                 &[Drift],            |_| true),
    (Hold::Cancelled,             REVIEWED,            |it| it.is_cancelled()),
    (Hold::Reserved,              REMOVING,            |it| it.planned.is_reserved),
    (Hold::Protected,             REMOVING,            |it| it.destroys() && it.is_protected()),
    (Hold::DeletionDenied,        REMOVING,            |it| it.destroys() && it.denies_deletion()),
    (Hold::PlanRejected,          REVIEWED,            |it| it.is_rejected()),
    (Hold::NotConverging,         &[Repair, Undeclared],|it| it.is_repaired_too_often()),
    (Hold::StateChangedElsewhere, &[Undeclared],       |it| it.destroys() && it.is_stray()),
    (Hold::InDoubt,               &[InDoubt],          |it| it.asks() || it.facts.has_new_doubt),
    (Hold::MissingFromState,      &[MissingFromState], |it| it.asks() || it.facts.is_state_missing),
    (Hold::AppliedElsewhere,      REVIEWED,            |it| it.asks() && it.facts.has_old_files),
    (Hold::TrustNeedsApproval,    REVIEWED,            |it| it.asks() && it.planned.widens_trust),
    (Hold::LargeChange,           REVIEWED,            |it| it.asks() && it.is_large),
    (Hold::LargeLoss,             REVIEWED,            |it| it.asks() && it.is_large_loss()),
    (Hold::NoLongerMatches,       REVIEWED,            |it| it.asks() && it.no_longer_matches()),
    (Hold::ChangeNeedsApproval,   REVIEWED,            |it| it.needs(Approval::Changes)),
    (Hold::UpgradeNeedsApproval,  REVIEWED,            |it| it.needs(Approval::Deletions) && it.facts.is_upgrade),
    (Hold::DeletionNeedsApproval, REVIEWED,            |it| it.needs(Approval::Deletions) && it.destroys()),
    (Hold::StateChangedElsewhere, REVIEWED,            |it| it.asks() && it.destroys() && it.is_in_doubt()),
];

/// All that the rules look at besides the changes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) account: &'a Account,
    pub(crate) approvals: &'a Approvals,
    pub(crate) manifest: &'a Manifest,
    /// A module's applied version, if the run is about that and not the manifest's newer one.
    pub(crate) active_version: Option<&'a Version>,
    pub(crate) now: Moment,
    pub(crate) max_repairs: u32,
    /// The last apply was cut short, and may have made some of an approved plan's changes.
    pub(crate) was_cut_short: bool,
    /// The bucket has no state for the stack.
    pub(crate) is_state_missing: bool,
    /// The plan is that of a new version of a module's source.
    pub(crate) is_upgrade: bool,
    /// The plan is from kept files, and another tool has applied since they were fetched.
    pub(crate) has_old_files: bool,
    /// Nobody has been told yet that an object may exist, so nobody can have approved that in advance.
    pub(crate) has_new_doubt: bool,
    /// How many objects the stack has that count towards a large change.
    pub(crate) counted_objects: usize,
    pub(crate) grouping: Grouping,
    /// Present in a dry run: the resources that it asks about, whose changes no rule holds.
    pub(crate) dry_run: Option<&'a Coverage>,
}

/// One change, with what the rules ask about it.
struct Case<'a> {
    facts: &'a Facts<'a>,
    planned: &'a PlannedChange,
    version: Option<(&'a ResourceKey, &'a Version)>,
    /// The whole resource is to go, by a tombstone or by an expiry.
    is_leaving: bool,
    is_large: bool,
}

/// What the rules make of each change, before approvals, the policy and freezes.
pub(super) fn apply(facts: &Facts<'_>, changes: &[PlannedChange]) -> Vec<Option<Hold>> {
    let large = large_changes(facts, changes);
    let removes = |it: &&PlannedChange| matches!(it.change.action, Action::Delete | Action::Forget);
    let primaries = changes.iter().filter(|it| it.is_primary).filter(removes);
    let leaving: BTreeSet<_> = primaries.map(|it| &it.owner).collect();

    let hold = |planned: &PlannedChange| {
        let owner = planned.owner.as_ref();
        if planned.cause != Drift && facts.dry_run.is_some_and(|asked| asked.includes(owner)) {
            return None;
        }
        let entry = owner.and_then(|key| facts.manifest.resources.get(key));
        let case = Case {
            facts,
            planned,
            version: owner.zip(facts.active_version.or(entry.map(|it| &it.version))),
            is_leaving: leaving.contains(&planned.owner)
                || entry.is_some_and(|it| it.resource.is_none()),
            is_large: large.contains(&planned.owner),
        };
        let mut rules = RULES.iter().filter(|(_, causes, _)| causes.contains(&planned.cause));
        rules.find(|(.., condition)| condition(&case)).map(|(hold, ..)| *hold)
    };
    changes.iter().map(hold).collect()
}

/// The resources that change a large share of the counted objects, alone or together.
fn large_changes<'a>(facts: &Facts<'_>, changes: &'a [PlannedChange]) -> BTreeSet<&'a Owner> {
    let Account { large_change_percent: percent, large_change_minimum: minimum, .. } =
        *facts.account;
    let is_large = |count: usize| {
        percent > 0
            && facts.counted_objects >= minimum as usize
            && count * 100 >= facts.counted_objects * percent as usize
    };
    let mut counts = BTreeMap::<_, usize>::new();
    for planned in changes.iter().filter(|it| it.is_counted && it.cause != Drift) {
        *counts.entry(&planned.owner).or_default() += 1;
    }
    // One resource's large change, while it is held, does not make another's small one large.
    let small: usize = counts.values().filter(|count| !is_large(**count)).sum();
    counts.retain(|_, count| is_large(small.max(*count)));
    counts.into_keys().collect()
}

impl Case<'_> {
    fn destroys(&self) -> bool {
        self.planned.is_destructive
    }

    /// Whether a person has to be asked, as opposed to having approved the run in advance.
    fn asks(&self) -> bool {
        !self.facts.approvals.auto_approve
    }

    fn needs(&self, approval: Approval) -> bool {
        let Facts { account, now, .. } = *self.facts;
        let own = |(key, it): (_, &Version)| {
            account.approval_for(key, self.deleted_release().unwrap_or(&it.controls).approval, now)
        };
        self.asks() && self.version.map_or(account.approval(), own) == approval
    }

    fn no_longer_matches(&self) -> bool {
        self.version.is_some_and(|(_, it)| it.selection == Some(Selection::Unmatched))
    }

    fn is_large_loss(&self) -> bool {
        self.version.is_some_and(|(_, it)| it.conditions.is_large_loss)
    }

    fn is_cancelled(&self) -> bool {
        self.version.is_some_and(|(key, _)| self.facts.manifest.cancelled.contains(key))
    }

    fn is_protected(&self) -> bool {
        let mut controls =
            self.version.map(|(_, it)| &*it.controls).into_iter().chain(self.deleted_release());
        controls.any(|it| it.protect) && (self.is_leaving || self.planned.is_primary)
    }

    /// The controls of the module's release that a tombstone deletes. The tombstone has those of the
    /// last version that was sent, which may never have been applied.
    fn deleted_release(&self) -> Option<&Controls> {
        let (_, version) = self.version?;
        let release = self.facts.manifest.releases.as_ref()?.latest()?;
        (version.content.is_none() && self.facts.active_version.is_none())
            .then(|| release.resource.controls())
    }

    fn denies_deletion(&self) -> bool {
        self.facts.account.deletion == DeletionPolicy::Deny
    }

    fn is_rejected(&self) -> bool {
        let manifest = self.facts.manifest;
        let binds = |resources: &BTreeMap<_, _>, (key, version): (&ResourceKey, &Version)| {
            // A deletion that follows from a changed state is the same under every version.
            let newest =
                manifest.resources.get(key).filter(|_| manifest.suspect && self.destroys());
            let stamps = [Some(&version.stamp), newest.map(|it| &it.version.stamp)];
            resources.get(key).is_some_and(|stamp| stamps.contains(&Some(stamp)))
        };
        manifest.rejected.iter().any(|RejectedPlan { addresses, resources }| {
            addresses.contains(self.planned.address())
                && self.version.is_none_or(|it| binds(resources, it))
        })
    }

    fn is_repaired_too_often(&self) -> bool {
        let repairs = self.facts.manifest.repairs.get(self.planned.address());
        repairs.is_some_and(|count| *count >= self.facts.max_repairs)
    }

    /// No resource ever declared the object, and nobody has asked to prune such objects.
    fn is_stray(&self) -> bool {
        self.planned.owner.is_none() && !self.facts.approvals.prune
    }

    fn is_in_doubt(&self) -> bool {
        self.facts.manifest.suspect || self.planned.owner.is_none()
    }
}
