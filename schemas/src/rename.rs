//! Carries stored values over to the new names of accounts.
//!
//! Stored values name an account in a resource's key, in `account/stack`, and in a few fields. Users'
//! own text can look like any of these, so only known places of a resource are touched, and the
//! fields in [`USERS_TEXT`] are left alone.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{AccountName, Kind};

const USERS_TEXT: [&str; 15] = [
    "address",
    "details",
    "diff",
    "except_accounts",
    "labels",
    "message",
    "name",
    "named_groups",
    "other",
    "other_tags",
    "outputs",
    "own",
    "reason",
    "spellings",
    "variables",
];
const DEPENDENCIES: [&str; 3] = ["depends_on", "environment_from", "variables_from"];

/// Old name to new name. All take effect at once, so two accounts can swap names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Renames(pub BTreeMap<AccountName, AccountName>);

impl Renames {
    /// A cheap test, which is `false` only if there is nothing to rename in the text.
    pub fn may_concern(&self, text: &str) -> bool {
        self.0.keys().any(|old| text.contains(old.as_str()))
    }

    /// The new name, if the text is an old one.
    pub fn account(&self, text: &str) -> Option<String> {
        let found = self.0.iter().find(|(old, _)| old.as_str() == text);
        found.map(|(_, new)| new.to_string())
    }

    /// The new form, if the text is a resource's key or `account/stack` with an old name.
    pub fn path(&self, text: &str) -> Option<String> {
        let (first, rest) = text.split_once('/')?;
        let as_key = || {
            let (account, name) = rest.split_once('/')?;
            Kind::ALL.into_iter().find(|kind| kind.as_str() == first && kind.has_account())?;
            Some(format!("{first}/{}/{name}", self.account(account)?))
        };
        let as_stack = || {
            let family = rest.split(['/', '#']).next()?;
            Kind::ALL.into_iter().find(|kind| kind.family() == family)?;
            Some(format!("{}/{rest}", self.account(first)?))
        };
        as_key().or_else(as_stack)
    }

    pub fn apply(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.path(text).into_iter().for_each(|new| *text = new),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => self.in_object(fields),
            _ => {}
        }
    }

    fn in_object(&self, fields: &mut Map<String, Value>) {
        let is_resource = fields.contains_key("kind") && fields.contains_key("spec");
        let has_account = fields.contains_key("account");
        for (name, value) in fields.iter_mut() {
            match name.as_str() {
                "account" | "accounts" | "other_accounts" | "tolerated" => self.in_names(value),
                "spec" if is_resource => self.in_spec(value),
                // It is the stack within that account.
                "stack" if has_account => {}
                name if DEPENDENCIES.contains(&name) => self.in_dependencies(value),
                name if is_resource || USERS_TEXT.contains(&name) => {}
                _ => self.apply(value),
            }
        }
        self.in_keys(fields);
    }

    /// For a mapping whose keys are not the names of fields.
    pub fn apply_to_members(&self, mapping: &mut Value) {
        members(mapping).for_each(|member| self.apply(member));
        mapping.as_object_mut().into_iter().for_each(|fields| self.in_keys(fields));
    }

    fn in_keys(&self, fields: &mut Map<String, Value>) {
        let renamed = fields.keys().filter_map(|old| Some((old.clone(), self.path(old)?)));
        let renamed = Vec::from_iter(renamed);
        let moved = renamed.into_iter().filter_map(|(old, new)| Some((new, fields.remove(&old)?)));
        // What is there under the new name already was sent later.
        for (new, value) in Vec::from_iter(moved) {
            fields.entry(new).or_insert(value);
        }
    }

    fn in_spec(&self, spec: &mut Value) {
        for (name, value) in spec.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "access" => members(value).for_each(|it| self.in_account_of(it)),
                "name_servers_of" | "vpc" => self.in_account_of(value),
                "other_accounts" => self.in_names(value),
                "records" => members(value)
                    .filter_map(|record| record.get_mut("name_servers_of"))
                    .for_each(|it| self.in_account_of(it)),
                name if DEPENDENCIES.contains(&name) => self.in_dependencies(value),
                _ => {}
            }
        }
    }

    fn in_dependencies(&self, value: &mut Value) {
        members(value).for_each(|dependency| self.in_account_of(dependency));
    }

    fn in_account_of(&self, value: &mut Value) {
        value.get_mut("account").into_iter().for_each(|name| self.in_names(name));
    }

    /// One name, or a list of them.
    pub fn in_names(&self, value: &mut Value) {
        match value {
            Value::String(name) => self.account(name).into_iter().for_each(|new| *name = new),
            Value::Array(names) => names.iter_mut().for_each(|name| self.in_names(name)),
            _ => {}
        }
    }
}

fn members(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    let (items, fields) = match value {
        Value::Array(items) => (Some(items), None),
        Value::Object(fields) => (None, Some(fields)),
        _ => (None, None),
    };
    items.into_iter().flatten().chain(fields.into_iter().flat_map(Map::values_mut))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn renamed(pairs: &[(&str, &str)], mut value: Value) -> Value {
        let pair = |(old, new): &(&str, &str)| (old.parse().unwrap(), new.parse().unwrap());
        Renames(pairs.iter().map(pair).collect()).apply(&mut value);
        value
    }

    /// Only `name` stands for an account. Each `prod` is a user's text, or some other name.
    fn stored(name: &str) -> Value {
        let needs = json!({
            "depends_on": [{"module": "prod", "account": name}],
            "variables_from": {
                "account": {"consul": "prod/module/db"},
                "vpc": {"module": "net", "account": name, "output": "prod"},
            },
        });
        let spec = json!({
            "source": "module/prod/net",
            "variables": {"account": "prod", "path": "prod/iam"},
            "other_accounts": [name],
            "access": [{"account": name, "tags": {"account": "prod"}}],
            "records": [{"values": ["prod/iam"]}, {"name_servers_of": {"account": name}}],
        });
        let resource = json!({"kind": "module", "name": "prod", "account": name, "spec": spec});
        json!({
            "resources": {format!("module/{name}/prod"): {"version": {"controls": needs}, "resource": resource}},
            "failed": [format!("iam_group/{name}/ops"), "iam_user/prod"],
            "stacks": [{"account": "dev", "stack": "module/prod/eu-west-2"}, {"account": name, "stack": "iam"}],
            "work": format!("{name}/iam#1"),
            "tolerated": [name],
            "outputs": {"account": "prod"},
        })
    }

    #[test]
    fn every_reference_gets_the_new_name_and_users_text_stays() {
        assert_eq!(renamed(&[("prod", "live")], stored("prod")), stored("live"));
    }

    #[test]
    fn two_accounts_can_swap_names() {
        let swapped = renamed(&[("a", "b"), ("b", "a")], json!({"a/iam": 1, "b/iam": 2}));
        assert_eq!(swapped, json!({"b/iam": 1, "a/iam": 2}));
    }

    #[test]
    fn what_was_sent_under_the_new_name_wins() {
        let both = json!({"iam_group/a/ops": 1, "iam_group/b/ops": 2});
        assert_eq!(renamed(&[("a", "b")], both), json!({"iam_group/b/ops": 2}));
    }
}
