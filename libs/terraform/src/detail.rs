//! A saved plan's changes and values, from `show -json`. Values may be secrets, so only digests and
//! masked text leave this module, other than for the policy.

mod comparable;
mod digests;

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::{
    Action, Address, AttributeChange, Change, ChangeDetail, Digest, Move, Redactor,
};

use crate::Error;
use crate::shallow::shallow;

/// A changed output is a change at the address `output.NAME`.
pub const OUTPUT: &str = "output";
/// The type that copies its input to an attribute which terraform does not mark as sensitive.
pub const PASS_THROUGH: &str = "terraform_data";
/// A key or a ciphertext that is longer than this is not shown.
const OPAQUE_BYTES: usize = 80;

#[derive(Default, Clone)]
pub struct PlanDetail {
    changes: BTreeSet<Change>,
    /// An address has several if an object is deposed there, or an action is triggered twice.
    values: BTreeMap<Address, Vec<Values>>,
    /// As terraform printed it.
    document: Vec<u8>,
    /// The changes that tfleet makes itself, and that `document` therefore lacks.
    added: Vec<Address>,
    /// The old address of each object that moves, by its new one.
    moved: BTreeMap<Address, Address>,
    outputs: BTreeMap<String, Values>,
    /// The variables that the root module declares, each with whether it is sensitive.
    variables: BTreeMap<String, bool>,
    /// By resource type, the attributes that no configuration can set.
    read_only: BTreeMap<String, BTreeSet<String>>,
    /// A refresh has found an object changed.
    has_drift: bool,
    /// The values of sensitive variables, and the sensitive ones that lose their mark on the way.
    secrets: Vec<Value>,
    /// Knows every marked value. A provider may copy one to an attribute that it does not mark.
    marked: Redactor,
    redactor: Redactor,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
struct Values {
    actions: Vec<String>,
    #[serde(deserialize_with = "shallow")]
    before: Value,
    #[serde(deserialize_with = "shallow")]
    after: Value,
    #[serde(deserialize_with = "shallow")]
    after_unknown: Value,
    #[serde(deserialize_with = "shallow")]
    before_sensitive: Value,
    #[serde(deserialize_with = "shallow")]
    after_sensitive: Value,
    #[serde(skip_serializing)]
    importing: Option<IgnoredAny>,
    /// The attributes that force a replacement.
    #[serde(skip_serializing)]
    replace_paths: Option<Vec<Vec<Value>>>,
}

/// An attribute as it is shown, before a change and after it.
type Difference = (Option<String>, Option<String>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<IgnoredAny>,
    output_changes: BTreeMap<String, Values>,
    action_invocations: Vec<Invocation>,
    configuration: Declarations,
    variables: BTreeMap<String, Variable>,
}

/// A variable's value, or its declaration.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    #[serde(deserialize_with = "shallow")]
    value: Value,
    sensitive: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declarations {
    root_module: Option<Box<Self>>,
    variables: BTreeMap<String, Variable>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: Address,
    mode: Option<String>,
    previous_address: Option<Address>,
    change: Values,
}

#[derive(Deserialize)]
struct Invocation {
    address: Address,
    #[serde(default)]
    config_values: Value,
    #[serde(default)]
    config_sensitive: Value,
    #[serde(default)]
    config_unknown: Value,
}

impl PlanDetail {
    /// Fails on an action that it does not know, since the guard could not judge that.
    pub fn parse(document: Vec<u8>) -> Result<Self, Error> {
        let plan: Document = serde_json::from_slice(&document).map_err(|_| Error::Command {
            command: "show",
            cause: "it printed no plan".to_owned(),
        })?;
        let variables = plan.configuration.root_module.unwrap_or_default().variables;
        let variables =
            BTreeMap::from_iter(variables.into_iter().map(|(name, it)| (name, it.sensitive)));
        let secrets =
            plan.variables.into_iter().filter(|(name, _)| variables.get(name) == Some(&true));
        let mut detail = Self {
            secrets: secrets.map(|(_, it)| it.value).collect(),
            variables,
            has_drift: !plan.resource_drift.is_empty(),
            document,
            ..Self::default()
        };
        for ResourceChange { address, mode, previous_address, change } in plan.resource_changes {
            for value in change.marked() {
                detail.marked.learn(value);
                detail
                    .secrets
                    .extend((type_and_name(&address).0 == PASS_THROUGH).then(|| value.clone()));
            }
            // Neither a data source nor an ephemeral resource is an object of the stack.
            if matches!(mode.as_deref(), Some("data" | "ephemeral")) {
                continue;
            }
            let mut actions = change.actions(&address)?.to_vec();
            actions.extend(change.importing.map(|_| Action::Import));
            if let Some(previous) = previous_address.filter(|previous| *previous != address) {
                detail.moved.insert(address.clone(), previous);
                actions.push(Action::Move);
            }
            detail.insert(address, &actions, change);
        }
        for (name, change) in &plan.output_changes {
            let address = Address::new(OUTPUT, name);
            // The old value is left out: it may hold a secret that the redactor no longer knows.
            let shown = Values {
                after: json!({"value": change.after}),
                after_unknown: json!({"value": change.after_unknown}),
                after_sensitive: json!({"value": change.after_sensitive}),
                ..Values::default()
            };
            detail.insert(address.clone(), change.actions(&address)?, shown);
        }
        for invocation in plan.action_invocations {
            let arguments = Values {
                after: invocation.config_values,
                after_unknown: invocation.config_unknown,
                after_sensitive: invocation.config_sensitive,
                ..Values::default()
            };
            detail.insert(invocation.address, &[Action::Invoke], arguments);
        }
        Ok(Self { outputs: plan.output_changes, ..detail })
    }

