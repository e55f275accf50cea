//! What the driver of generated configuration asks of a family.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::Value;
use tfleet_render::{Configuration, Object};
use tfleet_schemas::{
    Account, Address, Change, Coverage, Credential, Desired, Lookups, Moment, Reason, Resource,
    ResourceKey, Status, Verdict,
};
use tfleet_terraform::{SessionOptions, State, Terraform};

use super::direct::{DirectPlan, PlanRequest};
pub(crate) use super::view::StackView;
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors, RunError};
use crate::guard::{Permitted, PlannedChange};

/// A family looks things up, and describes changes. It makes none itself: the driver runs its
/// [`DirectCall`]s, and only with the guard's permission.
///
/// The methods are in the order of a run. Only [`Self::find`] and [`Self::is_primary`] are required.
#[async_trait]
pub(crate) trait Family: Send + Sync {
    /// Adjusts the run's terraform session.
    fn configure(&mut self, _cx: &RunContext<'_>, _: &Terraform, _: &mut SessionOptions) {}

    /// Why a resource cannot become its new version, if it cannot.
    fn refuse_update(&self, _old: &Resource, _new: &Resource) -> Option<String> {
        None
    }

    /// The resources of the stack that need one which is to be deleted, without `depends_on`.
    fn dependants<'d>(
        &self,
        _cx: &RunContext<'_>,
        _key: &ResourceKey,
        _desired: &'d Desired,
    ) -> Vec<&'d ResourceKey> {
        Vec::new()
    }

    /// Looks up what the resources describe but do not name. `lookups` has the last run's answers.
    /// Unless `is_thorough`, those that rarely change may be kept.
    async fn look_up(
        &self,
        _cx: &RunContext<'_>,
        _resources: &[(&ResourceKey, &Resource)],
        _state: &State,
        _is_thorough: bool,
        _lookups: &mut Lookups,
    ) -> Result<ResourceErrors, RunError> {
        Ok(ResourceErrors::default())
    }

    /// Tells the redactor the secrets that a manifest of format 1 let into its objects. Gives the
    /// objects that still have to be masked.
    fn mask(&self, _view: StackView<'_>) -> BTreeSet<Address> {
        BTreeSet::new()
    }

    /// Why nothing of a resource may be made or changed. `resource` is `None` for a deletion.
    fn refusal(
        &self,
        _view: StackView<'_>,
        _key: &ResourceKey,
        _resource: Option<&Resource>,
    ) -> Option<Refusal> {
        None
    }

    /// Plans the removal of what a dead run made and what cannot be imported.
    async fn plan_recovery(&mut self, _view: StackView<'_>) -> Result<Vec<DirectChange>, Failure> {
        Ok(Vec::new())
    }

    /// Plans the changes that nothing in terraform's plan may delay. It notes in `lookups` what needs
    /// none, which the next run believes if `is_trusted`.
    async fn plan_retirement(
        &mut self,
        _view: StackView<'_>,
        _is_trusted: bool,
        _lookups: &mut Lookups,
    ) -> Result<(Vec<DirectChange>, ResourceErrors), Failure> {
        Ok(Default::default())
    }

    /// The objects of the state that are gone from AWS, given the changes made so far in this run.
    async fn removed_objects(
        &mut self,
        _view: StackView<'_>,
        _made: &BTreeSet<Change>,
    ) -> Result<BTreeSet<Address>, Failure> {
        Ok(BTreeSet::new())
    }

    /// Fails if any of these objects exists after all, which one look has not found.
    async fn confirm_absence(
        &self,
        _view: StackView<'_>,
        _absent: &BTreeSet<&Address>,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Looks for an object in AWS. `parent` is the id of the object that it belongs to.
    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        parent: &str,
    ) -> Result<Option<Found>, Failure>;

    /// Whether [`Self::find`] can tell that an object exists.
    fn can_find(&self, _object: &Object) -> bool {
        true
    }

    /// Adds what is better learnt from a listing than object by object. `missing` are the objects
    /// that the state lacks, and `checked` the resources to compare with AWS.
    async fn list(
        &mut self,
        _view: StackView<'_>,
        _missing: &BTreeSet<&Address>,
        _checked: &Coverage,
        _listing: &mut Listing,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// The objects that cannot be deleted while the `skipped` ones stay as they are.
    fn needed_by_skipped(
        &self,
        _view: StackView<'_>,
        _skipped: &BTreeSet<Address>,
    ) -> Vec<(Address, Verdict)> {
        Vec::new()
    }

    /// Whether an object that is no longer declared is to be forgotten, and not deleted.
    fn is_ignored(&self, _view: StackView<'_>, _address: &Address) -> bool {
        false
    }

    /// Why an object that tfleet did not make cannot be imported without `adopt`. `None` imports it.
    fn import_conflict(
        &self,
        address: &Address,
        _object: &Object,
        found: &Found,
    ) -> Option<String> {
        Some(format!("{} already exists: set `adopt: true` to take it over ({address})", found.id))
    }

    /// Whether one object in conflict stops all of its resource.
    fn is_indivisible(&self) -> bool {
        false
    }

    /// Plans with no terraform, if the family can do that for all of these objects.
    async fn plan_directly(
        &self,
        _view: StackView<'_>,
        _request: &PlanRequest<'_>,
    ) -> Result<Option<Box<dyn DirectPlan>>, Failure> {
        Ok(None)
    }

    /// Fits the part of the configuration that terraform is about to get to what AWS has.
    fn adjust(&self, _configuration: &mut Configuration, _state: &State) {}

    /// Whether an object is its resource itself, and not a grant or a record that the resource has.
    fn is_primary(&self, owner: &ResourceKey, address: &Address) -> bool;

    /// Tells the guard which changes wait for which, and plans what tfleet has to change itself.
    /// `repaired` are the resources that the run is to put right.
    async fn complete_plan(
        &mut self,
        _view: StackView<'_>,
        _repaired: &Coverage,
        _changes: &mut [PlannedChange],
    ) -> Result<Vec<DirectChange>, Failure> {
        Ok(Vec::new())
    }

    /// Whether objects like this one count towards the account's `large_change_percent`.
    fn is_counted(&self, _address: &Address) -> bool {
        false
    }

    /// Whether the resource deletes objects that nothing declares.
    fn deletes_undeclared(&self, _resource: &Resource) -> bool {
        false
    }

    /// What has to be done, in this order, before terraform applies the rest of `permitted`.
    async fn stages(
        &self,
        _view: StackView<'_>,
        _permitted: &[&PlannedChange],
    ) -> Result<Vec<Stage>, Failure> {
        Ok(Vec::new())
    }

    /// Where changes take time to come into force: a call that alters nothing, and whose own change
    /// comes into force after any earlier one whose id has been lost.
    fn after_lost_answer(&self) -> Option<Box<dyn DirectCall>> {
        None
    }

    /// Whether AWS has a change in force that it had accepted.
    async fn is_in_force(&self, _cx: &RunContext<'_>, _change: &str) -> Result<bool, Failure> {
        Ok(true)
    }

    /// For an object whose creation makes a secret: the ids of its like that exist beforehand.
    async fn credentials_before(
        &self,
        _cx: &RunContext<'_>,
        _object: &Object,
    ) -> Result<Option<BTreeSet<String>>, Failure> {
        Ok(None)
    }

    /// The encrypted secrets to deliver with each resource's result.
    fn credentials(
        &self,
        _configuration: &Configuration,
        _state: &State,
        _account: &Account,
    ) -> BTreeMap<ResourceKey, Vec<Credential>> {
        BTreeMap::new()
    }
}

