//! Leaving some objects out of a run, so that one resource's trouble stops no other.

use std::collections::BTreeSet;

use tfleet_bucket::Tracked;
use tfleet_render::Configuration;
use tfleet_schemas::{Address, Reason, Status, Verdict};

use crate::aws::Access;
use crate::run::{Run, scope, screen};

impl Run<'_> {
    /// Freezes what the account's rules refuse, and what waits for something else.
    pub(in crate::run) fn screen(&mut self, configuration: &Configuration) {
        let manifest = &self.custody.manifest;
        let pending: BTreeSet<_> =
            scope::changed(manifest).map(|address| &manifest.objects[address].resource).collect();
        // An attachment is in two accounts, and either may have disabled it.
        let guest =
            self.sides(manifest.findings.network.as_ref()).map_or(self.access, |sides| sides.guest);
        let zone = screen::zone_of(&manifest.resources);
        let (mut untouchable, mut may_only_leave) = (BTreeSet::new(), BTreeSet::new());
        let mut setbacks = Vec::new();
        for (key, entry) in &manifest.resources {
            let refusal =
                |side: &Access| screen::refusal(key, entry.resource.as_ref(), &side.account, zone);
            let Some(verdict) = refusal(self.access).or_else(|| refusal(guest)) else { continue };
            match verdict.reason {
                Reason::SsoOnly => may_only_leave.insert(key),
                _ => untouchable.insert(key),
            };
            // A rule is no news about a resource that nobody is trying to change.
            let is_asked = self.assignment.asked.iter().any(|event| event.contains(key));
            if is_asked || pending.contains(key) || verdict.status != Status::Blocked {
                setbacks.push((key, verdict));
            }
        }
        setbacks.into_iter().for_each(|(key, verdict)| self.record.set_back(key, verdict));
        for (address, Tracked { resource, .. }) in &manifest.objects {
            let is_staying = configuration.objects().contains_key(address);
            if untouchable.contains(resource) || (is_staying && may_only_leave.contains(resource)) {
                self.frozen.insert(address.clone());
            }
        }

        let waiting = configuration.objects().iter();
        let waiting = waiting.filter_map(|(address, it)| {
            Some((address.clone(), screen::waiting_for(it.awaits.as_ref()?)))
        });
        self.freeze(configuration, waiting.collect());
    }

    /// Freezes objects, each for its reason, with whatever cannot be planned without them.
    pub(super) fn freeze(
        &mut self,
        configuration: &Configuration,
        objects: Vec<(Address, Verdict)>,
    ) {
        let manifest = &self.custody.manifest;
        for (address, verdict) in objects {
            manifest
                .objects
                .get(&address)
                .into_iter()
                .for_each(|it| self.record.set_back(&it.resource, verdict.clone()));
            self.frozen.insert(address);
        }
        if self.frozen.is_empty() {
            return;
        }
        for (address, needed) in
            screen::dependants(configuration, self.custody.state(), &self.frozen)
        {
            let is_pending =
                manifest.objects.get(address).is_some_and(|tracked| tracked.applied.is_none());
            if is_pending {
                let message = format!(
                    "it needs {}, which cannot be applied",
                    configuration.objects()[needed].owner
                );
                let verdict = Verdict::new(Status::Waiting, Reason::MissingDependency, message);
                self.record.set_back(&configuration.objects()[address].owner, verdict);
            }
            self.frozen.insert(address.clone());
        }
    }
}
