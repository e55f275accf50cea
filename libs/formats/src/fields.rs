//! Reads the fields of a mapping, with errors that give the line.

use tfleet_schemas::suggest;

use crate::report::Issue;
use crate::tree::Node;

pub(crate) fn allow_only(node: &Node, known: &[&str]) -> Result<(), Issue> {
    let entries = node.entries().ok_or_else(|| {
        Issue::new(node.line, format!("expected a mapping with fields among: {}", known.join(", ")))
    })?;
    let Some((key, value)) = entries.iter().find(|(key, _)| !known.contains(&&**key)) else {
        return Ok(());
    };
    let hint = match suggest(key, known.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => format!("expected one of: {}", known.join(", ")),
    };
    Err(Issue::new(value.line, format!("unknown field {key:?}; {hint}")))
}

pub(crate) fn required<'a>(node: &'a Node, key: &str) -> Result<&'a Node, Issue> {
    node.get(key).ok_or_else(|| Issue::new(node.line, format!("{key:?} is missing")))
}

pub(crate) fn scalar<'a>(node: &'a Node, key: &str) -> Result<&'a str, Issue> {
    let value = required(node, key)?;
    value.scalar().ok_or_else(|| Issue::new(value.line, format!("{key:?} must be a single value")))
}

pub(crate) fn scalar_or<'a>(node: &'a Node, key: &str, absent: &'a str) -> Result<&'a str, Issue> {
    node.get(key).map_or(Ok(absent), |_| scalar(node, key))
}

/// Accepts YAML 1.1's `yes`, `no`, `on` and `off` too, as octoDNS does.
pub(crate) fn flag(node: &Node, key: &str) -> Result<bool, Issue> {
    let Some(value) = node.get(key) else { return Ok(false) };
    match value.scalar().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => Ok(true),
        Some("false" | "no" | "off") => Ok(false),
        _ => Err(Issue::new(value.line, format!("{key:?} must be true or false"))),
    }
}

/// A list of single values, which is empty if it is absent.
pub(crate) fn words<'a>(node: &'a Node, key: &str) -> Result<Vec<&'a str>, Issue> {
    let word = |item: &'a Node| {
        item.scalar()
            .ok_or_else(|| Issue::new(item.line, format!("{key:?} must be a list of names")))
    };
    node.get(key).into_iter().flat_map(Node::one_or_many).map(word).collect()
}
