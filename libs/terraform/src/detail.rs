//! A saved plan's values, from `show -json`. They may be secrets, so only digests and masked text
//! leave this module, other than for the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{Action, Address, Change, Digest, Move, Redactor};

use crate::Error;

const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct PlanDetail {
    values: BTreeMap<Address, Values>,
    /// As terraform printed it.
    document: Vec<u8>,
    /// The deletions that it lacks.
    added: Vec<Address>,
    /// The objects that get a new address, by their old one.
    moved: BTreeMap<Address, Address>,
    outputs: BTreeMap<String, Values>,
    /// Those that the root module declares.
    variables: BTreeSet<String>,
    /// A refresh has found an object changed.
    has_drift: bool,
    redactor: Redactor,
}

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
    pub(crate) fn parse(document: Vec<u8>) -> Result<Self, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Plan {
            resource_changes: Vec<Entry>,
            resource_drift: Vec<IgnoredAny>,
            output_changes: BTreeMap<String, Values>,
            configuration: Declarations,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Declarations {
            root_module: Option<Box<Self>>,
            variables: BTreeMap<String, IgnoredAny>,
        }
        #[derive(Deserialize)]
        struct Entry {
            address: Address,
            previous_address: Option<Address>,
            change: Values,
        }
        let plan: Plan = serde_json::from_slice(&document).map_err(|_| Error::Command {
            command: "show",
            cause: "it printed no plan".to_owned(),
        })?;
        let changes = plan.resource_changes.iter();
        let moved =
            changes.filter_map(|it| Some((it.previous_address.clone()?, it.address.clone())));
        Ok(Self {
            moved: moved.collect(),
            values: plan.resource_changes.into_iter().map(|it| (it.address, it.change)).collect(),
            outputs: plan.output_changes,
            variables: plan
                .configuration
                .root_module
                .unwrap_or_default()
                .variables
                .into_keys()
                .collect(),
            has_drift: !plan.resource_drift.is_empty(),
            document,
            ..Self::default()
        })
    }

    pub(crate) fn redacted_by(self, redactor: &Redactor) -> Self {
        Self { redactor: redactor.clone(), ..self }
    }

    pub fn variables(&self) -> &BTreeSet<String> {
        &self.variables
    }

    /// The outputs that there will be, each with its value if that is known already.
    pub fn outputs(&self) -> BTreeMap<&str, Option<&Value>> {
        let staying = self.outputs.iter().filter(|(_, it)| it.actions != ["delete"]);
        staying
            .map(|(name, it)| (name.as_str(), (it.after_unknown != true).then_some(&it.after)))
            .collect()
    }

    pub fn moves(&self) -> Vec<Move> {
        let read = |(from, to): (&Address, &Address)| {
            Some(Move { from: from.as_str().parse().ok()?, to: to.as_str().parse().ok()? })
        };
        self.moved.iter().filter_map(read).collect()
    }

    pub fn has_drift(&self) -> bool {
        self.has_drift
    }

    /// What the plan does to the state alone, a line for each. It quotes no output's value.
    pub fn bookkeeping(&self) -> Vec<String> {
        let moves = self.moved.iter().map(|(from, to)| format!("move {from} to {to}"));
        let forgotten = self.values.iter().filter(|(_, it)| it.actions == ["forget"]);
        let outputs = self.outputs.iter().filter(|(_, it)| it.actions != ["no-op"]);
        moves
            .chain(forgotten.map(|(address, _)| format!("forget {address}")))
            .chain(outputs.map(|(name, it)| format!("{} the output {name}", it.actions.join(", "))))
            .collect()
    }

    /// Adds the deletion of something that terraform does not know.
    pub fn add_deletion(&mut self, address: Address, before: Value) {
        let values = Values { actions: vec!["delete".to_owned()], before, ..Values::default() };
        self.values.insert(address.clone(), values);
        self.added.push(address);
    }

    /// Terraform's own JSON, as it would be if the plan left `hidden` alone.
    pub fn for_policy(&self, hidden: &BTreeSet<&str>) -> Value {
        const LISTS: [&str; 4] = [
            "/resource_changes",
            "/resource_drift",
            "/planned_values/root_module/resources",
            "/configuration/root_module/resources",
        ];
        let mut plan: Value = serde_json::from_slice(&self.document).unwrap_or_else(|_| json!({}));
        let mut changes = plan["resource_changes"].as_array().cloned().unwrap_or_default();
        changes.extend(self.added.iter().map(|address| {
            let (kind, name) = (address.resource_type(), address.local_name());
            let change = &self.values[address];
            json!({"address": address, "mode": "managed", "type": kind, "name": name, "change": change})
        }));
        plan["resource_changes"] = changes.into();
        for list in LISTS {
            if let Some(Value::Array(objects)) = plan.pointer_mut(list) {
                objects.retain(|it| it["address"].as_str().is_none_or(|it| !hidden.contains(it)));
            }
        }
        plan
    }

    /// The attributes that a change alters in an object which exists before it and after it.
    pub fn altered(&self, address: &Address) -> Vec<String> {
        let values =
            self.values.get(address).filter(|it| it.before.is_object() && it.after.is_object());
        let differences = values.into_iter().flat_map(|values| {
            values.differences().filter(|(name, _)| values.after_unknown[name] != true)
        });
        differences.map(|(name, _)| name.clone()).collect()
    }

    /// Differs between two plans unless they do the same to the same object.
    pub fn digest(&self, address: &Address) -> Digest {
        Digest::of(&self.values.get(address))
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
                Action::Forget => ".",
                Action::Move => "→",
                Action::Invoke => "!",
            };
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{sign} {action} {address}");
            let values = self.values.get(address).filter(|_| *action != Action::Import);
            for (name, change) in values.into_iter().flat_map(Values::differences) {
                let _ = writeln!(text, "    {name}: {}", self.redactor.redact(&change));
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
    fn differences(&self) -> impl Iterator<Item = (&String, String)> {
        let sides = [&self.before, &self.after].into_iter().filter_map(Value::as_object);
        let names: BTreeSet<_> = sides.flat_map(|side| side.keys()).collect();
        // A provider may copy a sensitive attribute to another, which it does not mark.
        let copies = Redactor::default();
        learn_marked(&copies, &self.before, &self.before_sensitive);
        learn_marked(&copies, &self.after, &self.after_sensitive);
        // The AWS provider repeats `tags` as `tags_all`.
        names
            .into_iter()
            .filter(|name| *name != "tags_all")
            .filter_map(move |name| Some((name, copies.redact(&self.difference(name)?))))
    }

    fn difference(&self, name: &str) -> Option<String> {
        let (before, after) = (&self.before[name], &self.after[name]);
        if before == after || (is_blank(before) && is_blank(after)) {
            return None;
        }
        let show = |value: &Value, sensitive: &Value| match sensitive {
            _ if *sensitive == true || any_true(&sensitive[name]) => Redactor::MASK.to_owned(),
            _ => value.to_string(),
        };
        let old = show(before, &self.before_sensitive);
        let new = match self.after_unknown[name] {
            Value::Bool(true) => "(known after apply)".to_owned(),
            _ => show(after, &self.after_sensitive),
        };
        Some(match (&self.before, &self.after) {
            (Value::Null, _) => new,
            (_, Value::Null) => old,
            _ => format!("{old} → {new}"),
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

fn learn_marked(redactor: &Redactor, value: &Value, flags: &Value) {
    match flags {
        Value::Bool(true) => redactor.learn(value),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(i, it)| learn_marked(redactor, &value[i], it))
        }
        Value::Object(members) => {
            members.iter().for_each(|(name, it)| learn_marked(redactor, &value[name], it))
        }
        _ => {}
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
        f.debug_set().entries(self.values.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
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
        PlanDetail::parse(plan.to_string().into()).unwrap()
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
    fn an_unmarked_copy_of_a_sensitive_value_is_masked_too() {
        let values = json!({"before": {"input": "old-s3cret", "output": "old-s3cret"}, "before_sensitive": {"input": true}});
        let plan = json!({"resource_changes": [{"address": "t.n", "change": values}]});
        let change = Change { address: Address::new("t", "n"), action: Action::Delete };
        let text = PlanDetail::parse(plan.to_string().into()).unwrap().describe([&change]);
        assert_eq!(text, "- delete t.n\n    input: (sensitive)\n    output: \"(sensitive)\"\n");
    }

    #[test]
    fn a_policy_sees_the_worker_s_own_deletions_and_nothing_that_is_hidden() {
        let mut detail = detail(300);
        detail.add_deletion(Address::new("t", "stray"), json!({"ttl": 1}));
        let seen = detail.for_policy(&["t.n"].into());
        let [only] = &seen["resource_changes"].as_array().unwrap()[..] else { panic!("{seen}") };
        assert_eq!(
            (&only["name"], &only["change"]["actions"]),
            (&json!("stray"), &json!(["delete"]))
        );
    }

    #[test]
    fn the_digest_covers_the_values() {
        let address = Address::new("t", "n");
        assert_eq!(detail(300).digest(&address), detail(300).digest(&address));
        assert_ne!(detail(300).digest(&address), detail(301).digest(&address));
    }
}
