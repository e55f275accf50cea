//! All that a run planned, held and did.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::Manifest;
use tfleet_schemas::{
    AccountName, Address, Change, ChangeDetail, Credential, Digest, Frozen, KnownObject, Moment,
    PlanDetails, PlanShape, Redactor, Report, ResourceKey, RunId, StateChange, Version,
};
use tfleet_terraform::Diagnostic;

use crate::error::{ResourceErrors, RunError};
use crate::guard::{Cause, Digests, Held, Hold, Owner, PlannedChange, ShownPlan, is_state_only};

#[derive(Debug)]
pub(crate) struct RunOutcome {
    pub(crate) report: Report,
    pub(crate) started_at: Moment,
    pub(crate) is_dry_run: bool,
    /// Why the run stopped short.
    pub(crate) error: Option<RunError>,
    /// Present if `done` can be relied on despite `error`: terraform's errors, if there were any.
    pub(crate) diagnostics: Option<Vec<Diagnostic>>,
    pub(crate) errors: ResourceErrors,
    /// Resources of which the manifest knew a newer version.
    pub(crate) outdated: BTreeSet<ResourceKey>,
    /// Resources that an event deletes, and that the stack has never had.
    pub(crate) never_managed: BTreeSet<ResourceKey>,
    /// A module's applied version, if the run is about that and not the newest.
    pub(crate) active_version: Option<Version>,
    /// The accounts that a module acts in besides its own.
    pub(crate) other_accounts: Vec<AccountName>,

    /// The run got as far as finding out what is held.
    pub(crate) is_judged: bool,
    /// The objects that were compared with AWS, or `None` for all of the stack.
    pub(crate) examined: Option<BTreeSet<Address>>,
    /// The resources that were searched for objects that they do not declare.
    pub(crate) searched: BTreeSet<ResourceKey>,
    /// Every planned change, held or not.
    pub(crate) by_owner: BTreeMap<Owner, Vec<ReviewedChange>>,
    /// Present for every change if any is held.
    pub(crate) digests: Digests,
    /// Lines for people, shown ahead of the changes.
    pub(crate) notes: Vec<String>,
    pub(crate) shows_diff: bool,
    /// What the policy said of each resource that it did not allow.
    pub(crate) policy: BTreeMap<Owner, String>,
    /// In a dry run: what would hold its changes in an apply.
    pub(crate) warnings: Vec<(Owner, Hold, Change)>,
    /// The freeze that the account was under.
    pub(crate) freeze: Option<Frozen>,

    pub(crate) done: BTreeSet<Change>,
    /// What was done besides the changes that a result shows.
    pub(crate) summary: Option<String>,
    /// Resources that their dependants have to look at again, although no object has changed.
    pub(crate) changed: BTreeSet<ResourceKey>,
    pub(crate) credentials: BTreeMap<ResourceKey, Vec<Credential>>,
    /// What the state's objects are known by, if that may have changed.
    pub(crate) objects: Option<Vec<KnownObject>>,
    /// The manifest as the run left it in the bucket.
    pub(crate) manifest: Option<Manifest>,
    /// The state was in doubt and the run did not look at all of it, so the next run has to.
    pub(crate) leaves_doubt: bool,
    /// The version of the state that the next run may trust.
    pub(crate) state_version: Option<Digest>,
}

#[derive(Debug, Clone)]
pub(crate) struct ReviewedChange {
    pub(crate) planned: PlannedChange,
    pub(crate) held: Option<Held>,
    /// The change attribute by attribute, if its values were read.
    pub(crate) detail: Option<ChangeDetail>,
    /// Present in a plan that is dry, or of which something is held.
    pub(crate) shape: Option<PlanShape>,
}

/// Changes that await one approval.
#[derive(Debug, Default)]
pub(crate) struct HeldChanges {
    pub(crate) digests: BTreeMap<Address, Digest>,
    pub(crate) resources: BTreeSet<ResourceKey>,
    pub(crate) changes: Vec<Change>,
    pub(crate) details: Option<PlanDetails>,
}

