//! Input rules that keep a document within what serde_json can read back.

use serde_json::Value;

use super::reader::Node;
use crate::Redactor;

/// serde_json reads at most 128 levels, and the ledger and the manifest add a few of their own.
const MAX_DEPTH: usize = 24;
/// serde_json reads a mapping whose first key starts like this as one of its own types. Keys are
/// stored sorted, so any key can become the first.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// Checks a value that is stored as it was sent.
pub(super) fn check_depth(node: &Node) {
    if depth(node.value()) > MAX_DEPTH {
        node.report(format!("the value is nested more than {MAX_DEPTH} deep"));
    }
}

pub(super) fn check_keys(document: &Node) {
    if has_reserved_key(document.value()) {
        document.report(format!("a key cannot start with {RESERVED_PREFIX}"));
    }
}

/// Refuses a value that `tfleet get` has masked, which would replace the secret that it stands for.
pub(super) fn check_masks(document: &Node) {
    let spec = document.member("spec");
    let fields =
        ["variables", "variable_templates", "environment", "files"].map(|it| spec.member(it));
    for field in fields.into_iter().chain([spec.member("upload").member("files")]) {
        let values = field.value().as_object().into_iter().flatten();
        for (name, _) in values.filter(|(_, value)| *value == Redactor::MASK) {
            let why = format!(
                "{} stands for a masked value: put the real one in its place",
                Redactor::MASK
            );
            field.member(name).report(why);
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| key.starts_with(RESERVED_PREFIX) || has_reserved_key(value)),
        _ => false,
    }
}
