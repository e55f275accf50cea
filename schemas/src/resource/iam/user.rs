//! The `iam_user` kind.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::permissions::{Quotas, read_boundary};
use super::{Permissions, PgpKey, PolicyRef, UndeclaredGrants};
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::reader::{Fields, Node, read_set};
use crate::resource::size::ENTRY_BYTES;
use crate::resource::{is_default, tags};
use crate::{Account, AccountName, Controls, Grant, GroupName, Label, Moment, Selector, UserName};

const QUOTAS: Quotas = Quotas { managed_policies: 20, inline_characters: 2048 };
const MAX_GROUPS: usize = 10;
const MAX_ACCESS_KEYS: usize = 2;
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
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: UserSpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserSpec {
    /// Adopt the user if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undeclared: UndeclaredGrants,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pgp_key: Option<PgpKey>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// One entry for each account. It is required, because an empty list removes the user from all
    /// accounts.
    pub access: Vec<Access>,
}

/// What a user has in one account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct Access {
    pub account: AccountName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: Option<Moment>,
    /// Give the user a password.
    #[serde(default, skip_serializing_if = "is_default")]
    pub console: bool,
    /// A label for each access key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_keys: Vec<Grant<Label>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<Grant<GroupName>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions_boundary: Option<PolicyRef>,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl User {
    /// IAM's quota, which AWS does not raise.
    pub const MAX_IN_ACCOUNT: usize = 5000;

    /// Estimates the extra bytes that are stored because each account gets a copy of the user.
    pub(in crate::resource) fn fanned_out_bytes(&self) -> usize {
        let UserSpec { pgp_key, tags, access, .. } = &self.spec;
        let tags: usize = tags.iter().map(|(key, value)| key.len() + value.len()).sum();
        let key = pgp_key.as_ref().map_or(0, |key| key.as_str().len());
        let controls = crate::to_json(&self.controls).len();
        access
            .iter()
            .map(|access| ENTRY_BYTES + controls + tags + usize::from(access.has_secrets()) * key)
            .sum()
    }

    pub(in crate::resource) fn with_only(&self, access: &Access) -> Self {
        let &UserSpec { adopt, undeclared, ref pgp_key, ref tags, .. } = &self.spec;
        let pgp_key = pgp_key.clone().filter(|_| access.has_secrets());
        let spec = UserSpec {
            adopt,
            undeclared,
            pgp_key,
            tags: tags.clone(),
            access: vec![access.clone()],
        };
        Self { name: self.name.clone(), revision: None, controls: Controls::default(), spec }
    }

    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let spec = fields.required("spec")?.fields(&[
            "adopt",
            "undeclared",
            "pgp_key",
            "tags",
            "access",
        ])?;
        let pgp_key = spec.optional("pgp_key").and_then(|key| PgpKey::read(&key));
        let tags = spec.optional("tags").and_then(|node| tags::read(&node)).unwrap_or_default();
        let read = |node: &Node, selected: Option<AccountName>| {
            let access = Access::read(node, selected)?;
            if access.has_secrets() && spec.optional("pgp_key").is_none() {
                node.report(
                    "a password or an access key needs spec.pgp_key, with which it is encrypted",
                );
            }
            if let Some(rules) = node.configured(&access.account)
                && let Err((field, cause)) = access.check_against(rules, &tags)
            {
                node.report_at(field, cause);
            }
            if header.controls.protect && access.expires.is_some() {
                node.report_at("expires", "a user that is protected from deletion cannot expire");
            }
            Some(access)
        };
        let access = read_access(spec.required("access")?.items("accounts", MAX_ACCOUNTS)?, read);
        let undeclared = UndeclaredGrants::read(&spec);
        let spec = UserSpec { adopt: spec.flag("adopt"), undeclared, pgp_key, tags, access };
        Some(Self { name: name?, revision: header.revision, controls: header.controls, spec })
    }
}

impl Access {
    fn has_secrets(&self) -> bool {
        self.console || !self.access_keys.is_empty()
    }

    /// Checks the entry against the account's mandatory policies and default tags. An
    /// error names the field.
    fn check_against(
        &self,
        account: &Account,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), (&'static str, String)> {
        let own = self.permissions.managed_policies.iter().map(|it| it.name.in_account(account));
        let all = own.chain(account.mandatory_policies.iter().cloned());
        let (count, limit) =
            (BTreeSet::from_iter(all.map(|it| it.key())).len(), QUOTAS.managed_policies);
        if count > limit {
            let why = format!(
                "with the account's own there are {count} managed policies; the limit is {limit}"
            );
            return Err(("managed_policies", why));
        }
        tags::check_with_defaults(tags, account).map_err(|why| ("account", why))
    }

    fn read(node: &Node, selected: Option<AccountName>) -> Option<Self> {
        let fields = node.fields(&[
            "account",
            "accounts",
            "except_accounts",
            "expires",
            "console",
            "access_keys",
            "groups",
            "permissions_boundary",
            "managed_policies",
            "policies",
        ])?;
        let account = selected.or_else(|| {
            Selector::read(node);
            fields.required("account")?.account()
        });
        let (expires, console) = (fields.parse("expires"), fields.flag("console"));
        let access_keys = read_grants(&fields.list("access_keys", "access keys", MAX_ACCESS_KEYS));
        let groups = read_grants(&fields.list("groups", "groups", MAX_GROUPS));
        let permissions_boundary = read_boundary(&fields, account.as_ref());
        let permissions = Permissions::read(&fields, account.as_ref(), &QUOTAS);
        Some(Self {
            account: account?,
            expires,
            console,
            access_keys,
            groups,
            permissions_boundary,
            permissions,
        })
    }
}

/// One entry for each account. An entry that names the account wins over one that selects it.
fn read_access(
    entries: Vec<Node>,
    read: impl Fn(&Node, Option<AccountName>) -> Option<Access>,
) -> Vec<Access> {
    let (selecting, naming): (Vec<_>, Vec<_>) = entries.into_iter().partition(Node::selects);
    let named = read_set(&naming, |node| read(node, None), |access| access.account.clone());
    let mut access: BTreeMap<_, _> = named.into_iter().map(|it| (it.account.clone(), it)).collect();
    let mut selected = BTreeSet::new();
    for node in &selecting {
        for account in Selector::selection(node) {
            if !access.contains_key(&account) {
                selected.insert(account.clone());
                access.extend(read(node, Some(account.clone())).map(|it| (account, it)));
            } else if selected.contains(&account) {
                node.report_at("accounts", format!("an earlier entry selects {account} too"));
            }
        }
    }
    access.into_values().collect()
}

fn read_grants<T: std::str::FromStr<Err: std::fmt::Display> + ToString>(
    nodes: &[Node],
) -> Vec<Grant<T>> {
    read_set(
        nodes,
        |node| Grant::<T>::read(node, |name| name.parse()),
        |grant| grant.name.to_string().to_lowercase(),
    )
}
