//! Retiring access keys by id. It comes before the plan, so that nothing in the plan can delay it.

use std::collections::BTreeSet;

use tfleet_schemas::{
    Action, Address, Change, DeletionPolicy, KeyStage, Kind, Reason, Resource, ResourceKey,
    RetiredKey, Status, Verdict,
};

use crate::halt::Halt;
use crate::run::{Run, book};

impl Run<'_> {
    pub(in crate::run) async fn retire_keys(&mut self, trusted: bool) -> Result<(), Halt> {
        let manifest = &mut self.custody.manifest;
        let keys = manifest.resources.iter().filter_map(|(owner, entry)| {
            match entry.resource.as_ref()? {
                Resource::IamRetiredKey(key) => Some((owner.clone(), key.clone())),
                _ => None,
            }
        });
        let keys: Vec<_> = keys.collect();
        manifest
            .findings
            .retired_keys
            .retain(|known, _| keys.iter().any(|(owner, _)| owner == known));

        for (owner, key) in keys
            .iter()
            .filter(|_| !self.access.account.disabled_kinds.contains(&Kind::IamRetiredKey))
        {
            let is_asked = self.assignment.asked.iter().any(|event| event.contains(owner));
            let is_done = match self.custody.manifest.findings.retired_keys.get(owner) {
                // Someone may have activated it again.
                Some(KeyStage::Inactive) => {
                    trusted && !is_asked && key.stage_at(self.record.began) == KeyStage::Inactive
                }
                stage => stage.is_some(),
            };
            if is_done {
                continue;
            }
            match self.retire(owner, key).await {
                Ok(stage) => {
                    drop(self.custody.manifest.findings.retired_keys.insert(owner.clone(), stage))
                }
                Err(Halt::Failed(failure)) if !failure.transient => {
                    self.record.set_back(owner, Halt::from(failure).verdict())
                }
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
    }

    async fn retire(&mut self, owner: &ResourceKey, key: &RetiredKey) -> Result<KeyStage, Halt> {
        let (iam, id) = (self.access.iam().await?, key.name.as_str());
        if let Some((user, active)) = self.patiently(iam.holder(id)).await? {
            if active {
                self.retirement_step(owner, id, Action::Update, iam.deactivate_key(&user, id))
                    .await?;
            }
            if key.stage_at(self.record.began) == KeyStage::Inactive {
                return Ok(KeyStage::Inactive);
            } else if self.access.account.deletion == DeletionPolicy::Deny {
                let message = format!("the account denies deletions: {id} is inactive, and stays");
                self.record.set_back(
                    owner,
                    Verdict::new(Status::Blocked, Reason::DeletionDenied, message),
                );
                return Ok(KeyStage::Inactive);
            }
            self.retirement_step(owner, id, Action::Delete, iam.delete_key(&user, id)).await?;
        }

        // If it was one of a user's `access_keys`, this makes the plan create another.
        let (manifest, state) = self.custody.books();
        let labelled: BTreeSet<_> =
            state.addresses().filter(|address| state.id_of(address) == Some(id)).cloned().collect();
        if !labelled.is_empty() {
            let remaining = state.without(&labelled)?;
            book::claim(manifest, &labelled, false);
            self.amend(remaining).await?;
        }
        Ok(KeyStage::Gone)
    }

    async fn retirement_step(
        &mut self,
        owner: &ResourceKey,
        id: &str,
        action: Action,
        call: impl Future<Output = Result<(), crate::Failure>>,
    ) -> Result<(), Halt> {
        let change = Change { address: Address::new("aws_iam_access_key", id), action };
        if !self.assignment.dry_run {
            self.directly(call).await?;
            tracing::info!(key = id, %action, "access key retired");
            self.record.done.insert(change.clone());
        }
        self.record.planned.entry(Some(owner.clone())).or_default().push(change);
        Ok(())
    }
}
