//! Editing a state without reading its users' values. Terraform's numbers have more digits than a
//! [`Value`] keeps, and its values may be nested deeper than one can be read.

use std::collections::BTreeMap;

use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tfleet_schemas::to_json;

use super::{State, unreadable};
use crate::Error;

/// The lists that lead to an instance.
const LISTS: [&str; 2] = ["resources", "instances"];
const UNREAD: [&str; 3] = ["attributes", "identity", "outputs"];

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// The one key of a mapping that stands for unread JSON. No state can have it.
struct Marker(String);

struct WithUnread<'a>(&'a Value, &'a Marker);

impl State {
    /// `edit` can move, drop or replace attributes and outputs, but cannot look into them.
    pub(super) fn edited(&self, edit: impl FnOnce(&mut Value)) -> Result<Self, Error> {
        let marker = Marker(uuid::Uuid::new_v4().to_string());
        let members = serde_json::from_slice(&self.bytes).map_err(unreadable)?;
        let mut file = marker.read(members, &LISTS).map_err(unreadable)?;
        edit(&mut file);
        Self::parse(serde_json::to_vec(&WithUnread(&file, &marker)).map_err(unreadable)?.into())
    }

    /// This state with another value for one of its top-level members.
    pub(super) fn with_member(&self, name: &str, value: &Value) -> Result<Self, Error> {
        let value = to_raw_value(value).map_err(unreadable)?;
        let mut members: Members = serde_json::from_slice(&self.bytes).map_err(unreadable)?;
        members.insert(name.to_owned(), &value);
        Self::parse(to_json(&members).into())
    }
}

impl Marker {
    fn read(&self, members: Members<'_>, lists: &[&str]) -> serde_json::Result<Value> {
        let member = |(name, raw): (String, &RawValue)| {
            let unread = || json!({&self.0: raw.get()});
            let value = match lists.split_first() {
                Some((list, inner)) if *list == name => {
                    let all: Vec<Members> = serde_json::from_str(raw.get())?;
                    all.into_iter().map(|it| self.read(it, inner)).collect::<Result<_, _>>()?
                }
                _ if UNREAD.contains(&name.as_str()) => unread(),
                _ => serde_json::from_str(raw.get()).unwrap_or_else(|_| unread()),
            };
            Ok((name, value))
        };
        members.into_iter().map(member).collect()
    }
}

impl Serialize for WithUnread<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, marker) = *self;
        match (value, value[&marker.0].as_str()) {
            (_, Some(text)) => {
                let raw: &RawValue = serde_json::from_str(text).map_err(S::Error::custom)?;
                raw.serialize(serializer)
            }
            (Value::Array(all), _) => serializer.collect_seq(all.iter().map(|it| Self(it, marker))),
            (Value::Object(all), _) => {
                serializer.collect_map(all.iter().map(|(name, it)| (name, Self(it, marker))))
            }
            _ => value.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_made_and_leaves_long_numbers_and_deep_values_as_they_are() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let values = format!("[0.{},{},{deep}]", "3".repeat(150), "9".repeat(30));
        let text = format!(
            r#"{{"version": 4, "serial": 1, "lineage": "l", "outputs": {{"o": {{"value": {values}}}}},
            "resources": [{{"mode": "managed", "type": "t", "name": "n",
            "instances": [{{"status": "tainted", "attributes": {{"input": {values}}}}}]}}]}}"#
        );
        let edited = State::parse(text.into()).unwrap().untainted().unwrap();
        assert_eq!((edited.has_tainted(), edited.serial()), (false, 2));
        assert_eq!(String::from_utf8_lossy(&edited.bytes()).matches(&values).count(), 2);
    }
}
