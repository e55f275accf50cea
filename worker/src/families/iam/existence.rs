//! Whether IAM has an object.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{EntityKind, Identity};
use tfleet_schemas::{Address, Reason};

use super::attached::{Attached, AttachedKind, entity_at};
use super::client::{Iam, ask_all, if_allowed, look_patiently};
use crate::error::{Failure, waiting_for};
use crate::families::family::{Listing, StackView};

pub(super) const POLICY: &str = "aws_iam_policy";

/// The provider's import id for the object, if it exists.
pub(super) async fn find(
    view: StackView<'_>,
    identity: &Identity,
) -> Result<Option<String>, Failure> {
    let iam = Iam::of(view.cx.aws).await?;
    Ok(match (identity, Attached::declared(identity)) {
        (Identity::Entity(entity), _) => iam.entity(entity).await?.map(|it| it.entity.name),
        (Identity::Policy { arn }, _) => match arn.parse() {
            Ok(policy) => iam.policy_arn(&policy, &view.cx.account().region).await?,
            Err(_) => None,
        },
        // A key's label is not kept in IAM, and a key whose secret is unknown is of no use.
        (_, Some(thing)) if thing.kind != AttachedKind::AccessKey => {
            iam.has(&thing).await?.then(|| thing.import_id())
        }
        _ => None,
    })
}

/// The next attempt plans again, by when IAM has usually caught up.
pub(super) async fn confirm_absence(
    view: StackView<'_>,
    absent: &BTreeSet<&Address>,
) -> Result<(), Failure> {
    if absent.is_empty() {
        return Ok(());
    }
    let look = || async {
        let answers = ask_all(Vec::from_iter(absent.iter().map(|it| exists(view, it)))).await?;
        Ok(absent.iter().zip(answers).find(|(_, exists)| *exists).map(|(address, _)| *address))
    };
    look_patiently(look).await?.map_or(Ok(()), |address| {
        let why = format!("IAM did not show {address} a moment ago, although it has it");
        Err(Failure::transient(Reason::AwsUnavailable, why))
    })
}

async fn exists(view: StackView<'_>, address: &Address) -> Result<bool, Failure> {
    let (state, declared) = (view.state, view.configuration.objects().get(address));
    if let Some(thing) = Attached::at(address, state) {
        return Ok(if_allowed(Iam::of(view.cx.aws).await?.has(&thing).await)? == Some(true));
    }
    let stored_id = state.id_of(address);
    let stored = entity_at(address, state).map(Identity::Entity).or_else(|| {
        stored_id
            .filter(|_| address.resource_type() == POLICY)
            .map(|arn| Identity::Policy { arn: arn.into() })
    });
    let Some(identity) = stored.as_ref().or(declared.map(|it| &it.identity)) else {
        return Ok(false);
    };
    let found = if_allowed(find(view, identity).await)?.flatten();
    // Another policy may have taken its name.
    Ok(found.is_some_and(|id| stored_id.is_none_or(|it| it.eq_ignore_ascii_case(&id))))
}

/// A membership waits if its group is neither declared nor in IAM.
pub(super) async fn await_groups(
    view: StackView<'_>,
    missing: &BTreeSet<&Address>,
    listing: &mut Listing,
) -> Result<(), Failure> {
    let mut joining = BTreeMap::<_, Vec<_>>::new();
    for &address in missing {
        let object = &view.configuration.objects()[address];
        if let Identity::Membership { group, .. } = &object.identity
            && object.dependencies().all(|needed| needed.resource_type() != "aws_iam_group")
        {
            joining.entry(EntityKind::Group.named(group)).or_default().push(address);
        }
    }
    for (group, memberships) in joining {
        let verdict = match Iam::of(view.cx.aws).await?.entity(&group).await {
            Ok(Some(_)) => continue,
            Ok(None) => waiting_for(&format!("the {group}")),
            Err(failure) if failure.transient => return Err(failure),
            Err(failure) => failure.verdict(),
        };
        listing.unavailable.extend(memberships.into_iter().map(|it| (it.clone(), verdict.clone())));
    }
    Ok(())
}
