//! The grants, keys and passwords that were added by hand to something managed.

use std::collections::BTreeSet;

use tfleet_render::EntityKind::{Group, User};
use tfleet_schemas::{Address, Coverage, Kind, ResourceKey, UndeclaredGrants};

use super::attached::{Attached, AttachedKind};
use super::check::Holdings;
use super::declared::Declared;
use super::writes::{IamWrite, PlannedWrites};
use crate::families::family::{DirectChange, StackView, Undeclared};
use crate::guard::Cause;

/// What is undeclared, and is to be deleted.
#[derive(Default)]
pub(super) struct Unwanted(Vec<(ResourceKey, Attached)>);

/// Sorts what the resources have, by what each says is to be done with the undeclared.
pub(super) fn sort(view: StackView<'_>, holdings: Holdings) -> (Undeclared, Unwanted) {
    let (mut undeclared, mut unwanted) = (Undeclared::default(), Unwanted::default());
    if holdings.is_empty() {
        return (undeclared, unwanted);
    }
    let (known, users) = (known(view), users(view, &holdings));
    let incomplete = incomplete(view);
    for (owner, has) in holdings {
        let resource = view.manifest.resources.get(&owner).and_then(|it| it.resource.as_ref());
        let choice = resource.and_then(Declared::of).map(|it| it.undeclared).unwrap_or_default();
        let drift = undeclared.drift.entry(owner.clone()).or_default();
        // A membership is reported once, and under its user if that is looked at too.
        let is_others = |it: &Attached| {
            (it.to.kind, it.kind) == (Group, AttachedKind::Membership)
                && (users.contains(&it.id.to_ascii_lowercase())
                    || view
                        .manifest
                        .forgotten
                        .contains(&User.named(&it.id).membership_address(&it.to.name)))
        };
        for thing in has.into_iter().filter(|it| !(known.contains(&it.address()) || is_others(it)))
        {
            let description = thing.to_string();
            match choice {
                UndeclaredGrants::Keep => continue,
                UndeclaredGrants::Delete if !incomplete.contains(&owner) => {
                    unwanted.0.push((owner.clone(), thing))
                }
                _ => drift.push(thing.address()),
            }
            undeclared.descriptions.push(description);
        }
    }
    (undeclared, unwanted)
}

impl Unwanted {
    /// They are their resource's drift, so another resource's event deletes none of them.
    pub(super) fn plan(
        self,
        view: StackView<'_>,
        repaired: &Coverage,
        writes: &mut PlannedWrites,
    ) -> Vec<DirectChange> {
        let asked = view.asked_deletions();
        let deletion = |(owner, thing): (ResourceKey, Attached)| {
            let is_asked = repaired.includes(Some(&owner)) || asked.contains(&thing.address());
            let cause = if is_asked && !view.cx.request.is_partial {
                Cause::Undeclared
            } else {
                Cause::Drift
            };
            writes.plan(IamWrite::Remove(thing), Some(owner), cause)
        };
        self.0.into_iter().map(deletion).collect()
    }
}

/// What is declared, is in the state, or is a key that is being retired.
fn known(StackView { manifest, state, configuration, .. }: StackView<'_>) -> BTreeSet<Address> {
    let declared =
        configuration.objects().values().filter_map(|it| Attached::declared(&it.identity));
    let is_open = |it: &&Address| {
        it.resource_type() == "aws_iam_access_key"
            || manifest.objects.get(it).is_none_or(|it| it.applied.is_none())
    };
    let stored = state.addresses().filter(is_open).filter_map(|it| Attached::at(it, state));
    let retired = manifest
        .resources
        .iter()
        .filter(|(key, it)| key.kind() == Kind::IamRetiredKey && it.resource.is_some());
    let retired =
        retired.map(|(_, it)| AttachedKind::AccessKey.of(&User.named(""), &it.version.name));
    declared.chain(stored).chain(retired).map(|it| it.address()).collect()
}

/// The names, in lower case, of the users whose undeclared groups this run reports, and of those
/// whose newest version is waiting and may declare any group.
fn users(view: StackView<'_>, holdings: &Holdings) -> BTreeSet<String> {
    let entry = |key: &ResourceKey| view.manifest.resources.get(key);
    let reports = |key: &&ResourceKey| {
        let declared = entry(key).and_then(|it| Declared::of(it.resource.as_ref()?));
        declared.is_some_and(|it| it.undeclared != UndeclaredGrants::Keep)
    };
    let waiting = view.cx.request.desired.iter().filter(|(key, it)| {
        it.resource.is_some()
            && entry(key).is_none_or(|own| own.version.content != it.version.content)
    });
    let all = holdings.keys().filter(reports).chain(waiting.map(|(key, _)| key));
    all.filter(|it| it.kind() == Kind::IamUser).map(|it| it.name().to_owned()).collect()
}

/// The resources of which nothing can be taken for unwanted: a newer version is waiting, or the
/// state has lost a key, which then looks like one that was made by hand.
fn incomplete(StackView { cx, manifest, state, .. }: StackView<'_>) -> BTreeSet<&ResourceKey> {
    let content = |key| manifest.resources.get(key).map(|it| &it.version.content);
    let waiting =
        cx.request.desired.iter().filter(|(key, it)| content(*key) != Some(&it.version.content));
    let lost = manifest.objects.iter().filter(|(address, it)| {
        it.ours && address.resource_type() == "aws_iam_access_key" && !state.contains(address)
    });
    waiting.map(|(key, _)| key).chain(lost.map(|(_, it)| &it.resource)).collect()
}
