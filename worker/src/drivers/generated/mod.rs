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
mod recover;
mod resolve;
mod skip;
mod subset;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_schemas::{Desired, ResourceKey};
use tfleet_terraform::{PlanDetail, State};

use self::plan::Saved;
use self::resolve::Rendered;
use self::subset::Tools;
use super::driver::{Applied, Driver, Phase, Plan, Resolution};
use super::terraform::Terraform;
use crate::context::RunContext;
use crate::error::{ResourceErrors, RunError};
use crate::families::Family;
use crate::guard::{Decision, Grouping};
use crate::store::{LockedStack, manifest};

pub(crate) struct GeneratedDriver<'a>(Tools<'a>);

impl<'a> GeneratedDriver<'a> {
    pub(crate) fn new(
        cx: &'a RunContext<'a>,
        terraform: &'a dyn Terraform,
        family: Box<dyn Family>,
    ) -> Self {
        Self(Tools { cx, terraform, family })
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
            entry.resource.as_ref().is_some_and(|it| self.0.family.deletes_undeclared(it))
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
        let (rendered, errors) = resolve::resolve(&self.0, stack, desired, is_trusted).await?;
        Ok(Resolution { resolved: Some(rendered), errors, active_version: None })
    }

    fn set_desired(
        &self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
    ) -> Result<ResourceErrors, RunError> {
        Ok(rendered.set_desired(&self.0, stack)?)
    }

    async fn plan(
        &mut self,
        stack: &mut LockedStack<'_>,
        rendered: &Rendered,
        phase: Phase<'_>,
    ) -> Result<Option<Plan<Saved>>, RunError> {
        let tools = &mut self.0;
        match phase {
            Phase::Recovery => recover::plan(tools, stack, &rendered.configuration).await,
            Phase::Retirement(scope) => plan::retirement(tools, stack, rendered, scope).await,
            Phase::Changes(scope) => plan::changes(tools, stack, rendered, scope).await.map(Some),
            Phase::PostApply => Ok(None),
        }
    }

    async fn detail(&self, saved: &Saved) -> Result<PlanDetail, RunError> {
        saved.plan.detail(&self.0).await
    }

    fn revert_desired(
        &self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
        resources: &BTreeSet<ResourceKey>,
    ) -> Result<(), RunError> {
        Ok(rendered.revert_desired(self.0.cx, stack, resources)?)
    }

    async fn apply(
        &mut self,
        stack: &mut LockedStack<'_>,
        rendered: &mut Rendered,
        saved: Saved,
        decision: &Decision,
    ) -> Applied {
        apply::apply(&mut self.0, stack, rendered, saved, decision).await
    }

    fn outputs(&self, _: &Manifest, state: &State, _: bool) -> BTreeMap<String, Value> {
        state.outputs().clone()
    }
}
