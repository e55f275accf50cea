//! A saved plan's values, from `show -json`. They may be secrets, so only digests and masked text
//! leave this module.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_schemas::{Action, Address, Change, Digest};

use crate::Error;

const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct PlanDetail(BTreeMap<Address, Values>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Values {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
}

impl PlanDetail {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Plan {
            #[serde(default)]
            resource_changes: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            address: Address,
            change: Values,
        }
        let plan: Plan = serde_json::from_slice(json).map_err(|_| Error::Command {
            command: "show",
            cause: "it printed no plan".to_owned(),
        })?;
        Ok(Self(
            plan.resource_changes.into_iter().map(|entry| (entry.address, entry.change)).collect(),
        ))
    }

    /// Adds the deletion of something that terraform does not know.
    pub fn add_deletion(&mut self, address: Address, before: Value) {
        self.0.insert(address, Values { before, ..Values::default() });
    }

    /// Differs between two plans unless they do the same to the same object.
    pub fn digest(&self, address: &Address) -> Digest {
        Digest::of(&self.0.get(address))
    }

    /// The changes as text, attribute by attribute, cut off at 64 KiB.
    pub fn describe<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> String {
        let mut text = String::new();
        for Change { address, action } in changes {
            let sign = match action {
                Action::Create => "+",
                Action::Update => "~",
                Action::Replace => "±",
                Action::Delete => "-",
                Action::Import => "←",
            };
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{sign} {action} {address}");
            let values = self.0.get(address).filter(|_| *action != Action::Import);
            for line in values.into_iter().flat_map(Values::differences) {
                let _ = writeln!(text, "    {line}");
            }
            if text.len() > MAX_TEXT_BYTES {
                text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                text.push_str("\n… and more\n");
                break;
            }
        }
        text
    }
}

impl Values {
    fn differences(&self) -> impl Iterator<Item = String> {
        let sides = [&self.before, &self.after].into_iter().filter_map(Value::as_object);
        let names: BTreeSet<_> = sides.flat_map(|side| side.keys()).collect();
        // The AWS provider repeats `tags` as `tags_all`.
        names
            .into_iter()
            .filter(|name| *name != "tags_all")
            .filter_map(|name| self.difference(name))
    }

    fn difference(&self, name: &str) -> Option<String> {
        let (before, after) = (&self.before[name], &self.after[name]);
        if before == after || (is_blank(before) && is_blank(after)) {
            return None;
        }
        let show = |value: &Value, sensitive: &Value| match sensitive {
            _ if *sensitive == true || any_true(&sensitive[name]) => "(sensitive)".to_owned(),
            _ => value.to_string(),
        };
        let old = show(before, &self.before_sensitive);
        let new = match self.after_unknown[name] {
            Value::Bool(true) => "(known after apply)".to_owned(),
            _ => show(after, &self.after_sensitive),
        };
        Some(match (&self.before, &self.after) {
            (Value::Null, _) => format!("{name}: {new}"),
            (_, Value::Null) => format!("{name}: {old}"),
            _ => format!("{name}: {old} → {new}"),
        })
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

fn any_true(flags: &Value) -> bool {
    match flags {
        Value::Array(items) => items.iter().any(any_true),
        Value::Object(members) => members.values().any(any_true),
        flag => *flag == true,
    }
}

impl std::fmt::Debug for PlanDetail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn detail(ttl: u32) -> PlanDetail {
        let change = json!({
            "before": {"ttl": 60, "same": 1, "id": "a", "login": [{"password": "old-s3cret"}]},
            "after": {"ttl": ttl, "same": 1, "login": [{"password": "new-s3cret"}]},
            "after_unknown": {"id": true},
            "before_sensitive": {"login": [{"password": true}]},
            "after_sensitive": {"login": [{"password": true}]},
        });
        let plan = json!({"resource_changes": [{"address": "t.n", "change": change}]});
        PlanDetail::parse(plan.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn the_text_shows_what_differs_and_masks_what_is_sensitive() {
        let change = Change { address: Address::new("t", "n"), action: Action::Update };
        assert_eq!(
            detail(300).describe([&change]),
            "~ update t.n\n    id: \"a\" → (known after apply)\n    login: (sensitive) → (sensitive)\n    ttl: 60 → 300\n"
        );
    }

    #[test]
    fn the_digest_covers_the_values() {
        let address = Address::new("t", "n");
        assert_eq!(detail(300).digest(&address), detail(300).digest(&address));
        assert_ne!(detail(300).digest(&address), detail(301).digest(&address));
    }
}
