//! Values in terraform's JSON syntax.
//!
//! Terraform reads every JSON string there as a template. Text can only enter a configuration as
//! an [`Expression::Text`], which is escaped when written, so escaping cannot be forgotten.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use tfleet_schemas::Address;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Expression {
    /// Reaches the provider exactly as it is.
    Text(String),
    Number(u64),
    Bool(bool),
    /// An attribute of another object.
    Attribute(Address, &'static str),
    /// A whole object, as `depends_on` takes it.
    Object(Address),
    /// A bare word, as `ignore_changes` takes it.
    Keyword(&'static str),
    List(Vec<Self>),
    /// A map whose keys and values are all text.
    Map(BTreeMap<String, String>),
    Block(BTreeMap<&'static str, Self>),
}

impl Expression {
    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn block(arguments: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Block(arguments.into_iter().collect())
    }

    /// The objects that the expression refers to.
    pub(crate) fn references(&self) -> Vec<&Address> {
        match self {
            Self::Attribute(address, _) | Self::Object(address) => vec![address],
            Self::List(items) => items.iter().flat_map(Self::references).collect(),
            Self::Block(arguments) => arguments.values().flat_map(Self::references).collect(),
            Self::Text(_) | Self::Number(_) | Self::Bool(_) | Self::Keyword(_) | Self::Map(_) => {
                Vec::new()
            }
        }
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => escape(text).serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Attribute(address, name) => {
                format!("${{{address}.{name}}}").serialize(serializer)
            }
            Self::Object(address) => address.serialize(serializer),
            Self::Keyword(word) => word.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(map) => {
                serializer.collect_map(map.iter().map(|(k, v)| (escape(k), escape(v))))
            }
            Self::Block(arguments) => arguments.serialize(serializer),
        }
    }
}

fn escape(text: &str) -> String {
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
        let map = Expression::Map([("${k}".to_owned(), "%{v}".to_owned())].into());
        assert_eq!(json!(map), json!({"$${k}": "%%{v}"}));
    }
}
