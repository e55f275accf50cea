//! From the stack as it was found to a manifest that holds the new desired state.

use std::borrow::Cow;
use std::collections::BTreeSet;

use tfleet_bucket::Owner;
use tfleet_render::Configuration;
use tfleet_schemas::{Desired, Digest, Entry, Kind, Lookups, Reason, ResourceKey, Status, Verdict};
use tfleet_terraform::State;

use crate::Failure;
use crate::halt::Halt;
use crate::run::{Assignment, Run, book, expiries, is_same_version, merge};

impl<'a> Run<'a> {
    pub(in crate::run) async fn merge(&mut self) -> Result<Desired, Halt> {
        let desired = self.merge_versions()?;
        let mut merged =
            merge::Merged { desired: self.take_up(desired).await?, ..Default::default() };
        let saved = &self.custody.manifest.resources;
        for (key, why) in merged.drop_clashes(saved) {
            self.record.set_back(&key, Verdict::new(Status::Failed, Reason::Conflict, why));
        }
        let content = |desired: &Desired, key| {
            desired.get(key).and_then(|entry| entry.version.content.clone())
        };
        let is_known = |key| {
            content(saved, key) == content(&merged.desired, key)
                && !self.record.held_back.contains_key(key)
        };
        self.repeats =
            self.assignment.asked.iter().filter(|event| event.iter().all(is_known)).collect();
        Ok(merged.desired)
    }

    /// The newest version of each resource, as it was sent.
    pub(in crate::run) fn merge_versions(&mut self) -> Result<Desired, Failure> {
        let new = &self.without_cancelled();
        let manifest = &self.custody.manifest;
        let content = |key| manifest.resources.get(key).and_then(|it| it.version.content.clone());
        self.templates
            .extend(manifest.templates.iter().map(|(key, it)| (content(key), it.clone())));
        let merged = match self.assignment.tenure.is_fleet() {
            true => merge::from_ledger(&manifest.declared(), new),
            false => merge::from_files(&manifest.declared(), new, self.assignment.consent.prune)?,
        };
        self.record.outdated = merged.outdated;
        let is_unknown = |key: &&ResourceKey| {
            merged.desired.get(key).is_some_and(|it| it.version.content.is_none())
                && !manifest.resources.contains_key(key)
        };
        let sent = self.assignment.asked.iter().flatten();
        self.record.never_managed = sent.filter(is_unknown).cloned().collect();
        Ok(merged.desired)
    }

    pub(in crate::run) fn take_ownership(&mut self) {
        if self.assignment.tenure.is_fleet() {
            self.custody.manifest.owner = Owner::Fleet;
        }
    }

    /// The new desired state. A cancelled version that no run has taken up is left out, so that
    /// the one before it stays in force. One that a run has taken up is withheld by the guard.
    fn without_cancelled(&mut self) -> Cow<'a, Desired> {
        let Assignment { desired, consent, asked, checks, .. } = self.assignment;
        let manifest = &mut self.custody.manifest;
        let sent: BTreeSet<_> = asked.iter().flatten().collect();
        book::pardon(manifest, |key| sent.contains(key));
        if checks.insist() {
            manifest.repairs.clear();
        }

