//! Making the permitted changes, and noting in the manifest how far that got.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change};

use super::plan::{Purpose, Saved, is_misrecorded, select};
use super::propagation::{Propagation, await_pending_change, follow_unanswered_change};
use super::resolve::Rendered;
use super::skip::Skipped;
use super::subset::{Planned, Subset, Tools, view};
use super::{direct, expiry};
use crate::context::RunContext;
use crate::drivers::driver::{Applied, PlanScope};
use crate::drivers::terraform::SavedPlan;
use crate::error::{ResourceErrors, RunError};
use crate::families::{DirectPlan, DirectWrite, Stage, disabled_kind};
use crate::guard::{Cause, Decision};
use crate::store::{LockedStack, manifest};

pub(super) async fn apply(
    tools: &mut Tools<'_>,
    stack: &mut LockedStack<'_>,
    rendered: &mut Rendered,
    saved: Saved,
    decision: &Decision,
) -> Applied {
    let Saved { purpose, subset, plan, skipped } = saved;
    let configuration = match &purpose {
        Purpose::Recovery(earlier) => earlier,
        _ => &rendered.configuration,
    };
    let skipped = Skipped { addresses: skipped, errors: ResourceErrors::default() };
    let mut apply = Apply { configuration, decision, skipped, applied: Applied::default() };
    let made = async {
        let propagation = Propagation::begin(tools, stack, decision);
        let sent = match plan {
            Planned::Terraform(plan) => apply.run(tools, stack, &subset, *plan).await,
            Planned::Direct(plan) => apply.run_directly(tools.cx, stack, &subset, &*plan).await,
        };
        if sent.clone().err().is_none_or(|error| error.permanent().is_ok()) {
            propagation.answered(stack);
        }
        sent?;
        if matches!(purpose, Purpose::Changes { .. }) {
            follow_unanswered_change(tools, stack, configuration, decision).await?;
        }
        await_pending_change(tools, stack).await
    };
    let error = made.await.err();
    let mut applied = Applied { error, errors: apply.skipped.errors, ..apply.applied };

    match &purpose {
        Purpose::Recovery(_) => {}
        Purpose::Retirement { has_failed } => {
            rendered.is_retirement_left = *has_failed || !applied.errors.is_empty();
        }
        Purpose::Changes { is_whole, rest } => {
            rendered.rest = rest.clone().filter(|_| !applied.done.is_empty());
            stack.discard_edits();
            // Unless terraform has said how far it got, the manifest has to go on saying `applying`.
            if applied.error.is_none() || applied.diagnostics.is_some() {
                mark_applied(tools.cx, stack, configuration, &subset.targets, decision, &applied);
                let is_destructive = decision.held().any(|it| it.is_destructive || it.is_shown());
                stack.manifest.suspect &= is_destructive || !is_whole;
            }
            set_timer(tools.cx, stack, rendered, decision);
            applied.credentials =
                tools.family.credentials(configuration, stack.state(), tools.cx.account());
        }
    }
    rendered.made.extend(applied.done.iter().cloned());
    applied
}

/// One plan's way through its stages.
struct Apply<'a> {
    configuration: &'a Configuration,
    decision: &'a Decision,
    skipped: Skipped,
    applied: Applied,
}

