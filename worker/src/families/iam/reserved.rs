//! What no event may change: tfleet's own roles and user, their policies, the account's boundary
//! and its mandatory policies. Each would be a way round the account's rules.

use std::collections::BTreeSet;

use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{AccountId, Accounts, Action, Coverage, Kind, ManagedPolicy, ResourceKey};

use super::attached::AttachedKind;
use super::client::{Iam, if_allowed};
use crate::aws::AccountClient;
use crate::error::Failure;
use crate::families::family::{Listing, StackView};
use crate::guard::PlannedChange;

/// Each by its kind, and its name in lower case.
#[derive(Debug, Default)]
pub(super) struct Reserved(BTreeSet<(Kind, String)>);

impl Reserved {
    pub(super) async fn look_up(client: &AccountClient, fleet: &Accounts) -> Result<Self, Failure> {
        let (own, account, mut this) = (client.own_arns().await?, &client.account, Self::default());
        let roles = fleet.values().flat_map(|it| it.assume_role.iter().chain(&it.plan_role));
        let arns = roles.map(|it| it.as_str()).chain(own.iter().map(String::as_str));
        let mut entities = Vec::from_iter(arns.filter_map(|arn| entity_of(arn, &account.id)));
        let rules = account.mandatory_policies.iter().chain(&account.permissions_boundary);
        let mut policies = Vec::from_iter(rules.cloned());

        while let Some(entity) = entities.pop() {
            if !this.0.insert((kind_of(&entity), entity.name.to_ascii_lowercase())) {
                continue;
            }
            let iam = Iam::of(client).await?;
            let boundary = iam.entity(&entity).await?.and_then(|it| it.boundary);
            let attached = iam.list(&entity, AttachedKind::ManagedPolicy).await?;
            policies
                .extend(attached.into_iter().chain(boundary).filter_map(|arn| arn.parse().ok()));
            if entity.kind == EntityKind::User {
                let groups = iam.list(&entity, AttachedKind::Membership).await?;
                entities.extend(groups.iter().map(|it| EntityKind::Group.named(it)));
            }
        }
        let own =
            policies.iter().filter(|it: &&ManagedPolicy| it.owner() == Some(account.id.as_str()));
        this.0.extend(own.map(|it| (Kind::IamPolicy, it.name().to_ascii_lowercase())));
        Ok(this)
    }

    /// `None` if no role, no policy and nothing that is to be adopted is in the run. It leaves out
    /// of the run what it cannot be sure of.
    pub(super) async fn of_run(
        view: StackView<'_>,
        checked: &Coverage,
        listing: &mut Listing,
    ) -> Result<Option<Self>, Failure> {
        let StackView { cx, manifest, .. } = view;
        let concerned = manifest.objects.iter().filter(|(address, it)| {
            let is_open = it.applied.is_none() || checked.includes(Some(&it.resource));
            listing.found.contains_key(*address)
                || (is_open && [Kind::IamRole, Kind::IamPolicy].contains(&it.resource.kind()))
        });
        let concerned = Vec::from_iter(concerned.map(|(address, _)| address.clone()));
        if concerned.is_empty() || cx.request.operation.is_dry_run() {
            return Ok(None);
        }
        match Self::look_up(cx.aws, &cx.workspace.accounts).await {
            Err(failure) if !failure.transient => {
                // A role that may read no role can still adopt users and groups.
                let unsafe_to_change = concerned.into_iter().filter(|it| {
                    [Kind::IamRole, Kind::IamPolicy].contains(&manifest.objects[it].resource.kind())
                });
                listing.unavailable.extend(unsafe_to_change.map(|it| (it, failure.verdict())));
                Self::own_users(cx.aws).await.map(Some)
            }
            reserved => reserved.map(Some),
        }
    }

    /// The users that tfleet runs as, with their groups. With a role that takes no call to IAM.
    pub(super) async fn own_users(client: &AccountClient) -> Result<Self, Failure> {
        let own =
            client.own_arns().await?.iter().filter_map(|it| entity_of(it, &client.account.id));
        let mut all = Vec::from_iter(own.filter(|it| it.kind == EntityKind::User));
        for user in all.clone() {
            let groups =
                if_allowed(Iam::of(client).await?.list(&user, AttachedKind::Membership).await)?;
            all.extend(groups.iter().flatten().map(|it| EntityKind::Group.named(it)));
        }
        Ok(Self(all.iter().map(|it| (kind_of(it), it.name.to_ascii_lowercase())).collect()))
    }

    pub(super) fn has(&self, kind: Kind, name: &str) -> bool {
        self.0.contains(&(kind, name.to_ascii_lowercase()))
    }

    pub(super) fn has_entity(&self, entity: &Entity) -> bool {
        self.has(kind_of(entity), &entity.name)
    }

    /// To stop managing one of them changes nothing.
    pub(super) fn mark<'a>(&self, changes: impl Iterator<Item = &'a mut PlannedChange>) {
        let has = |key: &ResourceKey| self.has(key.kind(), key.name());
        for planned in changes.filter(|it| it.change.action != Action::Forget) {
            planned.is_reserved = planned.owner.as_ref().is_some_and(has);
        }
    }
}

pub(super) fn kind_of(entity: &Entity) -> Kind {
    match entity.kind {
        EntityKind::User => Kind::IamUser,
        EntityKind::Group => Kind::IamGroup,
        EntityKind::Role => Kind::IamRole,
    }
}

/// The user or role that an ARN of IAM or STS names, if it is in that account.
fn entity_of(arn: &str, account: &AccountId) -> Option<Entity> {
    let (owner, resource) = arn.splitn(5, ':').nth(4)?.split_once(':')?;
    let entity = match Vec::from_iter(resource.split('/'))[..] {
        ["assumed-role", name, ..] | ["role", .., name] => EntityKind::Role.named(name),
        ["user", .., name] => EntityKind::User.named(name),
        _ => return None,
    };
    (owner == account.as_str()).then_some(entity)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_or_a_path_does_not_hide_the_name() {
        let of = |arn| entity_of(arn, &"111111111111".parse().unwrap()).map(|it| it.to_string());
        assert_eq!(of("arn:aws:sts::111111111111:assumed-role/worker/i-1").unwrap(), "role worker");
        assert_eq!(of("arn:aws:iam::111111111111:role/ops/tfleet").unwrap(), "role tfleet");
        assert_eq!(of("arn:aws-cn:iam::111111111111:user/ci").unwrap(), "user ci");
        assert_eq!(of("arn:aws:iam::222222222222:role/tfleet"), None);
    }
}
