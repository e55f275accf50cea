//! Resources: the documents of desired state.
//!
//! A resource's serialized form is stored, and its digest is compared across releases. So it is
//! canonical, and leaves out defaults: a new optional field then changes no existing digest.

mod deletion;
mod header;
mod iam;
mod id;
mod reader;
mod route53;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

pub use self::deletion::{Deletion, parse_deletion};
use self::header::Header;
pub use self::iam::{
    Access, Group, GroupName, InlinePolicy, ManagedPolicy, Permissions, PolicyDocument, PolicyName,
    User, UserName, UserSpec,
};
pub use self::id::{Kind, ResourceId, ResourceKey};
use self::reader::Node;
pub use self::route53::{Alias, Record, Zone, ZoneSpec};
use crate::{Accounts, Digest, Problem, StackId, StackRef};

const MAX_RESOURCES: usize = 20_000;

/// One document of desired state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Resource {
    Route53Zone(Zone),
    IamGroup(Group),
    IamUser(User),
}

/// Reads a put event's `data`: one resource or a list, whose order is kept. Without `accounts`, any
/// account name passes.
pub fn parse_resources(
    data: &Value,
    accounts: Option<&Accounts>,
) -> Result<Vec<Resource>, Vec<Problem>> {
    reader::read(data, accounts, |node| {
        let nodes = match data {
            Value::Object(_) => vec![node.clone()],
            Value::Array(list) if list.is_empty() => {
                return node.refuse("the list has no resources");
            }
            Value::Array(_) => node.items("resources", MAX_RESOURCES)?,
            _ => return node.expected("a resource or a list of them"),
        };
        let mut positions = BTreeMap::new();
        let resources = nodes.iter().enumerate().filter_map(|(position, node)| {
            let resource = Resource::read(node)?;
            let id = resource.id();
            if let Some(earlier) = positions.insert(id.key(), position) {
                node.report(format!("duplicate resource: {id} is also at /{earlier}"));
            }
            Some(resource)
        });
        Some(resources.collect())
    })
}

impl Resource {
    pub fn id(&self) -> ResourceId {
        let (kind, account, name) = match self {
            Self::Route53Zone(zone) => (Kind::Route53Zone, Some(&zone.account), zone.name.as_str()),
            Self::IamGroup(group) => (Kind::IamGroup, Some(&group.account), group.name.as_str()),
            Self::IamUser(user) => (Kind::IamUser, None, user.name.as_str()),
        };
        ResourceId { kind, account: account.cloned(), name: name.to_owned() }
    }

    pub fn revision(&self) -> Option<u64> {
        match self {
            Self::Route53Zone(Zone { revision, .. })
            | Self::IamGroup(Group { revision, .. })
            | Self::IamUser(User { revision, .. }) => *revision,
        }
    }

    /// The digest of everything but the revision.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.without_revision())
    }

    /// Each stack that the resource feeds, with only what that stack needs of it. A change that
    /// concerns one account thus leaves the digests in all the others as they were.
    pub fn placements(&self) -> Vec<(StackRef, Self)> {
        let Self::IamUser(user) = self else {
            return self
                .id()
                .home()
                .map(|home| (home, self.without_revision()))
                .into_iter()
                .collect();
        };
        let place = |access: &Access| {
            let stack = StackRef { account: access.account.clone(), stack: StackId::iam() };
            (stack, Self::IamUser(user.with_only(access)))
        };
        user.spec.access.iter().map(place).collect()
    }

    fn without_revision(&self) -> Self {
        let mut copy = self.clone();
        let (Self::Route53Zone(Zone { revision, .. })
        | Self::IamGroup(Group { revision, .. })
        | Self::IamUser(User { revision, .. })) = &mut copy;
        *revision = None;
        copy
    }

    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["kind", "name", "account", "revision", "spec"], &[])?;
        let header = Header::read(&fields);
        match header.kind? {
            Kind::Route53Zone => Zone::read(header, &fields).map(Self::Route53Zone),
            Kind::IamGroup => Group::read(header, &fields).map(Self::IamGroup),
            Kind::IamUser => User::read(header, &fields).map(Self::IamUser),
        }
    }
}

/// Stored resources pass through the same reader as new ones, so a release refuses a field that it
/// does not know instead of dropping it. The price is that a rule may be tightened only where AWS
/// would never have accepted the resource.
impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        reader::read(&Value::deserialize(deserializer)?, None, Self::read).map_err(|problems| {
            let problems: Vec<_> = problems.iter().map(Problem::to_string).collect();
            de::Error::custom(problems.join("; "))
        })
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