impl Apply<'_> {
    async fn run(
        &mut self,
        tools: &mut Tools<'_>,
        stack: &mut LockedStack<'_>,
        subset: &Subset,
        mut plan: SavedPlan,
    ) -> Result<(), RunError> {
        let (cx, configuration) = (tools.cx, self.configuration);
        let (forgets, permitted): (Vec<_>, Vec<_>) =
            self.decision.not_held().partition(|it| it.change.action == Action::Forget);
        let held: BTreeSet<_> = self.decision.held().map(|it| it.address().clone()).collect();
        let by_terraform: BTreeSet<_> =
            plan.changes().iter().map(|it| it.address.clone()).collect();
        let going = &by_terraform - &held;
        let mut subset = Subset {
            excluded: &subset.excluded | &held,
            pinned: &subset.pinned | &held,
            ..subset.clone()
        };

        // Whatever changes AWS or the state ahead of the saved plan makes that plan stale.
        let mut is_stale = !forgets.is_empty();
        self.forget(stack, forgets.iter().map(|it| it.change.clone()).collect()).await?;
        let stages = tools.family.stages(view(cx, stack, configuration), &permitted);
        for stage in cx.cancellable(stages).await? {
            match stage {
                Stage::Terraform(first) if !first.is_disjoint(&going) => {
                    let targets = &first & &going;
                    if is_stale && targets.iter().any(|it| !stack.state().contains(it)) {
                        subset.imports = self.imports(tools, stack).await?;
                    }
                    let stage = Subset {
                        excluded: &subset.excluded | &(&going - &targets),
                        targets,
                        ..subset.clone()
                    };
                    let plan = stage.plan(tools, view(cx, stack, configuration)).await?;
                    self.terraform(tools, stack, &stage, &plan).await?;
                    is_stale = true;
                }
                Stage::Terraform(_) => {}
                Stage::Direct(write) => {
                    is_stale |= write.changes.iter().any(|it| by_terraform.contains(&it.address));
                    self.direct(cx, stack, write).await?;
                }
            }
        }

        if is_stale && !going.is_empty() {
            subset.imports = self.imports(tools, stack).await?;
        }
        if is_stale || going != by_terraform {
            let view = view(cx, stack, configuration);
            let misrecorded =
                subset.targets.iter().filter(|it| is_misrecorded(view, it) && !held.contains(it));
            subset.targets = going
                .iter()
                .chain(misrecorded)
                .filter(|it| !self.skipped.contains(it))
                .cloned()
                .collect();
            subset.excluded.extend(self.skipped.addresses.iter().cloned());
            plan = subset.plan(tools, view).await?;
        }
        self.terraform(tools, stack, &subset, &plan).await
    }

    /// The objects that have come about since the plan was made.
    async fn imports(
        &mut self,
        tools: &mut Tools<'_>,
        stack: &mut LockedStack<'_>,
    ) -> Result<BTreeMap<Address, String>, RunError> {
        let changed = PlanScope::Changed.coverage();
        Ok(select(tools, stack, self.configuration, &changed, &mut self.skipped).await?.0.imports)
    }

    async fn run_directly(
        &mut self,
        cx: &RunContext<'_>,
        stack: &mut LockedStack<'_>,
        subset: &Subset,
        plan: &dyn DirectPlan,
    ) -> Result<(), RunError> {
        let (forgets, mut changes): (Vec<_>, Vec<_>) =
            self.decision.not_held().partition(|it| it.change.action == Action::Forget);
        changes.retain(|it| it.cause != Cause::Refresh);
        self.forget(stack, forgets.iter().map(|it| it.change.clone()).collect()).await?;

        let held: BTreeSet<_> = self.decision.held().map(|it| it.address()).collect();
        let view = view(cx, stack, self.configuration);
        if changes.is_empty()
            && !subset.targets.iter().any(|it| is_misrecorded(view, it) && !held.contains(it))
        {
            return Ok(());
        }
        let Self { configuration, decision, skipped, applied } = self;
        direct::apply(cx, stack, (plan, configuration), (decision, &changes), skipped, applied)
            .await
    }

    async fn forget(
        &mut self,
        stack: &mut LockedStack<'_>,
        forgets: Vec<Change>,
    ) -> Result<(), RunError> {
        if forgets.is_empty() {
            return Ok(());
        }
        let addresses: BTreeSet<_> = forgets.iter().map(|change| change.address.clone()).collect();
        let remaining = stack.state().without(&addresses)?;
        // Both are in the manifest before the state loses the objects, so that after a crash they
        // are neither imported again nor taken for undeclared.
        manifest::mark_owned(&mut stack.manifest, &addresses, false);
        stack.manifest.forgotten.extend(addresses);
        stack.replace_state(&self.decision.permit(&forgets)?, remaining).await?;
        self.applied.done.extend(forgets);
        Ok(())
    }

    async fn direct(
        &mut self,
        cx: &RunContext<'_>,
        stack: &mut LockedStack<'_>,
        write: DirectWrite,
    ) -> Result<(), RunError> {
        let DirectWrite { changes, completes, call } = write;
        let permitted = self.decision.permit(&changes)?;
        let written = changes.iter().filter(|it| completes && it.action != Action::Delete);
        manifest::mark_owned(&mut stack.manifest, written.map(|it| &it.address), true);
        stack.begin_change(&permitted).await?;

        let view = view(cx, stack, self.configuration);
        match cx.fenced(call.call(view, &permitted)).await {
            Ok(pending_change) => {
                self.applied.done.extend(changes.into_iter().filter(|_| completes));
                stack.manifest.pending_change =
                    pending_change.or(stack.manifest.pending_change.take());
            }
            Err(error) => {
                let verdict = error.permanent()?.verdict();
                let failed = self.decision.not_held().filter(|it| changes.contains(&it.change));
                failed
                    .flat_map(|it| &it.owner)
                    .for_each(|owner| self.skipped.errors.add(owner, verdict.clone()));
                self.skipped.add(view, changes.into_iter().map(|it| (it.address, verdict.clone())));
            }
        }
        Ok(())
    }

    async fn terraform(
        &mut self,
        Tools { cx, terraform, family }: &Tools<'_>,
        stack: &mut LockedStack<'_>,
        subset: &Subset,
        plan: &SavedPlan,
    ) -> Result<(), RunError> {
        let view = view(cx, stack, self.configuration);
        if plan.changes().is_empty() && !subset.targets.iter().any(|it| is_misrecorded(view, it)) {
            return Ok(());
        }
        for Change { address, action } in plan.changes() {
            if matches!(action, Action::Create | Action::Import) {
                manifest::mark_owned(&mut stack.manifest, [address], true);
            }
            // With the ids from before, the next run can tell a secret that this one made and lost.
            if let Some(object) =
                self.configuration.objects().get(address).filter(|_| *action == Action::Create)
                && let Some(before) = cx.cancellable(family.credentials_before(cx, object)).await?
                && let Some(tracked) = stack.manifest.objects.get_mut(address)
            {
                tracked.pending_credential = Some(before);
            }
        }
        plan.apply(cx, *terraform, stack, self.decision, &mut self.applied).await
    }
}

