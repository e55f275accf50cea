//! Plans some of a stack's objects. Terraform is shown no others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change};
use tfleet_terraform::{CommandOutput, Excluded, PlanDetail, State};

use crate::context::RunContext;
use crate::drivers::terraform::{SavedPlan, Terraform};
use crate::error::RunError;
use crate::families::{DirectPlan, Family, PlanRequest, StackView};
use crate::request::RunProgress;
use crate::store::LockedStack;

/// What the driver works with.
pub(super) struct Tools<'a> {
    pub(super) cx: &'a RunContext<'a>,
    pub(super) terraform: &'a dyn Terraform,
    pub(super) family: Box<dyn Family>,
}

/// The part of a stack that terraform is to plan.
#[derive(Debug, Clone, Default)]
pub(super) struct Subset {
    pub(super) targets: BTreeSet<Address>,
    /// Objects that are left out even where a target is ordered after them.
    pub(super) excluded: BTreeSet<Address>,
    /// Objects that stay as they are, although a target reads from them.
    pub(super) pinned: BTreeSet<Address>,
    /// The ids of the objects that exist already.
    pub(super) imports: BTreeMap<Address, String>,
}

pub(super) fn view<'v>(
    cx: &'v RunContext<'v>,
    stack: &'v LockedStack<'_>,
    configuration: &'v Configuration,
) -> StackView<'v> {
    StackView { cx, manifest: &stack.manifest, state: stack.state(), configuration }
}

/// A plan of a subset, and who made it.
pub(super) enum Planned {
    Terraform(Box<SavedPlan>),
    Direct(Box<dyn DirectPlan>),
}

impl Subset {
    /// Has the family plan, if it can do that with no terraform.
    pub(super) async fn plan_directly(
        &self,
        Tools { cx, family, .. }: &Tools<'_>,
        view: StackView<'_>,
    ) -> Result<Option<Box<dyn DirectPlan>>, RunError> {
        let (started, Self { targets, pinned, imports, .. }) = (Instant::now(), self);
        if targets.is_empty() {
            return Ok(None);
        }
        let configuration = view.configuration.subset(targets, |it| self.excluded.contains(it));
        let request = PlanRequest { configuration, targets, pinned, imports };
        let plan = cx.cancellable(family.plan_directly(view, &request)).await?;
        if plan.is_some() {
            self.announce(cx);
            cx.time("plan", started);
        }
        Ok(plan)
    }

    pub(super) async fn plan(
        &self,
        tools: &Tools<'_>,
        view: StackView<'_>,
    ) -> Result<SavedPlan, RunError> {
        let output = self.try_plan(tools, view.configuration, view.state).await?;
        RunError::check(&output)?;
        self.read_plan(tools, view, output).await
    }

    /// One read that finds nothing has terraform make an object again, or not delete it. So the
    /// family has to confirm that.
    pub(super) async fn read_plan(
        &self,
        Tools { cx, terraform, family }: &Tools<'_>,
        view: StackView<'_>,
        output: CommandOutput,
    ) -> Result<SavedPlan, RunError> {
        let plan = SavedPlan::read_generated(cx, *terraform, output).await?;
        let with = |action| {
            plan.changes().iter().filter(move |it| it.action == action).map(|it| &it.address)
        };
        let deleted = BTreeSet::from_iter(with(Action::Delete));
        let is_passed_over = |it: &&Address| {
            !(view.configuration.objects().contains_key(it) || deleted.contains(it))
        };
        let absent = with(Action::Create).chain(self.targets.iter().filter(is_passed_over));
        let absent = absent.filter(|it| view.state.contains(it)).collect();
        cx.cancellable(family.confirm_absence(view, &absent)).await?;
        Ok(plan)
    }

    /// Succeeds even if terraform fails. With no targets, terraform is not run.
    pub(super) async fn try_plan(
        &self,
        Tools { cx, terraform, family }: &Tools<'_>,
        configuration: &Configuration,
        state: &State,
    ) -> Result<CommandOutput, RunError> {
        if self.targets.is_empty() {
            return Ok(CommandOutput::default());
        }
        self.announce(cx);
        let started = Instant::now();

        let mut subset = configuration.subset(&self.targets, |it| self.excluded.contains(it));
        family.adjust(&mut subset, state);
        subset.ignore_changes(|address| self.pinned.contains(address));
        let is_shown =
            |it: &&Address| self.targets.contains(it) || subset.objects().contains_key(it);
        let excluded = Excluded {
            objects: state.addresses().filter(|address| !is_shown(address)).collect(),
            outputs: &configuration.outputs() - &subset.outputs(),
        };
        let imports = self.imports.iter().filter(|(address, _)| !state.contains(address));
        let imports = imports.map(|(address, id)| (address.clone(), id.clone())).collect();
        let output = terraform.plan(&subset.to_json(&imports), state, &excluded).await?;
        cx.time("plan", started);
        Ok(output)
    }

    fn announce(&self, cx: &RunContext<'_>) {
        tracing::info!(targets = self.targets.len(), "planning");
        (cx.request.observe)(RunProgress::Planning);
    }
}

impl Planned {
    pub(super) fn changes(&self) -> Vec<Change> {
        match self {
            Self::Terraform(plan) => plan.changes().to_vec(),
            Self::Direct(plan) => plan.changes(),
        }
    }

    pub(super) async fn detail(
        &self,
        Tools { cx, terraform, .. }: &Tools<'_>,
    ) -> Result<PlanDetail, RunError> {
        match self {
            Self::Terraform(plan) => plan.detail(cx, *terraform).await,
            Self::Direct(plan) => {
                Ok(plan.detail(!cx.policy.command.is_empty())?.redacted_by(&cx.redactor))
            }
        }
    }
}
