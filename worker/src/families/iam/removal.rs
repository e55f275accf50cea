//! Plans the removal of what was added by hand to a user, a group or a role that is to be deleted.
//!
//! The provider's `force_destroy` counts only if it was applied before the deletion, which for a
//! user that is being adopted would be a change. It does not exist for groups, and no plan shows
//! what it takes.

use std::collections::BTreeSet;

use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{Action, Address};

use super::attached::{Attached, AttachedKind, MEMBERSHIP, entity_at};
use super::client::{Iam, if_allowed};
use super::policies;
use super::writes::{IamWrite, PlannedWrites};
use crate::error::Failure;
use crate::families::family::{DirectChange, DirectWrite, StackView, Stage};
use crate::guard::{Cause, ConflictKey, PlannedChange};

const EMPTIED: &str = "emptied";
const GROUP: &str = "emptied group";

/// An entity is deleted after all that it has, and what was added by hand goes only with it.
pub(super) async fn plan(
    view: StackView<'_>,
    changes: &mut [PlannedChange],
    writes: &mut PlannedWrites,
) -> Result<Vec<DirectChange>, Failure> {
    let is_deletion =
        |it: &&mut PlannedChange| it.change.action == Action::Delete && it.cause != Cause::Drift;
    let leaving =
        changes.iter_mut().filter(is_deletion).filter_map(|it| entity_at(it.address(), view.state));
    let leaving_groups: BTreeSet<_> = leaving.filter(|it| it.kind == EntityKind::Group).collect();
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
        let Some(entity) = entity_at(planned.address(), view.state) else { continue };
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
    let memberships = permitted.iter().filter(|it| it.address().resource_type() == MEMBERSHIP);
    memberships.filter(move |it| it.blocks.iter().any(&is_awaited)).map(|it| it.address())
}

/// A kind that IAM refuses to list is left out. Nothing of it is then removed, so if the user has
/// any, IAM refuses the deletion.
async fn list_all(iam: &Iam, entity: &Entity) -> Result<Vec<Attached>, Failure> {
    let mut all = Vec::new();
    for &kind in AttachedKind::all_of(entity) {
        let ids = if_allowed(iam.list(entity, kind).await)?.unwrap_or_default();
        all.extend(ids.iter().map(|id| kind.of(entity, id)));
    }
    Ok(all)
}

/// Ends the memberships that terraform is to delete. The provider ends one only if its last read
/// has shown it, and has spelt the group as the state does.
pub(super) async fn end_memberships(
    view: StackView<'_>,
    permitted: &[&PlannedChange],
) -> Result<Vec<Stage>, Failure> {
    let deletions = permitted.iter().filter(|it| it.change.action == Action::Delete);
    let mut stages = Vec::new();
    for planned in deletions.filter(|it| it.address().resource_type() == MEMBERSHIP) {
        let address = planned.address();
        let Some(user) = view.state.attribute::<String>(address, "user") else { continue };
        let (user, mut membership) =
            (EntityKind::User.named(user), Attached::at(address, view.state));
        if membership.is_none() {
            let groups = Iam::of(view.cx.aws).await?.list(&user, AttachedKind::Membership).await;
            let group = if_allowed(groups)?
                .into_iter()
                .flatten()
                .find(|it| user.membership_address(it) == *address);
            membership = group.map(|it| AttachedKind::Membership.of(&user, it));
        }
        stages.extend(membership.map(|it| {
            let (changes, call) = (vec![planned.change.clone()], Box::new(IamWrite::Remove(it)));
            Stage::Direct(DirectWrite { changes, completes: false, call })
        }));
    }
    Ok(stages)
}

fn emptied(entity: &Entity) -> ConflictKey {
    ConflictKey::Named(if entity.kind == EntityKind::Group { GROUP } else { EMPTIED }, entity.key())
}

/// A membership keeps both its user and its group from being deleted.
fn keys_blocked_by(thing: &Attached) -> Vec<ConflictKey> {
    let Attached { to, kind, id } = thing;
    let other = if to.kind == EntityKind::User { EntityKind::Group } else { EntityKind::User };
    let other = (*kind == AttachedKind::Membership).then(|| emptied(&other.named(id)));
    [emptied(to)].into_iter().chain(other).chain(policies::key_blocked_by(thing)).collect()
}
