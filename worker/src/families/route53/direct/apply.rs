//! Makes a plan's permitted changes, in an order that leaves nothing pointing at what is gone: the
//! zone, new health checks, record sets, the other health checks, and the zone's deletion.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_sdk_route53::types::ChangeInfo;
use futures::FutureExt;
use serde_json::{Value, json};
use tfleet_render::{Identity, PROVIDER_SOURCE};
use tfleet_schemas::{Action, Address, Change, Reason};
use tfleet_terraform::{Error, State, StoredObject};

use super::attributes;
use super::plan::{Step, ZonePlan};
use super::read::{CHECK_SCHEMA, RECORD_SCHEMA, ZONE_SCHEMA};
use crate::aws::Route53;
use crate::error::{Failure, RunError};
use crate::families::direct::DirectOutcome;
use crate::families::family::StackView;
use crate::families::route53::batches::{Batcher, SetChange};
use crate::families::route53::checks::Check;
use crate::families::route53::conflicts::is_record;
use crate::families::route53::sets::{self, LiveSet, Write};
use crate::families::route53::zones::HostedZone;
use crate::guard::{Owner, Permitted, PlannedChange};
use crate::request::RunProgress;

const LAST_ANSWER: Duration = Duration::from_secs(2);

struct Apply<'a> {
    plan: &'a ZonePlan,
    view: StackView<'a>,
    /// The permitted changes other than imports.
    changes: BTreeMap<&'a Address, &'a PlannedChange>,
    /// Each object that has been changed, as it is now.
    zone: BTreeMap<&'a Address, Option<HostedZone>>,
    checks: BTreeMap<&'a Address, Option<Check>>,
    sets: BTreeMap<&'a Address, Option<LiveSet>>,
    /// The new health checks whose predecessors still exist.
    successors: BTreeMap<&'a Address, Check>,
    done: BTreeSet<&'a Address>,
    /// After one refusal, no more of a resource's changes are tried.
    failures: BTreeMap<&'a Owner, Failure>,
    last_change: Option<ChangeInfo>,
}

pub(super) async fn apply<'a>(
    plan: &'a ZonePlan,
    view: StackView<'a>,
    permitted_changes: &[&'a PlannedChange],
    permitted: &Permitted,
) -> DirectOutcome {
    let (imports, changes): (Vec<&PlannedChange>, Vec<_>) =
        permitted_changes.iter().partition(|it| it.change.action == Action::Import);
    let mut apply = Apply {
        plan,
        view,
        changes: changes.iter().map(|it| (it.address(), *it)).collect(),
        zone: BTreeMap::new(),
        checks: BTreeMap::new(),
        sets: BTreeMap::new(),
        successors: BTreeMap::new(),
        done: BTreeSet::new(),
        failures: BTreeMap::new(),
        last_change: None,
    };
    let error = apply.run(permitted).await.err();

    let (done, undone): (Vec<&PlannedChange>, Vec<_>) =
        changes.iter().partition(|it| apply.done.contains(it.address()));
    let refusal =
        |it: &&PlannedChange| Some((it.address().clone(), apply.failures.get(&it.owner)?.clone()));
    DirectOutcome {
        state: apply.state(&imports.iter().map(|it| it.address()).collect()),
        done: Vec::from_iter(imports.iter().chain(&done).map(|it| it.change.clone())),
        refused: undone.iter().filter_map(refusal).collect(),
        error,
        pending_change: sets::pending_id(apply.last_change),
    }
}

impl<'a> Apply<'a> {
    async fn run(&mut self, permitted: &Permitted) -> Result<(), RunError> {
        let (plan, cx) = (self.plan, self.view.cx);
        let retries = cx.terraform_settings.aws_max_retries;
        let route53 =
            &cx.cancellable(cx.aws.route53_writer(permitted, cx.request.mode, retries)).await?;

        for (address, step) in plan.zone.iter().filter(|(_, it)| it.after.is_some()) {
            self.make_zone(route53, address, step).await?;
        }
        for (address, step) in &plan.checks {
            self.make_check(route53, address, step).await?;
        }
        self.change_sets(route53).await?;
        for (address, step) in &plan.checks {
            self.finish_check(route53, address, step).await?;
        }
        for (address, step) in &plan.zone {
            if let (Some(old), None) = (&step.before, &step.after)
                && let Some(change) = self.attempt(address, old.delete(route53)).await?
            {
                self.last_change = change;
                self.zone.insert(address, None);
                self.complete(address);
            }
        }
        Ok(())
    }

