//! The driver of a module or a cluster, which is planned, held and applied as a whole.
//!
//! Everything happens in a scratch copy, and nothing of a new version is kept until its apply
//! begins. So rejecting a version takes no undoing.

mod access;
mod action;
mod apply;
mod changes;
mod cluster_environment;
mod existing;
mod files;
mod interruptions;
mod operation;
mod plan;
mod post_apply;
mod recover;
mod resolve;
mod senders;
mod ssh;
mod step;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_schemas::{AccountName, Desired, ResourceKey};
use tfleet_terraform::{PlanDetail, PlanMode, Session, State};

use self::access::Credentials;
use self::action::{ModuleAction, latest_release};
use self::plan::{Entered, Saved};
use self::recover::Doubts;
use self::resolve::Resolved;
use super::driver::{Applied, Driver, Phase, Plan, Resolution};
use crate::aws::Grant;
use crate::context::RunContext;
use crate::error::{ResourceErrors, RunError};
use crate::guard::{Decision, Grouping};
use crate::store::{LockedStack, manifest};

pub(crate) struct ModuleDriver<'a, 's> {
    cx: &'a RunContext<'a>,
    session: &'a mut Session<'s>,
    key: ResourceKey,
    credentials: Credentials,
    doubts: Doubts,
    /// Present between a provisional plan and the one that replaces it.
    entered: Option<Entered>,
}

impl<'a, 's> ModuleDriver<'a, 's> {
    pub(crate) fn new(
        cx: &'a RunContext<'a>,
        session: &'a mut Session<'s>,
        grant: Grant,
        key: ResourceKey,
    ) -> Self {
        let credentials = Credentials::new(grant);
        Self { cx, session, key, credentials, doubts: Doubts::default(), entered: None }
    }
}

#[async_trait]
impl Driver for ModuleDriver<'_, '_> {
    type Resolved = Resolved;
    type Saved = Saved;

    const GROUPING: Grouping = Grouping::Plan;

    fn unfinished(&self, manifest: &Manifest) -> BTreeSet<ResourceKey> {
        let has_steps_left = manifest.releases.as_ref().is_some_and(|it| it.has_steps_left());
        let is_unfinished = has_steps_left || manifest::pending(manifest).next().is_some();
        BTreeSet::from_iter(is_unfinished.then(|| self.key.clone()))
    }

    async fn resolve(
        &mut self,
        stack: &LockedStack<'_>,
        desired: Desired,
        _: bool,
    ) -> Result<Resolution<Resolved>, RunError> {
        apply::drop_rejected_plan(self.cx).await?;
        let terraform = self.session.terraform();
        let resolution = resolve::resolve(self.cx, terraform, stack, &self.key, desired).await?;
        let module = resolution.resolved.as_ref().and_then(|it| it.module.as_ref());
        access::note_other_accounts(self.cx, &stack.manifest, module.map(|it| &it.spec)).await?;
        if let Some(Resolved { is_due: true, module: Some(module), .. }) = &resolution.resolved {
            access::check_pauses(self.cx, &module.spec).await?;
        }
        Ok(resolution)
    }

