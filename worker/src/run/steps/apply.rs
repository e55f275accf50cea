//! Applying the permitted changes, and recording how far that got.

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change, Changes};
use tfleet_terraform::{State, Transcript};
use tokio::sync::mpsc;

use super::Plan;
use crate::halt::Halt;
use crate::run::{Run, RunProgress, book, check};

impl Run<'_> {
    pub(in crate::run) async fn apply(
        &mut self,
        configuration: &Configuration,
        mut plan: Plan,
    ) -> Result<(), Halt> {
        let outcome = self.carry_out(configuration, &mut plan).await;
        // Unless terraform has said how far it got, the manifest has to go on saying `applying`.
        let is_accounted_for = outcome.is_ok() || self.record.errors.is_some();
        if !is_accounted_for {
            return outcome;
        }

        let (manifest, state) = self.custody.books();
        let undone =
            self.record.changes().filter(|(_, change, _)| !self.record.done.contains(change));
        let outstanding: BTreeSet<_> = undone.map(|(_, change, _)| &change.address).collect();
        book::settle(
            manifest,
            configuration,
            state,
            |address| plan.examined.contains(address),
            &outstanding,
        );
        let is_definite = match &outcome {
            Err(Halt::Failed(failure)) => !failure.transient,
            outcome => outcome.is_ok(),
        };
        if is_definite && outcome.is_err() {
            // AWS said no, so whatever has that name later is somebody else's.
            let refused = plan
                .changes
                .iter()
                .map(|change| &change.address)
                .filter(|address| !state.contains(address));
            book::claim(manifest, refused.filter(|address| outstanding.contains(address)), false);
        }
        if is_definite && self.assignment.checks.mode().is_some() {
            let needed = self.record.changes().map(|(_, change, _)| &change.address).collect();
            let going = self.record.changes().filter(|(.., held)| held.is_none());
            let tried: BTreeSet<_> = going.map(|(_, change, _)| &change.address).collect();
            check::count_repairs(manifest, &self.assignment.checks, &needed, tried);
        }
        manifest.applying = !is_definite;
        manifest.state = Some(state.fingerprint().clone());
        manifest.suspect &= self.record.held().next().is_some();
        outcome
    }

    async fn carry_out(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        self.strip(&plan.changes).await?;
        let left = self.leave_table(configuration, plan).await?;
        let attached = self.attach_guest(configuration, plan).await?;
        let swapped = self.swap_records(configuration, plan).await?;
        if left || attached || swapped {
            self.plan_the_rest(configuration, plan).await?;
        }
        self.delete_strays(plan).await?;

        if plan.changes.is_empty() && !plan.targets.iter().any(|it| self.is_misrecorded(it)) {
            return Ok(());
        }
        self.apply_saved(configuration, plan).await
    }

    /// For an object that needs no change: whether the state has it wrong, which is the one reason to
    /// apply an empty plan. It was to be changed or deleted, and a dead run or a person has done that.
    pub(super) fn is_misrecorded(&self, address: &Address) -> bool {
        let tracked = self.custody.manifest.objects.get(address);
        self.custody.state().contains(address) && tracked.is_none_or(|it| it.applied.is_none())
    }

    /// Applies those of the plan's changes that `is_first` picks, and leaves the plan to be made anew.
    pub(super) async fn apply_first(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
        is_first: impl Fn(&Address) -> bool,
    ) -> Result<(), Halt> {
        let permitted: BTreeSet<_> = plan.changes.iter().cloned().collect();
        let (targets, rest): (BTreeSet<_>, BTreeSet<_>) =
            permitted.iter().map(|change| change.address.clone()).partition(is_first);
        if targets.is_empty() {
            return Ok(());
        }
        let imports = plan
            .imports
            .clone()
            .into_iter()
            .filter(|(address, _)| !self.custody.state().contains(address))
            .collect();
        let mut first = Plan {
            targets,
            later: &rest | &plan.later,
            imports,
            live: plan.live.clone(),
            ..Plan::default()
        };
        self.narrow(configuration, &mut first, &permitted).await?;
        self.apply_saved(configuration, &first).await
    }

    /// Plans the permitted changes again, importing what has come about in the meantime.
    async fn plan_the_rest(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let permitted: BTreeSet<_> = plan.changes.iter().cloned().collect();
        plan.imports = self.survey(configuration, false).await?.imports;
        plan.targets.retain(|address| !self.frozen.contains(address));
        self.narrow(configuration, plan, &permitted).await
    }

    async fn apply_saved(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
    ) -> Result<(), Halt> {
        let transcript = self.execute(configuration, plan).await?;
        let Some(mut halt) = Halt::of(&transcript) else { return Ok(()) };
        // At a quota, a creation can get ahead of the deletion that makes room for it.
        if let Halt::Failed(failure) = &mut halt
            && failure.message.contains("LimitExceeded")
        {
            failure.transient |=
                transcript.completed.iter().any(|change| change.action == Action::Delete);
        }
        self.record.errors = Some(transcript.errors);
        Err(halt)
    }

    /// Runs the apply. If this succeeds the state is saved, however terraform fared.
    pub(in crate::run) async fn execute(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
    ) -> Result<Transcript, Halt> {
        let started = Instant::now();
        let arriving = plan
            .changes
            .iter()
            .filter(|change| matches!(change.action, Action::Create | Action::Import));
        book::claim(&mut self.custody.manifest, arriving.map(|change| &change.address), true);
        self.note_minting(configuration, &plan.changes).await?;
        self.begin_writing().await?;
        self.record.time("record", started);

        tracing::info!(changes = %Changes::from_iter(&plan.changes), "applying");
        let (started, observe, total) =
            (Instant::now(), self.assignment.observe, plan.changes.len());
        let progress = |so_far: &Transcript| {
            observe(RunProgress::Applying { done: so_far.completed.len().min(total), total })
        };
        let (writes, mut requests) = mpsc::channel::<tfleet_terraform::StateWrite>(1);
        let save = async {
            let mut refusal = Ok(());
            while let Some(request) = requests.recv().await {
                // After one refusal the state may be another run's, so nothing more is written.
                if refusal.is_ok() {
                    refusal =
                        self.custody.save(request.state.clone()).await.map(|()| request.confirm());
                }
            }
            refusal
        };
        let (transcript, saved) = tokio::join!(self.session.apply(writes, progress), save);
        self.record.time("apply", started);

        if let Ok(transcript) = &transcript {
            self.record.note_done(accomplished(&plan.changes, transcript, self.custody.state()));
        }
        self.custody.flush().await?;
        saved?;
        Ok(transcript?)
    }

    /// Leaves what the next run needs if this one dies: the old state, and word that it was at work.
    pub(super) async fn begin_writing(&mut self) -> Result<(), Halt> {
        if self.assignment.interrupt.is_cancelled() {
            return Err(Halt::Interrupted);
        }
        self.custody.back_up().await?;
        self.custody.manifest.applying = true;
        Ok(self.custody.commit().await?)
    }
}

fn accomplished(planned: &[Change], transcript: &Transcript, state: &State) -> Vec<Change> {
    let completed = |change: &Change, action| {
        let step = Change { address: change.address.clone(), action };
        transcript.completed.contains(&step).then_some(step)
    };
    let outcome = |change: &Change| match change.action {
        _ if transcript.succeeded() => Some(change.clone()),
        Action::Import => state.contains(&change.address).then(|| change.clone()),
        Action::Replace => {
            match (completed(change, Action::Delete), completed(change, Action::Create)) {
                (Some(_), Some(_)) => Some(change.clone()),
                (deleted, created) => deleted.or(created),
            }
        }
        action => completed(change, action),
    };
    planned.iter().filter_map(outcome).collect()
}