pub(crate) struct Refusal {
    pub(crate) verdict: Verdict,
    /// What the resource no longer declares is deleted all the same.
    pub(crate) allows_deletion: bool,
}

/// An object that exists in AWS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Found {
    /// The id that imports it.
    pub(crate) id: String,
    /// The resource that it is tagged as belonging to.
    pub(crate) tagged_owner: Option<ResourceKey>,
}

/// What has been learnt from AWS about a stack's objects.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// The objects that exist although the state lacks them.
    pub(crate) found: BTreeMap<Address, Found>,
    /// The objects that cannot be planned: AWS would not tell about them, or they wait for something.
    pub(crate) unavailable: BTreeMap<Address, Verdict>,
    /// The objects that are as they were applied, so that terraform need not read them.
    pub(crate) unchanged: BTreeSet<Address>,
    /// The objects that have to be planned with a pending one, although they are applied themselves.
    pub(crate) affected: BTreeSet<Address>,
    /// The objects that terraform can read only once the plan's other changes are made.
    pub(crate) later: BTreeSet<Address>,
    pub(crate) undeclared: Undeclared,
}

/// What AWS has and nothing declares.
#[derive(Debug, Clone, Default)]
pub(crate) struct Undeclared {
    pub(crate) descriptions: Vec<String>,
    /// For each resource that was searched for such objects, those that are drift and that no repair
    /// removes.
    pub(crate) drift: BTreeMap<ResourceKey, Vec<Address>>,
    /// When AWS made the report from which keys and passwords were taken.
    pub(crate) credentials_as_of: Option<Moment>,
}

/// A change that tfleet makes itself, because terraform cannot.
pub(crate) struct DirectChange {
    pub(crate) planned: PlannedChange,
    /// The object, as the plan and the policy show it.
    pub(crate) before: Value,
}

pub(crate) enum Stage {
    /// Terraform applies the permitted changes of these objects ahead of the others.
    Terraform(BTreeSet<Address>),
    Direct(DirectWrite),
}

pub(crate) struct DirectWrite {
    /// The planned changes that it serves. It is made only if all of them are permitted.
    pub(crate) changes: Vec<Change>,
    /// It makes those changes, as opposed to preparing the way for terraform.
    pub(crate) completes: bool,
    pub(crate) call: Box<dyn DirectCall>,
}

/// Calls to AWS that change something. They are safe to make again.
#[async_trait]
pub(crate) trait DirectCall: Send + Sync {
    /// Gives the id of a change that AWS has accepted and does not have in force yet, if there is one.
    async fn call(
        &self,
        view: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure>;
}

impl From<String> for Found {
    fn from(id: String) -> Self {
        Self { id, tagged_owner: None }
    }
}

impl From<Verdict> for Refusal {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, allows_deletion: false }
    }
}

/// The verdict on a resource whose kind the account has disabled.
pub(crate) fn disabled_kind(key: &ResourceKey, account: &Account) -> Option<Verdict> {
    let kind = key.kind();
    account.disabled_kinds.contains(&kind).then(|| {
        let message = format!("the kind {kind} is disabled in account {}", account.id);
        Verdict::new(Status::Blocked, Reason::KindDisabled, message)
    })
}
