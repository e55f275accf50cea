//! Plans and states in terraform's formats, for objects that tfleet plans and applies itself.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tfleet_schemas::{Address, to_json};

use crate::state::unreadable;
use crate::subset::RawState;
use crate::{Error, PlanDetail, State};

/// OpenTofu reads a state with this registry's providers as its own. The reverse does not hold.
const REGISTRY: &str = "registry.terraform.io";

/// What a plan does to one object.
#[derive(Debug, Default)]
pub struct ObjectChange {
    pub schema_version: u64,
    /// Its attributes, or null if it does not exist.
    pub before: Value,
    /// An attribute that is not known yet has a placeholder of its type.
    pub after: Value,
    /// JSON pointers to those.
    pub unknown: Vec<&'static str>,
    /// The changed attributes that take a new object.
    pub replaced_for: Vec<&'static str>,
    pub import_id: Option<String>,
}

/// A plan as `show -json` would print it. Each part is kept as text, which is far smaller.
#[derive(Debug, Default)]
pub struct PlanWriter {
    provider_name: String,
    /// A policy gets all of it. Anything else needs only the changes.
    is_whole: bool,
    changes: Vec<Box<RawValue>>,
    prior: Vec<Box<RawValue>>,
    planned: Vec<Box<RawValue>>,
    blocks: Vec<Box<RawValue>>,
}

/// One object's entry in a state.
#[derive(Debug)]
pub struct StoredObject {
    pub schema_version: u64,
    pub attributes: Value,
    /// Terraform deletes the object before these.
    pub dependencies: Vec<Address>,
}

impl PlanWriter {
    pub fn new(provider_name: String, is_whole: bool) -> Self {
        Self { provider_name, is_whole, ..Self::default() }
    }

    /// `block` gives the object's entry in the plan's `configuration`, if it is declared.
    pub fn add(
        &mut self,
        address: &Address,
        change: ObjectChange,
        block: impl FnOnce() -> Option<Value>,
    ) {
        let actions = change.actions();
        let ObjectChange { schema_version, before, mut after, unknown, replaced_for, import_id } =
            change;
        let (before_sensitive, after_sensitive) = (shape(&before), shape(&after));
        for (parent, name) in unknown.iter().filter_map(|it| it.rsplit_once('/')) {
            after.pointer_mut(parent).and_then(Value::as_object_mut).map(|it| it.remove(name));
        }
        let mut after_unknown = if unknown.is_empty() { json!({}) } else { shape(&after) };
        for (parent, name) in unknown.iter().filter_map(|it| it.rsplit_once('/')) {
            after_unknown.pointer_mut(parent).into_iter().for_each(|it| it[name] = true.into());
        }
        let entry = |mut more: Value| {
            (more["address"], more["mode"]) = (address.as_str().into(), "managed".into());
            (more["type"], more["name"]) =
                (address.resource_type().into(), address.local_name().into());
            to_raw_value(&more).expect("a JSON value can be written")
        };
        if self.is_whole {
            let sides = [
                (&mut self.prior, &before, &before_sensitive),
                (&mut self.planned, &after, &after_sensitive),
            ];
            for (list, values, sensitive) in sides.into_iter().filter(|(_, it, _)| !it.is_null()) {
                list.push(entry(json!({
                    "provider_name": self.provider_name, "schema_version": schema_version,
                    "values": values, "sensitive_values": sensitive,
                })));
            }
            self.blocks.extend(block().map(|mut block| {
                block["schema_version"] = schema_version.into();
                entry(block)
            }));
        }
        let mut values = json!({
            "actions": actions, "before": before, "after": after, "after_unknown": after_unknown,
            "before_sensitive": before_sensitive, "after_sensitive": after_sensitive,
        });
        import_id.into_iter().for_each(|id| values["importing"] = json!({"id": id}));
        let mut whole = json!({"provider_name": self.provider_name});
        if !replaced_for.is_empty() {
            values["replace_paths"] = replaced_for.iter().map(|name| json!([name])).collect();
            whole["action_reason"] = "replace_because_cannot_update".into();
        } else if actions == ["delete"] {
            whole["action_reason"] = "delete_because_no_resource_config".into();
        }
        whole["change"] = values;
        self.changes.push(entry(whole));
    }

    /// `version` is terraform's, and `providers` the configuration's `provider_config`.
    pub fn finish(self, version: &str, providers: &Value) -> Result<PlanDetail, Error> {
        let module = |list: Vec<Box<RawValue>>| {
            format!(r#""root_module":{{"resources":{}}}"#, to_json(&list))
        };
        let mut text = format!(
            r#"{{"format_version":"1.2","terraform_version":{},"errored":false,"prior_state":{{"values":{{{}}}}},"planned_values":{{{}}},"configuration":{{"provider_config":{providers},{}}},"resource_changes":"#,
            to_json(&version),
            module(self.prior),
            module(self.planned),
            module(self.blocks),
        );
        text.extend([&*to_json(&self.changes), "}"]);
        drop(self.changes);
        PlanDetail::parse(text.into_bytes())
    }
}

impl ObjectChange {
    fn actions(&self) -> &'static [&'static str] {
        match (&self.before, &self.after) {
            (Value::Null, _) => &["create"],
            (_, Value::Null) => &["delete"],
            _ if !self.replaced_for.is_empty() => &["create", "delete"],
            (before, after) if before == after && self.unknown.is_empty() => &["no-op"],
            _ => &["update"],
        }
    }
}

/// The lists and mappings of a value, with nothing marked. A plan says so what is sensitive or unknown.
fn shape(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::Object(members) => {
            let nested = members.iter().filter(|(_, it)| it.is_array() || it.is_object());
            nested.map(|(name, it)| (name.clone(), shape(it))).collect()
        }
        _ => false.into(),
    }
}

impl State {
    /// The next write of this state, with some objects of the provider `source` set or removed.
    /// `outputs` takes the place of all that it has.
    pub fn with(
        &self,
        source: &str,
        objects: impl Iterator<Item = (Address, Option<StoredObject>)>,
        outputs: Option<BTreeMap<String, Value>>,
    ) -> Result<Self, Error> {
        let suffix = format!("/{source}\"]");
        let in_use =
            self.providers().iter().find(|it| it.starts_with("provider[") && it.ends_with(&suffix));
        let provider = in_use.cloned().unwrap_or(format!("provider[\"{REGISTRY}{suffix}"));
        let raw = |value: Value| to_raw_value(&value).map_err(unreadable);

        let mut file = RawState::parse(&self.bytes())?;
        for (address, object) in objects {
            let Some(StoredObject { schema_version, attributes, dependencies }) = object else {
                file.contents.resources.remove(&address);
                continue;
            };
            let mut instance =
                json!({"schema_version": schema_version, "sensitive_attributes": []});
            instance["attributes"] = attributes;
            if !dependencies.is_empty() {
                instance["dependencies"] = json!(dependencies);
            }
            let mut entry = json!({
                "mode": "managed", "type": address.resource_type(), "name": address.local_name(), "provider": provider,
            });
            entry["instances"] = vec![instance].into();
            file.contents.resources.insert(address, raw(entry)?);
        }
        if let Some(outputs) = outputs {
            let written = outputs.into_iter().map(|(name, output)| Ok((name, raw(output)?)));
            file.contents.outputs = written.collect::<Result<_, Error>>()?;
        }
        file.others.insert("serial".to_owned(), raw((self.serial() + 1).into())?);
        Self::parse(file.into_bytes()?)
    }
}