fn mark_applied(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    configuration: &Configuration,
    examined: &BTreeSet<Address>,
    decision: &Decision,
    applied: &Applied,
) {
    let (manifest, state) = stack.parts();
    let shown = || decision.changes().map(|(planned, _)| planned).filter(|it| it.is_shown());
    let done: BTreeSet<_> = applied.done.iter().collect();
    // What was planned as a creation may have come about as an import.
    let arrived: BTreeSet<_> = done.iter().map(|change| &change.address).collect();
    let is_done = |it: &Change| {
        done.contains(it) || (it.action == Action::Create && arrived.contains(&it.address))
    };
    let undone = || shown().filter(|it| !is_done(&it.change));
    let outstanding: BTreeSet<_> = undone().map(|it| it.address()).collect();

    // An object that is left with its drift stays applied, or the next run would repair it unasked.
    let drifted: BTreeSet<_> =
        decision.held().filter(|it| it.cause == Cause::Drift).map(|it| it.address()).collect();
    let was_planned =
        |it: &Address| (examined.contains(it) || outstanding.contains(it)) && !drifted.contains(it);
    manifest::mark_applied(manifest, configuration, state, was_planned, &outstanding);
    let undeclared = undone().filter(|it| it.cause == Cause::Undeclared && it.owner.is_some());
    manifest.undeclared = undeclared.map(|it| it.address().clone()).collect();

    if applied.is_definite() {
        // AWS has refused these, so an object that has such a name later is somebody else's.
        let refused =
            decision.not_held().map(|it| it.address()).filter(|it| outstanding.contains(it));
        manifest::mark_owned(manifest, refused.filter(|it| !state.contains(it)), false);
        if let Some(coverage) = cx.request.operation.check() {
            let tried = decision.not_held().filter(|it| it.is_shown()).map(|it| it.address());
            manifest::count_repairs(
                manifest,
                coverage,
                &shown().map(|it| it.address()).collect(),
                tried,
            );
        }
    }
    manifest.applying = !applied.is_definite();
    manifest::mark_state(manifest, state);
}

/// Moves the timer past what has expired, unless some of that is still there for another try.
fn set_timer(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    rendered: &Rendered,
    decision: &Decision,
) {
    let (manifest, state) = stack.parts();
    let held: BTreeSet<_> = decision.held().map(|it| it.address()).collect();
    let is_left = |address: &Address| {
        let owner = manifest.objects.get(address).map(|tracked| &tracked.resource);
        state.contains(address)
            && !(held.contains(address) || rendered.configuration.objects().contains_key(address))
            && owner.is_some_and(|owner| disabled_kind(owner, cx.account()).is_none())
    };
    let times: Vec<_> = expiry::times(manifest).collect();
    let is_overdue = rendered.expired.iter().any(is_left)
        || (rendered.is_retirement_left && times.iter().any(|at| *at <= cx.now));
    manifest.wake_at =
        if is_overdue { Some(cx.now) } else { times.into_iter().filter(|at| cx.now < *at).min() };
}
