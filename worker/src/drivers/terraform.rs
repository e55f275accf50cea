//! Terraform as the drivers use it. A saved plan is applied only if the guard has permitted all of it.

use std::collections::BTreeSet;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tfleet_schemas::{Action, Address, Change, Changes, Reason};
use tfleet_terraform::{
    CommandOutput, Error, Excluded, OUTPUT, PlanDetail, Session, State, StateWrite,
};
use tokio::sync::mpsc;

use super::driver::Applied;
use crate::context::RunContext;
use crate::error::{Failure, RunError};
use crate::guard::{Decision, Permitted};
use crate::request::RunProgress;
use crate::store::LockedStack;

/// A [`Session`], or a script in the tests of the run.
#[async_trait]
pub(crate) trait Terraform: Send + Sync {
    /// Plans as if the state lacked what is set aside, and saves the plan.
    async fn plan(
        &self,
        configuration: &Value,
        state: &State,
        excluded: &Excluded<'_>,
    ) -> Result<CommandOutput, Error>;

    /// The saved plan's JSON.
    async fn show(&self) -> Result<PlanDetail, Error>;

    /// Applies the saved plan, and writes each state that comes of it. Also tells whether the store
    /// took them all.
    async fn apply(
        &self,
        permitted: &Permitted,
        stack: &mut LockedStack<'_>,
        progress: &(dyn for<'t> Fn(&'t CommandOutput) + Sync),
    ) -> (Result<CommandOutput, Error>, Result<(), Failure>);
}

#[async_trait]
impl Terraform for Session<'_> {
    async fn plan(
        &self,
        configuration: &Value,
        state: &State,
        excluded: &Excluded<'_>,
    ) -> Result<CommandOutput, Error> {
        Session::plan(self, configuration, state, excluded).await
    }

    async fn show(&self) -> Result<PlanDetail, Error> {
        Session::show(self).await
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "this is the one apply, and it takes a permission"
    )]
    async fn apply(
        &self,
        permitted: &Permitted,
        stack: &mut LockedStack<'_>,
        progress: &(dyn for<'t> Fn(&'t CommandOutput) + Sync),
    ) -> (Result<CommandOutput, Error>, Result<(), Failure>) {
        let (writes, mut requests) = mpsc::channel::<StateWrite>(1);
        let save = async {
            let mut saved = Ok(());
            while let Some(request) = requests.recv().await {
                let state = match request.state.clone() {
                    Ok(state) => state,
                    Err(unreadable) => {
                        saved = Err(stack.keep_unreadable(unreadable).await);
                        continue;
                    }
                };
                // After one refusal the state may be another run's, so nothing more is written.
                if saved.is_ok() {
                    saved = stack.write_state(permitted, state.clone()).await;
                }
                self.creations().saw_state(&state, saved.is_ok() && !stack.has_unsaved_state());
                if saved.is_ok() {
                    request.confirm();
                }
            }
            saved
        };
        tokio::join!(Session::apply(self, writes, progress), save)
    }
}

/// The plan that terraform has saved. The default stands for none, and has no changes.
#[derive(Debug, Default)]
pub(super) struct SavedPlan {
    changes: Vec<Change>,
    detail: Option<PlanDetail>,
}

impl SavedPlan {
    /// Reads the changes from the plan's JSON.
    pub(super) async fn read(
        cx: &RunContext<'_>,
        terraform: &dyn Terraform,
    ) -> Result<Self, RunError> {
        let started = Instant::now();
        let detail = terraform.show().await?;
        cx.time("show", started);
        Ok(Self { changes: Vec::from_iter(detail.changes().clone()), detail: Some(detail) })
    }

    /// The same for configuration that tfleet has generated, whose outputs only repeat attributes.
    /// If `plan -json` has listed nothing but creations, updates and imports, that list is exact,
    /// and spares the `show`.
    pub(super) async fn read_generated(
        cx: &RunContext<'_>,
        terraform: &dyn Terraform,
        output: CommandOutput,
    ) -> Result<Self, RunError> {
        match output.needs_detail {
            true => Ok(Self::read(cx, terraform).await?.without_outputs()),
            false => Ok(Self { changes: output.planned, detail: None }),
        }
    }

    /// For a plan whose outputs only follow from its other changes.
    pub(super) fn without_outputs(mut self) -> Self {
        self.changes.retain(|change| change.address.resource_type() != OUTPUT);
        self
    }

    /// For a plan that is not going to be applied as it is.
    pub(super) fn without(mut self, is_left_out: impl Fn(&Address) -> bool) -> Self {
        self.changes.retain(|change| !is_left_out(&change.address));
        self
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub(super) async fn detail(
        &self,
        cx: &RunContext<'_>,
        terraform: &dyn Terraform,
    ) -> Result<PlanDetail, RunError> {
        Ok(match &self.detail {
            Some(detail) => detail.clone(),
            None if self.changes.is_empty() => PlanDetail::default(),
            None => Self::read(cx, terraform).await?.detail.unwrap_or_default(),
        })
    }

    /// Applies the plan, and adds to `applied` what it did.
    pub(super) async fn apply(
        &self,
        cx: &RunContext<'_>,
        terraform: &dyn Terraform,
        stack: &mut LockedStack<'_>,
        decision: &Decision,
        applied: &mut Applied,
    ) -> Result<(), RunError> {
        let (permitted, started) = (decision.permit(&self.changes)?, Instant::now());
        stack.begin_state_change(&permitted).await?;
        cx.time("record", started);

        tracing::info!(changes = %Changes::from_iter(permitted.changes()), "applying");
        let (started, total) = (Instant::now(), self.changes.len());
        let progress = |so_far: &CommandOutput| {
            (cx.request.observe)(RunProgress::Applying {
                done: so_far.completed.len().min(total),
                total,
            })
        };
        let (output, saved) = terraform.apply(&permitted, stack, &progress).await;
        cx.time("apply", started);
        if let Ok(output) = &output {
            let made = self.changes.iter().filter_map(|it| made(it, output, stack.state()));
            applied.done.extend(made);
        }
        stack.flush().await?;
        saved?;
        let output = output?;
        RunError::check(&output).inspect_err(|_| applied.diagnostics = Some(output.errors))
    }
}

/// How much of a change an apply has made.
fn made(change: &Change, output: &CommandOutput, state: &State) -> Option<Change> {
    let completed = |action| {
        let step = Change { address: change.address.clone(), action };
        output.completed.contains(&step).then_some(step)
    };
    let is_in_state = state.instances().contains(&change.address);
    match change.action {
        _ if output.succeeded() => Some(change.clone()),
        Action::Import | Action::Move => is_in_state.then(|| change.clone()),
        Action::Forget => {
            (!is_in_state || completed(Action::Create).is_some()).then(|| change.clone())
        }
        Action::Replace => match (completed(Action::Delete), completed(Action::Create)) {
            (Some(_), Some(_)) => Some(change.clone()),
            (deleted, created) => deleted.or(created),
        },
        action => completed(action),
    }
}

/// The objects that a plan would take over only to destroy them, each with its refusal.
pub(super) fn replaced_imports(changes: &[Change]) -> Vec<(Address, Failure)> {
    let with = |action| changes.iter().filter(move |it| it.action == action).map(|it| &it.address);
    let replaced = BTreeSet::from_iter(with(Action::Replace));
    let refusal = |address: &Address| {
        let why = format!(
            "{address} exists, but importing it would replace it: declare it as it is first"
        );
        (address.clone(), Failure::permanent(Reason::AlreadyExists, why))
    };
    with(Action::Import).filter(|it| replaced.contains(it)).map(refusal).collect()
}
