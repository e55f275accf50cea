//! Rewrites the output of `aws route53 list-resource-record-sets` as a `route53_zone`.

use std::collections::BTreeSet;

use tfleet_schemas::{DnsName, RecordType, txt};

use super::Options;
use super::error::{Fault, Report};
use super::foreign::{self, allow_only, flag, required, scalar};
use super::source::Source;
use super::tree::Node;

const SETS: &str = "ResourceRecordSets";

/// The fields that differ from ours in name alone.
const RENAMED: [(&str, &str); 6] = [
    ("Type", "type"),
    ("SetIdentifier", "set_identifier"),
    ("Region", "region"),
    ("Failover", "failover"),
    ("MultiValueAnswer", "multivalue"),
    ("HealthCheckId", "health_check_id"),
];
const RESHAPED: [&str; 6] =
    ["Name", "TTL", "Weight", "ResourceRecords", "AliasTarget", "GeoLocation"];
const PLACES: [(&str, &str); 3] = [
    ("ContinentCode", "continent"),
    ("CountryCode", "country"),
    ("SubdivisionCode", "subdivision"),
];
const UNSUPPORTED: [(&str, &str); 3] = [
    ("GeoProximityLocation", "geoproximity routing"),
    ("CidrRoutingConfig", "IP-based routing"),
    ("TrafficPolicyInstanceId", "a traffic policy"),
];

/// The whole output, or the list that `--query ResourceRecordSets` leaves of it.
pub(super) fn recognises(document: &Node) -> bool {
    let is_set = |node: &Node| ["Name", "Type"].iter().all(|key| scalar(node, key).is_ok());
    document.get(SETS).is_some() || document.items().is_some_and(|items| items.iter().any(is_set))
}

pub(super) fn convert(
    document: &Node,
    source: &Source,
    options: &Options,
    report: &mut Report,
) -> Option<Node> {
    report.check(check_complete(document));
    let sets = document.get(SETS).unwrap_or(document).one_or_many();
    let apex = sets.iter().filter_map(identity).find(|(_, kind)| *kind == RecordType::Soa);
    let zone = report.check(foreign::zone_name(source, options, apex.map(|(name, _)| name)))?;
    let own_id = own_id(sets);
    let sets = sets.iter().filter_map(|set| report.check(record_set(set, own_id))).collect();
    Some(foreign::zone(&zone, sets, options.adopt))
}

/// Part of a zone, taken for the whole, would delete the rest.
fn check_complete(document: &Node) -> Result<(), Fault> {
    let truncated = flag(document, "IsTruncated")?.then_some("IsTruncated");
    match truncated.into_iter().chain(["NextToken", "NextRecordName"]).find_map(|k| document.get(k))
    {
        Some(sign) => Err(Fault::new(
            sign.line,
            "the listing is truncated: list the zone again without --max-items or --no-paginate",
        )),
        None => Ok(()),
    }
}

/// A listing does not state its zone's id. But an alias can lead to a record set only in its own
/// zone, so one that leads to another set of the listing gives the id away.
fn own_id(sets: &[Node]) -> Option<&str> {
    let listed: BTreeSet<_> = sets.iter().filter_map(identity).collect();
    sets.iter().find_map(|set| {
        let (alias, (name, kind)) = (set.get("AliasTarget")?, identity(set)?);
        let target: DnsName = alias.get("DNSName")?.scalar()?.parse().ok()?;
        let id = alias.get("HostedZoneId")?.scalar()?;
        (target != name && listed.contains(&(target, kind))).then_some(id)
    })
}

fn identity(set: &Node) -> Option<(DnsName, RecordType)> {
    Some((scalar(set, "Name").ok()?.parse().ok()?, scalar(set, "Type").ok()?.parse().ok()?))
}

/// An alias into the zone `own_id` loses the id, and so holds in any copy of the zone.
pub(super) fn record_set(set: &Node, own_id: Option<&str>) -> Result<Node, Fault> {
    if let Some((found, what)) = UNSUPPORTED.iter().find_map(|(k, what)| Some((set.get(k)?, what)))
    {
        return Err(Fault::new(found.line, format!("{what} is not supported by this release")));
    }
    allow_only(set, &[&RENAMED.map(|(theirs, _)| theirs)[..], &RESHAPED].concat())?;
    let mut fields = renamed(set, &RENAMED);
    fields.push(("name", full_name(set, "Name")?));
    if set.get("Weight").is_some() {
        fields.push(("weight", number(set, "Weight")?));
    }
    if let Some(place) = set.get("GeoLocation") {
        allow_only(place, &PLACES.map(|(theirs, _)| theirs))?;
        fields.push(("geolocation", place.line.map(renamed(place, &PLACES))));
    }
    if let Some(target) = set.get("AliasTarget") {
        fields.push(("alias", alias(target, own_id)?));
    }
    // Some SDKs give an alias an empty list.
    if let Some(list) = set.get("ResourceRecords").filter(|list| !list.one_or_many().is_empty()) {
        let is_text = scalar(set, "Type")?.parse().is_ok_and(RecordType::is_text);
        let values = list.one_or_many().iter().map(|record| value(record, is_text));
        fields.push(("ttl", number(set, "TTL")?));
        fields.push(("values", list.line.list(values.collect::<Result<_, _>>()?)));
    }
    Ok(set.line.map(fields))
}

fn renamed(node: &Node, names: &[(&str, &'static str)]) -> Vec<(&'static str, Node)> {
    names.iter().filter_map(|(theirs, ours)| Some((*ours, node.get(theirs)?.clone()))).collect()
}

/// No name of Route 53's is relative, with or without its final dot.
fn full_name(node: &Node, key: &str) -> Result<Node, Fault> {
    let name = scalar(node, key)?;
    Ok(required(node, key)?.line.text(format!("{}.", name.strip_suffix('.').unwrap_or(name))))
}

/// Some tools put it in quotes.
fn number(node: &Node, key: &str) -> Result<Node, Fault> {
    Ok(required(node, key)?.line.bare(scalar(node, key)?))
}

fn alias(target: &Node, own_id: Option<&str>) -> Result<Node, Fault> {
    allow_only(target, &["DNSName", "HostedZoneId", "EvaluateTargetHealth"])?;
    let id = scalar(target, "HostedZoneId")?;
    let mut fields = vec![
        ("name", full_name(target, "DNSName")?),
        ("evaluate_target_health", target.line.bare(flag(target, "EvaluateTargetHealth")?)),
    ];
    fields.extend((Some(id) != own_id).then(|| ("zone_id", target.line.text(id))));
    Ok(target.line.map(fields))
}

fn value(record: &Node, is_text: bool) -> Result<Node, Fault> {
    allow_only(record, &["Value"])?;
    let (line, held) = (required(record, "Value")?.line, scalar(record, "Value")?);
    if !is_text {
        return Ok(line.text(held));
    }
    let text = txt::decode(held).map(|text| line.text(text));
    text.ok_or_else(|| Fault::new(line, "the value is not quoted strings of UTF-8 text"))
}
