//! A document whose scalars are still the text that was typed, and that knows its lines.

use std::fmt::Display;
use std::rc::Rc;
use std::slice;

use serde_json::Value;

use super::error::Line;

/// Cheap to clone, so that a YAML alias costs nothing until it is known to be within the limits.
#[derive(Debug, Clone)]
pub(super) struct Node {
    /// For the value of a mapping's entry, the line of its key.
    pub(super) line: Line,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    /// A scalar without quotes, which may be a number, a boolean or null.
    Bare(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

pub(super) type Entry = (Rc<str>, Node);
/// The entries of a mapping that is being put together.
pub(super) type Fields = Vec<(&'static str, Node)>;

/// Nodes that stand for something on this line.
impl Line {
    pub(super) fn bare(self, text: impl Display) -> Node {
        Node { line: self, content: Content::Bare(text.to_string().into()) }
    }

    pub(super) fn text(self, text: impl Display) -> Node {
        Node { line: self, content: Content::Text(text.to_string().into()) }
    }

    pub(super) fn list(self, items: Vec<Node>) -> Node {
        Node { line: self, content: Content::List(items.into()) }
    }

    pub(super) fn map<'a>(self, entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
        let entries = entries.into_iter().map(|(key, node)| (key.into(), node));
        Node { line: self, content: Content::Map(entries.collect()) }
    }
}

impl Node {
    pub(super) fn from_json(value: &Value, line: Line) -> Self {
        let node = |value| Self::from_json(value, line);
        match value {
            Value::String(text) => line.text(text),
            Value::Array(items) => line.list(items.iter().map(node).collect()),
            Value::Object(map) => line.map(map.iter().map(|(key, value)| (&**key, node(value)))),
            Value::Null | Value::Bool(_) | Value::Number(_) => line.bare(value),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Bare(text) if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.content {
            Content::Bare(text) | Content::Text(text) => Some(text),
            Content::List(_) | Content::Map(_) => None,
        }
    }

    pub(super) fn entries(&self) -> Option<&[Entry]> {
        if let Content::Map(entries) = &self.content { Some(entries) } else { None }
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// A mapping's value, unless it is null.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.child(key).filter(|value| !value.is_null())
    }

    /// The items of a list, or anything else as a list of one.
    pub(super) fn one_or_many(&self) -> &[Self] {
        self.items().unwrap_or(slice::from_ref(self))
    }

    /// Another node for this one's line.
    pub(super) fn with(&self, content: Content) -> Self {
        Self { line: self.line, content }
    }

    /// The line of the value at a JSON Pointer, or of the nearest one around it that exists.
    pub(super) fn line_of(&self, pointer: &str) -> Line {
        let mut node = self;
        for token in pointer.split('/').skip(1) {
            let Some(child) = node.child(&token.replace("~1", "/").replace("~0", "~")) else {
                break;
            };
            node = child;
        }
        node.line
    }

    /// A bare scalar becomes a number or a boolean only if JSON spells that exactly as it was
    /// typed. So nothing is lost where text is expected, and `no`, `010` and `1e3` stay text.
    pub(super) fn to_json(&self) -> Value {
        match &self.content {
            _ if self.is_null() => Value::Null,
            Content::Bare(text) => match (text.parse::<bool>(), text.parse::<i64>()) {
                (Ok(flag), _) => flag.into(),
                (_, Ok(number)) if number.to_string() == **text => number.into(),
                _ => (**text).into(),
            },
            Content::Text(text) => (**text).into(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => {
                entries.iter().map(|(key, node)| (&**key, node.to_json())).collect()
            }
        }
    }

    fn child(&self, key: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(entries) => {
                entries.iter().find(|(k, _)| &**k == key).map(|(_, node)| node)
            }
            Content::List(items) => items.get(key.parse::<usize>().ok()?),
            Content::Bare(_) | Content::Text(_) => None,
        }
    }
}
