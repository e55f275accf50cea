//! Has terraform plan some of a stack's objects, and shows it no others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::Address;
use tfleet_terraform::{CommandOutput, Excluded, State};

use crate::context::RunContext;
use crate::drivers::terraform::{SavedPlan, Terraform};
use crate::error::RunError;
use crate::families::{Family, StackView};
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

impl Subset {
    pub(super) async fn plan(
        &self,
        tools: &Tools<'_>,
        configuration: &Configuration,
        state: &State,
    ) -> Result<SavedPlan, RunError> {
        let output = self.try_plan(tools, configuration, state).await?;
        RunError::check(&output)?;
        SavedPlan::read_generated(tools.cx, tools.terraform, output).await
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
        tracing::info!(targets = self.targets.len(), "planning");
        (cx.request.observe)(RunProgress::Planning);
        let started = Instant::now();

        let mut subset = configuration.subset(&self.targets, |it| self.excluded.contains(it));
        subset.ignore_changes(|address| self.pinned.contains(address));
        subset.keep_spelling(|address| {
            family
                .listed_values(address)
                .or_else(|| state.attribute(address, "records"))
                .unwrap_or_default()
        });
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
}
