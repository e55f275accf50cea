//! The `iam_role` kind.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use humantime_serde::re::humantime::parse_duration;
use schemars::JsonSchema;
use serde::Serialize;

use super::document::{PolicyDocument, Subject};
use super::permissions::{Permissions, PolicyRef, Quotas, UndeclaredGrants, read_boundary};
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::reader::{Fields, Node};
use crate::resource::{is_default, tags};
use crate::{AccountName, Controls, RoleName};

const QUOTAS: Quotas = Quotas { managed_policies: 25, inline_characters: 10_240 };
const MAX_TRUST_CHARACTERS: usize = 8192;
const MAX_DESCRIPTION_CHARACTERS: usize = 1000;
const SESSION_SECONDS: RangeInclusive<u64> = 3600..=43_200;

/// An IAM role in one account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct IamRole {
    pub name: RoleName,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: RoleSpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RoleSpec {
    /// Adopt the role if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undeclared: UndeclaredGrants,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Who may assume the role.
    pub trust: PolicyDocument,
    /// The longest session, in seconds or as a duration such as `4h`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("type" = ["integer", "string", "null"]))]
    pub max_session: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions_boundary: Option<PolicyRef>,
    #[serde(flatten)]
    pub permissions: Permissions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
}

impl IamRole {
    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let Header { name, account, revision, controls, .. } = header;
        let name = name.and_then(|name| name.parse());
        let spec = RoleSpec::read(&fields.required("spec")?, account.as_ref())?;
        Some(Self { name: name?, account: account?, revision, controls, spec })
    }
}

impl RoleSpec {
    fn read(node: &Node, account: Option<&AccountName>) -> Option<Self> {
        let fields = node.fields(&[
            "adopt",
            "undeclared",
            "description",
            "trust",
            "max_session",
            "permissions_boundary",
            "managed_policies",
            "policies",
            "tags",
        ])?;
        let tags = fields.optional("tags").and_then(|node| tags::read(&node)).unwrap_or_default();
        if let Some(rules) = account.and_then(|name| node.configured(name))
            && let Err(why) = tags::check_with_defaults(&tags, rules)
        {
            node.report_at("tags", why);
        }
        let trust = |it| PolicyDocument::read_whole(&it, Subject::Principals, MAX_TRUST_CHARACTERS);
        Some(Self {
            adopt: fields.flag("adopt"),
            undeclared: UndeclaredGrants::read(&fields),
            description: fields.optional("description").and_then(|it| it.checked_text(description)),
            max_session: fields.optional("max_session").and_then(|it| read_session(&it)),
            permissions_boundary: read_boundary(&fields, account),
            permissions: Permissions::read(&fields, account, &QUOTAS),
            tags,
            trust: fields.required("trust").and_then(trust)?,
        })
    }
}

fn description(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{a1}'..='\u{ff}');
    match text.chars().find(|c| !is_allowed(*c)) {
        Some(odd) => Err(format!("IAM does not allow {odd:?} in a description")),
        None if text.chars().count() > MAX_DESCRIPTION_CHARACTERS => {
            Err(format!("a description has at most {MAX_DESCRIPTION_CHARACTERS} characters"))
        }
        None => Ok(text.to_owned()),
    }
}

fn read_session(node: &Node) -> Option<u64> {
    let text = node.value().as_str().map(str::trim);
    let seconds =
        text.and_then(|it| it.parse().ok().or(parse_duration(it).ok().map(|it| it.as_secs())));
    match seconds.or(node.value().as_u64()) {
        Some(seconds) if SESSION_SECONDS.contains(&seconds) => Some(seconds),
        _ => node.expected("a duration from 1h to 12h, or its number of seconds"),
    }
}
