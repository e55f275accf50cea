//! What a user, a group or a role declares, whichever of them it is.

use std::collections::BTreeMap;

use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{
    Access, Account, ManagedPolicy, Permissions, PolicyRef, Resource, UndeclaredGrants,
};

pub(super) struct Declared<'a> {
    pub(super) entity: Entity,
    pub(super) adopt: bool,
    pub(super) undeclared: UndeclaredGrants,
    /// A group can have none.
    pub(super) tags: Option<&'a BTreeMap<String, String>>,
    /// A user's. In a stack it has only this one.
    pub(super) access: Option<&'a Access>,
    permissions: &'a Permissions,
    boundary: Option<&'a PolicyRef>,
}

impl<'a> Declared<'a> {
    pub(super) fn of(resource: &'a Resource) -> Option<Self> {
        let (adopt, undeclared, tags, access, permissions, boundary) = match resource {
            Resource::IamUser(user) => {
                let (spec, access) = (&user.spec, user.spec.access.first()?);
                let boundary = access.permissions_boundary.as_ref();
                (
                    spec.adopt,
                    spec.undeclared,
                    Some(&spec.tags),
                    Some(access),
                    &access.permissions,
                    boundary,
                )
            }
            Resource::IamRole(role) => {
                let (spec, boundary) = (&role.spec, role.spec.permissions_boundary.as_ref());
                (spec.adopt, spec.undeclared, Some(&spec.tags), None, &spec.permissions, boundary)
            }
            Resource::IamGroup(group) => {
                (group.spec.adopt, group.spec.undeclared, None, None, &group.spec.permissions, None)
            }
            _ => return None,
        };
        Some(Self {
            entity: Entity::of(resource)?,
            adopt,
            undeclared,
            tags,
            access,
            permissions,
            boundary,
        })
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = Entity> {
        let groups = self.access.into_iter().flat_map(|it| &it.groups);
        groups.map(|it| EntityKind::Group.named(&it.name))
    }

    pub(super) fn boundary(&self, account: &Account) -> Option<ManagedPolicy> {
        let required =
            account.permissions_boundary.clone().filter(|_| self.entity.kind != EntityKind::Group);
        required.or(self.boundary.map(|it| it.in_account(account)))
    }

    /// Every managed policy that it uses, the account's mandatory ones included.
    pub(super) fn policies(&self, account: &Account) -> Vec<ManagedPolicy> {
        let own = self.permissions.managed_policies.iter().map(|it| it.name.in_account(account));
        let mandatory = account.mandatory_policies.iter().filter(|_| self.access.is_some());
        own.chain(mandatory.cloned()).chain(self.boundary(account)).collect()
    }
}