    fn other_accounts<'r>(&self, resolved: &'r Resolved) -> &'r [AccountName] {
        resolved.module.as_ref().map_or(&[], |module| &module.spec.other_accounts)
    }

    fn set_desired(
        &self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Resolved,
    ) -> Result<ResourceErrors, RunError> {
        existing::note_other_applies(stack);
        resolved.set_desired(self.cx, &mut stack.manifest);
        Ok(ResourceErrors::default())
    }

    async fn plan(
        &mut self,
        stack: &mut LockedStack<'_>,
        resolved: &Resolved,
        phase: Phase<'_>,
    ) -> Result<Option<Plan<Saved>>, RunError> {
        match (phase, &resolved.action, &resolved.module) {
            (Phase::Recovery, ..) => {
                let plan;
                (plan, self.doubts) = recover::plan(self.cx, stack, resolved).await?;
                Ok(plan)
            }
            (Phase::Changes(_), ModuleAction::Forget, _) => {
                let mut plan = plan::forget(stack, resolved)?;
                self.doubts.mark(&mut plan, &mut stack.manifest, resolved);
                Ok(Some(plan))
            }
            (Phase::Changes(_), action, Some(module)) if resolved.is_due => {
                let entered = self.entered.take();
                if entered.is_none() {
                    self.credentials.for_plan(self.cx, &module.inputs.accounts);
                }
                let mut plan =
                    plan::release(self.cx, self.session, stack, resolved, module, entered).await?;
                let is_whole = matches!(plan.saved, Saved::Release(_)) && !resolved.is_import();
                if is_whole && action.plan_mode(&self.cx.request.operation) != PlanMode::Refresh {
                    self.doubts.mark(&mut plan, &mut stack.manifest, resolved);
                }
                Ok(Some(plan))
            }
            (Phase::PostApply, _, Some(_)) => {
                Ok(post_apply::plan(self.cx, &stack.manifest, resolved))
            }
            _ => Ok(None),
        }
    }

    async fn plans_again(
        &mut self,
        resolved: &Resolved,
        saved: &Saved,
        decision: &Decision,
    ) -> Result<bool, RunError> {
        let (Saved::Release(planned), Some(module)) = (saved, &resolved.module) else {
            return Ok(false);
        };
        let may_apply = !self.cx.request.operation.is_dry_run() && decision.held().next().is_none();
        if planned.is_provisional && may_apply {
            let (accounts, permitted) =
                (&module.inputs.accounts, decision.permit(planned.plan.changes())?);
            self.credentials.for_apply(self.cx, self.session, accounts, &permitted).await;
            self.entered = Some((planned.release.clone(), planned.packed.clone()));
        }
        Ok(self.entered.is_some())
    }

    async fn detail(&self, saved: &Saved) -> Result<PlanDetail, RunError> {
        match saved {
            Saved::Release(planned) => planned.plan.detail(self.cx, &*self.session).await,
            Saved::Edit(edit) => Ok(edit.detail.clone()),
            Saved::Recovery | Saved::Forget | Saved::Steps(_) => Ok(PlanDetail::default()),
        }
    }

    fn revert_desired(
        &self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Resolved,
        resources: &BTreeSet<ResourceKey>,
    ) -> Result<(), RunError> {
        if resources.contains(&self.key) {
            stack.manifest.resources = resolved.desired.clone();
        }
        Ok(())
    }

    async fn apply(
        &mut self,
        stack: &mut LockedStack<'_>,
        resolved: &mut Resolved,
        saved: Saved,
        decision: &Decision,
    ) -> Applied {
        let (cx, mut applied) = (self.cx, Applied::default());
        if decision.held().next().is_some() {
            if let Saved::Release(planned) = saved {
                applied.error = apply::keep_plan(cx, self.session, &planned, decision).await.err();
            }
            return applied;
        }
        let result = match saved {
            Saved::Recovery => apply::recovered(stack, decision, &mut applied).await,
            Saved::Forget => apply::forget(cx, stack, resolved, decision, &mut applied).await,
            Saved::Edit(edit) => {
                apply::edit(cx, self.session, stack, resolved, edit.state, decision, &mut applied)
                    .await
            }
            Saved::Release(planned) => {
                apply::release(
                    cx,
                    (self.session, &mut self.credentials),
                    stack,
                    resolved,
                    *planned,
                    decision,
                    &mut applied,
                )
                .await
            }
            Saved::Steps(steps) => {
                post_apply::run(cx, stack, resolved, steps, decision, &mut applied).await
            }
        };
        Applied { error: result.err(), ..applied }
    }

    /// After a failure, an output may have a secret that the manifest does not know of yet.
    fn outputs(
        &self,
        manifest: &Manifest,
        state: &State,
        has_failed: bool,
    ) -> BTreeMap<String, Value> {
        let Some(release) = latest_release(manifest) else { return state.outputs().clone() };
        let is_open = |(value, is_secret): &(Value, bool)| {
            !(*is_secret || (has_failed && self.cx.redactor.would_hide(value)))
        };
        let chosen = release.chosen(&state.all_outputs()).into_iter();
        chosen
            .filter(|(_, output)| is_open(output))
            .map(|(name, (value, _))| (name, value))
            .collect()
    }
}
