//! octoDNS's forms of a record's value.

use tfleet_schemas::DnsName;

use super::{allow_only, flag, full_name, map, scalar, text, txt};
use crate::input::error::Fault;
use crate::input::tree::{Content, Node};

/// The value in zone file form. What is not understood passes through, to be refused with the rest.
pub(super) fn convert(record_type: &str, value: &Node) -> Result<Node, Fault> {
    let converted = match (record_type, value.scalar()) {
        _ if value.is_null() => return Ok(value.clone()),
        ("TXT", Some(escaped)) => txt::decode(escaped).ok_or_else(|| {
            Fault::new(value.line, "the octal escapes in this value do not spell UTF-8 text")
        })?,
        // The names that these fields had in early octoDNS, which it still reads.
        ("MX", None) if value.get("priority").is_some() => words(value, &["priority", "value"])?,
        ("MX", None) => words(value, &["preference", "exchange"])?,
        ("SRV", None) => words(value, &["priority", "weight", "port", "target"])?,
        ("CAA", None) => {
            allow_only(value, &["flags", "tag", "value"])?;
            let flags = value.get("flags").map_or(Ok("0"), |_| scalar(value, "flags"))?;
            format!("{flags} {} \"{}\"", scalar(value, "tag")?, scalar(value, "value")?)
        }
        _ => return Ok(value.clone()),
    };
    Ok(text(value, &converted))
}

fn words(value: &Node, keys: &[&str]) -> Result<String, Fault> {
    allow_only(value, keys)?;
    Ok(keys.iter().map(|key| scalar(value, key)).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// With no `hosted-zone-id` the target is in this zone, and its name is relative.
pub(super) fn alias(value: &Node, zone: &DnsName) -> Result<Node, Fault> {
    allow_only(value, &["name", "type", "hosted-zone-id", "evaluate-target-health"])?;
    let name = value.get("name").map_or(Ok(""), |_| scalar(value, "name"))?;
    let health = flag(value, "evaluate-target-health")?.to_string();
    let mut fields = vec![("evaluate_target_health", value.with(Content::Bare(health.into())))];
    match value.get("hosted-zone-id") {
        Some(id) => fields.extend([("name", text(value, name)), ("zone_id", id.clone())]),
        None => fields.push(("name", text(value, &full_name(name, zone)))),
    }
    Ok(map(value, fields))
}
