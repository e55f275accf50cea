//! A request to delete a resource.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::header::{Header, MAX_REVISION};
use super::iam::{GroupName, UserName};
use super::{Kind, ResourceId, reader, route53};
use crate::{Accounts, Problem};

/// The `data` of a `tfleet.resource.delete` event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Deletion {
    #[serde(flatten)]
    pub id: ResourceId,
    /// Orders the deletion among the versions of the resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
}

/// Reads a delete event's `data`. Without `accounts`, any account name passes.
pub fn parse_deletion(data: &Value, accounts: Option<&Accounts>) -> Result<Deletion, Vec<Problem>> {
    reader::read(data, accounts, |node| {
        let fields = node.fields(&["kind", "name", "account", "revision"], &[])?;
        let Header { kind, name, account, revision } = Header::read(&fields);
        let (kind, name) = (kind?, name?);
        let name = match kind {
            Kind::Route53Zone => route53::read_zone_name(&name)?.to_string(),
            Kind::IamGroup => name.parse::<GroupName>()?.to_string(),
            Kind::IamUser => name.parse::<UserName>()?.to_string(),
        };
        Some(Deletion { id: ResourceId { kind, account, name }, revision })
    })
}
