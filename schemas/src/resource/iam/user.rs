//! The `iam_user` kind.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::permissions::Quotas;
use super::{GroupName, Permissions, UserName, tags};
use crate::AccountName;
use crate::resource::header::{Header, MAX_REVISION};
use crate::resource::is_default;
use crate::resource::reader::{Fields, Node, read_set};

const QUOTAS: Quotas = Quotas { managed_policies: 20, inline_characters: 2048 };
const MAX_GROUPS: usize = 10;
const MAX_ACCOUNTS: usize = 10_000;

/// An IAM user, which exists in each account that it has access to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct User {
    pub name: UserName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    pub spec: UserSpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// One entry for each account. An empty list removes the user everywhere, so it is no default.
    pub access: Vec<Access>,
}

/// What a user has in one account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Access {
    pub account: AccountName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<GroupName>,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl User {
    pub(in crate::resource) fn with_only(&self, access: &Access) -> Self {
        let spec = UserSpec { tags: self.spec.tags.clone(), access: vec![access.clone()] };
        Self { name: self.name.clone(), revision: None, spec }
    }

    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let spec = fields.required("spec")?.fields(&["tags", "access"], &["adopt", "pgp_key"])?;
        let tags = spec.optional("tags").and_then(|node| tags::read(&node)).unwrap_or_default();
        let access = spec.required("access")?.items("accounts", MAX_ACCOUNTS)?;
        let access = read_set(&access, Access::read, |access| access.account.clone());
        Some(Self { name: name?, revision: header.revision, spec: UserSpec { tags, access } })
    }
}

impl Access {
    fn read(node: &Node) -> Option<Self> {
        let known = ["account", "groups", "managed_policies", "policies"];
        let fields = node.fields(&known, &["expires"])?;
        let account = fields.required("account").and_then(|account| account.account());
        let groups = fields.list("groups", "groups", MAX_GROUPS);
        let groups =
            read_set(&groups, Node::parse, |name: &GroupName| name.as_str().to_lowercase());
        let permissions = Permissions::read(&fields, account.as_ref(), &QUOTAS);
        Some(Self { account: account?, groups, permissions })
    }
}
