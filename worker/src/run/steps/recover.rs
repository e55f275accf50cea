//! Tidying up after a run that was cut short.

use std::collections::BTreeSet;

use tfleet_render::{Configuration, Identity, render};
use tfleet_schemas::{Action, Change, Reason};

use super::Plan;
use crate::Failure;
use crate::halt::Halt;
use crate::run::{Run, book};

impl Run<'_> {
    /// What that run created and is still wanted is imported by the plan. What is no longer wanted
    /// is imported here, so that the plan can delete it.
    pub(in crate::run) async fn recover(&mut self, wanted: &Configuration) -> Result<(), Halt> {
        // Terraform taints an object whose creation was interrupted, and would replace it.
        if self.custody.state().has_tainted() && !self.custody.manifest.suspect {
            self.amend(self.custody.state().untainted()?).await?;
        }
        let unaccounted = book::unaccounted(&self.custody.manifest, self.custody.state());
        if self.assignment.dry_run || unaccounted.is_empty() {
            return Ok(());
        }

        // With what has expired since, too.
        let (manifest, findings) = (&self.custody.manifest, self.custody.manifest.findings.clone());
        let resources: Vec<_> =
            manifest.resources.values().filter_map(|entry| entry.resource.clone()).collect();
        let earlier = render(&self.target(&findings)?, &findings, &resources);
        self.directly(self.discard_unknown_secrets(&earlier)).await?;
        if unaccounted.iter().all(|address| wanted.objects().contains_key(address)) {
            return Ok(());
        }

        let sides = self.sides(findings.network.as_ref())?;
        let search = sides.look_up(
            &earlier,
            self.custody.state(),
            |address| unaccounted.contains(address),
            false,
        );
        let mut found = self.patiently(search).await?.found;
        found.retain(|address, it| {
            it.holder.as_ref().is_none_or(|holder| *holder == earlier.objects()[address].owner)
        });
        if found.keys().all(|address| wanted.objects().contains_key(address)) {
            return Ok(());
        }

        tracing::info!(objects = found.len(), "importing what an earlier run created");
        let targets: BTreeSet<_> = found.keys().cloned().collect();
        let later = unaccounted.difference(&targets).cloned().collect();
        let imports = found.into_iter().map(|(address, it)| (address, it.id)).collect();
        let mut plan = Plan { targets, later, imports, ..Plan::default() };
        self.replan(&earlier, &mut plan).await?;
        if let Some(change) = plan.changes.iter().find(|change| change.action.destroys()) {
            let message = format!(
                "importing what an earlier run created would {} {}",
                change.action, change.address
            );
            return Err(Failure::permanent(Reason::TerraformFailed, message).into());
        }
        let transcript = self.execute(&earlier, &plan).await?;
        Halt::of(&transcript).map_or(Ok(()), Err)
    }

    /// Notes which secrets are about to be made, so that a lost one can be told from the others.
    pub(super) async fn note_minting(
        &mut self,
        configuration: &Configuration,
        changes: &[Change],
    ) -> Result<(), Halt> {
        for Change { address, .. } in
            changes.iter().filter(|change| change.action == Action::Create)
        {
            let before = match configuration.objects().get(address).map(|object| &object.identity) {
                Some(Identity::Password { .. }) => BTreeSet::new(),
                Some(Identity::AccessKey { user, .. }) => {
                    self.patiently(self.access.iam().await?.keys(user)).await?.into_keys().collect()
                }
                _ => continue,
            };
            self.custody
                .manifest
                .objects
                .entry(address.clone())
                .and_modify(|tracked| tracked.minting = Some(before));
        }
        Ok(())
    }

    /// A secret whose ciphertext never reached the state is known to nobody, and is made anew.
    async fn discard_unknown_secrets(&self, earlier: &Configuration) -> Result<(), Failure> {
        let state = self.custody.state();
        for (address, tracked) in
            self.custody.manifest.objects.iter().filter(|(address, _)| !state.contains(address))
        {
            let Some((before, object)) =
                tracked.minting.as_ref().zip(earlier.objects().get(address))
            else {
                continue;
            };
            let iam = self.access.iam().await?;
            match &object.identity {
                Identity::Password { user } => iam.delete_password(user).await?,
                Identity::AccessKey { user, .. } => {
                    for key in iam.keys(user).await?.into_keys().filter(|key| !before.contains(key))
                    {
                        if state.addresses().all(|known| state.id_of(known) != Some(&key))
                            && !iam.was_used(&key).await?
                        {
                            iam.delete_key(user, &key).await?;
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
