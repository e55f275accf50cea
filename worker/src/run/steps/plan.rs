//! Planning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change, Kind, Reason, Verdict};
use tfleet_terraform::{Aside, Diagnostic, Transcript};

use super::Plan;
use crate::Failure;
use crate::halt::Halt;
use crate::run::{Run, RunProgress, book, scope};

impl Run<'_> {
    pub(in crate::run) async fn plan(
        &mut self,
        configuration: &Configuration,
        trusted: bool,
    ) -> Result<Plan, Halt> {
        let mut whole = !trusted || scope::wants_whole_check(&self.custody.manifest, &self.repeats);
        loop {
            let mut plan = self.survey(configuration, whole).await?;
            self.plan_around_failures(configuration, &mut plan).await?;

            // Objects that have vanished from AWS leave the state first. Making them again is then
            // a creation like any other, which is checked beforehand and recovered if it is cut short.
            let state = self.custody.state();
            let creations = plan.changes.iter().filter(|change| change.action == Action::Create);
            let vanished: BTreeSet<_> = creations
                .map(|change| change.address.clone())
                .filter(|it| state.contains(it))
                .collect();
            if !vanished.is_empty() {
                let remaining = state.without(&vanished)?;
                book::claim(&mut self.custody.manifest, &vanished, false);
                self.amend(remaining).await?;
            } else if whole || !scope::reaches_further(&plan.targets, &plan.changes) {
                self.check_emptied(&plan.changes).await?;
                self.record.report.targeted = !whole;
                self.note_planned(&plan);
                plan.examined = plan.targets.clone();
                self.record.examined = (!whole || self.confined).then(|| plan.targets.clone());
                return Ok(plan);
            }
            whole = true;
        }
    }

    /// Plans `plan.targets` anew.
    pub(super) async fn replan(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        let transcript = self.ask_terraform(configuration, plan).await?;
        Halt::of(&transcript).map_or(Ok(()), Err)?;
        plan.changes = transcript.planned;
        Ok(())
    }

    /// Plans the objects of `permitted` anew. Only what the guard has seen is applied, and it has
    /// not seen this plan, so anything more is an error.
    pub(super) async fn narrow(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
        permitted: &BTreeSet<Change>,
    ) -> Result<(), Halt> {
        self.replan(configuration, plan).await?;
        let is_permitted = |change: &&Change| {
            let creation = Change { action: Action::Create, ..(*change).clone() };
            // What was to be created may since have come about as a part of something else.
            permitted.contains(change)
                || (!change.action.destroys() && permitted.contains(&creation))
        };
        let Some(change) = plan.changes.iter().find(|change| !is_permitted(change)) else {
            return Ok(());
        };
        let message =
            format!("the permitted changes would also {} {}", change.action, change.address);
        Err(Failure::transient(Reason::TerraformFailed, message).into())
    }

    async fn plan_around_failures(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<(), Halt> {
        loop {
            let transcript = self.ask_terraform(configuration, plan).await?;
            let Some(halt) = Halt::of(&transcript) else {
                plan.changes = transcript.planned;
                return Ok(());
            };
            let culprits = match &halt {
                Halt::Failed(failure) if !failure.transient => {
                    self.culprits(configuration, &transcript.errors)
                }
                _ => None,
            };
            self.freeze(configuration, culprits.ok_or(halt)?);
            plan.targets.retain(|address| !self.frozen.contains(address));
        }
    }

    /// The objects of the resources that `errors` are about, if each is about one. What those
    /// resources are to lose can still go: it may be access that has expired.
    fn culprits(
        &self,
        configuration: &Configuration,
        errors: &[Diagnostic],
    ) -> Option<Vec<(Address, Verdict)>> {
        let objects = &self.custody.manifest.objects;
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for error in errors {
            let address =
                error.address.as_ref().filter(|address| !self.frozen.contains(address))?;
            by_owner.entry(&objects.get(address)?.resource).or_default().push(error);
        }
        let verdicts: BTreeMap<_, _> = by_owner
            .into_iter()
            .map(|(owner, errors)| (owner, Halt::from(Failure::of_errors(errors)).verdict()))
            .collect();
        let named: BTreeSet<_> = errors.iter().filter_map(|error| error.address.as_ref()).collect();
        let stuck = objects
            .iter()
            .filter(|(it, _)| configuration.objects().contains_key(it) || named.contains(it));
        let owned = stuck.filter_map(|(address, it)| {
            Some((address.clone(), verdicts.get(&it.resource)?.clone()))
        });
        (!verdicts.is_empty()).then(|| owned.collect())
    }

    async fn ask_terraform(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
    ) -> Result<Transcript, Halt> {
        if plan.targets.is_empty() {
            return Ok(Transcript::default());
        }
        tracing::info!(targets = plan.targets.len(), "planning");
        (self.assignment.observe)(RunProgress::Planning);
        let (started, state) = (Instant::now(), self.custody.state());

        let mut excerpt = configuration
            .excerpt(&plan.targets, |it| self.frozen.contains(it) || plan.later.contains(it));
        excerpt.respell(|address| match plan.live.get(address) {
            Some(live) => live.set.provider_values(),
            None => state.attribute(address, "records").unwrap_or_default(),
        });
        let is_shown = |address: &&Address| {
            plan.targets.contains(address) || excerpt.objects().contains_key(address)
        };
        let aside = Aside {
            objects: state.addresses().filter(|address| !is_shown(address)).collect(),
            outputs: &configuration.outputs() - &excerpt.outputs(),
        };
        let transcript = self.session.plan(&excerpt.to_json(&plan.imports), state, &aside).await?;
        self.record.time("plan", started);
        Ok(transcript)
    }

    fn note_planned(&mut self, plan: &Plan) {
        let manifest = &self.custody.manifest;
        for change in &plan.changes {
            let owner =
                manifest.objects.get(&change.address).map(|tracked| tracked.resource.clone());
            self.record.planned.entry(owner).or_default().push(change.clone());
        }
        let zone = manifest.resources.iter().find(|(key, _)| key.kind() == Kind::Route53Zone);
        for address in plan.strays.iter().cloned() {
            let deletion = Change { address, action: Action::Delete };
            self.record.planned.entry(zone.map(|(key, _)| key.clone())).or_default().push(deletion);
        }
    }
}
