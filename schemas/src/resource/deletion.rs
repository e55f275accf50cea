//! A request to delete a resource.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::header::{Header, MAX_REVISION};
use super::{ValidationContext, is_default, reader};
use crate::{Problem, ResourceId};

/// The `data` of a `tfleet.resource.delete` event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Deletion {
    #[serde(flatten)]
    pub id: ResourceId,
    /// Orders the deletion among the versions of the resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    /// Stop managing the resource, and leave it in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forget: bool,
}

/// Reads a delete event's `data`.
pub fn parse_deletion(
    data: &Value,
    intake: ValidationContext<'_>,
) -> Result<Deletion, Vec<Problem>> {
    reader::read(data, intake, |node| {
        let fields = node.fields(&["kind", "name", "account", "revision", "forget"])?;
        let Header { kind, name, account, revision, .. } = Header::read(&fields, None);
        let (kind, name, forget) = (kind?, name?, fields.flag("forget"));
        let name = kind.read_name(&name)?;
        Some(Deletion { id: ResourceId { kind, account, name }, revision, forget })
    })
}
