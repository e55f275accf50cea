//! Gives each of terraform's changes its owner and its cause.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Action, Address, Change, Coverage};

use crate::families::{Family, StackView};
use crate::guard::{Cause, ConflictKey, PlannedChange};

pub(super) struct Causes<'a> {
    /// The objects whose configuration had changed before the plan was made.
    pub(super) pending: &'a BTreeSet<Address>,
    pub(super) expired: &'a BTreeSet<Address>,
    pub(super) repaired: &'a Coverage,
}

impl Causes<'_> {
    pub(super) fn explain(
        &self,
        family: &dyn Family,
        view: StackView<'_>,
        changes: &[Change],
    ) -> Vec<PlannedChange> {
        let mut causes: BTreeMap<_, _> =
            changes.iter().map(|it| (&it.address, self.cause(family, view, it))).collect();
        let made_anew =
            changes.iter().filter(|it| matches!(it.action, Action::Create | Action::Replace));
        let made_anew: BTreeSet<_> = made_anew.map(|change| &change.address).collect();

        // An object that reads the new id of another changes for the same reason as that one.
        loop {
            let drifted = causes.iter().filter(|(_, cause)| **cause == Cause::Drift);
            let following = drifted.filter_map(|(address, _)| {
                let inputs = view.configuration.objects().get(address)?.inputs();
                let mut inputs = inputs.filter(|it| made_anew.contains(it)).map(|it| causes[it]);
                Some((*address, inputs.find(|cause| *cause != Cause::Drift)?))
            });
            let following: Vec<_> = following.collect();
            if following.is_empty() {
                break;
            }
            causes.extend(following);
        }

        let explain = |change: &Change| {
            let address = &change.address;
            let owner = view.manifest.objects.get(address).map(|tracked| tracked.resource.clone());
            let mut planned = PlannedChange::new(change.clone(), owner, causes[address]);
            planned.is_primary =
                planned.owner.as_ref().is_some_and(|it| family.is_primary(it, address));
            if let Some(object) = view.configuration.objects().get(address) {
                let is_absent = |it: &&Address| !view.state.contains(it) || made_anew.contains(it);
                let needed = object.inputs().chain(object.dependencies().filter(is_absent));
                planned.waits_for.extend(needed.cloned().map(ConflictKey::Object));
                planned.inputs = Some(object.digest());
                planned.declared = Some(object.declared().into());
            }
            // Others can read from an object that is left with its drift, as long as it exists.
            if planned.cause == Cause::Drift && change.action == Action::Update {
                planned.blocks.clear();
            }
            planned
        };
        changes.iter().map(explain).collect()
    }

    fn cause(
        &self,
        family: &dyn Family,
        view: StackView<'_>,
        Change { address, action }: &Change,
    ) -> Cause {
        let Some(tracked) = view.manifest.objects.get(address) else { return Cause::Undeclared };
        if *action == Action::Delete && self.expired.contains(address) {
            Cause::Expiry
        } else if *action == Action::Create && may_exist_unseen(family, view, address) {
            Cause::MissingFromState
        } else if self.pending.contains(address) {
            match view.manifest.repairs.contains_key(address)
                && !view.cx.request.is_sent(&tracked.resource)
            {
                true => Cause::Repair,
                false => Cause::Event,
            }
        } else if self.repaired.includes(Some(&tracked.resource)) {
            Cause::Repair
        } else {
            Cause::Drift
        }
    }
}

/// Whether someone has taken an object that tfleet made out of the state, and AWS cannot be asked for it.
pub(super) fn may_exist_unseen(
    family: &dyn Family,
    view: StackView<'_>,
    address: &Address,
) -> bool {
    let StackView { manifest, state, configuration, .. } = view;
    let was_made =
        manifest.objects.get(address).is_some_and(|it| it.ours && it.pending_credential.is_none());
    manifest.suspect
        && was_made
        && !state.contains(address)
        && configuration.objects().get(address).is_some_and(|it| !family.can_find(it))
}
