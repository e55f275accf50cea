//! A parsed document that keeps each node's line, and each scalar's text as it was typed.

use std::fmt::Display;
use std::rc::Rc;
use std::slice;

use serde_json::Value;

use crate::line::Line;

/// Cheap to clone, so that a YAML alias costs nothing until it is known to be within the limits.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// For the value of a mapping's entry, the line of its key.
    pub(crate) line: Line,
    pub(crate) content: Content,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    /// A scalar without quotes, which may be a number, a boolean or null.
    Plain(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

pub(crate) type Entry = (Rc<str>, Node);
/// The entries of a mapping that is being put together.
pub(crate) type Fields = Vec<(&'static str, Node)>;

/// Constructors for nodes on this line.
impl Line {
    pub(crate) fn plain(self, text: impl Display) -> Node {
        Node { line: self, content: Content::Plain(text.to_string().into()) }
    }

    pub(crate) fn text(self, text: impl Display) -> Node {
        Node { line: self, content: Content::Text(text.to_string().into()) }
    }

    pub(crate) fn list(self, items: Vec<Node>) -> Node {
        Node { line: self, content: Content::List(items.into()) }
    }

    pub(crate) fn map<'a>(self, entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
        let entries = entries.into_iter().map(|(key, node)| (key.into(), node));
        Node { line: self, content: Content::Map(entries.collect()) }
    }
}

impl Node {
    pub(crate) fn from_json(value: &Value, line: Line) -> Self {
        let node = |value| Self::from_json(value, line);
        match value {
            Value::String(text) => line.text(text),
            Value::Array(items) => line.list(items.iter().map(node).collect()),
            Value::Object(map) => line.map(map.iter().map(|(key, value)| (&**key, node(value)))),
            Value::Null | Value::Bool(_) | Value::Number(_) => line.plain(value),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Plain(text) if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Text(text) => Some(text),
            Content::List(_) | Content::Map(_) => None,
        }
    }

    pub(crate) fn entries(&self) -> Option<&[Entry]> {
        if let Content::Map(entries) = &self.content { Some(entries) } else { None }
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// A mapping's value, unless it is null.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.child(key).filter(|value| !value.is_null())
    }

    /// The items of a list, or anything else as a list of one.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        self.items().unwrap_or(slice::from_ref(self))
    }

    /// A node with other content, on the same line.
    pub(crate) fn with(&self, content: Content) -> Self {
        Self { line: self.line, content }
    }

    /// The line of the value at a JSON Pointer, or else of its nearest ancestor that exists.
    pub(crate) fn line_of(&self, pointer: &str) -> Line {
        let mut node = self;
        for token in pointer.split('/').skip(1) {
            let Some(child) = node.child(&token.replace("~1", "/").replace("~0", "~")) else {
                break;
            };
            node = child;
        }
        node.line
    }

    /// A plain scalar becomes a number or a boolean only if JSON writes that value exactly as it
    /// was typed. So nothing is lost where text is expected, and `no`, `010` and `1e3` stay text.
    pub(crate) fn to_json(&self) -> Value {
        match &self.content {
            _ if self.is_null() => Value::Null,
            Content::Plain(text) => match (text.parse::<bool>(), text.parse::<i64>()) {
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
            Content::Plain(_) | Content::Text(_) => None,
        }
    }
}
