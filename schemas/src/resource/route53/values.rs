//! The values of a record set.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::dns::{MAX_VALUE_BYTES, canonical_value};
use crate::resource::reader::{Node, read_set};
use crate::{DnsName, RecordType, txt};

const MAX_VALUES: usize = 400;
/// A change batch holds 32,000 characters, and counts those of an `UPSERT` twice.
const MAX_SET_BYTES: usize = 16_000;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum RecordValue<'a> {
    Text(&'a str),
    /// The strings of a TXT or SPF value, each published exactly as it is.
    Strings(Vec<&'a str>),
}

pub(super) fn serialize<S: Serializer>(values: &[String], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(values.iter().map(|value| match txt::as_strings(value) {
        Some(strings) => RecordValue::Strings(strings.collect()),
        None => RecordValue::Text(value),
    }))
}

pub(super) fn read(node: &Node, kind: RecordType, zone: &DnsName) -> Option<Vec<String>> {
    let items = node.items("values", MAX_VALUES)?;
    if items.is_empty() {
        node.report("a record set needs at least one value");
    }
    let sent_bytes = |it: &String| if kind.is_text() { txt::encode(it).len() } else { it.len() };
    let read = |item: &Node| {
        if !kind.is_text() {
            return item.checked_text(|text| canonical_value(kind, text, zone));
        }
        let value = read_text(item)?;
        let bytes = sent_bytes(&value);
        if bytes > MAX_VALUE_BYTES {
            item.report(format!(
                "the value has {bytes} bytes with its quotes and escapes; the limit is {MAX_VALUE_BYTES}"
            ));
        }
        Some(value)
    };
    // With and without its final dot, a target is the same value.
    let values = read_set(&items, read, |value| kind.dotted(value));
    let bytes: usize = values.iter().map(sent_bytes).sum();
    if bytes > MAX_SET_BYTES {
        node.report(format!("the values have {bytes} bytes in all; the limit is {MAX_SET_BYTES}"));
    }
    Some(values)
}

fn read_text(node: &Node) -> Option<String> {
    let read_string = |node: &Node| {
        node.checked_text(|text| match text.contains(txt::STRING_START) {
            true => Err("the value has U+FFFF, which is not a character"),
            false => Ok(text.to_owned()),
        })
    };
    if !node.value().is_array() {
        let text = read_string(node)?;
        if let Some(why) = txt::pasting_mistake(&text) {
            node.report(format!(
                "the value has {why}. If that is meant, put the value in a list of its own: [[VALUE]]"
            ));
        }
        return Some(text);
    }
    let strings = node.items("strings", MAX_VALUE_BYTES)?;
    let strings: Vec<_> = strings.iter().map(read_string).collect::<Option<_>>()?;
    match &strings[..] {
        [] => return node.refuse("a value needs at least one string"),
        [only] if txt::pasting_mistake(only).is_none() => return Some(only.clone()),
        [_, _, ..] if strings.iter().any(|it| it.len() > txt::MAX_STRING_BYTES) => {
            node.report(format!("each string has at most {} bytes", txt::MAX_STRING_BYTES));
        }
        _ => {}
    }
    Some(txt::from_strings(strings))
}
