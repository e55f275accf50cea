//! Rewrites an octoDNS zone file as a `route53_zone`, keeping each value's line.

mod txt;
mod value;

use tfleet_schemas::{DnsName, suggest};

use super::Options;
use super::error::Fault;
use super::source::Source;
use super::tree::{Content, Node};

const DEFAULT_TTL: &str = "3600";
const ALIAS_TYPE: &str = "Route53Provider/ALIAS";
const RECORD_FIELDS: [&str; 5] = ["type", "ttl", "value", "values", "octodns"];

/// Whether this maps names to records. A host can be called `kind`, but then has no scalar.
pub(super) fn recognises(document: &Node) -> bool {
    let is_record = |node: &Node| ["type", "value", "values"].iter().any(|f| node.get(f).is_some());
    let has_records = |(_, node): &(_, Node)| node.one_or_many().iter().any(is_record);
    document.get("kind").and_then(Node::scalar).is_none()
        && document.entries().is_some_and(|entries| entries.iter().any(has_records))
}

/// Whatever is left out of the zone is named in `faults`, unless the file says to ignore it.
pub(super) fn convert(
    document: &Node,
    source: &Source,
    options: &Options,
    faults: &mut Vec<Fault>,
) -> Option<Node> {
    let zone =
        zone_name(source, options).map_err(|cause| faults.push(Fault::new(1, cause))).ok()?;
    let mut sets = Vec::new();
    for (name, records) in document.entries()? {
        for record in records.one_or_many() {
            match record_sets(&full_name(name, &zone), record, &zone) {
                Ok(converted) => sets.extend(converted),
                Err(fault) => faults.push(fault),
            }
        }
    }
    let spec = map(document, [("records", document.with(Content::List(sets.into())))]);
    let (kind, name) = (text(document, "route53_zone"), text(document, zone.as_str()));
    Some(map(document, [("kind", kind), ("name", name), ("spec", spec)]))
}

fn zone_name(source: &Source, options: &Options) -> Result<DnsName, String> {
    if let Some(zone) = &options.zone {
        return DnsName::host(zone).map_err(|cause| format!("--zone: {cause}"));
    }
    // `records.yaml` is not meant as a top-level domain.
    let named = source.stem().and_then(|stem| DnsName::host(stem).ok());
    named.filter(|zone| zone.as_str().contains('.')).ok_or_else(|| {
        "an octoDNS file does not name its zone: pass --zone, or call it ZONE.yaml".to_owned()
    })
}

/// To octoDNS a name is relative even when it ends in the name of the zone.
fn full_name(name: &str, zone: &DnsName) -> String {
    match name {
        "" | "@" => zone.absolute(),
        _ if name.ends_with('.') => name.to_owned(),
        _ => format!("{name}.{zone}."),
    }
}

/// One record is one record set, except that an alias record holds a set for each type.
fn record_sets(name: &str, record: &Node, zone: &DnsName) -> Result<Vec<Node>, Fault> {
    if let Some(settings) = record.get("octodns") {
        if flag(settings, "ignored")? {
            return Ok(Vec::new());
        }
        // These name providers in an octoDNS configuration, so whether they apply is unknowable.
        refuse_any(settings, &["included", "excluded"])?;
    }
    refuse_any(record, &["dynamic", "geo"])?;
    allow_only(record, &RECORD_FIELDS)?;
    let record_type = scalar(record, "type")?;
    let values = match (record.get("value"), record.get("values")) {
        (Some(values), None) | (None, Some(values)) if !values.one_or_many().is_empty() => values,
        _ => return Err(Fault::new(record.line, "a record needs either value or values")),
    };
    let name = ("name", text(record, name));

    if record_type == ALIAS_TYPE {
        let set = |target: &Node| {
            let alias = ("alias", value::alias(target, zone)?);
            Ok(map(target, [name.clone(), ("type", required(target, "type")?.clone()), alias]))
        };
        return values.one_or_many().iter().map(set).collect();
    }
    let convert = |one| value::convert(&record_type.to_ascii_uppercase(), one);
    let converted = values.one_or_many().iter().map(convert).collect::<Result<_, _>>()?;
    let ttl = match record.get("ttl") {
        // octoDNS takes a number in quotes too.
        Some(ttl) => ttl.with(Content::Bare(scalar(record, "ttl")?.into())),
        None => record.with(Content::Bare(DEFAULT_TTL.into())),
    };
    let record_type = ("type", required(record, "type")?.clone());
    let values = ("values", values.with(Content::List(converted)));
    Ok(vec![map(record, [name, record_type, ("ttl", ttl), values])])
}

fn refuse_any(node: &Node, keys: &[&str]) -> Result<(), Fault> {
    keys.iter().try_for_each(|key| match node.get(key) {
        Some(found) => Err(Fault::new(
            found.line,
            format!("octoDNS's {key:?} is not supported by this release"),
        )),
        None => Ok(()),
    })
}

fn allow_only(node: &Node, known: &[&str]) -> Result<(), Fault> {
    let entries = node.entries().ok_or_else(|| {
        Fault::new(node.line, format!("expected a mapping with fields among: {}", known.join(", ")))
    })?;
    let Some((key, value)) = entries.iter().find(|(key, _)| !known.contains(&&**key)) else {
        return Ok(());
    };
    let hint = match suggest(key, known.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => format!("expected one of: {}", known.join(", ")),
    };
    Err(Fault::new(value.line, format!("unknown field {key:?}; {hint}")))
}

fn required<'a>(node: &'a Node, key: &str) -> Result<&'a Node, Fault> {
    node.get(key).ok_or_else(|| Fault::new(node.line, format!("{key:?} is missing")))
}

fn scalar<'a>(node: &'a Node, key: &str) -> Result<&'a str, Fault> {
    let value = required(node, key)?;
    value.scalar().ok_or_else(|| Fault::new(value.line, format!("{key:?} must be a single value")))
}

/// octoDNS reads YAML 1.1, which has more words for true and false.
fn flag(node: &Node, key: &str) -> Result<bool, Fault> {
    let Some(value) = node.get(key) else { return Ok(false) };
    match value.scalar().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => Ok(true),
        Some("false" | "no" | "off") => Ok(false),
        _ => Err(Fault::new(value.line, format!("{key:?} must be true or false"))),
    }
}

fn text(at: &Node, text: &str) -> Node {
    at.with(Content::Text(text.into()))
}

fn map(at: &Node, entries: impl IntoIterator<Item = (&'static str, Node)>) -> Node {
    at.with(Content::Map(entries.into_iter().map(|(key, node)| (key.into(), node)).collect()))
}
