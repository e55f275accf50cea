//! The `route53_zone` kind.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::absolute;
use super::{Record, conflicts};
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::names::read_zone_name;
use crate::resource::reader::{Fields, Node, read_set};
use crate::{AccountName, Controls, DnsName, RecordType, Region, VpcId};

/// Five times Route 53's default quota, which AWS raises on request.
const MAX_RECORD_SETS: usize = 50_000;
const MAX_VPCS: usize = 300;

/// A hosted zone and its records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct Zone {
    pub name: DnsName,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    #[serde(default)]
    pub spec: ZoneSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ZoneSpec {
    /// The zone's domain, if it differs from the resource's name.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: Option<DnsName>,
    /// Adopt the zone if it already exists in AWS.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub undeclared: Undeclared,
    /// If any VPC is listed, the zone is private.
    #[serde(skip_serializing_if = "is_default")]
    pub vpcs: Vec<ZoneVpc>,
    #[serde(skip_serializing_if = "is_default")]
    pub records: Vec<Record>,
    /// Record sets that the zone does not declare, and never deletes.
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: Vec<IgnoredSet>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IgnoredSet {
    #[serde(serialize_with = "absolute")]
    pub name: DnsName,
    /// Every type if absent.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub record_type: Option<RecordType>,
}

/// What to do with record sets that are in the zone and that no resource declares.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Undeclared {
    #[default]
    Keep,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoneVpc {
    pub id: VpcId,
    /// The account's region if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<Region>,
}

impl Zone {
    pub fn domain(&self) -> &DnsName {
        self.spec.domain.as_ref().unwrap_or(&self.name)
    }

    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| read_zone_name(&name));
        let spec = match fields.optional("spec") {
            Some(spec) => ZoneSpec::read(&spec, name.as_ref())?,
            None => ZoneSpec::default(),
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

impl ZoneSpec {
    pub fn ignores(&self, name: &DnsName, record_type: &str) -> bool {
        let own = &self.ignored[self.ignored.partition_point(|it| it.name < *name)..];
        let mut own = own.iter().take_while(|it| it.name == *name);
        own.any(|it| it.record_type.is_none_or(|it| it.to_string() == record_type))
    }

    fn read(node: &Node, name: Option<&DnsName>) -> Option<Self> {
        let fields =
            node.fields(&["domain", "adopt", "undeclared", "vpcs", "records", "ignored"])?;
        let adopt = fields.flag("adopt");
        let undeclared = fields
            .optional("undeclared")
            .and_then(|word| word.choice("choice"))
            .unwrap_or_default();
        let vpcs =
            read_set(&fields.list("vpcs", "VPCs", MAX_VPCS), ZoneVpc::read, |vpc| vpc.id.clone());
        let domain = match fields.optional("domain") {
            Some(domain) => read_zone_name(&domain)?,
            None => name?.clone(),
        };

        let records = fields.list("records", "record sets", MAX_RECORD_SETS);
        let records = records.iter().filter_map(|node| {
            Some((node, Record::read(node, &node.fields(&Record::FIELDS)?, &domain)?))
        });
        let mut records = conflicts::sort_and_check(records.collect());
        records.retain(|set| !set.is_managed_by_route53(&domain));
        let ignored = fields.list("ignored", "record sets", MAX_RECORD_SETS);
        let ignored =
            BTreeSet::from_iter(ignored.iter().filter_map(|it| IgnoredSet::read(it, &domain)));
        let domain = Some(domain).filter(|domain| Some(domain) != name);
        Some(Self { domain, adopt, undeclared, vpcs, records, ignored: Vec::from_iter(ignored) })
    }
}

impl Record {
    /// Route 53 writes a zone's SOA and name servers itself.
    pub(super) fn is_managed_by_route53(&self, domain: &DnsName) -> bool {
        self.name == *domain && matches!(self.record_type, RecordType::Ns | RecordType::Soa)
    }
}

impl IgnoredSet {
    fn read(node: &Node, zone: &DnsName) -> Option<Self> {
        let fields = node.fields(&["name", "type"])?;
        let record_type = fields.parse("type");
        Some(Self {
            name: fields.required("name")?.parse_with(|it| zone.resolve(it))?,
            record_type,
        })
    }
}

impl ZoneVpc {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["id", "region"])?;
        let region = fields.parse("region");
        Some(Self { id: fields.required("id")?.parse()?, region })
    }
}
