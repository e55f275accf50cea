//! A plan that a family makes and applies with no terraform, where its provider is too slow.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tfleet_render::Configuration;
use tfleet_schemas::{Address, Change};
use tfleet_terraform::{Error, PlanDetail, State};

use super::view::StackView;
use crate::error::{Failure, RunError};
use crate::guard::{Permitted, PlannedChange};

/// What terraform would be given.
pub(crate) struct PlanRequest<'a> {
    /// The declared targets, with what they depend on.
    pub(crate) configuration: Configuration,
    /// Those that are not declared are to be deleted.
    pub(crate) targets: &'a BTreeSet<Address>,
    /// Objects that stay as they are.
    pub(crate) pinned: &'a BTreeSet<Address>,
    pub(crate) imports: &'a BTreeMap<Address, String>,
}

#[async_trait]
pub(crate) trait DirectPlan: Send + Sync {
    fn changes(&self) -> Vec<Change>;

    /// As terraform would give it. Only with `is_for_policy` has it more than the changes.
    fn detail(&self, is_for_policy: bool) -> Result<PlanDetail, Error>;

    /// Makes `changes`, which may include the family's own deletions of undeclared objects.
    async fn apply(
        &self,
        view: StackView<'_>,
        changes: &[&PlannedChange],
        permitted: &Permitted,
    ) -> DirectOutcome;
}

pub(crate) struct DirectOutcome {
    /// The next state, with all that is known to have been done.
    pub(crate) state: Result<State, Error>,
    pub(crate) done: Vec<Change>,
    /// The objects whose changes AWS has refused, or that were left because of that.
    pub(crate) refused: Vec<(Address, Failure)>,
    /// Why it stopped short.
    pub(crate) error: Option<RunError>,
    /// The id of the last change, if AWS does not have that in force yet.
    pub(crate) pending_change: Option<String>,
}