    /// Also teaches the redactor the plan's secrets.
    pub fn redacted_by(self, redactor: &Redactor) -> Self {
        self.secrets.iter().for_each(|secret| redactor.learn(secret));
        Self { redactor: redactor.clone(), ..self }
    }

    /// All that the plan does, moves and changed outputs included.
    pub fn changes(&self) -> &BTreeSet<Change> {
        &self.changes
    }

    pub fn variables(&self) -> &BTreeMap<String, bool> {
        &self.variables
    }

    pub(crate) fn mark_sensitive(&mut self, variables: &BTreeSet<String>) {
        self.variables.iter_mut().for_each(|(name, it)| *it |= variables.contains(name));
    }

    pub(crate) fn document(&self) -> &[u8] {
        &self.document
    }

    /// The outputs that there will be, each with its value if that is known already.
    pub fn outputs(&self) -> BTreeMap<&str, Option<&Value>> {
        let staying = self.outputs.iter().filter(|(_, it)| it.actions != ["delete"]);
        staying
            .map(|(name, it)| (name.as_str(), (it.after_unknown != true).then_some(&it.after)))
            .collect()
    }

    pub fn moves(&self) -> Vec<Move> {
        let read = |(to, from): (&Address, &Address)| {
            Some(Move { from: from.as_str().parse().ok()?, to: to.as_str().parse().ok()? })
        };
        self.moved.iter().filter_map(read).collect()
    }

    pub fn has_drift(&self) -> bool {
        self.has_drift
    }

    /// Adds a move that tfleet makes itself.
    pub fn add_move(&mut self, from: &Address, to: &Address) {
        self.moved.insert(to.clone(), from.clone());
    }

    /// Adds a change that tfleet makes itself. `before` describes the object, and has no secret.
    pub fn add(&mut self, Change { address, action }: &Change, before: Value) {
        let values = Values { actions: vec![action.to_string()], before, ..Values::default() };
        self.insert(address.clone(), &[*action], values);
        self.added.push(address.clone());
    }