    async fn make_zone(
        &mut self,
        route53: &Route53,
        address: &'a Address,
        step: &Step<HostedZone>,
    ) -> Result<(), RunError> {
        let (cx, Some(wanted)) = (self.view.cx, &step.after) else { return Ok(()) };
        let mut zone = match &step.before {
            Some(zone) => zone.clone(),
            None => {
                let created = wanted.create(
                    route53,
                    cx.account().region.partition(),
                    cx.request.run.as_str(),
                );
                let Some((zone, change)) = self.attempt(address, created).await? else {
                    return Ok(());
                };
                self.last_change = change;
                self.zone.insert(address, Some(zone.clone()));
                zone
            }
        };
        while zone.vpc != wanted.vpc {
            let Some(change) =
                self.attempt(address, zone.change_one_vpc(route53, &wanted.vpc)).await?
            else {
                return Ok(());
            };
            self.last_change = change;
            self.zone.insert(address, Some(zone.clone()));
        }
        if self.zone.contains_key(address) {
            self.complete(address);
        }
        Ok(())
    }

    async fn make_check(
        &mut self,
        route53: &Route53,
        address: &'a Address,
        step: &Step<Check>,
    ) -> Result<(), RunError> {
        let (Some(new), Some(Action::Create | Action::Replace)) = (&step.after, step.action) else {
            return Ok(());
        };
        let cx = self.view.cx;
        let (partition, run) = (cx.account().region.partition(), cx.request.run.as_str());
        let create = async {
            match &step.before {
                Some(old)
                    if let Some(found) = new.find_successor(route53, partition, old).await? =>
                {
                    Ok(found)
                }
                _ => new.create(route53, partition, run).await,
            }
        };
        match self.attempt(address, create).await? {
            Some(made) if step.before.is_some() => _ = self.successors.insert(address, made),
            Some(made) => {
                self.checks.insert(address, Some(made));
                self.complete(address);
            }
            None => {}
        }
        Ok(())
    }

    /// Updates or deletes a check, now that its record set is as it is to be.
    async fn finish_check(
        &mut self,
        route53: &Route53,
        address: &'a Address,
        step: &Step<Check>,
    ) -> Result<(), RunError> {
        let Some(old) = &step.before else { return Ok(()) };
        let successor = self.successors.remove(address);
        let spares = self.plan.spares.get(address).into_iter().flatten();
        for spare in spares.filter(|it| successor.as_ref().is_none_or(|new| new.id != it.id)) {
            if !self.is_in_use(spare) {
                self.attempt(address, spare.delete(route53)).await?;
            }
        }
        let (outcome, now) = match (step.action, &step.after, successor) {
            (Some(Action::Update), Some(new), _) => {
                (self.attempt(address, new.update(route53, old)).await?, Some(new.clone()))
            }
            (Some(Action::Delete), ..) if self.is_in_use(old) => {
                if self.changes.contains_key(address) {
                    let why = format!("{address} stays, since a record set still refers to it");
                    self.fail([address].into_iter(), &Failure::permanent(Reason::Conflict, why));
                }
                return Ok(());
            }
            (Some(Action::Delete), ..) => (self.attempt(address, old.delete(route53)).await?, None),
            (_, _, Some(new)) if self.is_in_use(&new) => {
                (self.attempt(address, old.delete(route53)).await?, Some(new))
            }
            // Its record set could not be changed, and nothing else would ever delete it.
            (_, _, Some(unused)) => return self.view.cx.fenced(unused.delete(route53)).await,
            _ => return Ok(()),
        };
        if outcome.is_some() {
            self.checks.insert(address, now);
            self.complete(address);
        }
        Ok(())
    }

