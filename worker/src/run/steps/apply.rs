//! Applying the saved plan, and recording how far it got.

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Change, Changes};
use tfleet_terraform::{Ending, State, Transcript};
use tokio::sync::mpsc;

use super::Plan;
use crate::halt::Halt;
use crate::run::{Run, Step, book};

impl Run<'_> {
    pub(in crate::run) async fn apply(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
    ) -> Result<(), Halt> {
        // An empty plan is applied only to drop objects from the state that are gone and unwanted.
        let mut addresses = self.custody.state().addresses();
        let has_ghosts = addresses
            .any(|address| plan.covers(address) && !configuration.objects().contains_key(address));
        drop(addresses);
        let transcript = match plan.changes.is_empty() && !has_ghosts {
            true => Transcript::default(),
            false => self.execute(plan).await?,
        };
        let halt = Halt::of(&transcript);

        let (manifest, state) = self.custody.books();
        let undone = plan.changes.iter().filter(|change| !self.record.done.contains(change));
        let outstanding: BTreeSet<_> =
            undone.chain(self.record.held()).map(|change| &change.address).collect();
        book::settle(manifest, configuration, state, |address| plan.covers(address), &outstanding);
        if let Some(Halt::Failed(failure)) = &halt
            && !failure.transient
        {
            // AWS said no, so whatever has that name later is somebody else's.
            book::claim(
                manifest,
                outstanding.into_iter().filter(|address| !state.contains(address)),
                false,
            );
        }
        manifest.applying = !matches!(transcript.ending, Ending::Succeeded | Ending::Failed);
        manifest.state = Some(state.fingerprint().clone());
        manifest.suspect &= self.record.held().next().is_some();

        self.record.errors = halt.is_some().then_some(transcript.errors);
        halt.map_or(Ok(()), Err)
    }

    /// Runs the apply. If this succeeds the state is saved, however terraform fared.
    pub(super) async fn execute(&mut self, plan: &Plan) -> Result<Transcript, Halt> {
        let started = Instant::now();
        let arriving = plan
            .changes
            .iter()
            .filter(|change| matches!(change.action, Action::Create | Action::Import));
        let arriving = arriving
            .map(|change| &change.address)
            .filter(|address| !plan.foreign.contains(address));
        book::claim(&mut self.custody.manifest, arriving, true);
        self.begin_writing().await?;
        self.record.time("record", started);

        tracing::info!(changes = %Changes::from_iter(&plan.changes), "applying");
        let (started, observe, total) =
            (Instant::now(), self.assignment.observe, plan.changes.len());
        let progress = |so_far: &Transcript| {
            observe(Step::Applying { done: so_far.completed.len().min(total), total })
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
            self.record.done.extend(accomplished(&plan.changes, transcript, self.custody.state()));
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
