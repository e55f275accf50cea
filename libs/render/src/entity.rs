//! IAM's users, groups and roles. The provider's resources for the three differ only in that noun.

use std::fmt;

use tfleet_schemas::{Address, Kind, Resource, ResourceKey};

use crate::local_name::LocalName;

/// A user, a group or a role.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entity {
    pub kind: EntityKind,
    pub name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntityKind {
    User,
    Group,
    Role,
}

impl EntityKind {
    pub const ALL: [Self; 3] = [Self::User, Self::Group, Self::Role];

    pub fn named(self, name: impl ToString) -> Entity {
        Entity { kind: self, name: name.to_string() }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
            Self::Role => "role",
        }
    }
}

impl Entity {
    pub fn of(resource: &Resource) -> Option<Self> {
        Some(match resource {
            Resource::IamUser(it) => EntityKind::User.named(&it.name),
            Resource::IamGroup(it) => EntityKind::Group.named(&it.name),
            Resource::IamRole(it) => EntityKind::Role.named(&it.name),
            _ => return None,
        })
    }

    /// The same for each spelling of its name, as in `group/admins`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.kind.noun(), self.name.to_ascii_lowercase())
    }

    pub fn address(&self) -> Address {
        self.local_name().address(&format!("aws_iam_{}", self.kind.noun()))
    }

    pub fn membership_address(&self, group: &str) -> Address {
        self.local_name().join("IN", group).address("aws_iam_user_group_membership")
    }

    pub fn password_address(&self) -> Address {
        self.local_name().address("aws_iam_user_login_profile")
    }

    /// The address of something else that it has.
    pub(crate) fn part_address(&self, resource_type: &str, name: &str) -> Address {
        self.local_name().join("HAS", name).address(resource_type)
    }

    fn local_name(&self) -> LocalName {
        LocalName::of(&self.name)
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.noun(), self.name)
    }
}

pub fn policy_address(name: &str) -> Address {
    LocalName::of(name).address("aws_iam_policy")
}

/// The object whose ARN is a resource's output `arn`.
pub fn object_with_arn(resource: &ResourceKey) -> Option<Address> {
    match resource.kind() {
        Kind::IamRole => Some(EntityKind::Role.named(resource.name()).address()),
        Kind::IamPolicy => Some(policy_address(resource.name())),
        _ => None,
    }
}
