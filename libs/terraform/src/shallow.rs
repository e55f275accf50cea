//! Reads terraform's values at any depth. serde_json stops at 128 levels, and terraform does not.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tfleet_schemas::Digest;

/// Results and manifests add a few levels of their own.
const MAX_DEPTH: usize = 100;

/// A value that is nested too deep becomes a text, which differs if the value does.
pub(crate) fn shallow<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let value = serde_json::from_str(raw.get()).ok().filter(|value| depth(value) <= MAX_DEPTH);
    Ok(value.unwrap_or_else(|| {
        let digest = Digest::of_bytes(raw.get().as_bytes());
        format!("(nested more than {MAX_DEPTH} deep: {digest})").into()
    }))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
