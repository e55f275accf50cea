//! Lays out a JSON value as YAML: in flow style where it fits on one line, and otherwise in block
//! style.

use serde_json::{Map, Value};

use super::scalar::scalar;

const WIDTH: usize = 100;
/// The order in which the manual gives fields. Any others follow, alphabetically.
const LEADING: [&str; 21] = [
    "kind",
    "zone",
    "domain",
    "name",
    "account",
    "revision",
    "protect",
    "approval",
    "drift",
    "source",
    "adopt",
    "undeclared",
    "vpcs",
    "type",
    "ttl",
    "values",
    "alias",
    "name_servers_of",
    "zone_id",
    "set_identifier",
    "id",
];
/// These are blocks however short they are, so that an added item is an added line.
const BLOCKS: [&str; 2] = ["spec", "records"];

pub(super) fn document(value: &Value) -> String {
    block(value, 0).join("\n") + "\n"
}

/// The lines of a collection, without their common indent.
fn block(value: &Value, indent: usize) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (key, value) in ordered(map) {
                let label = format!("{}:", scalar(key));
                let room = if BLOCKS.contains(&key) {
                    0
                } else {
                    WIDTH.saturating_sub(indent + label.len() + 1)
                };
                match one_line(value, room) {
                    Some(line) => lines.push(format!("{label} {line}")),
                    None => {
                        lines.push(label);
                        lines.extend(
                            block(value, indent + 2).iter().map(|line| format!("  {line}")),
                        );
                    }
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                let line = one_line(item, WIDTH.saturating_sub(indent + 2));
                let own = line.map_or_else(|| block(item, indent + 2), |line| vec![line]);
                let margins = std::iter::once("- ").chain(std::iter::repeat("  "));
                lines.extend(margins.zip(own).map(|(margin, line)| format!("{margin}{line}")));
            }
        }
        _ => lines.push(flow(value)),
    }
    lines
}

/// `None` for a collection that needs more room.
fn one_line(value: &Value, room: usize) -> Option<String> {
    let divisible = match value {
        Value::Object(map) => !map.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    };
    Some(flow(value)).filter(|line| !divisible || line.len() <= room)
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let entries =
                ordered(map).map(|(key, value)| format!("{}: {}", scalar(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn ordered(map: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value)> {
    let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
    let rank = |key| LEADING.iter().position(|leading| *leading == key).unwrap_or(LEADING.len());
    entries.sort_by_key(|(key, _)| (rank(*key), *key));
    entries.into_iter()
}
