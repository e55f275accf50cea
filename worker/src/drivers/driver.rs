//! What the run asks of a driver, and the values that pass between its stages.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_schemas::{
    AccountName, Address, Change, Coverage, Credential, Desired, Digest, Moment, ResourceKey,
    Version,
};
use tfleet_terraform::{Diagnostic, PlanDetail, State};

use crate::error::{ResourceErrors, RunError};
use crate::families::Undeclared;
use crate::guard::{Decision, Grouping, PlannedChange};
use crate::store::LockedStack;

/// Only what is given the guard's decision can write to AWS or to the state.
#[async_trait]
pub(crate) trait Driver: Send + Sync {
    /// Desired state with all that it takes from elsewhere.
    type Resolved: Send + Sync;
    /// What it takes to apply a plan.
    type Saved: Send + Sync;

    /// How much of a plan has to be held together.
    const GROUPING: Grouping;

    /// The resources that a cancellation would leave with work to do.
    fn unfinished(&self, manifest: &Manifest) -> BTreeSet<ResourceKey>;

    /// Reads the inputs of `desired`, which has the newest version of each resource.
    async fn resolve(
        &mut self,
        stack: &LockedStack<'_>,
        desired: Desired,
        is_trusted: bool,
    ) -> Result<Resolution<Self::Resolved>, RunError>;

    /// The accounts whose rules count besides the stack's own.
    fn other_accounts<'r>(&self, _: &'r Self::Resolved) -> &'r [AccountName] {
        &[]
    }

    /// When the manifest's version of a resource has each of its existing objects expire.
    fn expiries(
        &self,
        _: &LockedStack<'_>,
        _: &ResourceKey,
    ) -> Result<BTreeMap<Address, Moment>, RunError> {
        Ok(BTreeMap::new())
    }

    /// Puts the resolved versions in the manifest. Gives the resources that cannot be planned.
    fn set_desired(
        &self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Self::Resolved,
    ) -> Result<ResourceErrors, RunError>;

    /// `None` if the phase has nothing to do.
    async fn plan(
        &mut self,
        stack: &mut LockedStack<'_>,
        resolved: &Self::Resolved,
        phase: Phase<'_>,
    ) -> Result<Option<Plan<Self::Saved>>, RunError>;

    /// Whether the guard's decision has only cleared the way for another plan, to be judged in its place.
    async fn plans_again(
        &mut self,
        _: &Self::Resolved,
        _: &Self::Saved,
        _: &Decision,
    ) -> Result<bool, RunError> {
        Ok(false)
    }

    /// The values of a plan's changes. For some plans that takes one more terraform command.
    async fn detail(&self, saved: &Self::Saved) -> Result<PlanDetail, RunError>;

    /// Puts the earlier versions of some resources back in the manifest.
    fn revert_desired(
        &self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Self::Resolved,
        resources: &BTreeSet<ResourceKey>,
    ) -> Result<(), RunError>;

    /// Makes the changes that the guard has permitted, and notes in the manifest how far it got.
    async fn apply(
        &mut self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Self::Resolved,
        saved: Self::Saved,
        decision: &Decision,
    ) -> Applied;

    /// The outputs that a result may show.
    fn outputs(
        &self,
        manifest: &Manifest,
        state: &State,
        has_failed: bool,
    ) -> BTreeMap<String, Value>;
}

pub(crate) struct Resolution<T> {
    /// Absent if nothing of the stack can be planned yet.
    pub(crate) resolved: Option<T>,
    pub(crate) errors: ResourceErrors,
    /// A module's applied version, if the run is about that and not the newest.
    pub(crate) active_version: Option<Version>,
}