    /// Terraform's own JSON, as it would be if the plan left `hidden` alone.
    pub fn for_policy(&self, hidden: &BTreeSet<&str>) -> Result<Value, Error> {
        const LISTS: [&str; 4] = [
            "/resource_changes",
            "/resource_drift",
            "/planned_values/root_module/resources",
            "/configuration/root_module/resources",
        ];
        let too_deep =
            |_| Error::Module("the plan has a value that is nested too deep for the policy".into());
        let mut plan: Value = match &self.document[..] {
            [] => json!({}),
            document => serde_json::from_slice(document).map_err(too_deep)?,
        };
        let mut changes = plan["resource_changes"].as_array().cloned().unwrap_or_default();
        changes.extend(self.added.iter().map(|address| {
            let (kind, name) = type_and_name(address);
            let change = self.values[address].last();
            json!({"address": address, "mode": "managed", "type": kind, "name": name, "change": change})
        }));
        plan["resource_changes"] = changes.into();
        for list in LISTS {
            if let Some(Value::Array(objects)) = plan.pointer_mut(list) {
                objects.retain(|it| it["address"].as_str().is_none_or(|it| !hidden.contains(it)));
            }
        }
        Ok(plan)
    }

    /// The attributes that a change alters in an object which exists before it and after it.
    pub fn altered(&self, address: &Address) -> Vec<String> {
        let differences = self.updates(address).flat_map(|values| {
            values.differences().filter(|(name, _)| values.after_unknown[name] != true)
        });
        differences.map(|(name, _)| name.clone()).collect()
    }

    /// Whether a change alters an attribute, or may because the new value is not known yet.
    pub fn may_alter(&self, address: &Address, attribute: &str) -> bool {
        self.updates(address)
            .any(|it| it.after_unknown[attribute] == true || it.difference(attribute).is_some())
    }

    /// A change, attribute by attribute.
    pub fn describe(&self, change: &Change) -> ChangeDetail {
        let has_values = !matches!(change.action, Action::Import | Action::Move | Action::Forget);
        let values =
            || self.values.get(&change.address).into_iter().flatten().filter(|_| has_values);
        let redact = |text: String| self.marked.redact(&self.redactor.redact(&text));
        let attributes = values().flat_map(Values::differences).map(|(name, (before, after))| {
            AttributeChange::new(name, before.map(redact), after.map(redact))
        });
        let paths = values().flat_map(|it| it.replace_paths.iter().flatten());
        let forcing =
            Vec::from_iter(BTreeSet::from_iter(paths.filter_map(|it| it.first()?.as_str())));
        ChangeDetail {
            moved_from: self
                .moved
                .get(&change.address)
                .filter(|_| change.action == Action::Move)
                .cloned(),
            reason: (!forcing.is_empty())
                .then(|| format!("{} cannot be changed in place", forcing.join(" and "))),
            attributes: attributes.collect(),
            ..ChangeDetail::new(change.clone())
        }
    }

    fn insert(&mut self, address: Address, actions: &[Action], values: Values) {
        self.changes
            .extend(actions.iter().map(|&action| Change { address: address.clone(), action }));
        self.values.entry(address).or_default().push(values);
    }

