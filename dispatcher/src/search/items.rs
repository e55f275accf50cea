//! What a stack can be searched for: its resources, their record sets, and its objects.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_ledger::StackContents;
use tfleet_schemas::{Address, Kind, Moment, Redactor, ResourceKey};

use super::index::{Builder, Index};
use crate::document;

/// Code and keys are long, and nobody searches for them. The rest is in every resource of a stack.
const SKIPPED: [&str; 7] =
    ["files", "binary_files", "user_data", "pgp_key", "records", "kind", "account"];

#[derive(Debug)]
pub(super) struct Searchable {
    pub(super) index: Index,
    pub(super) items: Box<[Item]>,
    pub(super) resources: Box<[Owner]>,
}

#[derive(Debug)]
pub(super) struct Item {
    /// An index into `resources`.
    pub(super) resource: usize,
    pub(super) address: Option<Address>,
    /// A record set's name and type.
    pub(super) record: Option<Box<str>>,
}

#[derive(Debug)]
pub(super) struct Owner {
    pub(super) key: ResourceKey,
    pub(super) name: String,
    pub(super) sent_by: Vec<String>,
    pub(super) sent: Option<Moment>,
}

impl From<&StackContents> for Searchable {
    fn from(contents: &StackContents) -> Self {
        let (mut index, mut items, mut resources) = (Builder::default(), Vec::new(), Vec::new());
        let mut numbers = BTreeMap::new();
        for (key, entry) in contents.entries() {
            let version = entry.version;
            let resource = *numbers.entry(key.clone()).or_insert_with(|| {
                let (name, sent) = (version.name, Moment::of_stamp(version.stamp));
                resources.push(Owner { key: key.clone(), name, sent_by: version.sent_by, sent });
                resources.len() - 1
            });
            let Some(whole) = entry.resource else { continue };
            let whole = document::masked(whole, &contents.plain_variables(version.stamp));
            for record in document::records(&whole) {
                index.add(texts(record, &["type", "zone", "domain"]));
                let label = document::record_label(record).into();
                items.push(Item {
                    resource,
                    address: address(&whole, record),
                    record: Some(label),
                });
            }
            match key.kind() {
                Kind::Route53Record => index.add(whole["name"].as_str()),
                _ => index.add(texts(&whole, &SKIPPED)),
            }
            items.push(Item { resource, address: None, record: None });
        }
        for object in contents.objects() {
            let Some(&resource) = numbers.get(&object.resource) else { continue };
            // An object that only repeats its resource's name would be a second hit for it.
            let name = &resources[resource].name;
            index.add(object.ids.iter().map(String::as_str).filter(|id| id != name));
            items.push(Item { resource, address: Some(object.address), record: None });
        }
        Self { index: index.finish(), items: items.into(), resources: resources.into() }
    }
}

/// The strings in a value, its `name` first.
fn texts<'a>(value: &'a Value, skipped: &[&str]) -> Vec<&'a str> {
    match value {
        Value::String(text) if text != Redactor::MASK => vec![text],
        Value::Array(items) => items.iter().flat_map(|it| texts(it, skipped)).collect(),
        Value::Object(members) => {
            let rest = members
                .iter()
                .filter(|(name, _)| *name != "name" && !skipped.contains(&name.as_str()));
            let all = members.get("name").into_iter().chain(rest.map(|(_, it)| it));
            all.flat_map(|it| texts(it, skipped)).collect()
        }
        _ => Vec::new(),
    }
}

fn address(resource: &Value, record: &Value) -> Option<Address> {
    let spec = &resource["spec"];
    let domain = spec["domain"].as_str().or(spec["zone"].as_str()).or(resource["name"].as_str())?;
    let name = record["name"].as_str()?.trim_end_matches('.');
    let relative = name.strip_suffix(domain.trim_end_matches('.'))?.trim_end_matches('.');
    let record_type = record["type"].as_str()?.parse().ok()?;
    Some(tfleet_render::record_address(relative, record_type, record["set_identifier"].as_str()))
}
