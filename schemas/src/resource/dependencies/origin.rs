//! The source of a value that is read during a run.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::dependency::Dependency;
use crate::resource::names::read_identifier;
use crate::resource::reader::{Node, deserialize_with_reader};
use crate::{Kind, Store, StoredValue};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    Output { of: Dependency, name: String },
    Stored(StoredValue),
}

impl Origin {
    pub fn dependency(&self) -> Option<&Dependency> {
        if let Self::Output { of, .. } = self { Some(of) } else { None }
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        if ["vault", "consul"].iter().any(|store| !node.value()[store].is_null()) {
            return StoredValue::read(node).map(Self::Stored);
        }
        if !node.value()["target"].is_null() {
            return node
                .refuse("{target: …} needs a resource with an `account` or `accounts` of its own");
        }
        let known =
            [Kind::NAMES, &["account", "region", "output", "vault", "consul", "target"]].concat();
        let fields = node.fields(&known)?;
        let of = Dependency::from_fields(&fields);
        let name = fields.required("output")?.checked_text(read_identifier)?;
        Some(Self::Output { of: of?, name })
    }
}

impl StoredValue {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["vault", "consul", "key", "sensitive"])?;
        let key = fields.optional("key").and_then(|key| key.text());
        let (store, path) = fields.one_of(&["vault", "consul"])?;
        let store = if store == "vault" { Store::Vault } else { Store::Consul };
        let sensitive = fields.optional("sensitive").and_then(|it| it.boolean()).unwrap_or(true);
        if store == Store::Vault && !sensitive {
            return node.member("sensitive").refuse("a value from Vault is always sensitive");
        }
        Some(Self { store, path: path.parse()?, key, sensitive })
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut fields, more) = match self {
            Self::Output { of, name } => (of.to_json(), vec![("output", json!(name))]),
            Self::Stored(StoredValue { store, path, key, sensitive }) => {
                let key = key.as_ref().map(|key| ("key", json!(key)));
                let open = (!sensitive).then_some(("sensitive", json!(false)));
                (json!({store.to_string(): path}), key.into_iter().chain(open).collect())
            }
        };
        more.into_iter().for_each(|(name, value)| fields[name] = value);
        fields.serialize(serializer)
    }
}

deserialize_with_reader!(Origin, Origin::read);
deserialize_with_reader!(StoredValue, StoredValue::read);

impl JsonSchema for Origin {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Origin".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        json_schema!({
            "description": "Another resource's output, a value in Vault or Consul, or a fact of the account.",
            "anyOf": [Dependency::schema(&["output"]), {
                "type": "object",
                "properties": {"vault": text, "consul": text, "key": text, "sensitive": {"type": "boolean"}},
                "oneOf": [{"required": ["vault"]}, {"required": ["consul"]}],
                "additionalProperties": false,
            }, {
                "type": "object",
                "properties": {"target": {"type": "string", "pattern": "^(id|name|region|labels\\..+)$"}},
                "required": ["target"],
                "additionalProperties": false,
            }],
        })
    }
}
