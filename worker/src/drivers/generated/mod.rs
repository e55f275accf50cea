//! The driver of the stacks whose configuration tfleet generates.
//!
//! Terraform is given only the objects concerned and what they depend on, so a change costs the
//! same in a stack of any size. All that is particular to a kind is the family's.

mod apply;
mod causes;
mod conflicts;
mod direct;
mod expiry;
mod plan;
mod propagation;
mod recover;
mod resolve;
mod skip;
mod subset;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::{Value, json};
use tfleet_bucket::Manifest;
use tfleet_schemas::{Address, Desired, Moment, ResourceKey};
use tfleet_terraform::{PlanDetail, State};

use self::plan::Saved;
use self::resolve::Rendered;
use self::subset::Tools;
use super::driver::{Applied, Driver, Phase, Plan, Resolution};
use super::terraform::Terraform;
use crate::context::RunContext;
use crate::dependencies::arn_of;
use crate::error::{ResourceErrors, RunError};
use crate::families::Family;
use crate::guard::{Decision, Grouping};
use crate::store::{LockedStack, manifest};

pub(crate) struct GeneratedDriver<'a> {
    tools: Tools<'a>,
    /// The resources that the run has had changes for.
    concerned: BTreeSet<ResourceKey>,
}

impl<'a> GeneratedDriver<'a> {
    pub(crate) fn new(
        cx: &'a RunContext<'a>,
        terraform: &'a dyn Terraform,
        family: Box<dyn Family>,
    ) -> Self {
        Self { tools: Tools { cx, terraform, family }, concerned: BTreeSet::new() }
    }
}

#[async_trait]
impl Driver for GeneratedDriver<'_> {
    type Resolved = Rendered;
    type Saved = Saved;

    const GROUPING: Grouping = Grouping::Change;

    fn unfinished(&self, manifest: &Manifest) -> BTreeSet<ResourceKey> {
        // The manifest has no objects for what such a resource would delete.
        let pruning = manifest.resources.iter().filter(|(_, entry)| {
            entry.resource.as_ref().is_some_and(|it| self.tools.family.deletes_undeclared(it))
        });
        let pending = manifest::pending(manifest).map(|(_, owner)| owner);
        pending.chain(pruning.map(|(key, _)| key)).cloned().collect()
    }

    async fn resolve(
        &mut self,
        stack: &LockedStack<'_>,
        desired: Desired,
        is_trusted: bool,
    ) -> Result<Resolution<Rendered>, RunError> {
        let (rendered, errors) = resolve::resolve(&self.tools, stack, desired, is_trusted).await?;
        Ok(Resolution { resolved: Some(rendered), errors, active_version: None })
    }

    fn expiries(
        &self,
        stack: &LockedStack<'_>,
        key: &ResourceKey,
    ) -> Result<BTreeMap<Address, Moment>, RunError> {
        let (manifest, state) = (&stack.manifest, stack.state());
        if expiry::times_of(manifest, key).is_empty() {
            return Ok(BTreeMap::new());
        }
        let target = resolve::target(self.tools.cx, &manifest.lookups, state)?;
        let mut expiries = expiry::by_object(&target, manifest, key);
        expiries.retain(|address, _| state.contains(address));
        Ok(expiries)
    }

    fn set_desired(
        &self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
    ) -> Result<ResourceErrors, RunError> {
        Ok(rendered.set_desired(&self.tools, stack)?)
    }

    async fn plan(
        &mut self,
        stack: &mut LockedStack<'_>,
        rendered: &Rendered,
        phase: Phase<'_>,
    ) -> Result<Option<Plan<Saved>>, RunError> {
        let tools = &mut self.tools;
        match phase {
            Phase::Recovery => recover::plan(tools, stack, &rendered.configuration).await,
            Phase::Retirement(scope) => plan::retirement(tools, stack, rendered, scope).await,
            Phase::Changes(scope) => plan::changes(tools, stack, rendered, scope).await.map(Some),
            Phase::PostApply => match &rendered.rest {
                Some(scope) => plan::changes(tools, stack, rendered, scope).await.map(Some),
                None => Ok(None),
            },
        }
    }

    async fn detail(&self, saved: &Saved) -> Result<PlanDetail, RunError> {
        saved.plan.detail(&self.tools).await
    }

    fn revert_desired(
        &self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
        resources: &BTreeSet<ResourceKey>,
    ) -> Result<(), RunError> {
        Ok(rendered.revert_desired(self.tools.cx, stack, resources)?)
    }

    async fn apply(
        &mut self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
        saved: Saved,
        decision: &Decision,
    ) -> Applied {
        self.concerned.extend(decision.not_held().filter_map(|it| it.owner.clone()));
        apply::apply(&mut self.tools, stack, rendered, saved, &decision.without_safeguards()).await
    }

    /// A stack can have thousands of resources, so a result has the own outputs of only a few.
    fn outputs(&self, _: &Manifest, state: &State, _: bool) -> BTreeMap<String, Value> {
        let resources = self.tools.cx.request.sent().into_iter().chain(&self.concerned);
        let own = resources
            .filter_map(|key| Some((key.to_string(), json!({"arn": arn_of(key, state)?}))));
        state.outputs().clone().into_iter().chain(own).collect()
    }
}
