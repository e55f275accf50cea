//! The `iam_policy` kind.

use schemars::JsonSchema;
use serde::Serialize;

use super::document::{PolicyDocument, Subject};
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::reader::Fields;
use crate::{AccountName, Controls, PolicyName};

const MAX_CHARACTERS: usize = 6144;

/// A managed policy of one account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct IamPolicy {
    pub name: PolicyName,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: PolicySpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PolicySpec {
    /// Adopt the policy if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    pub document: PolicyDocument,
}

impl IamPolicy {
    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let Header { name, account, revision, controls, .. } = header;
        let name = name.and_then(|name| name.parse());
        let spec = fields.required("spec")?.fields(&["adopt", "document"])?;
        let adopt = spec.flag("adopt");
        let document = spec.required("document")?;
        let document = PolicyDocument::read_whole(&document, Subject::Resources, MAX_CHARACTERS)?;
        let spec = PolicySpec { adopt, document };
        Some(Self { name: name?, account: account?, revision, controls, spec })
    }
}
