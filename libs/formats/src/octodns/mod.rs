//! Rewrites an octoDNS zone file as a `route53_zone`, keeping each value's line.

mod alias;
mod name;
mod txt;
mod value;

use tfleet_schemas::DnsName;

use self::name::full_name;
use crate::fields::{allow_only, flag, required, scalar, scalar_or};
use crate::options::Options;
use crate::report::{Issue, Report};
use crate::source::Source;
use crate::tree::Node;
use crate::zone;

const DEFAULT_TTL: &str = "3600";
const RECORD_FIELDS: [&str; 5] = ["type", "ttl", "value", "values", "octodns"];

/// Whether the document maps names to records. A host can be called `kind`, but its value is then
/// not a scalar.
pub(crate) fn recognises(document: &Node) -> bool {
    let is_record = |node: &Node| ["type", "value", "values"].iter().any(|f| node.get(f).is_some());
    let has_records = |(_, node): &(_, Node)| node.one_or_many().iter().any(is_record);
    document.get("kind").and_then(Node::scalar).is_none()
        && document.entries().is_some_and(|entries| entries.iter().any(has_records))
}

/// Every record that is left out is reported, unless the file marks it `ignored`.
pub(crate) fn convert(
    document: &Node,
    source: &Source,
    options: &Options,
    report: &mut Report,
) -> Option<Node> {
    let zone = report.check(zone::name(source, options, None))?;
    let mut sets = Vec::new();
    for (name, records) in document.entries()? {
        let name = full_name(name, &zone);
        for record in records.one_or_many() {
            let converted = record_sets(&name, record, document, &zone, report);
            sets.extend(report.check(converted).into_iter().flatten());
        }
    }
    Some(zone::resource(&zone, sets, options.adopt))
}

/// One record is one record set, except that an alias record holds a set for each type.
fn record_sets(
    name: &str,
    record: &Node,
    document: &Node,
    zone: &DnsName,
    report: &mut Report,
) -> Result<Vec<Node>, Issue> {
    if let Some(settings) = record.get("octodns") {
        if flag(settings, "ignored")? {
            return Ok(Vec::new());
        }
        check_settings(settings, report)?;
    }
    refuse_any(
        record,
        &["dynamic", "geo"],
        "write record sets with routing policies in its place",
    )?;
    allow_only(record, &RECORD_FIELDS)?;
    let kind = scalar(record, "type")?.to_ascii_uppercase();
    let values = match (record.get("value"), record.get("values")) {
        (Some(values), None) | (None, Some(values)) if !values.one_or_many().is_empty() => values,
        _ => return Err(Issue::new(record.line, "a record needs either value or values")),
    };
    let name = ("name", record.line.text(name));

    let aliases = match kind.as_str() {
        "ROUTE53PROVIDER/ALIAS" => {
            let each = values.one_or_many().iter().map(|target| alias::of_route53(target, zone));
            each.filter_map(|alias| report.check(alias)).collect()
        }
        "ALIAS" => alias::generic(values, document, zone)?,
        _ => {
            let each = values.one_or_many().iter().map(|one| value::convert(&kind, one));
            let converted: Vec<_> = each.filter_map(|value| report.check(value)).collect();
            let ttl_line = record.get("ttl").unwrap_or(record).line;
            let fields = [
                name,
                ("type", required(record, "type")?.clone()),
                // octoDNS takes a number in quotes too.
                ("ttl", ttl_line.plain(scalar_or(record, "ttl", DEFAULT_TTL)?)),
                ("values", values.line.list(converted.clone())),
            ];
            return Ok(Vec::from_iter((!converted.is_empty()).then(|| record.line.map(fields))));
        }
    };
    let set = |(kind, alias): (Node, Node)| {
        alias.line.map([name.clone(), ("type", kind), ("alias", alias)])
    };
    Ok(aliases.into_iter().map(set).collect())
}

fn check_settings(settings: &Node, report: &mut Report) -> Result<(), Issue> {
    let why = "it names providers of an octoDNS configuration, which tfleet does not read";
    refuse_any(settings, &["included", "excluded"], why)?;
    // octoDNS creates health checks only for dynamic records, so none is created for this one.
    let others = settings.entries().into_iter().flatten();
    for (key, value) in others.filter(|(key, _)| !matches!(&**key, "ignored" | "lenient")) {
        report.warn(value.line, format!("the octoDNS setting {key:?} has no effect here"));
    }
    Ok(())
}

fn refuse_any(node: &Node, keys: &[&str], advice: &str) -> Result<(), Issue> {
    match keys.iter().find_map(|key| Some((key, node.get(key)?))) {
        Some((key, found)) => {
            Err(Issue::new(found.line, format!("octoDNS's {key:?} is not supported: {advice}")))
        }
        None => Ok(()),
    }
}
