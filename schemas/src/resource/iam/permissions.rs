//! The policies that a user or a group has in one account.

use schemars::JsonSchema;
use serde::Serialize;

use super::PolicyDocument;
use crate::resource::is_default;
use crate::resource::reader::{Fields, Node, read_set};
use crate::{AccountName, Grant, ManagedPolicy, Moment, PolicyName};

/// More policies than fit within any of IAM's size quotas.
const MAX_INLINE_POLICIES: usize = 100;

/// IAM's quotas for one user or group, at the most that AWS will raise them to.
pub(super) struct Quotas {
    pub(super) managed_policies: usize,
    pub(super) inline_characters: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    #[serde(skip_serializing_if = "is_default")]
    pub managed_policies: Vec<Grant<ManagedPolicy>>,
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

impl Permissions {
    pub(super) fn read(fields: &Fields, account: Option<&AccountName>, quotas: &Quotas) -> Self {
        let managed = fields.list("managed_policies", "managed policies", quotas.managed_policies);
        let read = |node: &Node| Grant::read(node, |name| read_managed(name, account));
        let managed_policies = read_set(&managed, read, |grant| grant.name.key());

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

pub(super) fn read_managed(node: &Node, account: Option<&AccountName>) -> Option<ManagedPolicy> {
    let policy: ManagedPolicy = node.parse()?;
    match (policy.owner(), account.and_then(|name| node.configured(name))) {
        (Some(owner), Some(account)) if owner != account.id.as_str() => node.refuse(format!(
            "the policy belongs to account {owner}, and cannot be attached in {}",
            account.id
        )),
        _ => Some(policy),
    }
}

impl InlinePolicy {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["name", "document", "expires"])?;
        let expires = fields.parse("expires");
        let name = fields.required("name").and_then(|name| name.parse());
        let document = PolicyDocument::read(&fields.required("document")?);
        Some(Self { name: name?, document: document?, expires })
    }
}
