//! Taking up new versions in the order that their dependencies ask for.
//!
//! A version that cannot have what it needs yet is not taken up, and the one before it stays in
//! force. So does a resource that is to be deleted while others still need it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::Value;
use tfleet_render::{Configuration, Identity};
use tfleet_schemas::{Desired, Entry, Reason, Resource, ResourceKey, ResourceRef, Template};

use super::gather::Values;
use crate::Failure;
use crate::halt::Halt;
use crate::run::readiness::{Unmet, dependants};
use crate::run::{Run, is_same_version};

const DEPENDANTS_NAMED: usize = 10;

impl Run<'_> {
    /// Gives the desired state with each template filled in, and without what has to wait.
    pub(in crate::run) async fn take_up(&mut self, mut desired: Desired) -> Result<Desired, Halt> {
        let (started, earlier) = (Instant::now(), &self.custody.manifest.resources);
        let asked: BTreeSet<_> = self.assignment.asked.iter().flatten().collect();
        let is_new = |key, entry| {
            asked.contains(key) || !earlier.get(key).is_some_and(|it| is_same_version(it, entry))
        };
        let thorough = self.assignment.nudged || self.assignment.checks.mode().is_some();

        let (mut unmet, mut filled) = (self.blocked_deletions(&desired).await?, BTreeMap::new());
        let needy = desired.iter().filter(|(key, entry)| {
            entry.resource.is_some()
                && !entry.version.controls.needs.is_empty()
                && (thorough || is_new(*key, entry))
        });
        let needy: Vec<_> = needy.collect();
        let needs: Vec<_> = needy.iter().map(|(_, entry)| &entry.version.controls.needs).collect();
        let neighbours = self.look_around(&needs).await?;
        for ((key, entry), needs) in needy.into_iter().zip(needs) {
            let outcome =
                self.gather(needs, &neighbours, true).await.and_then(|it| match &entry.resource {
                    Some(Resource::Template(template)) => {
                        fill(template, &it.variables).map(Some).map_err(Unmet::Failed)
                    }
                    _ => Ok(None),
                });
            match outcome {
                Ok(resource) => filled.extend(resource.map(|it| (key.clone(), it))),
                // What is in force and unasked for waits for nothing: it keeps its last values.
                Err(Unmet::Underway(_) | Unmet::Waiting(..)) if !is_new(key, entry) => {}
                Err(why) => drop(unmet.insert(key.clone(), why)),
            }
        }

        for key in unmet.keys() {
            desired.remove(key);
            desired.extend(earlier.get(key).map(|entry| (key.clone(), entry.clone())));
        }
        for (key, Entry { version, resource }) in &mut desired {
            let Some(Resource::Template(template)) =
                resource.take_if(|it| matches!(it, Resource::Template(_)))
            else {
                continue;
            };
            *resource = match filled.remove(key) {
                Some((whole, is_secret)) => {
                    let varying = template.varying(&whole).filter(|_| is_secret);
                    self.secret_sets
                        .extend(varying.map(|it| (it.name.clone(), it.record_type.to_string())));
                    Some(whole)
                }
                None => earlier.get(key).and_then(|entry| entry.resource.clone()),
            };
            self.templates.insert(version.content.clone(), Resource::Template(template));
        }
        if !(unmet.is_empty() && neighbours.is_empty()) {
            self.record.time("needs", started);
        }
        unmet.into_iter().for_each(|(key, why)| self.record.hold_back(&key, &why));
        Ok(desired)
    }

    /// The resources that are to be deleted, and that others still need.
    pub(in crate::run) async fn blocked_deletions(
        &self,
        desired: &Desired,
    ) -> Result<BTreeMap<ResourceKey, Unmet>, Halt> {
        let (own, manifest, site) =
            (self.assignment.stack, &self.custody.manifest, &self.runner.site);
        let is_live = |desired: &Desired, key: &ResourceKey| {
            desired.get(key).is_some_and(|it| it.resource.is_some())
        };
        // A module whose deletion was declined has a tombstone, and is there all the same.
        let is_there = |key| is_live(&manifest.resources, key) || manifest.releases.is_some();
        let leaving = desired
            .iter()
            .filter(|(key, it)| it.resource.is_none() && !it.version.forget && is_there(*key));
        let leaving: Vec<_> = leaving.map(|(key, _)| key).collect();
        if leaving.is_empty() {
            return Ok(BTreeMap::new());
        }
        let ledger = self.assignment.tenure.ledger();
        loop {
            let stacks = match ledger {
                Some(ledger) => ledger.dependants(&leaving).await?.into_iter().collect(),
                None => site.stacks(None).await?,
            };
            let others =
                stacks.into_iter().filter(|it| it != own && site.account(&it.account).is_ok());
            let others = site.manifests(others.collect()).await?;

            let (mut blocked, mut blockers) = (BTreeMap::new(), Vec::new());
            for &key in &leaving {
                let needed = ResourceRef { key: key.clone(), account: own.account.clone() };
                // Within one plan, terraform orders the deletions.
                let staying =
                    dependants(&needed, &own.account, manifest).into_iter().filter(|it| {
                        is_live(desired, it)
                            && desired[*it]
                                .version
                                .controls
                                .needs
                                .resources(&own.account)
                                .contains(&needed)
                    });
                let found =
                    others.iter().flat_map(|(stack, it)| dependants(&needed, &stack.account, it));
                let found: Vec<_> = staying.chain(found).collect();
                if !found.is_empty() {
                    let names: Vec<_> =
                        found.iter().take(DEPENDANTS_NAMED).map(|it| it.as_str()).collect();
                    let why =
                        format!("it is deleted after what depends on it: {}", names.join(", "));
                    blocked.insert(key.clone(), Unmet::Waiting(Reason::HasDependants, why));
                    blockers.extend(found);
                }
            }
            // One that went before this stack began to follow it would have told nobody.
            match ledger {
                Some(ledger) if ledger.follow(own, &blockers).await? => {}
                _ => return Ok(blocked),
            }
        }
    }

    /// Keeps from view the values of the record sets that have, or once had, a secret in them.
    pub(in crate::run) fn conceal(&mut self, configuration: &Configuration) {
        let (manifest, state) = self.custody.books();
        if self.secret_sets.is_empty() && manifest.concealed.is_empty() {
            return;
        }
        let redactor = &self.record.redactor;
        for (address, object) in configuration.objects() {
            let Identity::Record(declared) = &object.identity else { continue };
            if self.secret_sets.contains(&(declared.name.clone(), declared.set.r#type.clone())) {
                manifest.concealed.insert(address.clone());
            }
            if manifest.concealed.contains(address) {
                redactor.learn(&declared.set.provider_values().into());
            }
        }
        manifest.concealed.retain(|address| manifest.objects.contains_key(address));
        let held =
            manifest.concealed.iter().filter_map(|it| state.attribute::<Value>(it, "records"));
        held.for_each(|values| redactor.learn(&values));
    }
}

/// Also tells whether a secret went into it.
pub(in crate::run) fn fill(
    template: &Template,
    values: &Values,
) -> Result<(Resource, bool), Failure> {
    let bad = |why: String| Failure::permanent(Reason::BadValue, why);
    let secrets: Vec<_> =
        values.iter().filter(|(_, (_, is_secret))| *is_secret).map(|it| it.0).collect();
    if let Some(name) = secrets.iter().find(|name| !template.can_conceal(name)) {
        return Err(bad(format!(
            "the variable {name} is secret, and of this kind's values only a record's can be"
        )));
    }
    let values = values.iter().map(|(name, (value, _))| (name.clone(), value.clone())).collect();
    let resource = template.fill(&values).map_err(|problems| {
        // A message may quote the value, and in a spelling of its own.
        let say = |it: &tfleet_schemas::Problem| match secrets.is_empty() {
            true => it.to_string(),
            false => format!("{} is not valid", it.path),
        };
        bad(format!(
            "with its variables' values: {}",
            Vec::from_iter(problems.iter().map(say)).join("; ")
        ))
    })?;
    Ok((resource, !secrets.is_empty()))
}