    fn is_in_use(&self, check: &Check) -> bool {
        let mut sets =
            self.plan.sets.iter().filter_map(|(address, step)| {
                self.sets.get(address).unwrap_or(&step.before).as_ref()
            });
        sets.any(|it| it.set.health_check_id.as_ref() == Some(&check.id))
    }

    async fn change_sets(&mut self, route53: &Route53) -> Result<(), RunError> {
        let Some(zone_id) = self.zone_id() else {
            // The zone could not be made, which is then why its other resources fail too.
            let failure = self.failures.values().next().cloned();
            self.failures
                .extend(self.changes.values().filter_map(|it| Some((&it.owner, failure.clone()?))));
            return Ok(());
        };
        let changes =
            Vec::from_iter(self.changes.values().filter_map(|it| self.set_change(it, &zone_id)));
        let batcher = Batcher::new(&changes, &zone_id);
        let mut waiting = batcher.batches();
        waiting.reverse();
        while let Some(mut batch) = waiting.pop() {
            // A resource that shares a unit with a failed one cannot go without it.
            for unit in std::mem::take(&mut batch) {
                match unit.iter().find_map(|it| self.failures.get(it.owner)).cloned() {
                    Some(failure) => self.fail(unit.iter().map(|it| it.address), &failure),
                    None => batch.push(unit),
                }
            }
            let writes = batcher.writes(&batch);
            if writes.is_empty() {
                continue;
            }
            match self.send(route53, &zone_id, &writes).await {
                Ok(change) => {
                    self.last_change = change;
                    for SetChange { address, new, .. } in batch.concat() {
                        let address = self.changes[address].address();
                        self.sets.insert(address, new.clone().map(LiveSet::from));
                        self.complete(address);
                    }
                }
                Err(error) => match (error.permanent()?, batch.len()) {
                    (failure, 1) => self.fail(batch[0].iter().map(|it| it.address), &failure),
                    (_, units) => waiting.extend([batch.split_off(units / 2), batch]),
                },
            }
        }
        Ok(())
    }

