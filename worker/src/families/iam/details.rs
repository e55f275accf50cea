//! A user, a group, a role or a policy as IAM has it.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{
    AttachedPermissionsBoundary, AttachedPolicy, Group, GroupDetail, ManagedPolicyDetail,
    PolicyDetail, Role, RoleDetail, Tag, User, UserDetail,
};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tfleet_render::{Entity, EntityKind};

#[derive(Debug, Clone)]
pub(super) struct Details {
    pub(super) entity: Entity,
    pub(super) path: String,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) boundary: Option<String>,
    pub(super) role: RoleSettings,
    /// These are empty unless the whole account was listed.
    pub(super) grants: Grants,
}

#[derive(Debug, Clone, Default)]
pub(super) struct RoleSettings {
    pub(super) trust: Value,
    pub(super) description: String,
    pub(super) max_session: Option<u64>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Grants {
    /// A user's groups, or a group's members.
    pub(super) memberships: Vec<String>,
    /// By ARN.
    pub(super) managed: Vec<String>,
    pub(super) inline: BTreeMap<String, Value>,
    pub(super) instance_profiles: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) struct LivePolicy {
    pub(super) name: String,
    pub(super) arn: String,
    pub(super) document: Value,
}

impl Details {
    fn new(kind: EntityKind, name: Option<String>, path: Option<String>) -> Self {
        let (entity, path) = (kind.named(name.unwrap_or_default()), path.unwrap_or_default());
        let (tags, boundary, role, grants) = Default::default();
        Self { entity, path, tags, boundary, role, grants }
    }

    fn with(self, tags: Option<Vec<Tag>>, boundary: Option<AttachedPermissionsBoundary>) -> Self {
        let tags = tags.into_iter().flatten().map(|it| (it.key, it.value)).collect();
        Self { tags, boundary: boundary.and_then(|it| it.permissions_boundary_arn), ..self }
    }
}

impl Grants {
    fn new(managed: Option<Vec<AttachedPolicy>>, inline: Option<Vec<PolicyDetail>>) -> Self {
        let named = |it: PolicyDetail| Some((it.policy_name?, document(it.policy_document)));
        Self {
            managed: managed.into_iter().flatten().filter_map(|it| it.policy_arn).collect(),
            inline: inline.into_iter().flatten().filter_map(named).collect(),
            ..Self::default()
        }
    }
}

impl From<User> for Details {
    fn from(it: User) -> Self {
        Self::new(EntityKind::User, Some(it.user_name), Some(it.path))
            .with(it.tags, it.permissions_boundary)
    }
}

impl From<Group> for Details {
    fn from(it: Group) -> Self {
        Self::new(EntityKind::Group, Some(it.group_name), Some(it.path))
    }
}

impl From<Role> for Details {
    fn from(it: Role) -> Self {
        let role = RoleSettings {
            trust: document(it.assume_role_policy_document),
            description: it.description.unwrap_or_default(),
            max_session: it.max_session_duration.map(|it| it.unsigned_abs().into()),
        };
        let named = Self::new(EntityKind::Role, Some(it.role_name), Some(it.path));
        Self { role, ..named.with(it.tags, it.permissions_boundary) }
    }
}

impl From<UserDetail> for Details {
    fn from(it: UserDetail) -> Self {
        let mut grants = Grants::new(it.attached_managed_policies, it.user_policy_list);
        grants.memberships = it.group_list.unwrap_or_default();
        let named = Self::new(EntityKind::User, it.user_name, it.path);
        Self { grants, ..named.with(it.tags, it.permissions_boundary) }
    }
}

impl From<GroupDetail> for Details {
    fn from(it: GroupDetail) -> Self {
        let grants = Grants::new(it.attached_managed_policies, it.group_policy_list);
        Self { grants, ..Self::new(EntityKind::Group, it.group_name, it.path) }
    }
}

impl From<RoleDetail> for Details {
    fn from(it: RoleDetail) -> Self {
        let mut grants = Grants::new(it.attached_managed_policies, it.role_policy_list);
        let profiles = it.instance_profile_list.into_iter().flatten();
        grants.instance_profiles = profiles.map(|it| it.instance_profile_name).collect();
        let named = Self::new(EntityKind::Role, it.role_name, it.path);
        Self { grants, ..named.with(it.tags, it.permissions_boundary) }
    }
}

impl From<ManagedPolicyDetail> for LivePolicy {
    fn from(it: ManagedPolicyDetail) -> Self {
        let default = it.policy_version_list.into_iter().flatten().find(|it| it.is_default_version);
        Self {
            name: it.policy_name.unwrap_or_default(),
            arn: it.arn.unwrap_or_default(),
            document: document(default.and_then(|it| it.document)),
        }
    }
}

/// IAM gives a policy as percent-encoded JSON.
fn document(encoded: Option<String>) -> Value {
    let bytes = Vec::from_iter(percent_decode_str(&encoded.unwrap_or_default()));
    serde_json::from_slice(&bytes).unwrap_or_default()
}
