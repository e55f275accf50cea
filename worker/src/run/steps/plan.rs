//! Planning, and cutting the plan down to what the guard lets through.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::{Configuration, Identity};
use tfleet_schemas::{Action, Address, Change, Reason};

use super::Plan;
use crate::Failure;
use crate::aws::Existing;
use crate::halt::Halt;
use crate::run::guard::{Guard, Owner};
use crate::run::{Run, Step, book, scope};

impl Run<'_> {
    pub(in crate::run) async fn plan(
        &mut self,
        configuration: &Configuration,
        trusted: bool,
    ) -> Result<Plan, Halt> {
        let mut targets =
            scope::targets(&self.custody.manifest, &self.assignment.asked).filter(|_| trusted);
        loop {
            let mut plan = self.survey(configuration).await?;
            plan.targets = targets.take();
            self.replan(configuration, &mut plan).await?;

            // Objects that have vanished from AWS leave the state first. Making them again is then
            // a creation like any other, which is checked beforehand and recovered if it is cut short.
            let state = self.custody.state();
            let creations = plan.changes.iter().filter(|change| change.action == Action::Create);
            let vanished: BTreeSet<_> = creations
                .map(|change| change.address.clone())
                .filter(|address| state.contains(address))
                .collect();
            if !vanished.is_empty() {
                let remaining = state.without(&vanished)?;
                book::claim(&mut self.custody.manifest, &vanished, false);
                self.amend(remaining).await?;
            } else if !plan
                .targets
                .as_ref()
                .is_some_and(|targets| scope::reaches_further(targets, &plan.changes))
            {
                self.record.report.targeted = plan.targets.is_some();
                self.record.planned = self.by_owner(&plan.changes);
                return Ok(plan);
            }
        }
    }

    /// Gives a plan that has only the changes which may go ahead.
    pub(in crate::run) async fn guard(
        &mut self,
        configuration: &Configuration,
        mut plan: Plan,
    ) -> Result<Plan, Halt> {
        self.judge(&plan).await?;
        let held: BTreeSet<_> = self.record.held().map(|change| change.address.clone()).collect();
        if held.is_empty() {
            return Ok(plan);
        }

        // A change that depends on a held one brings it into the plan, and has to wait with it.
        let mut allowed: BTreeSet<_> =
            plan.changes.drain(..).filter(|change| !held.contains(&change.address)).collect();
        while let Some((owner, hold)) = self.first_dependant(configuration, &allowed) {
            allowed.retain(|change| self.owner_of(&change.address) != owner);
            self.record.holds.get_or_insert_default().insert(owner, hold);
        }
        plan.targets = Some(allowed.iter().map(|change| change.address.clone()).collect());
        self.replan(configuration, &mut plan).await?;

        // Only what the guard has seen is applied, and it has not seen this plan.
        if let Some(change) = plan.changes.iter().find(|change| !allowed.contains(change)) {
            let message = format!(
                "the changes that are not held would also {} {}",
                change.action, change.address
            );
            return Err(Failure::transient(Reason::TerraformFailed, message).into());
        }
        Ok(plan)
    }

    /// Looks for what is about to be created, and decides what to do about what is there already.
    async fn survey(&mut self, configuration: &Configuration) -> Result<Plan, Halt> {
        let existing = self.look_up(configuration, |_| true).await?;
        let mut unaccounted = book::unaccounted(&self.custody.manifest, self.custody.state());
        let mut plan = Plan::default();
        for (address, id) in existing {
            let object = &configuration.objects()[&address];
            if unaccounted.remove(&address) || object.adopt {
                plan.imports.insert(address, id);
            } else if let Identity::Zone { domain } = &object.identity {
                // Route 53 would make a second zone of that name without a word.
                let message = format!(
                    "the zone {domain} already exists as {id}: set `adopt: true` to take it over"
                );
                return Err(Failure::permanent(Reason::AlreadyExists, message).into());
            } else {
                plan.foreign.insert(address);
            }
        }
        book::claim(&mut self.custody.manifest, &unaccounted, false);
        Ok(plan)
    }

    async fn judge(&mut self, plan: &Plan) -> Result<(), Halt> {
        let manifest = &self.custody.manifest;
        let (policy, consent) = (self.account.deletion, &self.assignment.consent);
        let guard =
            Guard { policy, consent, desired: &manifest.resources, suspect: manifest.suspect };
        let mut holds = if self.assignment.dry_run {
            BTreeMap::new()
        } else {
            guard.holds(&self.record.planned)
        };

        let wanted = self.assignment.describe || self.assignment.dry_run || !holds.is_empty();
        if wanted && !plan.changes.is_empty() {
            let started = Instant::now();
            let detail = self.session.show().await?;
            self.record.time("show", started);

            let record = &mut *self.record;
            let addresses = plan.changes.iter().map(|change| &change.address);
            record.digests =
                addresses.map(|address| (address.clone(), detail.digest(address))).collect();
            holds.retain(|owner, hold| {
                !guard.approves(*hold, &record.planned[owner], &record.digests)
            });

            let diff = detail.describe(&plan.changes);
            (self.assignment.observe)(Step::Planned(&diff));
            record.report.diff = (self.assignment.dry_run || !holds.is_empty()).then_some(diff);
        }
        self.record.holds = Some(holds);
        Ok(())
    }

    pub(super) async fn replan(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let nothing_at_all =
            configuration.objects().is_empty() && self.custody.state().addresses().next().is_none();
        if nothing_at_all || plan.targets.as_ref().is_some_and(BTreeSet::is_empty) {
            plan.targets = Some(BTreeSet::new());
            return Ok(());
        }
        tracing::info!(targets = plan.targets.as_ref().map(BTreeSet::len), "planning");
        (self.assignment.observe)(Step::Planning);
        let started = Instant::now();

        let imports =
            plan.imports.clone().into_iter().filter(|(address, _)| plan.covers(address)).collect();
        let document = configuration.to_json(&imports);
        let transcript =
            self.session.plan(&document, self.custody.state(), plan.targets.as_ref()).await?;
        self.record.time("plan", started);
        Halt::of(&transcript).map_or(Ok(()), Err)?;
        plan.changes = transcript.planned;
        Ok(())
    }

    pub(super) async fn look_up(
        &mut self,
        configuration: &Configuration,
        wanted: impl Fn(&Address) -> bool,
    ) -> Result<Existing, Halt> {
        let started = Instant::now();
        let search = self.access.look_up(configuration, self.custody.state(), wanted);
        let existing = self
            .assignment
            .interrupt
            .run_until_cancelled(search)
            .await
            .ok_or(Halt::Interrupted)??;
        self.record.time("look_up", started);
        Ok(existing)
    }

    fn first_dependant(
        &self,
        configuration: &Configuration,
        allowed: &BTreeSet<Change>,
    ) -> Option<(Owner, crate::run::Hold)> {
        let held: BTreeSet<_> = self.record.held().map(|change| &change.address).collect();
        allowed.iter().find_map(|change| {
            let mut needs = configuration.objects().get(&change.address)?.dependencies();
            let hold =
                self.record.hold(&self.owner_of(needs.find(|address| held.contains(address))?))?;
            Some((self.owner_of(&change.address), hold))
        })
    }

    fn owner_of(&self, address: &Address) -> Owner {
        self.custody.manifest.objects.get(address).map(|tracked| tracked.resource.clone())
    }

    fn by_owner(&self, changes: &[Change]) -> BTreeMap<Owner, Vec<Change>> {
        let mut owned = BTreeMap::<_, Vec<_>>::new();
        for change in changes {
            owned.entry(self.owner_of(&change.address)).or_default().push(change.clone());
        }
        owned
    }
}
