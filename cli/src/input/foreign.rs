//! What the readers of other tools' zone files share. Each rewrites its file as a `route53_zone`
//! whose values keep their lines, and leaves the judging to `tfleet_schemas`.

use tfleet_schemas::{DnsName, suggest};

use super::Options;
use super::error::{Fault, Line};
use super::source::Source;
use super::tree::Node;

/// The zone that `--zone` names, or else the file's content, or else the file's name.
pub(super) fn zone_name(
    source: &Source,
    options: &Options,
    stated: Option<DnsName>,
) -> Result<DnsName, Fault> {
    let name = match &options.zone {
        Some(zone) => DnsName::host(zone).map_err(|cause| format!("--zone: {cause}")),
        None => stated.or_else(|| source.domain()).ok_or_else(|| {
            "the file does not name its zone: pass --zone, or name the file after it".to_owned()
        }),
    };
    name.map_err(|cause| Fault::new(Line::FIRST, cause))
}

pub(super) fn zone(name: &DnsName, sets: Vec<Node>, adopt: bool) -> Node {
    let at = Line::FIRST;
    let spec = at.map([("adopt", at.bare(adopt)), ("records", at.list(sets))]);
    at.map([("kind", at.text("route53_zone")), ("name", at.text(name)), ("spec", spec)])
}

pub(super) fn allow_only(node: &Node, known: &[&str]) -> Result<(), Fault> {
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

pub(super) fn required<'a>(node: &'a Node, key: &str) -> Result<&'a Node, Fault> {
    node.get(key).ok_or_else(|| Fault::new(node.line, format!("{key:?} is missing")))
}

pub(super) fn scalar<'a>(node: &'a Node, key: &str) -> Result<&'a str, Fault> {
    let value = required(node, key)?;
    value.scalar().ok_or_else(|| Fault::new(value.line, format!("{key:?} must be a single value")))
}

pub(super) fn scalar_or<'a>(node: &'a Node, key: &str, absent: &'a str) -> Result<&'a str, Fault> {
    node.get(key).map_or(Ok(absent), |_| scalar(node, key))
}

/// In any of the words that YAML 1.1, which octoDNS reads, has for true and false.
pub(super) fn flag(node: &Node, key: &str) -> Result<bool, Fault> {
    let Some(value) = node.get(key) else { return Ok(false) };
    match value.scalar().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => Ok(true),
        Some("false" | "no" | "off") => Ok(false),
        _ => Err(Fault::new(value.line, format!("{key:?} must be true or false"))),
    }
}
