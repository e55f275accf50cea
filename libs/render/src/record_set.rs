//! Record sets as Route 53 has them, which is where declared ones and live ones can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tfleet_schemas::{Address, DnsName, RecordType, txt};

use crate::local_name::LocalName;

/// It serializes as `aws route53 list-resource-record-sets` prints it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct RecordSet {
    pub name: String,
    pub r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_identifier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geo_location: Option<GeoLocation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub multi_value_answer: bool,
    #[serde(rename = "TTL", skip_serializing_if = "Option::is_none")]
    pub ttl: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_records: Vec<RecordValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias_target: Option<AliasTarget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_id: Option<String>,
    /// The fields that it has and tfleet cannot express, such as `CidrRoutingConfig`.
    #[serde(flatten)]
    pub unsupported: BTreeMap<&'static str, bool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct RecordValue {
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GeoLocation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continent_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subdivision_code: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct AliasTarget {
    pub hosted_zone_id: String,
    #[serde(rename = "DNSName")]
    pub dns_name: String,
    pub evaluate_target_health: bool,
}

impl RecordSet {
    /// The address that it has, or would have, in the stack of the zone `domain`.
    pub fn address(&self, domain: &DnsName) -> Option<Address> {
        let (name, kind): (DnsName, _) = (self.name.parse().ok()?, self.r#type.parse().ok()?);
        let local_name = LocalName::record(name.relative_to(domain)?, kind);
        Some(local_name.set(self.set_identifier.as_deref()).address("aws_route53_record"))
    }

    /// Whether Route 53 or a traffic policy maintains it.
    pub fn is_route53s_own(&self, domain: &DnsName) -> bool {
        let at_apex = self.name.parse().as_ref() == Ok(domain);
        (at_apex && ["NS", "SOA"].contains(&self.r#type.as_str()))
            || self.unsupported.contains_key("TrafficPolicyInstanceId")
    }

    /// Whether Route 53 refuses to hold both, given that they have the same name.
    pub fn excludes(&self, other: &Self) -> bool {
        let policy = |set: &Self| {
            let has = [set.weight.is_some(), set.region.is_some(), set.geo_location.is_some()];
            (has, set.failover.is_some(), set.multi_value_answer)
        };
        let place =
            |set: &Self| (set.failover.clone(), set.region.clone(), set.geo_location.clone());
        let is_sibling = self.set_identifier != other.set_identifier;
        let ttls_differ = self.ttl.zip(other.ttl).is_some_and(|(own, others)| own != others);
        match self.r#type == other.r#type {
            true => {
                policy(self) != policy(other)
                    || (is_sibling && ttls_differ)
                    || (is_sibling
                        && place(self) == place(other)
                        && place(self) != (None, None, None))
            }
            false => self.r#type == "CNAME" || other.r#type == "CNAME",
        }
    }

    /// The provider shows text without its outermost quotes.
    pub fn provider_values(&self) -> Vec<String> {
        let is_text = self.r#type.parse().is_ok_and(RecordType::is_text);
        let unquoted = |value: &str| {
            let inner = value.strip_prefix('"').and_then(|open| open.strip_suffix('"'));
            inner.filter(|_| is_text).unwrap_or(value).to_owned()
        };
        self.resource_records.iter().map(|record| unquoted(&record.value)).collect()
    }

    /// The name, if it is an alias of another record set of the zone `zone_id`.
    pub fn local_target(&self, zone_id: &str) -> Option<DnsName> {
        self.alias_target.as_ref().filter(|it| it.hosted_zone_id == zone_id)?.dns_name.parse().ok()
    }
}

impl std::fmt::Display for RecordSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name.trim_end_matches('.').replace(r"\052", "*"), self.r#type)?;
        self.set_identifier.iter().try_for_each(|identifier| write!(f, " ({identifier})"))
    }
}

/// A record set that a resource declares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeclaredSet {
    pub domain: DnsName,
    pub name: DnsName,
    /// Its values are as typed. The ids of its own zone and health check are not known yet.
    pub set: RecordSet,
    pub health_check: Option<Address>,
    /// Where a TXT value's strings end is part of its meaning.
    pub(crate) keeps_strings: bool,
}

impl DeclaredSet {
    /// With the ids filled in. `id_of` gives a health check's.
    pub fn in_zone(&self, zone_id: &str, id_of: impl Fn(&Address) -> Option<String>) -> RecordSet {
        let mut set = self.set.clone();
        if let Some(alias) =
            set.alias_target.as_mut().filter(|alias| alias.hosted_zone_id.is_empty())
        {
            alias.hosted_zone_id = zone_id.to_owned();
        }
        set.health_check_id = set.health_check_id.or_else(|| id_of(self.health_check.as_ref()?));
        set
    }

    /// Whether terraform is sure to have nothing to do. With a health check of its own it may have:
    /// that could be about to get a new id.
    pub fn is_met_by(&self, live: &RecordSet, zone_id: &str) -> bool {
        self.health_check.is_none() && self.means_the_same(&self.in_zone(zone_id, |_| None), live)
    }

    /// Whether two sets at this one's address differ only in spelling.
    pub fn means_the_same(&self, one: &RecordSet, other: &RecordSet) -> bool {
        let meaning = |set: &RecordSet| {
            let mut set = set.clone();
            for name in
                set.alias_target.iter_mut().map(|alias| &mut alias.dns_name).chain([&mut set.name])
            {
                *name = name.parse::<DnsName>().ok()?.to_string();
            }
            let values = set.resource_records.drain(..).map(|record| self.meaning(&record.value));
            let values: BTreeSet<_> = values.collect::<Option<_>>()?;
            Some((set, values))
        };
        meaning(one).is_some_and(|it| Some(it) == meaning(other))
    }

    /// Its values, each as `held` spells it, if that has it.
    pub fn spelt_like(&self, held: &[RecordValue]) -> Vec<RecordValue> {
        let known: BTreeMap<_, _> =
            held.iter().filter_map(|it| Some((self.meaning(&it.value)?, it))).collect();
        let spell = |typed: &RecordValue| {
            let held =
                (!known.is_empty()).then(|| known.get(&self.meaning(&typed.value)?)).flatten();
            held.map_or(typed, |held| *held).clone()
        };
        self.set.resource_records.iter().map(spell).collect()
    }

    /// The same, with both sides as the provider shows them.
    pub(crate) fn spelt_as(&self, held: &[String]) -> Vec<String> {
        let quote = if self.set.r#type.parse().is_ok_and(RecordType::is_text) { "\"" } else { "" };
        let held = Vec::from_iter(
            held.iter().map(|it| RecordValue { value: format!("{quote}{it}{quote}") }),
        );
        RecordSet { resource_records: self.spelt_like(&held), ..self.set.clone() }.provider_values()
    }

    fn meaning(&self, value: &str) -> Option<String> {
        match self.keeps_strings {
            true => txt::decode_strings(value),
            false => self.set.r#type.parse::<RecordType>().ok()?.meaning(value, &self.domain),
        }
    }
}
