//! Finds the additions that fit IAM's quotas only once something else has been deleted.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{Action, Address};

use super::attached::Attached;
use super::attached::AttachedKind::{self, AccessKey, InlinePolicy, Password};
use super::client::Iam;
use crate::error::Failure;
use crate::families::family::StackView;
use crate::guard::{ConflictKey, PlannedChange};

const QUOTA: &str = "quota";
/// A user's groups, and anyone's managed policies until AWS raises the quota.
const MAX_GRANTS: usize = 10;
/// Characters of inline policy, without white space.
const MAX_USER_POLICY: usize = 2048;
const MAX_GROUP_POLICY: usize = 5120;
const MAX_ROLE_POLICY: usize = 10_240;

/// The changes under one quota, by their places in the plan.
#[derive(Default)]
struct Usage {
    adding: Vec<usize>,
    deleting: Vec<usize>,
}

pub(super) async fn add_keys(
    view: StackView<'_>,
    changes: &mut [PlannedChange],
) -> Result<(), Failure> {
    let mut quotas = BTreeMap::<_, Usage>::new();
    for (index, PlannedChange { change, .. }) in changes.iter().enumerate() {
        let address = &change.address;
        match change.action {
            Action::Delete => {
                let Some(Attached { to, kind, .. }) = Attached::at(address, view.state) else {
                    continue;
                };
                quotas.entry((to, kind)).or_default().deleting.push(index);
            }
            Action::Create | Action::Update => {
                let Some(quota) = quota_of(view, address) else { continue };
                if change.action == Action::Create || quota.1 == InlinePolicy {
                    quotas.entry(quota).or_default().adding.push(index);
                }
            }
            _ => {}
        }
    }
    for ((entity, kind), Usage { adding, deleting }) in quotas {
        if adding.is_empty() || deleting.is_empty() {
            continue;
        }
        let fits = match kind {
            // A user has only two keys, and one may have been made by hand at any moment.
            AccessKey => false,
            InlinePolicy => inline_policies_fit(view, &entity),
            _ => match Iam::of(view.cx.aws).await?.list(&entity, kind).await {
                Err(failure) if failure.transient => return Err(failure),
                listed => listed.is_ok_and(|present| present.len() + adding.len() <= MAX_GRANTS),
            },
        };
        if !fits {
            let key = ConflictKey::Named(QUOTA, format!("{entity:?} {kind:?}"));
            adding.into_iter().for_each(|index| changes[index].waits_for.push(key.clone()));
            deleting.into_iter().for_each(|index| changes[index].blocks.push(key.clone()));
        }
    }
    Ok(())
}

/// The deletions that make room for permitted additions.
pub(super) fn making_room<'a>(
    permitted: &'a [&PlannedChange],
) -> impl Iterator<Item = &'a Address> {
    let awaited = permitted.iter().flat_map(|it| &it.waits_for);
    let awaited: BTreeSet<_> =
        awaited.filter(|key| matches!(key, ConflictKey::Named(QUOTA, _))).collect();
    let making_room =
        permitted.iter().filter(move |it| it.blocks.iter().any(|key| awaited.contains(key)));
    making_room.map(|it| it.address())
}

fn quota_of(view: StackView<'_>, address: &Address) -> Option<(Entity, AttachedKind)> {
    let declared = Attached::declared(&view.configuration.objects().get(address)?.identity)?;
    (declared.kind != Password).then_some((declared.to, declared.kind))
}

/// Whether the declared inline policies fit beside those that are to be deleted.
fn inline_policies_fit(view: StackView<'_>, entity: &Entity) -> bool {
    let StackView { state, configuration, .. } = view;
    let size = |policy: &str| policy.chars().filter(|it| !it.is_whitespace()).count();
    let quota = Some((entity.clone(), InlinePolicy));

    let declared =
        configuration.objects().iter().filter(|(address, _)| quota_of(view, address) == quota);
    let declared = declared.filter_map(|(_, object)| object.text("policy").map(size));
    let leaving = state.addresses().filter(|address| {
        !configuration.objects().contains_key(address)
            && Attached::at(address, state).map(|it| (it.to, it.kind)) == quota
    });
    let leaving =
        leaving.filter_map(|it| state.attribute::<String>(it, "policy").as_deref().map(size));
    let limit = match entity.kind {
        EntityKind::User => MAX_USER_POLICY,
        EntityKind::Group => MAX_GROUP_POLICY,
        EntityKind::Role => MAX_ROLE_POLICY,
    };
    declared.chain(leaving).sum::<usize>() <= limit
}
