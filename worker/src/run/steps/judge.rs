//! Cutting the plan down to what the guard lets through.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change, DeletionPolicy, Digest, Kind};

use super::Plan;
use crate::halt::Halt;
use crate::run::guard::{Guard, Owner, is_record};
use crate::run::{Hold, Run, Step, expiry};

impl Run<'_> {
    /// Gives a plan that has only the changes which may go ahead.
    pub(in crate::run) async fn guard(
        &mut self,
        configuration: &Configuration,
        mut plan: Plan,
    ) -> Result<Plan, Halt> {
        self.judge(configuration, &plan).await?;
        while let Some((owner, hold)) = self.first_dependant(configuration) {
            self.record.holds.get_or_insert_default().insert(owner, hold);
        }
        plan.later = self.record.held().map(|(change, _)| change.address.clone()).collect();
        plan.strays.retain(|address| !plan.later.contains(address));
        if plan.changes.iter().all(|change| !plan.later.contains(&change.address)) {
            return Ok(plan);
        }

        let permitted: BTreeSet<_> =
            plan.changes.drain(..).filter(|change| !plan.later.contains(&change.address)).collect();
        let is_ghost = |address| {
            !configuration.objects().contains_key(address) && !plan.later.contains(address)
        };
        let ghosts = plan.targets.iter().filter(|address| is_ghost(address));
        plan.targets =
            permitted.iter().map(|change| &change.address).chain(ghosts).cloned().collect();
        self.narrow(configuration, &mut plan, &permitted).await?;
        Ok(plan)
    }

    async fn judge(&mut self, configuration: &Configuration, plan: &Plan) -> Result<(), Halt> {
        let (manifest, account) = (&self.custody.manifest, &self.access.account);
        let mut expired = match account.deletion {
            DeletionPolicy::Deny => BTreeSet::new(),
            _ => expiry::expired(
                self.record.began,
                &self.target(&manifest.findings)?,
                manifest,
                configuration,
            ),
        };
        // Expiries and retirements are their own approval.
        let mut judged = self.record.planned.clone();
        judged.retain(|owner, _| {
            !self.assignment.dry_run
                && owner.as_ref().is_none_or(|key| key.kind() != Kind::IamRetiredKey)
        });
        judged
            .values_mut()
            .for_each(|changes| changes.retain(|change| !expired.contains(&change.address)));

        let known = self.custody.state().addresses().chain(plan.imports.keys()).chain(&plan.strays);
        let guard = Guard {
            account,
            record_sets: known.filter(|address| is_record(address)).count(),
            consent: &self.assignment.consent,
            desired: &manifest.resources,
            suspect: manifest.suspect,
        };
        let mut holds = guard.holds(&judged);

        let wanted = self.assignment.describe || self.assignment.dry_run || !holds.is_empty();
        if wanted && !(plan.changes.is_empty() && plan.strays.is_empty()) {
            let started = Instant::now();
            let (digests, diff) = self.describe(plan).await?;
            holds.retain(|owner, hold| !guard.approves(*hold, &judged[owner], &digests));
            (self.assignment.observe)(Step::Planned(&diff));
            self.record.report.diff =
                (self.assignment.dry_run || !holds.is_empty()).then_some(diff);
            self.record.digests = digests;
            self.record.time("show", started);
        }
        // `tfleet run` takes back a file that is held, and with it any expiry that the file brought.
        if !self.assignment.tenure.is_fleet() {
            expired.retain(|address| {
                !holds.contains_key(&manifest.objects.get(address).map(|it| it.resource.clone()))
            });
        }
        (self.record.holds, self.record.expired) = (Some(holds), expired);
        Ok(())
    }

    /// The digest of each change, and all of them as text.
    async fn describe(&self, plan: &Plan) -> Result<(BTreeMap<Address, Digest>, String), Halt> {
        let mut detail =
            if plan.changes.is_empty() { Default::default() } else { self.session.show().await? };
        let mut changes = plan.changes.clone();
        for address in &plan.strays {
            detail.add_deletion(address.clone(), serde_json::json!(plan.live[address].set));
            changes.push(Change { address: address.clone(), action: Action::Delete });
        }
        let digests =
            changes.iter().map(|change| (change.address.clone(), detail.digest(&change.address)));
        Ok((digests.collect(), detail.describe(&changes)))
    }

    /// A change that needs a held one has to wait with it.
    fn first_dependant(&self, configuration: &Configuration) -> Option<(Owner, Hold)> {
        let held: BTreeMap<_, _> =
            self.record.held().map(|(change, hold)| (&change.address, hold)).collect();
        let mut going =
            self.record.changes().filter(|(.., hold)| hold.is_none() && !held.is_empty());
        going.find_map(|(owner, change, _)| {
            let object = configuration.objects().get(&change.address)?;
            let absent =
                object.dependencies().filter(|needed| !self.custody.state().contains(needed));
            Some((
                owner.clone(),
                *object.inputs().chain(absent).find_map(|needed| held.get(needed))?,
            ))
        })
    }
}
