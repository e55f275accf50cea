//! One record set.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::dns::canonical_value;
use crate::resource::is_default;
use crate::resource::reader::{Fields, Node, read_set};
use crate::{DnsName, RecordType};

const DEFAULT_TTL: u64 = 300;
const MAX_TTL: u64 = (1 << 31) - 1;
const MAX_VALUES: usize = 400;
/// A record set is written in one change batch, so the batch's limit applies to it.
const MAX_SET_BYTES: usize = 32_000;

const UNBUILT_FIELDS: [&str; 7] =
    ["failover", "geolocation", "health_check", "multivalue", "region", "set_identifier", "weight"];

/// The records of one name and type. It has either `values` or an `alias`.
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
    /// As in a zone file, except that a TXT value is the plain text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub alias: Option<Alias>,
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
    pub zone_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evaluate_target_health: bool,
}

impl Record {
    /// The time to live of the values, in seconds.
    pub fn ttl(&self) -> u64 {
        self.ttl.unwrap_or(DEFAULT_TTL)
    }

    /// The name that this record is an alias of, if that is in the same zone.
    pub fn local_target(&self) -> Option<&DnsName> {
        self.alias.as_ref().filter(|alias| alias.zone_id.is_none()).map(|alias| &alias.name)
    }

    pub(super) fn read(node: &Node, zone: &DnsName) -> Option<Self> {
        let fields = node.fields(&["name", "type", "ttl", "values", "alias"], &UNBUILT_FIELDS)?;
        let name = fields.required("name").and_then(|name| name.parse_with(|n| zone.resolve(n)));
        let record_type = fields.required("type").and_then(|word| word.parse());
        let ttl = fields.optional("ttl").and_then(|ttl| ttl.integer(MAX_TTL));
        let (values, alias) = match fields.optional("alias") {
            Some(alias) => (None, Alias::read(&alias, &fields, zone)),
            None => (read_values(&fields.required("values")?, record_type?, zone), None),
        };
        let record = Self {
            name: name?,
            record_type: record_type?,
            ttl: ttl.filter(|ttl| *ttl != DEFAULT_TTL),
            values: values.unwrap_or_default(),
            alias,
        };
        if let Some(fault) = record.misuse_of_type(zone) {
            node.report(fault);
        }
        Some(record)
    }

    fn misuse_of_type(&self, zone: &DnsName) -> Option<&'static str> {
        match self.record_type {
            RecordType::Cname if self.name == *zone => {
                Some("a CNAME cannot be at the apex of a zone; use an A or AAAA alias")
            }
            RecordType::Cname if self.values.len() > 1 => Some("a CNAME has exactly one value"),
            RecordType::Ns if self.name.is_wildcard() => Some("an NS record cannot be a wildcard"),
            RecordType::Ns if self.alias.is_some() => Some("an NS record cannot be an alias"),
            _ => None,
        }
    }
}

fn read_values(node: &Node, record_type: RecordType, zone: &DnsName) -> Option<Vec<String>> {
    let items = node.items("values", MAX_VALUES)?;
    if items.is_empty() {
        return node.refuse("a record set needs at least one value");
    }
    let read = |item: &Node| item.parse_with(|text| canonical_value(record_type, text, zone));
    // With and without its final dot, a target is the same value.
    let values = read_set(&items, read, |value| match record_type {
        RecordType::Txt => value.clone(),
        _ => value.trim_end_matches('.').to_owned(),
    });
    let bytes: usize = values.iter().map(String::len).sum();
    if bytes > MAX_SET_BYTES {
        node.report(format!("the values have {bytes} bytes in all; the limit is {MAX_SET_BYTES}"));
    }
    Some(values)
}

impl Alias {
    fn read(node: &Node, record: &Fields, zone: &DnsName) -> Option<Self> {
        for key in ["ttl", "values"] {
            if let Some(field) = record.optional(key) {
                field.report(format!("an alias has no {key}: Route 53 uses its target's"));
            }
        }
        let fields = node.fields(&["name", "zone_id", "evaluate_target_health"], &[])?;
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
            Some(id) => Some(id.parse_with(hosted_zone_id)?),
            None => None,
        };
        Some(Self { name: name?, zone_id, evaluate_target_health })
    }
}

fn hosted_zone_id(text: &str) -> Result<String, String> {
    let id = text.strip_prefix("/hostedzone/").unwrap_or(text);
    if (1..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        Ok(id.to_owned())
    } else {
        Err(format!("{text:?} is not a hosted zone id such as Z2FDTNDATAQYW2"))
    }
}

fn absolute<S: Serializer>(name: &DnsName, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&name.absolute())
}
