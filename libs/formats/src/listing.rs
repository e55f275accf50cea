//! Rewrites the output of `aws route53 list-resource-record-sets` as a `route53_zone`.

use std::collections::BTreeSet;

use tfleet_schemas::{DnsName, RecordType, txt};

use crate::fields::{allow_only, flag, required, scalar};
use crate::options::Options;
use crate::report::{Issue, Report};
use crate::source::Source;
use crate::tree::Node;
use crate::zone;

const SETS: &str = "ResourceRecordSets";

/// The fields that only need renaming.
const RENAMED: [(&str, &str); 6] = [
    ("Type", "type"),
    ("SetIdentifier", "set_identifier"),
    ("Region", "region"),
    ("Failover", "failover"),
    ("MultiValueAnswer", "multivalue"),
    ("HealthCheckId", "health_check_id"),
];
const CONVERTED: [&str; 6] =
    ["Name", "TTL", "Weight", "ResourceRecords", "AliasTarget", "GeoLocation"];
const GEOLOCATION: [(&str, &str); 3] = [
    ("ContinentCode", "continent"),
    ("CountryCode", "country"),
    ("SubdivisionCode", "subdivision"),
];
const UNSUPPORTED: [(&str, &str); 3] = [
    ("GeoProximityLocation", "geoproximity routing"),
    ("CidrRoutingConfig", "IP-based routing"),
    ("TrafficPolicyInstanceId", "a traffic policy"),
];

/// Accepts the whole output, or the list that `--query ResourceRecordSets` selects.
pub(crate) fn recognises(document: &Node) -> bool {
    let is_set = |node: &Node| ["Name", "Type"].iter().all(|key| scalar(node, key).is_ok());
    document.get(SETS).is_some() || document.items().is_some_and(|items| items.iter().any(is_set))
}

pub(crate) fn convert(
    document: &Node,
    source: &Source,
    options: &Options,
    report: &mut Report,
) -> Option<Node> {
    report.check(check_complete(document));
    let sets = document.get(SETS).unwrap_or(document).one_or_many();
    let apex = sets.iter().filter_map(identity).find(|(_, kind)| *kind == RecordType::Soa);
    let zone = report.check(zone::name(source, options, apex.map(|(name, _)| name)))?;
    let own_id = own_id(sets);
    let sets = sets.iter().filter_map(|set| report.check(record_set(set, own_id))).collect();
    Some(zone::resource(&zone, sets, options.adopt))
}

/// Applying a truncated listing would delete the missing record sets.
fn check_complete(document: &Node) -> Result<(), Issue> {
    let truncated = flag(document, "IsTruncated")?.then_some("IsTruncated");
    match truncated.into_iter().chain(["NextToken", "NextRecordName"]).find_map(|k| document.get(k))
    {
        Some(marker) => Err(Issue::new(
            marker.line,
            "the listing is truncated: list the zone again without --max-items or --no-paginate",
        )),
        None => Ok(()),
    }
}

/// Infers the zone's id, which a listing does not state. An alias can point to a record set only in
/// its own zone, so an alias to another set of the listing has the zone's id.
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

/// An alias into the zone `own_id` is written without the id, so it works in any copy of the zone.
pub(crate) fn record_set(set: &Node, own_id: Option<&str>) -> Result<Node, Issue> {
    if let Some((found, what)) = UNSUPPORTED.iter().find_map(|(k, what)| Some((set.get(k)?, what)))
    {
        return Err(Issue::new(found.line, format!("{what} is not supported by this release")));
    }
    allow_only(set, &[&RENAMED.map(|(theirs, _)| theirs)[..], &CONVERTED].concat())?;
    let mut fields = renamed(set, &RENAMED);
    fields.push(("name", full_name(set, "Name")?));
    if set.get("Weight").is_some() {
        fields.push(("weight", number(set, "Weight")?));
    }
    if let Some(place) = set.get("GeoLocation") {
        allow_only(place, &GEOLOCATION.map(|(theirs, _)| theirs))?;
        fields.push(("geolocation", place.line.map(renamed(place, &GEOLOCATION))));
    }
    if let Some(target) = set.get("AliasTarget") {
        fields.push(("alias", alias(target, own_id)?));
    }
    // Some SDKs give an alias an empty list.
    if let Some(list) = set.get("ResourceRecords").filter(|list| !list.one_or_many().is_empty()) {
        let identity = identity(set);
        let values = list.one_or_many().iter().map(|record| value(record, identity.as_ref()));
        fields.push(("ttl", number(set, "TTL")?));
        fields.push(("values", list.line.list(values.collect::<Result<_, _>>()?)));
    }
    Ok(set.line.map(fields))
}

fn renamed(node: &Node, names: &[(&str, &'static str)]) -> Vec<(&'static str, Node)> {
    names.iter().filter_map(|(theirs, ours)| Some((*ours, node.get(theirs)?.clone()))).collect()
}

/// Names in a listing are absolute, with or without the final dot.
fn full_name(node: &Node, key: &str) -> Result<Node, Issue> {
    let name = scalar(node, key)?;
    Ok(required(node, key)?.line.text(format!("{}.", name.strip_suffix('.').unwrap_or(name))))
}

/// Some tools put numbers in quotes.
fn number(node: &Node, key: &str) -> Result<Node, Issue> {
    Ok(required(node, key)?.line.plain(scalar(node, key)?))
}

fn alias(target: &Node, own_id: Option<&str>) -> Result<Node, Issue> {
    allow_only(target, &["DNSName", "HostedZoneId", "EvaluateTargetHealth"])?;
    let id = scalar(target, "HostedZoneId")?;
    let mut fields = vec![
        ("name", full_name(target, "DNSName")?),
        ("evaluate_target_health", target.line.plain(flag(target, "EvaluateTargetHealth")?)),
    ];
    fields.extend((Some(id) != own_id).then(|| ("zone_id", target.line.text(id))));
    Ok(target.line.map(fields))
}

fn value(record: &Node, set: Option<&(DnsName, RecordType)>) -> Result<Node, Issue> {
    allow_only(record, &["Value"])?;
    let (line, raw) = (required(record, "Value")?.line, scalar(record, "Value")?);
    let Some((name, kind)) = set else { return Ok(line.text(raw)) };
    if !kind.is_text() {
        return Ok(line.text(kind.as_typed(raw)));
    }
    let strings = txt::decode_strings(raw).filter(|_| zone::keeps_strings(name));
    let text = strings.or_else(|| txt::decode(raw)).map(|text| zone::text_value(line, &text));
    text.ok_or_else(|| Issue::new(line, "the value is not quoted strings of UTF-8 text"))
}
