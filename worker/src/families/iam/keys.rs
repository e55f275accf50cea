//! Retiring access keys by id, and removing the secrets that a dead run made.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::EntityKind::User;
use tfleet_render::Identity;
use tfleet_schemas::{Action, Address, Change, KeyStage, Resource, ResourceKey, RetiredKey};

use super::attached::{Attached, AttachedKind};
use super::client::{Iam, look_patiently};
use super::reserved::Reserved;
use super::writes::{IamWrite, PlannedWrites};
use crate::error::{Failure, ResourceErrors};
use crate::families::family::{DirectChange, StackView, disabled_kind};
use crate::guard::Cause;

/// Plans the next steps of each retirement. `reached` has the stage that each key was last seen at.
pub(super) async fn plan_retirement(
    view: StackView<'_>,
    is_trusted: bool,
    reached: &mut BTreeMap<ResourceKey, KeyStage>,
    writes: &mut PlannedWrites,
) -> Result<(Vec<DirectChange>, ResourceErrors), Failure> {
    let (cx, keys) = (view.cx, retired_keys(view));
    reached.retain(|owner, _| keys.contains_key(owner));
    let (mut changes, mut errors) = (Vec::new(), ResourceErrors::default());
    for (owner, key) in keys {
        let wanted = key.stage_at(cx.now);
        let is_done = match reached.get(owner) {
            // Someone may have activated it again.
            Some(KeyStage::Inactive) => {
                is_trusted && !cx.request.is_sent(owner) && wanted == KeyStage::Inactive
            }
            stage => stage.is_some(),
        };
        if is_done || disabled_kind(owner, cx.account()).is_some() {
            continue;
        }
        let iam = Iam::of(cx.aws).await?;
        let (user, is_active) = match look_patiently(|| iam.user_of_key(key.name.as_str())).await {
            Ok(Some(found)) => found,
            Ok(None) => {
                reached.insert(owner.clone(), KeyStage::Gone);
                continue;
            }
            Err(failure) if failure.transient => return Err(failure),
            Err(failure) => {
                errors.add(owner, failure.verdict());
                continue;
            }
        };
        let live = access_key(&user, key.name.as_str());
        let is_reserved = Reserved::own_users(cx.aws).await?.has_entity(&live.to);
        let deactivation = is_active.then(|| IamWrite::DeactivateKey(live.clone()));
        let deletion = (wanted == KeyStage::Gone).then_some(IamWrite::Remove(live));
        for write in deactivation.into_iter().chain(deletion) {
            let mut change = writes.plan(write, Some(owner.clone()), Cause::Retirement);
            change.planned.is_reserved = is_reserved;
            changes.push(change);
        }
        match is_active {
            true => reached.remove(owner),
            false => reached.insert(owner.clone(), KeyStage::Inactive),
        };
    }
    Ok((changes, errors))
}

/// The users' `access_keys` that a retirement has deleted. The plan then gives each label a new key.
pub(super) fn retired_objects(view: StackView<'_>, made: &BTreeSet<Change>) -> BTreeSet<Address> {
    let is_gone = |(owner, key): &(&ResourceKey, &RetiredKey)| {
        let deletion =
            Change { address: access_key("", key.name.as_str()).address(), action: Action::Delete };
        made.contains(&deletion)
            || view.manifest.lookups.retired_keys.get(owner) == Some(&KeyStage::Gone)
    };
    let gone = retired_keys(view).into_iter().filter(is_gone);
    let gone: BTreeSet<_> = gone.map(|(_, key)| key.name.as_str()).collect();
    let is_retired =
        |address: &&Address| view.state.id_of(address).is_some_and(|id| gone.contains(id));
    view.state.addresses().filter(is_retired).cloned().collect()
}

/// A secret whose ciphertext never reached the state is known to nobody. It is removed, so that the
/// plan makes another.
pub(super) async fn plan_unknown_secrets(
    view: StackView<'_>,
    writes: &mut PlannedWrites,
) -> Result<Vec<DirectChange>, Failure> {
    let StackView { cx, manifest, state, configuration } = view;
    let (mut changes, mut seen) = (Vec::new(), BTreeSet::new());
    for (address, tracked) in
        manifest.objects.iter().filter(|(address, _)| !state.contains(address))
    {
        let object = configuration.objects().get(address);
        let Some((before, object)) = tracked.pending_credential.as_ref().zip(object) else {
            continue;
        };
        let (user, kind) = match &object.identity {
            Identity::Password { user } => (User.named(user), AttachedKind::Password),
            Identity::AccessKey { user, .. } => (User.named(user), AttachedKind::AccessKey),
            _ => continue,
        };
        let iam = Iam::of(cx.aws).await?;
        let look = || async {
            let new = iam.list(&user, kind).await?.into_iter().filter(|id| !before.contains(id));
            Ok(Some(Vec::from_iter(new)).filter(|it| !it.is_empty()))
        };
        for id in look_patiently(look).await?.into_iter().flatten() {
            let is_known = kind == AttachedKind::AccessKey
                && (state.addresses().any(|it| state.id_of(it) == Some(&id))
                    || iam.was_used(&id).await?);
            let secret = Attached { to: user.clone(), kind, id };
            if !is_known && seen.insert(secret.address()) {
                let owner = Some(tracked.resource.clone());
                changes.push(writes.plan(IamWrite::Remove(secret), owner, Cause::Recovery));
            }
        }
    }
    Ok(changes)
}

fn retired_keys<'a>(view: StackView<'a>) -> BTreeMap<&'a ResourceKey, &'a RetiredKey> {
    let resources = view.manifest.resources.iter();
    let keys = resources.filter_map(|(owner, entry)| match entry.resource.as_ref()? {
        Resource::IamRetiredKey(key) => Some((owner, &**key)),
        _ => None,
    });
    keys.collect()
}

fn access_key(user: &str, id: &str) -> Attached {
    AttachedKind::AccessKey.of(&User.named(user), id)
}
