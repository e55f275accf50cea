//! A name with an optional expiry.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use super::reader::Node;
use crate::Moment;

/// A name, with an optional time at which it expires.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant<T> {
    pub name: T,
    pub expires: Option<Moment>,
}

impl<T> Grant<T> {
    pub(super) fn read(node: &Node, name: impl FnOnce(&Node) -> Option<T>) -> Option<Self> {
        if !node.value().is_object() {
            return Some(Self { name: name(node)?, expires: None });
        }
        let fields = node.fields(&["name", "expires"])?;
        let expires = fields.parse("expires");
        Some(Self { name: name(&fields.required("name")?)?, expires })
    }
}

impl<T: Serialize> Serialize for Grant<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.expires {
            Some(at) => serde_json::json!({"expires": at, "name": self.name}).serialize(serializer),
            None => self.name.serialize(serializer),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Grant<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("{}Grant", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (name, expires) = (generator.subschema_for::<T>(), generator.subschema_for::<Moment>());
        json_schema!({"anyOf": [name, {
            "type": "object",
            "properties": {"name": name, "expires": expires},
            "required": ["name"],
            "additionalProperties": false,
        }]})
    }
}
