//! The `iam_retired_key` kind.

use schemars::JsonSchema;
use serde::Serialize;

use super::AccessKeyId;
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::reader::Fields;
use crate::{AccountName, Controls, KeyStage, Moment};

/// An access key that is to be deactivated and then deleted, whoever made it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct RetiredKey {
    pub name: AccessKeyId,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    #[serde(default)]
    pub spec: Retirement,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retirement {
    /// At once if absent.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_at: Option<Moment>,
    /// Never delete it.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
}

impl RetiredKey {
    /// How far the retirement should have come.
    pub fn stage_at(&self, now: Moment) -> KeyStage {
        let too_soon = self.spec.delete_at.is_some_and(|at| now < at);
        if self.spec.keep || too_soon { KeyStage::Inactive } else { KeyStage::Gone }
    }

    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let mut spec = Retirement::default();
        if let Some(node) = fields.optional("spec") {
            let fields = node.fields(&["delete_at", "keep"])?;
            spec = Retirement { delete_at: fields.parse("delete_at"), keep: fields.flag("keep") };
            if spec.keep && spec.delete_at.is_some() {
                node.report("a key that is kept has no delete_at");
            }
        }
        Some(Self {
            name: name?,
            account: header.account?,
            revision: header.revision,
            controls: header.controls,
            spec,
        })
    }
}
