//! From the stack as it was found to a manifest that holds the new desired state.

use tfleet_bucket::Owner;
use tfleet_render::{Configuration, Target};
use tfleet_schemas::{Desired, Digest, Reason};

use super::Plan;
use crate::Failure;
use crate::halt::Halt;
use crate::run::{Run, book, merge};

impl Run<'_> {
    pub(in crate::run) fn merge(&mut self) -> Result<Desired, Failure> {
        let (saved, new) = (&self.custody.manifest.resources, self.assignment.desired);
        let merged = match self.assignment.tenure.is_fleet() {
            true => merge::from_ledger(saved, new),
            false => merge::from_files(saved, new, self.assignment.consent.prune)?,
        };
        self.record.outdated = merged.outdated;
        Ok(merged.desired)
    }

    /// Tells whether the last run's account of the stack can be trusted in place of a full plan.
    pub(in crate::run) fn examine(&mut self) -> bool {
        let Target { account_id, region, .. } = &self.target;
        let target = Some(Digest::of(&(account_id, region)));
        let (manifest, state) = self.custody.books();

        if book::changed_elsewhere(manifest, state) {
            tracing::warn!("the state was changed outside tfleet");
            manifest.suspect = true;
        }
        let trusted = self.assignment.remembered == Some(&state.edition())
            && !(manifest.applying || manifest.suspect || self.assignment.dry_run)
            && manifest.target == target
            && state.addresses().all(|address| manifest.objects.contains_key(address));
        if manifest.target != target {
            manifest.objects.values_mut().for_each(|tracked| tracked.applied = None);
        }
        manifest.target = target;
        trusted
    }

    /// Tidies up after a run that was cut short. What it created and is still wanted is imported by
    /// the plan. What is no longer wanted is imported here, so that the plan can delete it.
    pub(in crate::run) async fn recover(&mut self, wanted: &Configuration) -> Result<(), Halt> {
        // Terraform taints an object whose creation was interrupted, and would replace it.
        if self.custody.state().has_tainted() && !self.custody.manifest.suspect {
            self.amend(self.custody.state().untainted()?).await?;
        }

        let unaccounted = book::unaccounted(&self.custody.manifest, self.custody.state());
        if self.assignment.dry_run
            || unaccounted.iter().all(|address| wanted.objects().contains_key(address))
        {
            return Ok(());
        }
        let earlier = self.render(&self.custody.manifest.resources);
        let imports = self.look_up(&earlier, |address| unaccounted.contains(address)).await?;
        if imports.keys().all(|address| wanted.objects().contains_key(address)) {
            return Ok(());
        }

        tracing::info!(objects = imports.len(), "importing what an earlier run created");
        let mut plan =
            Plan { targets: Some(imports.keys().cloned().collect()), imports, ..Plan::default() };
        self.replan(&earlier, &mut plan).await?;
        if let Some(change) = plan.changes.iter().find(|change| change.action.destroys()) {
            let message = format!(
                "importing what an earlier run created would {} {}",
                change.action, change.address
            );
            return Err(Failure::permanent(Reason::TerraformFailed, message).into());
        }
        let transcript = self.execute(&plan).await?;
        Halt::of(&transcript).map_or(Ok(()), Err)
    }

    /// Puts the desired state in the manifest, and gives what was there.
    pub(in crate::run) fn declare(
        &mut self,
        desired: Desired,
        configuration: &Configuration,
    ) -> Desired {
        let (manifest, state) = self.custody.books();
        if self.assignment.tenure.is_fleet() {
            manifest.owner = Owner::Fleet;
        }
        book::declare(manifest, desired, configuration, state)
    }

    /// Takes back from the manifest what was not let through, unless a fleet keeps it pending.
    /// A file that `tfleet run` did not apply must not take effect with the next, unrelated one.
    pub(in crate::run) fn retract(&mut self, earlier: Desired) -> Option<Configuration> {
        let refused: Vec<_> = match &self.record.holds {
            _ if self.assignment.tenure.is_fleet() => return None,
            Some(holds) => holds.keys().flatten().cloned().collect(),
            None => self.custody.manifest.resources.keys().cloned().collect(),
        };
        let mut desired = self.custody.manifest.resources.clone();
        for key in refused {
            desired.remove(&key);
            desired.extend(earlier.get(&key).map(|entry| (key, entry.clone())));
        }
        let configuration = self.render(&desired);
        self.declare(desired, &configuration);
        Some(configuration)
    }

    /// Saves a state that tfleet itself has edited.
    pub(super) async fn amend(&mut self, state: tfleet_terraform::State) -> Result<(), Halt> {
        self.begin_writing().await?;
        self.custody.save(state).await?;
        self.custody.flush().await
    }
}
