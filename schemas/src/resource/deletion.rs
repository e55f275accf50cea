//! A request to delete a resource, or its copies in several accounts or regions.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::header::{Header, MAX_REVISION};
use super::{Selector, ValidationContext, is_default, reader, target};
use crate::{AccountName, Kind, Problem, Region, ResourceId};

/// The `data` of a `tfleet.resource.delete` event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Deletion {
    /// With a selector, it has no account.
    #[serde(flatten)]
    pub id: ResourceId,
    #[serde(flatten)]
    pub selector: Option<Selector>,
    /// Deletes only the copies of a module in these regions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regions: Vec<Region>,
    /// Orders the deletion among the versions of the resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    /// Stop managing the resource, and leave it in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forget: bool,
    #[serde(skip)]
    selected: Vec<AccountName>,
}

impl Deletion {
    pub fn of(id: ResourceId) -> Self {
        let (regions, selected) = Default::default();
        Self { id, selector: None, regions, revision: None, forget: false, selected }
    }

    /// Each resource that it names.
    pub fn copies(&self) -> Vec<ResourceId> {
        let accounts = match self.selector {
            Some(_) => self.selected.iter().cloned().map(Some).collect(),
            None => vec![self.id.account.clone()],
        };
        let regions = match &self.regions[..] {
            [] => vec![None],
            listed => listed.iter().map(Some).collect(),
        };
        let in_each_region = |account: Option<AccountName>| {
            let id = ResourceId { account, ..self.id.clone() };
            regions.iter().map(move |region| id.clone().in_region(*region))
        };
        accounts.into_iter().flat_map(in_each_region).collect()
    }
}

/// Reads a delete event's `data`.
pub fn parse_deletion(
    data: &Value,
    intake: ValidationContext<'_>,
) -> Result<Deletion, Vec<Problem>> {
    reader::read(data, intake, |node| {
        let own = ["kind", "name", "account", "regions", "revision", "forget"];
        let fields = node.fields(&[&own[..], &Selector::FIELDS].concat())?;
        let selector = Selector::read(node);
        let selected = if node.selects() { Selector::selection(node) } else { Vec::new() };
        if node.selects() && selected.is_empty() {
            return None;
        }
        let Header { kind, name, account, revision, .. } =
            Header::read(&fields, selected.first().cloned());
        let (kind, name, forget) = (kind?, name?, fields.flag("forget"));
        let regions = fields.optional("regions").and_then(|node| match kind {
            Kind::Module => target::read_regions(&node, None),
            _ => node.refuse("only a module has regions"),
        });
        let account = account.filter(|_| selector.is_none());
        let id = ResourceId { kind, account, name: kind.read_name(&name)? };
        Some(Deletion {
            id,
            selector,
            regions: regions.unwrap_or_default(),
            revision,
            forget,
            selected,
        })
    })
}
