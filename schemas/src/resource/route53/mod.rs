//! The `route53_zone` kind.

mod conflicts;
mod record;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::record::{Alias, Record};
use super::header::{Header, MAX_REVISION};
use super::is_default;
use super::reader::{Fields, Node};
use crate::{AccountName, DnsName};

/// Five times Route 53's default quota, which AWS raises on request.
const MAX_RECORD_SETS: usize = 50_000;

/// A public hosted zone and its records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Zone {
    pub name: DnsName,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(default)]
    pub spec: ZoneSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ZoneSpec {
    /// The zone's domain, if it is not the resource's name.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: Option<DnsName>,
    /// Take over the zone if it already exists.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub records: Vec<Record>,
}

impl Zone {
    pub fn domain(&self) -> &DnsName {
        self.spec.domain.as_ref().unwrap_or(&self.name)
    }

    pub(super) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| read_zone_name(&name));
        let spec = match fields.optional("spec") {
            Some(spec) => ZoneSpec::read(&spec, name.as_ref())?,
            None => ZoneSpec::default(),
        };
        Some(Self { name: name?, account: header.account?, revision: header.revision, spec })
    }
}

impl ZoneSpec {
    fn read(node: &Node, name: Option<&DnsName>) -> Option<Self> {
        let fields = node.fields(&["domain", "adopt", "records"], &["private", "vpcs"])?;
        let adopt = fields.flag("adopt");
        let domain = match fields.optional("domain") {
            Some(domain) => read_zone_name(&domain)?,
            None => name?.clone(),
        };
        let records = fields.list("records", "record sets", MAX_RECORD_SETS);
        let records = records.iter().filter_map(|node| Some((node, Record::read(node, &domain)?)));
        let records = conflicts::sort_and_check(records.collect());
        Some(Self { domain: Some(domain).filter(|domain| Some(domain) != name), adopt, records })
    }
}

pub(super) fn read_zone_name(node: &Node) -> Option<DnsName> {
    let name = node.parse_with(DnsName::host)?;
    if name.is_wildcard() { node.refuse("a zone's name cannot be a wildcard") } else { Some(name) }
}