    fn updates(&self, address: &Address) -> impl Iterator<Item = &Values> {
        let values = self.values.get(address).into_iter().flatten();
        values.filter(|it| it.before.is_object() && it.after.is_object())
    }
}

/// The type and the name in an address of any module, such as `module.a["x.y"].aws_vpc.main[0]`.
pub fn type_and_name(address: &Address) -> (&str, &str) {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (index, character) in address.as_str().char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            '.' if !is_quoted => {
                parts.push(&address.as_str()[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    let name = address.as_str()[start..].split('[').next().unwrap_or_default();
    (parts.pop().unwrap_or_default(), name)
}

impl Values {
    fn actions(&self, address: &Address) -> Result<&'static [Action], Error> {
        let actions: Vec<_> = self.actions.iter().map(String::as_str).collect();
        Ok(match actions[..] {
            ["no-op"] => &[],
            ["create"] => &[Action::Create],
            ["update"] => &[Action::Update],
            ["delete"] => &[Action::Delete],
            ["forget"] => &[Action::Forget],
            ["delete", "create"] | ["create", "delete"] => &[Action::Replace],
            ["forget", "create"] | ["create", "forget"] => &[Action::Forget, Action::Create],
            _ => {
                return Err(Error::Module(format!(
                    "terraform plans {actions:?} for {address}, and this release of tfleet does not know that action"
                )));
            }
        })
    }

    /// The values that are marked as sensitive, before the change or after it.
    fn marked(&self) -> Vec<&Value> {
        let mut open =
            vec![(&self.before, &self.before_sensitive), (&self.after, &self.after_sensitive)];
        let mut marked = Vec::new();
        while let Some((value, flags)) = open.pop() {
            match flags {
                Value::Bool(true) => marked.push(value),
                Value::Array(items) => {
                    open.extend(items.iter().enumerate().map(|(i, it)| (&value[i], it)))
                }
                Value::Object(members) => {
                    open.extend(members.iter().map(|(name, it)| (&value[name], it)))
                }
                _ => {}
            }
        }
        marked
    }

    fn differences(&self) -> impl Iterator<Item = (&String, Difference)> {
        let sides = [&self.before, &self.after].into_iter().filter_map(Value::as_object);
        let names: BTreeSet<_> = sides.flat_map(|side| side.keys()).collect();
        // The AWS provider repeats `tags` as `tags_all`.
        names
            .into_iter()
            .filter(|name| *name != "tags_all")
            .filter_map(move |name| Some((name, self.difference(name)?)))
    }

    fn difference(&self, name: &str) -> Option<Difference> {
        let (before, after) = (&self.before[name], &self.after[name]);
        if before == after || (is_blank(before) && is_blank(after)) {
            return None;
        }
        let show = |value: &Value, sensitive: &Value| match sensitive {
            _ if *sensitive == true || any_true(&sensitive[name]) => Redactor::MASK.to_owned(),
            // Nobody can judge a public key or a ciphertext by reading it.
            _ if let Value::String(text) = value
                && (name == "pgp_key" || name.starts_with("encrypted_"))
                && text.len() > OPAQUE_BYTES =>
            {
                format!("({} characters, digest {:.8})", text.len(), Digest::of(text).as_str())
            }
            _ => value.to_string(),
        };
        let old = show(before, &self.before_sensitive);
        let new = match self.after_unknown[name] {
            Value::Bool(true) => "(known after apply)".to_owned(),
            _ => show(after, &self.after_sensitive),
        };
        Some(((!self.before.is_null()).then_some(old), (!self.after.is_null()).then_some(new)))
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
        f.debug_set().entries(self.values.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detail(ttl: u32) -> PlanDetail {
        let change = json!({
            "actions": ["update"],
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
            detail(300).describe(&change).to_string(),
            "~ update t.n\n    id: \"a\" → (known after apply)\n    login: (sensitive) → (sensitive)\n    ttl: 60 → 300\n"
        );
    }

    #[test]
    fn an_unmarked_copy_of_a_sensitive_value_is_masked_too() {
        let values = json!({"actions": ["delete"], "before": {"input": "old-s3cret", "output": "old-s3cret"}, "before_sensitive": {"input": true}});
        let plan = json!({"resource_changes": [{"address": "t.n", "change": values}]});
        let change = Change { address: Address::new("t", "n"), action: Action::Delete };
        let text =
            PlanDetail::parse(plan.to_string().into()).unwrap().describe(&change).to_string();
        assert_eq!(text, "- delete t.n\n    input: (sensitive)\n    output: \"(sensitive)\"\n");
    }

    #[test]
    fn a_replacement_names_what_forces_it_and_a_public_key_is_not_printed() {
        let side = |key: &str| json!({"pgp_key": key.repeat(900)});
        let values = json!({"actions": ["delete", "create"], "before": side("a"), "after": side("b"), "replace_paths": [["pgp_key"]]});
        let plan = json!({"resource_changes": [{"address": "t.n", "change": values}]});
        let change = Change { address: Address::new("t", "n"), action: Action::Replace };
        let text =
            PlanDetail::parse(plan.to_string().into()).unwrap().describe(&change).to_string();
        let start =
            "± replace t.n\n    # pgp_key cannot be changed in place\n    pgp_key: (900 characters";
        assert!(text.starts_with(start) && text.len() < 200, "{text}");
    }

    #[test]
    fn a_policy_sees_the_worker_s_own_deletions_and_nothing_that_is_hidden() {
        let mut detail = detail(300);
        let deletion = Change { address: Address::new("t", "stray"), action: Action::Delete };
        detail.add(&deletion, json!({"ttl": 1}));
        let seen = detail.for_policy(&["t.n"].into()).unwrap();
        let [only] = &seen["resource_changes"].as_array().unwrap()[..] else { panic!("{seen}") };
        assert_eq!(
            (&only["name"], &only["change"]["actions"]),
            (&json!("stray"), &json!(["delete"]))
        );
    }

    fn changes_of(plan: Value) -> Result<Vec<String>, Error> {
        let detail = PlanDetail::parse(plan.to_string().into())?;
        Ok(detail.changes().iter().map(|change| detail.describe(change).headline()).collect())
    }

    fn planning(actions: Value) -> Value {
        json!({"resource_changes": [{"address": "t.n", "change": {"actions": actions}}]})
    }

    #[test]
    fn a_replacement_that_leaves_the_old_object_is_a_forget_and_a_creation() {
        for actions in [["forget", "create"], ["create", "forget"]] {
            assert_eq!(changes_of(planning(json!(actions))).unwrap(), ["create t.n", "forget t.n"]);
        }
    }

    #[test]
    fn an_unknown_action_makes_the_plan_unreadable() {
        for actions in [json!(["obliterate"]), json!(["update", "delete"]), json!([])] {
            let error = changes_of(planning(actions)).unwrap_err().to_string();
            assert!(error.contains("does not know that action"), "{error}");
        }
    }

    #[test]
    fn moves_outputs_invocations_and_deposed_objects_are_changes_and_reads_are_not() {
        let plan = json!({
            "resource_changes": [
                {"address": "t.new", "previous_address": "t.old", "change": {"actions": ["no-op"]}},
                {"address": "t.x", "change": {"actions": ["update"]}},
                {"address": "t.x", "deposed": "1", "change": {"actions": ["delete"]}},
                {"address": "data.t.d", "mode": "data", "change": {"actions": ["read"]}},
            ],
            "output_changes": {"a": {"actions": ["update"]}, "b": {"actions": ["no-op"]}},
            "action_invocations": [{"address": "action.t.go"}],
        });
        let expected = [
            "invoke action.t.go",
            "update the output a",
            "move t.old to t.new",
            "update t.x",
            "delete t.x",
        ];
        assert_eq!(changes_of(plan).unwrap(), expected);
    }

    #[test]
    fn a_sensitive_output_or_argument_of_an_action_is_masked() {
        let plan = json!({
            "output_changes": {"a": {"actions": ["update"], "before": "old-s3cret", "after": "s3cret", "after_sensitive": true}},
            "action_invocations": [{"address": "action.t.go", "config_values": {"key": "s3cret"}, "config_sensitive": {"key": true}}],
        });
        let detail = PlanDetail::parse(plan.to_string().into()).unwrap();
        assert_eq!(
            String::from_iter(
                detail.changes().iter().map(|change| detail.describe(change).to_string())
            ),
            "! invoke action.t.go\n    key: (sensitive)\n~ update the output a\n    value: (sensitive)\n"
        );
    }

    #[test]
    fn a_type_is_found_whatever_the_module_s_and_the_instance_s_keys_hold() {
        let address = r#"module.a["x.y\".z"].aws_instance.web["a.b"]"#.to_owned().into();
        assert_eq!(type_and_name(&address), ("aws_instance", "web"));
    }

    #[test]
    fn the_digest_covers_the_values() {
        let address = Address::new("t", "n");
        assert_eq!(detail(300).digest(&address), detail(300).digest(&address));
        assert_ne!(detail(300).digest(&address), detail(301).digest(&address));
    }
}
