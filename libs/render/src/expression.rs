//! Values in terraform's JSON syntax.
//!
//! Terraform reads every JSON string there as a template. Text can only enter a configuration as
//! an [`Expression::Text`], which is escaped when written, so escaping cannot be forgotten.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tfleet_schemas::Address;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Expression {
    /// Reaches the provider exactly as it is.
    Text(String),
    Number(u64),
    Bool(bool),
    /// An attribute of another object.
    Attribute(Address, &'static str),
    /// A bare name of tfleet's own making, as `depends_on` and `ignore_changes` take it.
    Name(String),
    /// Texts and attributes, as one string.
    Joined(Vec<Self>),
    List(Vec<Self>),
    /// A map whose keys are text.
    Map(BTreeMap<String, Self>),
    Block(BTreeMap<&'static str, Self>),
}

impl Expression {
    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn texts(items: impl IntoIterator<Item: ToString>) -> Self {
        Self::List(items.into_iter().map(Self::text).collect())
    }

    pub(crate) fn names(names: &[&str]) -> Self {
        Self::List(names.iter().map(|name| Self::Name((*name).to_owned())).collect())
    }

    /// As the JSON of a plan describes it.
    pub(crate) fn as_planned(&self) -> Value {
        let block = |arguments: &BTreeMap<&str, Self>| {
            Value::from_iter(arguments.iter().map(|(name, it)| (*name, it.as_planned())))
        };
        match self {
            Self::Attribute(address, name) => {
                json!({"constant_value": self, "references": [format!("{address}.{name}"), address]})
            }
            Self::Block(arguments) => json!([block(arguments)]),
            Self::List(items) if matches!(items.first(), Some(Self::Block(_))) => {
                items.iter().map(|it| it.as_planned()[0].take()).collect()
            }
            _ => json!({"constant_value": self}),
        }
    }

    /// Of two tags whose keys differ only in letter case, the later one counts.
    pub(crate) fn tags<'a>(tags: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let folded: BTreeMap<_, _> =
            tags.into_iter().map(|tag| (tag.0.to_lowercase(), tag)).collect();
        Self::Map(
            folded.into_values().map(|(key, value)| (key.clone(), Self::text(value))).collect(),
        )
    }

    pub(crate) fn block(arguments: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Block(arguments.into_iter().collect())
    }

    /// Nothing that is joined here ends in `$` or `%`, which would change the part after it.
    fn template(&self) -> String {
        match self {
            Self::Text(text) => escape(text),
            Self::Attribute(address, name) => format!("${{{address}.{name}}}"),
            Self::Joined(parts) => parts.iter().map(Self::template).collect(),
            other => escape(&tfleet_schemas::to_json(other)),
        }
    }

    /// The objects that the expression refers to.
    pub(crate) fn references(&self) -> Vec<&Address> {
        match self {
            Self::Attribute(address, _) => vec![address],
            Self::List(items) | Self::Joined(items) => {
                items.iter().flat_map(Self::references).collect()
            }
            Self::Block(arguments) => arguments.values().flat_map(Self::references).collect(),
            Self::Map(entries) => entries.values().flat_map(Self::references).collect(),
            Self::Text(_) | Self::Number(_) | Self::Bool(_) | Self::Name(_) => Vec::new(),
        }
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(_) | Self::Attribute(..) | Self::Joined(_) => {
                self.template().serialize(serializer)
            }
            Self::Number(number) => number.serialize(serializer),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Name(name) => name.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(map) => serializer.collect_map(map.iter().map(|(k, v)| (escape(k), v))),
            Self::Block(arguments) => arguments.serialize(serializer),
        }
    }
}

pub(crate) fn escape(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_cannot_open_a_template() {
        assert_eq!(json!(Expression::text("${a} %{b} $${c} $ {")), "$${a} %%{b} $$${c} $ {");
    }

    #[test]
    fn the_keys_of_a_map_are_text_too() {
        let map = Expression::Map([("${k}".to_owned(), Expression::text("%{v}"))].into());
        assert_eq!(json!(map), json!({"$${k}": "%%{v}"}));
    }
}
