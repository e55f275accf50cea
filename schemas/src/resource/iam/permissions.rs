//! The policies that a user, a group or a role has in one account.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::document::{PolicyDocument, Subject};
use crate::resource::is_default;
use crate::resource::reader::{Fields, Node, read_set};
use crate::{Account, AccountName, Grant, ManagedPolicy, Moment, PolicyName};

/// More policies than fit within any of IAM's size quotas.
const MAX_INLINE_POLICIES: usize = 100;

/// IAM's quotas for one user, group or role, at the most that AWS will raise them to.
pub(super) struct Quotas {
    pub(super) managed_policies: usize,
    pub(super) inline_characters: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    #[serde(skip_serializing_if = "is_default")]
    pub managed_policies: Vec<Grant<PolicyRef>>,
    /// Inline policies.
    #[serde(skip_serializing_if = "is_default")]
    pub policies: Vec<InlinePolicy>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct InlinePolicy {
    pub name: PolicyName,
    pub document: PolicyDocument,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: Option<Moment>,
}

/// A managed policy, as a document names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum PolicyRef {
    Managed(ManagedPolicy),
    /// One of the account's own, by its name.
    Own {
        iam_policy: PolicyName,
    },
}

/// What to do with the policies, memberships, keys and passwords that were added by hand.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum UndeclaredGrants {
    #[default]
    Report,
    Keep,
    Delete,
}

impl UndeclaredGrants {
    pub(super) fn read(spec: &Fields) -> Self {
        spec.optional("undeclared").and_then(|word| word.choice("choice")).unwrap_or_default()
    }
}

impl Permissions {
    pub(super) fn read(fields: &Fields, account: Option<&AccountName>, quotas: &Quotas) -> Self {
        let managed = fields.list("managed_policies", "managed policies", quotas.managed_policies);
        let rules = managed.first().zip(account).and_then(|(node, it)| node.configured(it));
        let read = |node: &Node| read_grant(node, account);
        let managed_policies = read_set(&managed, read, |grant| grant.name.key(rules));

        let inline = fields.list("policies", "inline policies", MAX_INLINE_POLICIES);
        let policies =
            read_set(&inline, InlinePolicy::read, |policy| policy.name.as_str().to_lowercase());
        let size: usize = policies.iter().map(|policy| policy.document.size()).sum();
        let limit = quotas.inline_characters;
        if let Some(list) = fields.optional("policies").filter(|_| size > limit) {
            list.report(format!(
                "the inline policies have {size} characters in all; IAM's limit is {limit}"
            ));
        }
        Self { managed_policies, policies }
    }
}

/// `expires` may stand beside `iam_policy`, as it does beside `name`.
fn read_grant(node: &Node, account: Option<&AccountName>) -> Option<Grant<PolicyRef>> {
    if node.value().get("iam_policy").is_none() {
        return Grant::read(node, |name| PolicyRef::read(name, account));
    }
    let fields = node.fields(&["iam_policy", "expires"])?;
    let expires = fields.parse("expires");
    let iam_policy = fields.required("iam_policy")?.parse()?;
    Some(Grant { name: PolicyRef::Own { iam_policy }, expires })
}

/// Reads `permissions_boundary`, which cannot differ from the account's.
pub(super) fn read_boundary(fields: &Fields, account: Option<&AccountName>) -> Option<PolicyRef> {
    let node = fields.optional("permissions_boundary")?;
    let own = PolicyRef::read(&node, account)?;
    if let Some((name, rules)) = account.and_then(|name| Some((name, node.configured(name)?)))
        && let Some(required) = &rules.permissions_boundary
        && own.in_account(rules).key() != required.key()
    {
        node.report(format!("every user and role of {name} has the boundary {required}"));
    }
    Some(own)
}

impl PolicyRef {
    pub fn in_account(&self, account: &Account) -> ManagedPolicy {
        match self {
            Self::Managed(policy) => policy.clone(),
            Self::Own { iam_policy } => account.own_policy(iam_policy),
        }
    }

    fn key(&self, account: Option<&Account>) -> String {
        match (self, account) {
            (_, Some(account)) => self.in_account(account).key(),
            (Self::Managed(policy), None) => policy.key(),
            (Self::Own { .. }, None) => self.to_string().to_ascii_lowercase(),
        }
    }

    fn read(node: &Node, account: Option<&AccountName>) -> Option<Self> {
        if node.value().is_object() {
            let iam_policy = node.fields(&["iam_policy"])?.required("iam_policy")?.parse()?;
            return Some(Self::Own { iam_policy });
        }
        let policy: ManagedPolicy = node.parse()?;
        match (policy.owner(), account.and_then(|name| node.configured(name))) {
            (Some(owner), Some(account)) if owner != account.id.as_str() => node.refuse(format!(
                "the policy belongs to account {owner}, and cannot be attached in {}",
                account.id
            )),
            _ => Some(Self::Managed(policy)),
        }
    }
}

impl fmt::Display for PolicyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Managed(policy) => policy.fmt(f),
            Self::Own { iam_policy } => write!(f, "iam_policy {iam_policy}"),
        }
    }
}

impl InlinePolicy {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["name", "document", "expires"])?;
        let expires = fields.parse("expires");
        let name = fields.required("name").and_then(|name| name.parse());
        let document = PolicyDocument::read(&fields.required("document")?, Subject::Resources);
        Some(Self { name: name?, document: document?, expires })
    }
}