        let stamp = |desired: &Desired, key| desired.get(key).map(|entry| entry.version.stamp);
        let cancelled = consent.cancelled.iter().filter(|key| !sent.contains(key));
        let (begun, unbegun): (Vec<_>, Vec<_>) =
            cancelled.partition(|key| stamp(&manifest.resources, *key) == stamp(desired, *key));
        book::cancel(manifest, begun);
        let mut new = Cow::Borrowed(*desired);
        for key in unbegun {
            new.to_mut().remove(key);
        }
        new
    }

    /// Tells whether the last run's account of the stack can be trusted in place of a whole check.
    pub(in crate::run) fn examine(&mut self) -> bool {
        let account = &self.access.account;
        let target = Some(Digest::of(&(&account.id, &account.region)));
        let (manifest, state) = self.custody.books();

        if book::changed_elsewhere(manifest, state) {
            tracing::warn!("the state was changed outside tfleet");
            manifest.suspect = true;
        }
        let trusted = self.assignment.remembered == Some(&state.version_digest())
            && !(manifest.applying || manifest.suspect || self.assignment.dry_run)
            && manifest.target == target
            && state.addresses().all(|address| manifest.objects.contains_key(address));
        if manifest.target != target || manifest.suspect {
            manifest.objects.values_mut().for_each(|tracked| tracked.applied = None);
        }
        manifest.target = target;
        // After a crash, a repair has to look at everything, as any run would.
        let Assignment { checks, dry_run, .. } = self.assignment;
        let is_check = checks.mode().is_some();
        self.confined = is_check && !checks.are_whole() && (*dry_run || !self.resuming);
        self.leaves_doubt = self.confined && !trusted;
        trusted && !is_check
    }

    /// Puts the desired state in the manifest, and gives what was there.
    pub(in crate::run) fn declare(
        &mut self,
        desired: Desired,
        findings: Lookups,
        configuration: &Configuration,
    ) -> Desired {
        self.take_ownership();
        let (manifest, state) = self.custody.books();
        let template = |(key, entry): (&ResourceKey, &Entry)| {
            Some((
                key.clone(),
                self.templates
                    .get(&entry.version.content)
                    .filter(|_| entry.resource.is_some())?
                    .clone(),
            ))
        };
        manifest.templates = desired.iter().filter_map(template).collect();
        let is_new = |(key, entry): &(&ResourceKey, &Entry)| {
            !manifest.resources.get(key).is_some_and(|it| is_same_version(it, entry))
        };
        self.record.news.extend(desired.iter().filter(is_new).map(|(key, _)| key.clone()));
        let next = expiries(&desired)
            .into_iter()
            .map(|expiry| expiry.at)
            .find(|at| self.record.began < *at);
        manifest.wake_at =
            manifest.wake_at.filter(|overdue| *overdue <= self.record.began).or(next);
        manifest.findings = findings;
        book::declare(manifest, desired, configuration, state)
    }

    /// Moves the timer past what has expired, unless some of that is still there for another try.
    pub(in crate::run) fn set_timer(&mut self) {
        let (record, (manifest, state)) = (&*self.record, self.custody.books());
        let (past, future): (Vec<_>, Vec<_>) =
            expiries(&manifest.resources).into_iter().partition(|it| it.at <= record.began);
        let is_enabled = |address| {
            manifest
                .objects
                .get(address)
                .is_some_and(|it| !self.access.account.disabled_kinds.contains(&it.resource.kind()))
        };
        let access_remains =
            record.expired.iter().any(|address| state.contains(address) && is_enabled(address));
        let key_remains = past
            .iter()
            .any(|it| it.resource.kind() == Kind::IamRetiredKey && record.has_failed(&it.resource));
        manifest.wake_at = if access_remains || key_remains {
            Some(record.began)
        } else {
            future.first().map(|it| it.at)
        };
    }

    /// Drops from the state the objects of resources that are to be left in AWS.
    pub(in crate::run) async fn forget(&mut self) -> Result<(), Halt> {
        let (manifest, state) = self.custody.books();
        let is_forgotten =
            |key| manifest.resources.get(key).is_some_and(|entry| entry.version.forget);
        let objects = manifest
            .objects
            .iter()
            .filter(|(address, it)| is_forgotten(&it.resource) && !self.frozen.contains(address));
        let (addresses, owners): (BTreeSet<_>, BTreeSet<_>) =
            objects.map(|(address, it)| (address.clone(), it.resource.clone())).unzip();
        if addresses.is_empty() {
            return Ok(());
        }
        let remaining = state.without(&addresses)?;
        self.amend(remaining).await?;
        self.custody.manifest.objects.retain(|address, _| !addresses.contains(address));
        self.record.forgotten = owners;
        Ok(())
    }

    /// Takes back from the manifest what was not let through, unless a fleet keeps it pending.
    /// A file that `tfleet run` did not apply must not take effect with the next, unrelated one.
    pub(in crate::run) fn retract(
        &mut self,
        earlier: Desired,
    ) -> Result<Option<Configuration>, Halt> {
        let (record, manifest) = (&*self.record, &self.custody.manifest);
        let refused: Vec<_> = match &record.holds {
            _ if self.assignment.tenure.is_fleet() => return Ok(None),
            Some(_) => {
                let refused = record
                    .setbacks
                    .iter()
                    .filter(|(_, verdict)| verdict.status.is_final())
                    .map(|(key, _)| key);
                let untouched =
                    refused.filter(|key| !record.planned.contains_key(&Some((*key).clone())));
                let held = record.changes().filter(|(.., held)| held.is_some());
                held.filter_map(|(owner, ..)| owner.as_ref()).chain(untouched).collect()
            }
            None => manifest.resources.keys().collect(),
        };
        let (mut desired, findings) = (manifest.resources.clone(), manifest.findings.clone());
        for key in refused {
            desired.remove(key);
            desired.extend(earlier.get(key).map(|entry| (key.clone(), entry.clone())));
        }
        let configuration = self.render(&desired, &findings)?;
        self.declare(desired, findings, &configuration);
        Ok(Some(configuration))
    }

    /// Saves a state that tfleet itself has edited.
    pub(in crate::run) async fn amend(&mut self, state: State) -> Result<(), Halt> {
        self.begin_writing().await?;
        self.custody.save(state).await?;
        self.custody.flush().await
    }
}
