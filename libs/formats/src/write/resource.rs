//! One resource as YAML, with names relative to their zone and record sets in tree order.

use serde_json::{Value, json};
use tfleet_schemas::{DnsName, Record, Resource};

use super::layout;

pub(super) fn to_yaml(resource: &Resource) -> String {
    let mut value = json!(resource);
    match resource {
        Resource::Route53Zone(zone) => {
            for (position, set) in zone.spec.records.iter().enumerate() {
                shorten(&mut value["spec"]["records"][position], set, zone.domain());
            }
            let records = value.pointer_mut("/spec/records").and_then(Value::as_array_mut);
            records.into_iter().for_each(|records| records.sort_by_cached_key(tree_order));
        }
        Resource::Route53Record(owned) => {
            shorten(&mut value["spec"], &owned.spec.record, owned.domain())
        }
        _ => {}
    }
    layout::document(&value)
}

fn shorten(written: &mut Value, set: &Record, zone: &DnsName) {
    written["name"] = relative(&set.name, zone).into();
    if let Some(target) = set.local_target() {
        written["alias"]["name"] = relative(target, zone).into();
    }
}

/// A name such as `example.org.example.org.` stays absolute, since its relative form would be read
/// as the apex.
fn relative(name: &DnsName, zone: &DnsName) -> String {
    match name.relative_to(zone) {
        Some("") => "@".to_owned(),
        Some(labels) if zone.resolve(labels).as_ref() == Ok(name) => labels.to_owned(),
        _ => name.absolute(),
    }
}

/// The apex first, and each name before those under it.
fn tree_order(set: &Value) -> Vec<String> {
    let name = set["name"].as_str().filter(|name| *name != "@");
    name.into_iter().flat_map(|name| name.rsplit('.')).map(str::to_owned).collect()
}
