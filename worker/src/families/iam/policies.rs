//! A managed policy is deleted after all that uses it.

use std::collections::BTreeSet;

use aws_sdk_iam::types::PolicyUsageType::{PermissionsBoundary, PermissionsPolicy};
use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{Action, Address, Reason, Status, Verdict};

use super::attached::{Attached, AttachedKind, entity_at};
use super::client::{Iam, found};
use super::existence::POLICY;
use crate::error::Failure;
use crate::families::family::{Listing, StackView, Stage};
use crate::guard::{ConflictKey, PlannedChange};

const USED: &str = "used policy";
const USERS_NAMED: usize = 10;

/// Has each policy that is to be deleted wait, if it has a use that this run will not end.
pub(super) async fn await_unused(
    view: StackView<'_>,
    listing: &mut Listing,
) -> Result<(), Failure> {
    let leaving =
        view.state.addresses().filter(|it| it.resource_type() == POLICY && is_leaving(view, it));
    for address in Vec::from_iter(leaving) {
        let arn = view.state.id_of(address).unwrap_or_default();
        let verdict = match lasting_uses(view, arn).await {
            Ok(users) if users.is_empty() => continue,
            Ok(users) => {
                let names =
                    Vec::from_iter(users.iter().take(USERS_NAMED).map(|it| format!("the {it}")));
                let why = format!("it is deleted once nothing uses it: {}", names.join(", "));
                Verdict::new(Status::Waiting, Reason::HasDependants, why)
            }
            Err(failure) if failure.transient => return Err(failure),
            Err(failure) => failure.verdict(),
        };
        listing.unavailable.insert(address.clone(), verdict);
    }
    Ok(())
}

/// While the end of a use is held, so is the policy's deletion.
pub(super) fn add_keys(view: StackView<'_>, changes: &mut [PlannedChange]) {
    if !changes.iter().any(is_deletion) {
        return;
    }
    let key = |arn: &str| ConflictKey::Named(USED, arn.to_owned());
    for planned in changes.iter_mut() {
        let address = planned.address().clone();
        if is_deletion(planned) {
            let arn = view.state.id_of(&address).unwrap_or_default();
            planned.waits_for.push(key(arn));
        }
        for attribute in ["policy_arn", "permissions_boundary"] {
            planned
                .blocks
                .extend(view.state.attribute::<String>(&address, attribute).as_deref().map(key));
        }
    }
}

/// All else comes first: the state need not know that an object uses the policy.
pub(super) fn before_deletions(permitted: &[&PlannedChange]) -> Option<Stage> {
    let (deletions, others): (Vec<&PlannedChange>, Vec<_>) =
        permitted.iter().partition(|it| is_deletion(it));
    (!deletions.is_empty())
        .then(|| Stage::Terraform(others.iter().map(|it| it.address().clone()).collect()))
}

/// The key that the removal of an attachment which was made by hand blocks.
pub(super) fn key_blocked_by(thing: &Attached) -> Option<ConflictKey> {
    (thing.kind == AttachedKind::ManagedPolicy).then(|| ConflictKey::Named(USED, thing.id.clone()))
}

fn is_deletion(planned: &PlannedChange) -> bool {
    planned.change.action == Action::Delete && planned.address().resource_type() == POLICY
}

fn is_leaving(StackView { manifest, configuration, .. }: StackView<'_>, address: &Address) -> bool {
    let owner = manifest.objects.get(address).and_then(|it| manifest.resources.get(&it.resource));
    !configuration.objects().contains_key(address) && owner.is_some_and(|it| !it.version.forget)
}

async fn lasting_uses(view: StackView<'_>, arn: &str) -> Result<BTreeSet<Entity>, Failure> {
    let (StackView { state, configuration, .. }, iam) = (view, Iam::of(view.cx.aws).await?);
    let (mut deleted, mut detached) = (BTreeSet::new(), BTreeSet::new());
    for address in state.addresses().filter(|it| is_leaving(view, it)) {
        deleted.extend(entity_at(address, state).map(|it| it.key()));
        detached
            .extend(Attached::at(address, state).filter(|it| it.id == arn).map(|it| it.to.key()));
    }
    let loses_boundary = |entity: &Entity| {
        let (address, name) = (entity.address(), "permissions_boundary");
        let object = configuration.objects().get(&address).filter(|it| !it.ignores(name));
        object.is_some_and(|it| it.text(name) != Some(arn))
            && state.attribute::<String>(&address, name).as_deref() == Some(arn)
    };

    let mut lasting = BTreeSet::new();
    for usage in [PermissionsPolicy, PermissionsBoundary] {
        let call =
            iam.0.list_entities_for_policy().policy_arn(arn).policy_usage_filter(usage.clone());
        for page in found(call.into_paginator().send().try_collect().await)?.into_iter().flatten() {
            let users = page.policy_users().iter().map(|it| (EntityKind::User, it.user_name()));
            let groups = page.policy_groups().iter().map(|it| (EntityKind::Group, it.group_name()));
            let roles = page.policy_roles().iter().map(|it| (EntityKind::Role, it.role_name()));
            let all =
                users.chain(groups).chain(roles).filter_map(|(kind, name)| Some(kind.named(name?)));
            let ends = |it: &Entity| {
                deleted.contains(&it.key())
                    || detached.contains(&it.key())
                    || (usage == PermissionsBoundary && loses_boundary(it))
            };
            lasting.extend(all.filter(|it| !ends(it)));
        }
    }
    Ok(lasting)
}
