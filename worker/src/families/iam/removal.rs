//! Plans the removal of what was added by hand to a user or a group that is to be deleted.
//!
//! The provider's `force_destroy` counts only if it was applied before the deletion, which for a
//! user that is being adopted would be a change. It does not exist for groups, and no plan shows
//! what it takes.

use std::collections::BTreeSet;

use tfleet_schemas::{Action, Address};

use super::attached::{Attached, AttachedKind, Entity};
use super::client::Iam;
use super::writes::{IamWrite, PlannedWrites};
use crate::error::Failure;
use crate::families::family::{DirectChange, StackView};
use crate::guard::{Cause, ConflictKey, PlannedChange};

const USER: &str = "emptied user";
const GROUP: &str = "emptied group";

/// A user or a group is deleted after all that it has, and what was added by hand goes only with it.
pub(super) async fn plan(
    view: StackView<'_>,
    changes: &mut [PlannedChange],
    writes: &mut PlannedWrites,
) -> Result<Vec<DirectChange>, Failure> {
    let is_deletion =
        |it: &&mut PlannedChange| it.change.action == Action::Delete && it.cause != Cause::Drift;
    let leaving = changes
        .iter_mut()
        .filter(is_deletion)
        .filter_map(|it| Entity::at(it.address(), view.state));
    let leaving_groups: BTreeSet<_> = leaving.filter(|it| matches!(it, Entity::Group(_))).collect();
    let mut deleted = BTreeSet::new();
    for planned in changes.iter_mut().filter(is_deletion) {
        if let Some(thing) = Attached::at(planned.address(), view.state) {
            planned.blocks.extend(keys_blocked_by(&thing));
            // A member who has to stay keeps the access that the group gives.
            planned
                .waits_for
                .extend(leaving_groups.contains(&thing.to).then(|| emptied(&thing.to)));
            deleted.insert(thing.address());
        }
    }

    let mut removals = Vec::new();
    for planned in changes.iter_mut().filter(is_deletion) {
        let Some(entity) = Entity::at(planned.address(), view.state) else { continue };
        planned.waits_for.push(emptied(&entity));
        for thing in list_all(&Iam::of(view.cx.aws).await?, &entity).await? {
            if !deleted.insert(thing.address()) {
                continue;
            }
            let blocked = keys_blocked_by(&thing);
            let mut removal =
                writes.plan(IamWrite::Remove(thing), planned.owner.clone(), planned.cause);
            removal.planned.blocks.extend(blocked);
            removal.planned.waits_for.push(ConflictKey::Object(planned.address().clone()));
            removals.push(removal);
        }
    }
    Ok(removals)
}

/// The memberships that terraform is to end in groups that it is to delete.
pub(super) fn leaving_deleted_groups<'a>(
    permitted: &'a [&PlannedChange],
) -> impl Iterator<Item = &'a Address> {
    let awaited: BTreeSet<_> = permitted.iter().flat_map(|it| &it.waits_for).collect();
    let is_awaited = move |key: &ConflictKey| {
        matches!(key, ConflictKey::Named(GROUP, _)) && awaited.contains(key)
    };
    let memberships = permitted
        .iter()
        .filter(|it| it.address().resource_type() == "aws_iam_user_group_membership");
    memberships.filter(move |it| it.blocks.iter().any(&is_awaited)).map(|it| it.address())
}

/// A kind that IAM refuses to list is left out. Nothing of it is then removed, so if the user has
/// any, IAM refuses the deletion.
async fn list_all(iam: &Iam, entity: &Entity) -> Result<Vec<Attached>, Failure> {
    let mut all = Vec::new();
    for &kind in entity.kinds() {
        match entity.list(iam, kind).await {
            Ok(ids) => {
                all.extend(ids.into_iter().map(|id| Attached { to: entity.clone(), kind, id }))
            }
            Err(failure) if failure.transient => return Err(failure),
            Err(error) => tracing::warn!(name = entity.name(), ?kind, %error, "cannot list"),
        }
    }
    Ok(all)
}

fn emptied(entity: &Entity) -> ConflictKey {
    let kind = if let Entity::User(_) = entity { USER } else { GROUP };
    ConflictKey::Named(kind, entity.name().to_lowercase())
}

/// A membership keeps both its user and its group from being deleted.
fn keys_blocked_by(Attached { to, kind, id }: &Attached) -> Vec<ConflictKey> {
    let other = match to {
        Entity::User(_) => Entity::Group(id.clone()),
        Entity::Group(_) => Entity::User(id.clone()),
    };
    [Some(to), (*kind == AttachedKind::Membership).then_some(&other)]
        .into_iter()
        .flatten()
        .map(emptied)
        .collect()
}
