//! One record set.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{HealthCheck, Policy, Routing, ZoneRef, values};
use crate::resource::is_default;
use crate::resource::names::read_zone_name;
use crate::resource::reader::{Fields, Node};
use crate::{AccountName, DnsName, RecordType, ZoneId};

const DEFAULT_TTL: u64 = 300;
const MAX_TTL: u64 = (1 << 31) - 1;

/// The records of one name and type. It has one of `values`, `alias` and `name_servers_of`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Record {
    /// `@` for the apex, a name relative to the zone, or a full name.
    #[serde(serialize_with = "absolute")]
    pub name: DnsName,
    #[serde(rename = "type")]
    pub record_type: RecordType,
    /// In seconds; 300 if absent. An alias has none.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_TTL))]
    ttl: Option<u64>,
    /// As in a zone file, except that a TXT value is the plain text, or a list of its strings.
    #[serde(default, skip_serializing_if = "is_default", serialize_with = "values::serialize")]
    #[schemars(with = "Vec<values::RecordValue>")]
    pub values: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub alias: Option<Alias>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_servers_of: Option<Delegation>,
    #[serde(flatten)]
    pub routing: Option<Routing>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check: Option<Box<HealthCheck>>,
    /// A health check that is managed elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check_id: Option<String>,
}

/// The public zone whose name servers are an NS record's values. The record is updated when they
/// change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delegation {
    /// The record's own name if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    zone: Option<DnsName>,
    /// The record's own account if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    account: Option<AccountName>,
}

/// The target of a Route 53 alias record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Alias {
    #[serde(serialize_with = "absolute")]
    pub name: DnsName,
    /// The target's hosted zone; this zone if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone_id: Option<ZoneId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evaluate_target_health: bool,
}

impl Record {
    pub(super) const FIELDS: [&str; 14] = [
        "name",
        "type",
        "ttl",
        "values",
        "alias",
        "name_servers_of",
        "set_identifier",
        "weight",
        "region",
        "geolocation",
        "failover",
        "multivalue",
        "health_check",
        "health_check_id",
    ];

    /// The time to live of the values, in seconds.
    pub fn ttl(&self) -> u64 {
        self.ttl.unwrap_or(DEFAULT_TTL)
    }

    /// The name that this record is an alias of, if that is in the same zone.
    pub fn local_target(&self) -> Option<&DnsName> {
        self.alias.as_ref().filter(|alias| alias.zone_id.is_none()).map(|alias| &alias.name)
    }

    pub fn set_identifier(&self) -> Option<&str> {
        self.routing.as_ref().map(|routing| routing.set_identifier.as_str())
    }

    /// The name, type and set identifier, which are unique within a zone.
    pub fn identity(&self) -> (&DnsName, RecordType, Option<&str>) {
        (&self.name, self.record_type, self.set_identifier())
    }

    /// The zone that `name_servers_of` refers to. `account` is the account of the record's own
    /// zone.
    pub fn delegation(&self, account: &AccountName) -> Option<ZoneRef> {
        let Delegation { zone, account: other } = self.name_servers_of.as_ref()?;
        let (account, domain) =
            (other.as_ref().unwrap_or(account), zone.as_ref().unwrap_or(&self.name));
        Some(ZoneRef { account: account.clone(), domain: domain.clone() })
    }

    pub(in crate::resource) fn add_dots(&mut self) {
        self.values.iter_mut().for_each(|value| *value = self.record_type.dotted(value));
    }

    pub(super) fn read(node: &Node, fields: &Fields, zone: &DnsName) -> Option<Self> {
        let name = fields.required("name").and_then(|name| name.parse_with(|n| zone.resolve(n)));
        let record_type = fields.required("type").and_then(|word| word.parse());
        let ttl = fields.integer("ttl", MAX_TTL).filter(|ttl| *ttl != DEFAULT_TTL);
        let (mut values, mut alias, mut name_servers_of) = (None, None, None);
        match fields.one_of(&["values", "alias", "name_servers_of"]) {
            Some(("alias", target)) => alias = Alias::read(&target, fields, zone),
            Some(("name_servers_of", child)) => name_servers_of = Delegation::read(&child),
            Some((_, list)) => {
                values = record_type.and_then(|kind| values::read(&list, kind, zone))
            }
            None => {}
        }
        let record = Self {
            routing: Routing::read(fields),
            health_check: fields
                .optional("health_check")
                .and_then(|check| HealthCheck::read(&check))
                .map(Box::new),
            health_check_id: fields.optional("health_check_id").and_then(|id| id.text()),
            name: name?,
            record_type: record_type?,
            ttl,
            values: values.unwrap_or_default(),
            alias,
            name_servers_of,
        };
        if let Some(rule) = record.broken_rule(zone) {
            node.report(rule);
        }
        Some(record)
    }

    fn broken_rule(&self, zone: &DnsName) -> Option<&'static str> {
        use RecordType::{Cname, Ds, Ns, Soa};
        let policy = self.routing.as_ref().map(|routing| &routing.policy);
        let multivalue = matches!(policy, Some(Policy::Multivalue(_)));
        Some(match self.record_type {
            Cname if self.name == *zone => {
                "a CNAME cannot be at the apex of a zone; use an A or AAAA alias"
            }
            Cname if self.values.len() > 1 => "a CNAME must have exactly one value",
            Cname if multivalue => "a CNAME cannot have multivalue routing",
            Ds if self.name == *zone => "a zone's own DS record belongs in its parent zone",
            Ds if policy.is_some() => "a DS record cannot have a routing policy",
            Soa if self.name != *zone => "an SOA belongs at the apex of its zone",
            Ns if self.name.is_wildcard() => "an NS record cannot be a wildcard",
            Ns if self.alias.is_some() => "an NS record cannot be an alias",
            Ns if policy.is_some() => "an NS record cannot have a routing policy",
            kind if kind != Ns && self.name_servers_of.is_some() => {
                "only an NS record can have name_servers_of"
            }
            _ if multivalue && (self.alias.is_some() || self.values.len() > 1) => {
                "with multivalue routing, each record set has one value and no alias"
            }
            _ if self.health_check.is_some() && self.health_check_id.is_some() => {
                "give health_check or health_check_id, not both"
            }
            _ => return None,
        })
    }
}

impl Delegation {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["zone", "account"])?;
        let zone = fields.optional("zone").and_then(|zone| read_zone_name(&zone));
        Some(Self { zone, account: fields.optional("account").and_then(|name| name.account()) })
    }
}

impl Alias {
    fn read(node: &Node, record: &Fields, zone: &DnsName) -> Option<Self> {
        if let Some(ttl) = record.optional("ttl") {
            ttl.report("an alias has no ttl: Route 53 uses its target's");
        }
        let fields = node.fields(&["name", "zone_id", "evaluate_target_health"])?;
        let evaluate_target_health = fields.flag("evaluate_target_health");
        let zone_id = fields.optional("zone_id");
        let name = fields.required("name").and_then(|name| match zone_id {
            Some(_) => name.parse_with(DnsName::host),
            None => name.parse_with(|text| {
                zone.resolve(text)
                    .map_err(|cause| format!("{cause}; a target elsewhere needs zone_id"))
            }),
        });
        let zone_id = match zone_id {
            Some(id) => Some(id.parse()?),
            None => None,
        };
        Some(Self { name: name?, zone_id, evaluate_target_health })
    }
}

pub(super) fn absolute<S: Serializer>(name: &DnsName, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&name.absolute())
}
