//! The outputs that a module must have, and publishes to other resources.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::resource::is_default;
use crate::resource::names::read_identifier;
use crate::resource::reader::Node;

const MAX_OUTPUTS: usize = 500;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// The output's name in the module, if it is published under another name.
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub shape: Shape,
}

/// An output's type. A set counts as a list, and an object as a map.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    #[default]
    Any,
    String,
    Number,
    Bool,
    List,
    Map,
}

/// The ways to write `outputs`.
#[derive(JsonSchema)]
#[serde(untagged, rename = "Written")]
#[expect(dead_code, reason = "it only describes what `read` reads")]
pub(super) enum OutputsSchema {
    Names(Vec<String>),
    Map(BTreeMap<String, OutputSchema>),
}

#[derive(JsonSchema)]
#[serde(untagged, rename = "Described")]
#[expect(dead_code, reason = "it only describes what `read` reads")]
pub(super) enum OutputSchema {
    Shape(Shape),
    Whole(Output),
}

impl Shape {
    /// The error if the value has another type. It does not quote the value, which may be secret.
    pub fn mismatch(self, value: &Value) -> Option<String> {
        let found = match value {
            Value::Null => None,
            Value::String(_) => Some(Self::String),
            Value::Number(_) => Some(Self::Number),
            Value::Bool(_) => Some(Self::Bool),
            Value::Array(_) => Some(Self::List),
            Value::Object(_) => Some(Self::Map),
        };
        let name = found.map_or_else(|| "null".to_owned(), |found| found.to_string());
        (self != Self::Any && found != Some(self))
            .then(|| format!("has the type {name}, and not {self}"))
    }

    fn read(node: &Node) -> Option<Self> {
        node.choice("type")
    }
}

pub(super) fn read(node: &Node) -> Option<BTreeMap<String, Output>> {
    if node.value().is_array() {
        let named = |name: &Node| Some((name.checked_text(read_identifier)?, Output::default()));
        return Some(node.items("outputs", MAX_OUTPUTS)?.iter().filter_map(named).collect());
    }
    let described = |(name, node): (String, Node)| {
        let output = match node.value() {
            Value::Null => Output::default(),
            Value::Object(_) => {
                let fields = node.fields(&["from", "type"])?;
                let from = fields.optional("from").and_then(|it| it.checked_text(read_identifier));
                let shape = fields.optional("type").and_then(|it| Shape::read(&it));
                Output { from: from.filter(|it| *it != name), shape: shape.unwrap_or_default() }
            }
            _ => Output { from: None, shape: Shape::read(&node)? },
        };
        Some((name, output))
    };
    let entries = node.named("outputs", MAX_OUTPUTS, read_identifier)?;
    Some(entries.into_iter().filter_map(described).collect())
}