/// A run has up to four plans. Each passes the guard and is applied before the next is made.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Phase<'a> {
    /// What a dead run left, judged against the desired state that it had.
    Recovery,
    /// Keys that are to end, whatever else is wrong with the stack.
    Retirement(&'a RunScope),
    Changes(&'a RunScope),
    /// The steps that follow a module's apply, or what could not be planned before the apply.
    PostApply,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RunScope {
    pub(crate) plan: PlanScope,
    /// The resources whose drift the run puts right. It only reports any other drift that it sees.
    pub(crate) repaired: Coverage,
    /// The manifest's account of the state can be believed without a look at AWS.
    pub(crate) is_trusted: bool,
}

/// How much of a stack is compared with AWS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PlanScope {
    /// The objects whose configuration has changed since it was applied.
    Changed,
    /// Those, and all the objects of some resources.
    Resources(Coverage),
    Whole,
}

pub(crate) struct Plan<T> {
    pub(crate) changes: Vec<PlannedChange>,
    /// The objects of the changes that tfleet makes itself, as the plan and the policy show them.
    pub(crate) direct: Vec<(Change, Value)>,
    /// Lines for people, shown ahead of the changes.
    pub(crate) notes: Vec<String>,
    /// The digest of a module's files.
    pub(crate) package: Option<Digest>,
    /// Those files come from another version of the source than the last.
    pub(crate) is_upgrade: bool,
    /// Another tool has applied since those files were fetched.
    pub(crate) has_old_files: bool,
    /// It is the first plan to name some object that may exist.
    pub(crate) has_new_doubt: bool,
    /// How many objects count towards a large change.
    pub(crate) counted_objects: usize,
    /// The objects that were compared with AWS, or `None` for all of the stack.
    pub(crate) examined: Option<BTreeSet<Address>>,
    /// Nothing was looked at but the objects whose configuration has changed.
    pub(crate) is_targeted: bool,
    pub(crate) undeclared: Undeclared,
    pub(crate) errors: ResourceErrors,
    pub(crate) saved: T,
}

#[derive(Debug, Default)]
pub(crate) struct Applied {
    pub(crate) done: BTreeSet<Change>,
    pub(crate) errors: ResourceErrors,
    /// Why the apply stopped short.
    pub(crate) error: Option<RunError>,
    /// Present if terraform failed but its state is saved, so that `done` can be relied on.
    pub(crate) diagnostics: Option<Vec<Diagnostic>>,
    /// What was done besides the planned changes that a result shows.
    pub(crate) summary: Option<String>,
    /// Resources that their dependants have to look at again, although no object has changed.
    pub(crate) changed: BTreeSet<ResourceKey>,
    pub(crate) credentials: BTreeMap<ResourceKey, Vec<Credential>>,
}

impl PlanScope {
    /// The resources that are compared with AWS, changed or not.
    pub(crate) fn coverage(&self) -> Coverage {
        match self {
            Self::Changed => Coverage::Only(BTreeSet::new()),
            Self::Resources(coverage) => coverage.clone(),
            Self::Whole => Coverage::ALL,
        }
    }
}

impl<T> Plan<T> {
    /// Adds a change that tfleet makes itself. `before` describes the object.
    pub(super) fn add_direct(&mut self, planned: PlannedChange, before: Value) {
        self.direct.push((planned.change.clone(), before));
        self.changes.push(planned);
    }

    pub(super) fn with<U>(self, saved: U) -> Plan<U> {
        let Self {
            changes,
            direct,
            notes,
            package,
            is_upgrade,
            has_old_files,
            has_new_doubt,
            counted_objects,
            examined,
            is_targeted,
            undeclared,
            errors,
            saved: _,
        } = self;
        Plan {
            changes,
            direct,
            notes,
            package,
            is_upgrade,
            has_old_files,
            has_new_doubt,
            counted_objects,
            examined,
            is_targeted,
            undeclared,
            errors,
            saved,
        }
    }

    pub(super) fn new(changes: Vec<PlannedChange>, saved: T) -> Self {
        Self {
            changes,
            direct: Vec::new(),
            notes: Vec::new(),
            package: None,
            is_upgrade: false,
            has_old_files: false,
            has_new_doubt: false,
            counted_objects: 0,
            examined: Some(BTreeSet::new()),
            is_targeted: true,
            undeclared: Undeclared::default(),
            errors: ResourceErrors::default(),
            saved,
        }
    }
}

impl Applied {
    /// Whether the state has all that the apply did, and another attempt would get no further.
    pub(super) fn is_definite(&self) -> bool {
        self.error.clone().is_none_or(|error| error.permanent().is_ok())
    }
}
