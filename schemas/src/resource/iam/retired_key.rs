//! The `iam_retired_key` kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::reader::Fields;
use crate::{AccessKeyId, AccountName, Controls, Moment};

/// An access key to deactivate and then delete. It need not have been created by tfleet.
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
    /// When to delete the key. At once if absent.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_at: Option<Moment>,
    /// Deactivate the key, but never delete it.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
}

/// The stage of an access key's retirement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyStage {
    Inactive,
    Gone,
}

impl RetiredKey {
    /// The stage that the retirement should have reached at `now`.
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
                node.report("give keep or delete_at, not both");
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
