//! Finds and fills each `{variable: NAME}` in a spec.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reader;

/// A variable's path, as a JSON Pointer into `spec`, and its name.
pub(super) type Placeholder = (String, String);

fn variable(value: &Value) -> Option<&str> {
    value.as_object().filter(|fields| fields.len() == 1)?.get("variable")?.as_str()
}

pub(super) fn placeholders(spec: &Value) -> Vec<Placeholder> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), spec)]);
    while let Some((path, value)) = pending.pop() {
        let inside = |key: &str| reader::pointer(&path, key);
        match (variable(value), value) {
            (Some(name), _) => found.push((path, name.to_owned())),
            (_, Value::Array(items)) => {
                pending
                    .extend(items.iter().enumerate().map(|(i, it)| (inside(&i.to_string()), it)));
            }
            (_, Value::Object(fields)) => {
                pending.extend(fields.iter().map(|(key, it)| (inside(key), it)));
            }
            _ => {}
        }
    }
    found
}

pub(super) fn filled(value: &Value, values: &BTreeMap<String, Value>) -> Value {
    let known = |value: &Value| values.get(variable(value)?).cloned();
    known(value).unwrap_or_else(|| match value {
        Value::Array(items) => {
            let spread = |item| match known(item) {
                Some(Value::Array(several)) => several,
                _ => vec![filled(item, values)],
            };
            items.iter().flat_map(spread).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.clone(), filled(it, values))).collect()
        }
        scalar => scalar.clone(),
    })
}

pub(super) fn unused(name: &str) -> String {
    format!("nothing uses {name}: write {{variable: {name}}} in place of a value")
}