impl RunOutcome {
    /// The outcome of a run that has done nothing.
    pub(crate) fn new(run: RunId, is_dry_run: bool, started_at: Moment) -> Self {
        Self {
            report: Report::new(run),
            started_at,
            is_dry_run,
            error: None,
            diagnostics: None,
            errors: ResourceErrors::default(),
            outdated: BTreeSet::new(),
            never_managed: BTreeSet::new(),
            active_version: None,
            other_accounts: Vec::new(),
            is_judged: false,
            examined: Some(BTreeSet::new()),
            searched: BTreeSet::new(),
            by_owner: BTreeMap::new(),
            digests: Digests::new(),
            notes: Vec::new(),
            shows_diff: false,
            policy: BTreeMap::new(),
            warnings: Vec::new(),
            freeze: None,
            done: BTreeSet::new(),
            summary: None,
            changed: BTreeSet::new(),
            credentials: BTreeMap::new(),
            objects: None,
            manifest: None,
            leaves_doubt: false,
            state_version: None,
        }
    }

    /// The outcome of a run that could not begin.
    pub(crate) fn stopped(run: RunId, is_dry_run: bool, error: RunError) -> Self {
        Self { error: Some(error), ..Self::new(run, is_dry_run, crate::clock::now()) }
    }

    pub(crate) fn add(&mut self, change: ReviewedChange) {
        self.by_owner.entry(change.planned.owner.clone()).or_default().push(change);
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.changes().next().is_some()
    }

