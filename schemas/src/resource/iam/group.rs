//! The `iam_group` kind.

use schemars::JsonSchema;
use serde::Serialize;

use super::permissions::Quotas;
use super::{Permissions, UndeclaredGrants};
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::reader::Fields;
use crate::{AccountName, Controls, GroupName};

const QUOTAS: Quotas = Quotas { managed_policies: 10, inline_characters: 5120 };

/// An IAM group in one account. Membership is declared in each `iam_user`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct Group {
    pub name: GroupName,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    #[serde(default)]
    pub spec: GroupSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupSpec {
    /// Adopt the group if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undeclared: UndeclaredGrants,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl Group {
    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let spec = match fields.optional("spec") {
            Some(spec) => {
                let spec = spec.fields(&["adopt", "undeclared", "managed_policies", "policies"])?;
                let permissions = Permissions::read(&spec, header.account.as_ref(), &QUOTAS);
                let undeclared = UndeclaredGrants::read(&spec);
                GroupSpec { adopt: spec.flag("adopt"), undeclared, permissions }
            }
            None => GroupSpec::default(),
        };
        Some(Self {
            name: name?,
            account: header.account?,
            revision: header.revision,
            controls: header.controls,
            spec,
        })
    }
}