    /// An interrupted run waits a little for the answer, which has the id that the next run needs
    /// in order to wait for `INSYNC`.
    async fn send(
        &self,
        route53: &Route53,
        zone_id: &str,
        writes: &[Write<'_>],
    ) -> Result<Option<ChangeInfo>, RunError> {
        let cx = self.view.cx;
        cx.fenced(route53.reserve_changes(writes.len()).map(Ok)).await?;
        let too_late = cx.request.interrupt.cancelled().then(|()| tokio::time::sleep(LAST_ANSWER));
        tokio::select! {
            answer = Box::pin(sets::change(route53, zone_id, writes)) => Ok(answer?),
            () = too_late => Err(RunError::Interrupted),
        }
    }

    /// Fills in the ids that the plan did not know.
    fn set_change(&self, planned: &'a PlannedChange, zone_id: &str) -> Option<SetChange<'a>> {
        let address = Some(planned.address()).filter(|it| is_record(it))?;
        let step = self.plan.sets.get(address);
        let old = step.map_or_else(|| self.plan.listed.sets.get(address), |it| it.before.as_ref());
        let mut new = step.and_then(|it| it.after.as_ref()).map(|it| it.set.clone());
        if let Some(new) = &mut new
            && let Identity::Record(declared) = &self.plan.configuration.objects()[address].identity
        {
            let check_id = |it: &Address| {
                let made = self.successors.get(it).or_else(|| self.checks.get(it)?.as_ref());
                Some(made.or_else(|| self.plan.checks.get(it)?.before.as_ref())?.id.clone())
            };
            let known = declared.in_zone(zone_id, check_id);
            (new.alias_target, new.health_check_id) = (known.alias_target, known.health_check_id);
        }
        let name = new.as_ref().or(old.map(|it| &it.set))?.name.parse().ok()?;
        Some(SetChange { address, owner: &planned.owner, name, old, new })
    }

    fn zone_id(&self) -> Option<String> {
        self.plan.zone_id.clone().or_else(|| Some(self.zone.values().flatten().next()?.id.clone()))
    }

    /// Makes one change, if it is permitted and its resource has not failed. Gives `None` if it is not made.
    async fn attempt<T>(
        &mut self,
        address: &Address,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Option<T>, RunError> {
        if self.changes.get(address).is_none_or(|it| self.failures.contains_key(&it.owner)) {
            return Ok(None);
        }
        let error = match self.view.cx.fenced(call).await {
            Ok(answer) => return Ok(Some(answer)),
            Err(error) => error,
        };
        self.fail([address].into_iter(), &error.permanent()?);
        Ok(None)
    }

    fn fail<'b>(&mut self, addresses: impl Iterator<Item = &'b Address>, failure: &Failure) {
        for planned in addresses.map(|it| self.changes[it]) {
            self.failures.entry(&planned.owner).or_insert_with(|| {
                (self.view.cx.request.log)(&format!(
                    "error: {}",
                    self.view.cx.redactor.redact(&failure.message)
                ));
                failure.clone()
            });
        }
    }

    fn complete(&mut self, address: &'a Address) {
        let (request, Change { action, .. }) =
            (self.view.cx.request, &self.changes[address].change);
        self.done.insert(address);
        (request.log)(&format!("{address}: {action} complete"));
        (request.observe)(RunProgress::Applying {
            done: self.done.len(),
            total: self.changes.len(),
        });
    }

    /// Has each object of the plan as it is now, unless the state was not to get it.
    fn state(&self, imported: &BTreeSet<&Address>) -> Result<State, Error> {
        let (plan, state, zone_id) =
            (self.plan, self.view.state, self.zone_id().unwrap_or_default());
        let zones = now(&plan.zone, &self.zone)
            .map(|(address, it)| (address, ZONE_SCHEMA, it.map(|it| json!(it))));
        let checks = now(&plan.checks, &self.checks)
            .map(|(address, it)| (address, CHECK_SCHEMA, it.map(|it| json!(it))));
        let sets = now(&plan.sets, &self.sets).map(|(address, it)| {
            (address, RECORD_SCHEMA, it.map(|it| attributes::of_record(&it.set, &zone_id)))
        });

        let is_written = |address: &Address, exists: bool| {
            // An object that has vanished stays for as long as it is declared, so that it counts as drift.
            let is_wanted = plan.configuration.objects().contains_key(address);
            let is_known = state.contains(address) || imported.contains(address);
            self.done.contains(address)
                || self.zone.contains_key(address)
                || (is_known && (exists || !is_wanted))
        };
        let objects = zones
            .chain(checks)
            .chain(sets)
            .filter(|(address, _, it)| is_written(address, it.is_some()));
        let objects = objects.map(|(address, schema_version, attributes)| {
            let declared = plan.configuration.objects().get(address);
            let dependencies = match declared {
                Some(object) => Vec::from_iter(BTreeSet::from_iter(object.dependencies().cloned())),
                None => state.dependencies(address).to_vec(),
            };
            (
                address.clone(),
                attributes.map(|attributes| StoredObject {
                    schema_version,
                    attributes,
                    dependencies,
                }),
            )
        });
        let zone =
            now(&plan.zone, &self.zone).find(|(address, it)| is_written(address, it.is_some()));
        state.with(
            PROVIDER_SOURCE,
            objects,
            zone.map(|(_, zone)| zone.map(outputs).unwrap_or_default()),
        )
    }
}

fn now<'a, T>(
    steps: &'a BTreeMap<Address, Step<T>>,
    changed: &'a BTreeMap<&Address, Option<T>>,
) -> impl Iterator<Item = (&'a Address, Option<&'a T>)> {
    steps
        .iter()
        .map(|(address, step)| (address, changed.get(address).unwrap_or(&step.before).as_ref()))
}

fn outputs(zone: &HostedZone) -> BTreeMap<String, Value> {
    let outputs = [
        ("name_servers", json!({"value": zone.name_servers, "type": ["list", "string"]})),
        ("zone_id", json!({"value": zone.id, "type": "string"})),
    ];
    outputs.into_iter().map(|(name, output)| (name.to_owned(), output)).collect()
}
