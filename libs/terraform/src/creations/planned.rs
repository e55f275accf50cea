//! Reads from a plan's JSON how each object that it creates will stand in the state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tfleet_schemas::Address;

use super::Creation;
use crate::shallow::shallow;
use crate::{Error, State};

const BUILT_IN: &str = "terraform.io/builtin/terraform";

/// A creation that has not begun.
pub(super) struct Planned {
    pub(super) creation: Creation,
    /// The provider's address, unless it is terraform's own.
    pub(super) provider: Option<String>,
    /// Those of a `terraform_data`, as a state has them. Without them it would be replaced.
    pub(super) arguments: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    resource_changes: Vec<ResourceChange>,
    configuration: Configuration,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: Address,
    module_address: Option<String>,
    r#type: String,
    name: String,
    index: Option<Value>,
    provider_name: String,
    change: Change,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    actions: Vec<String>,
    #[serde(deserialize_with = "shallow")]
    after: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    provider_config: BTreeMap<String, ProviderBlock>,
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProviderBlock {
    alias: Option<String>,
    module_address: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<ResourceBlock>,
    module_calls: BTreeMap<String, ModuleCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleCall {
    module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceBlock {
    address: String,
    provider_config_key: String,
    schema_version: u64,
    provisioners: Vec<serde::de::IgnoredAny>,
}

/// Leaves out a `terraform_data` with no provisioner, which has no effect outside the state.
pub(super) fn read(plan: &[u8], state: &State) -> Result<BTreeMap<Address, Planned>, Error> {
    let Document { resource_changes, configuration } = serde_json::from_slice(plan)
        .map_err(|_| Error::Command { command: "show", cause: "it printed no plan".to_owned() })?;
    let mut blocks = BTreeMap::new();
    let mut modules = vec![(String::new(), &configuration.root_module)];
    while let Some((prefix, module)) = modules.pop() {
        blocks.extend(module.resources.iter().map(|it| (format!("{prefix}{}", it.address), it)));
        let calls = module.module_calls.iter();
        modules.extend(calls.map(|(name, it)| (format!("{prefix}module.{name}."), &it.module)));
    }

    let plan = |it: ResourceChange| {
        it.change.actions.iter().find(|action| *action == "create")?;
        let block = blocks.get(&without_keys(it.address.as_str()))?;
        let provider = (it.provider_name != BUILT_IN).then(|| it.provider_name.clone());
        if provider.is_none() && block.provisioners.is_empty() {
            return None;
        }
        let own = configuration.provider_config.get(&block.provider_config_key);
        let module = own.and_then(|it| it.module_address.as_ref()).map(|it| format!("{it}."));
        let alias = own.and_then(|it| it.alias.as_ref()).map(|it| format!(".{it}"));
        let [module, alias] = [module, alias].map(Option::unwrap_or_default);
        let resource = json!({
            "module": it.module_address, "mode": "managed", "type": it.r#type, "name": it.name,
            "provider": format!("{module}provider[{:?}]{alias}", it.provider_name),
            "instances": [{"index_key": it.index, "schema_version": block.schema_version}],
        });
        let replaces = state.current_id(&it.address).map(str::to_owned);
        let tags = Deserialize::deserialize(&it.change.after["tags"]).unwrap_or_default();
        let arguments =
            [("input", "input"), ("output", "input"), ("triggers_replace", "triggers_replace")];
        let arguments =
            arguments.into_iter().filter(|_| provider.is_none()).filter_map(|(name, from)| {
                let value = it.change.after.get(from).filter(|it| !it.is_null())?;
                Some((name.to_owned(), json!({"value": value, "type": literal_type(value)})))
            });
        let (creation, arguments) = (Creation { resource, replaces, tags }, arguments.collect());
        Some((it.address, Planned { creation, provider, arguments }))
    };
    Ok(resource_changes.into_iter().filter_map(plan).collect())
}

/// The type that a value has if it is written out. A plan does not give types.
fn literal_type(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!("bool"),
        Value::Number(_) => json!("number"),
        Value::Null | Value::String(_) => json!("string"),
        Value::Array(items) => json!(["tuple", Vec::from_iter(items.iter().map(literal_type))]),
        Value::Object(fields) => {
            json!([
                "object",
                Map::from_iter(fields.iter().map(|(name, it)| (name.clone(), literal_type(it))))
            ])
        }
    }
}

/// An instance's address as the address of its block.
fn without_keys(address: &str) -> String {
    let (mut is_key, mut is_quoted, mut is_escaped) = (false, false, false);
    let is_kept = |character: &char| {
        let was_key = is_key;
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            '[' | ']' if !is_quoted => is_key = *character == '[',
            _ => {}
        }
        !(was_key || is_key)
    };
    address.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_are_dropped_whatever_they_hold() {
        assert_eq!(super::without_keys(r#"module.a["x].\"["].t.n[0]"#), "module.a.t.n");
    }
}