    /// The planned changes that concern some event: neither drift that was left alone, nor a refresh.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &ReviewedChange> {
        self.by_owner.values().flatten().filter(|it| it.concerns_events())
    }

    pub(crate) fn changes_of(
        &self,
        key: &ResourceKey,
    ) -> impl Iterator<Item = &ReviewedChange> + use<'_> {
        self.by_owner
            .get(&Some(key.clone()))
            .into_iter()
            .flatten()
            .filter(|it| it.concerns_events())
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = (&PlannedChange, Hold)> {
        self.changes().filter_map(|it| Some((&it.planned, it.held.as_ref()?.hold)))
    }

    /// The owners of the changes that were made.
    pub(crate) fn owners_of_done(&self) -> BTreeSet<&ResourceKey> {
        let done = self.changes().filter(|it| self.done.contains(&it.planned.change));
        done.filter_map(|it| it.planned.owner.as_ref()).collect()
    }

    /// The resources that have changes still to come.
    pub(crate) fn unfinished(&self) -> BTreeSet<ResourceKey> {
        let held = self.held().filter(|(_, hold)| hold.is_proposed());
        held.filter_map(|(it, _)| it.owner.as_ref()).chain(self.errors.keys()).cloned().collect()
    }

    /// Whether all that some resources wait for will come with nobody's help.
    pub(crate) fn is_underway(&self, resources: &BTreeSet<ResourceKey>) -> bool {
        self.errors.is_underway(resources)
            && resources.iter().flat_map(|key| self.changes_of(key)).all(|it| it.held.is_none())
    }

    pub(crate) fn credentials_of<'a>(
        &self,
        resources: impl IntoIterator<Item = &'a ResourceKey>,
    ) -> Vec<Credential> {
        resources
            .into_iter()
            .filter_map(|key| self.credentials.get(key))
            .flatten()
            .cloned()
            .collect()
    }

    /// The changes that await approval: those that `concerns` picks, and those that they wait for or
    /// that wait for them.
    pub(crate) fn awaiting_approval(
        &self,
        concerns: impl Fn(&PlannedChange) -> bool,
    ) -> HeldChanges {
        let shown = self.changes().filter(|it| it.planned.is_shown());
        let open = shown
            .filter_map(|it| Some((it, it.held.as_ref().filter(|it| it.hold.can_be_approved())?)));
        let open: Vec<_> = open.collect();
        let own = open.iter().filter(|(it, _)| concerns(&it.planned));
        let roots: BTreeSet<_> = own.map(|(_, held)| &held.because_of).collect();
        let chosen: Vec<_> = open
            .iter()
            .filter(|(_, held)| roots.contains(&held.because_of))
            .map(|it| it.0)
            .collect();

        let digest =
            |address: &Address| Some((address.clone(), self.digests.get(address)?.current.clone()));
        HeldChanges {
            digests: chosen.iter().filter_map(|it| digest(it.planned.address())).collect(),
            resources: chosen.iter().filter_map(|it| it.planned.owner.clone()).collect(),
            changes: chosen.iter().map(|it| it.planned.change.clone()).collect(),
            details: PlanDetails::new(
                &self.notes,
                chosen.iter().filter_map(|it| it.detail.clone()),
            ),
        }
    }

    /// Whether a plan that people were shown has exactly these changes, with these values.
    pub(crate) fn is_shown_by(&self, held: &HeldChanges, plan: &ShownPlan) -> bool {
        plan.is_intact(&self.digests, false)
            && plan.changes.keys().all(|address| held.digests.contains_key(address))
            && held.digests.keys().all(|address| plan.has(address, &self.digests))
    }

    /// The changes that this attempt has made.
    pub(crate) fn made(&self) -> BTreeSet<(Owner, Change)> {
        let owners: BTreeMap<_, _> =
            self.changes().map(|it| (it.planned.address(), &it.planned.owner)).collect();
        let owner = |address| owners.get(address).and_then(|owner| (*owner).clone());
        self.done.iter().map(|change| (owner(&change.address), change.clone())).collect()
    }

    /// Counts the changes of earlier attempts as this one's, for a result that is about them all.
    pub(crate) fn add_earlier(&mut self, earlier: &BTreeSet<(Owner, Change)>) {
        if earlier.is_empty() {
            return;
        }
        // An object that this attempt had to change again is judged by this attempt alone.
        let planned_again: BTreeSet<_> =
            self.changes().map(|it| it.planned.address().clone()).collect();
        for (owner, change) in earlier.iter().filter(|(_, it)| !planned_again.contains(&it.address))
        {
            let planned = PlannedChange::new(change.clone(), owner.clone(), Cause::Event);
            self.add(ReviewedChange { planned, held: None, detail: None, shape: None });
            self.done.insert(change.clone());
        }
        self.list_changes(earlier.iter().map(|(_, change)| change.clone()).collect());
    }

    /// Completes the report, and masks secrets in the errors: AWS and the stores may quote what they refuse.
    pub(crate) fn finish(&mut self, redactor: &Redactor) {
        self.list_changes(BTreeSet::new());
        self.report.details = self.shows_diff.then(|| self.describe()).flatten();
        self.report.diff = self.report.details.as_ref().map(PlanDetails::text);
        let failure = if let Some(RunError::Failed(it)) = &mut self.error {
            Some(&mut it.message)
        } else {
            None
        };
        for message in self.errors.messages_mut().chain(failure) {
            *message = redactor.redact(message);
        }
    }

    /// Changes that were not made are marked, and rejected ones are left out.
    fn describe(&self) -> Option<PlanDetails> {
        let details = self.by_owner.values().flatten().filter_map(
            |ReviewedChange { planned, held, detail, .. }| {
                let remark = match held {
                    _ if planned.cause == Cause::Drift => Some("drift, left as it is"),
                    _ if !planned.is_shown() => return None,
                    Some(held) if !held.hold.is_proposed() => return None,
                    Some(_) => Some("held"),
                    None if self.is_dry_run || self.done.contains(&planned.change) => None,
                    None => Some("not applied"),
                };
                Some(ChangeDetail { remark: remark.map(str::to_owned), ..detail.clone()? })
            },
        );
        PlanDetails::new(&self.notes, details)
    }

    fn list_changes(&mut self, made_earlier: BTreeSet<Change>) {
        let (mut listed, mut held) = (&self.done | &made_earlier, BTreeSet::new());
        for ReviewedChange { planned, held: hold, .. } in
            self.changes().filter(|it| it.planned.is_shown())
        {
            match hold {
                Some(hold) if hold.hold.is_proposed() => _ = held.insert(planned.change.clone()),
                None if self.is_dry_run => _ = listed.insert(planned.change.clone()),
                _ => {}
            }
        }
        listed.extend(held.iter().cloned());
        let (state_changes, resources): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(is_state_only);
        let state_change = |change| StateChange { held: held.remove(&change), change };
        self.report.state_changes = state_changes.into_iter().map(state_change).collect();
        self.report.changes = resources.iter().collect();
        self.report.resources = resources;
        self.report.held = held.into_iter().collect();
    }
}

impl ReviewedChange {
    fn concerns_events(&self) -> bool {
        self.planned.is_shown() || self.planned.cause == Cause::PostApply
    }

    pub(super) fn headline(&self) -> String {
        let Change { address, action } = &self.planned.change;
        let detail = self.detail.as_ref().filter(|_| self.planned.is_state_only());
        detail.map_or_else(|| format!("{action} {address}"), ChangeDetail::headline)
    }
}
