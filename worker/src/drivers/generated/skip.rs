//! Leaving some objects out of a run, so that one resource's trouble stops no other.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, Reason, ResourceKey, Status, Verdict};

use crate::error::{ResourceErrors, waiting_for};
use crate::families::{Family, Refusal, StackView, disabled_kind};
use crate::request::Operation;
use crate::store::manifest;

/// Objects that the run leaves as they are, and what their resources are told.
#[derive(Debug, Clone, Default)]
pub(super) struct Skipped {
    pub(super) addresses: BTreeSet<Address>,
    pub(super) errors: ResourceErrors,
}

impl Skipped {
    /// What the account's rules refuse, and what waits for something else. `undeletable` are the
    /// deleted resources that others still need.
    pub(super) fn by_account_rules(
        family: &dyn Family,
        view: StackView<'_>,
        undeletable: &BTreeSet<ResourceKey>,
    ) -> Self {
        let StackView { cx, manifest, configuration, .. } = view;
        let pending: BTreeSet<_> = manifest::pending(manifest).map(|(_, owner)| owner).collect();
        let (mut skipped, mut refused) = (Self::default(), BTreeMap::new());
        for (key, entry) in &manifest.resources {
            let refusal = disabled_kind(key, cx.account()).map(Refusal::from);
            let refusal = refusal.or_else(|| family.refusal(view, key, entry.resource.as_ref()));
            let Some(Refusal { verdict, allows_deletion }) = refusal else { continue };
            refused.insert(key, allows_deletion);
            // A rule is worth reporting only about a resource that somebody wants changed or compared.
            let is_report = matches!(&cx.request.operation, Operation::Report(it) if it.includes(Some(key)) && entry.resource.is_some());
            if is_report
                || cx.request.is_sent(key)
                || pending.contains(key)
                || verdict.status != Status::Blocked
            {
                skipped.errors.add(key, verdict);
            }
        }
        for (address, tracked) in &manifest.objects {
            let is_declared = configuration.objects().contains_key(address);
            let is_refused =
                refused.get(&tracked.resource).is_some_and(|allows| is_declared || !allows);
            if is_refused || (!is_declared && undeletable.contains(&tracked.resource)) {
                skipped.addresses.insert(address.clone());
            }
        }
        let waiting = configuration.objects().iter();
        let waiting = waiting
            .filter_map(|(address, it)| Some((address.clone(), waiting_for(it.awaits.as_ref()?))));
        skipped.add(view, waiting);
        skipped
    }

    pub(super) fn contains(&self, address: &Address) -> bool {
        self.addresses.contains(address)
    }

    /// Skips objects, each for its reason, with whatever cannot be planned without them.
    pub(super) fn add(
        &mut self,
        view: StackView<'_>,
        objects: impl IntoIterator<Item = (Address, Verdict)>,
    ) {
        let StackView { manifest, state, configuration, .. } = view;
        for (address, verdict) in objects {
            if let Some(tracked) = manifest.objects.get(&address) {
                self.errors.add(&tracked.resource, verdict);
            }
            self.addresses.insert(address);
        }
        while !self.addresses.is_empty() {
            let free =
                configuration.objects().iter().filter(|(address, _)| !self.contains(address));
            let stuck = free.filter_map(|(address, object)| {
                // An object that only has to exist first is no obstacle if it does exist.
                let absent = object.dependencies().filter(|needed| !state.contains(needed));
                Some((address, object, object.inputs().chain(absent).find(|it| self.contains(it))?))
            });
            let stuck: Vec<_> = stuck.collect();
            if stuck.is_empty() {
                return;
            }
            for (address, object, needed) in stuck {
                if manifest.objects.get(address).is_some_and(|tracked| tracked.applied.is_none()) {
                    let needed = &configuration.objects()[needed].owner;
                    let message = format!("it needs {needed}, which cannot be applied");
                    self.errors.add(
                        &object.owner,
                        Verdict::new(Status::Waiting, Reason::MissingDependency, message),
                    );
                }
                self.addresses.insert(address.clone());
            }
        }
    }
}
