//! A plan's changes in the form in which they are compared with another account's.

use serde_json::{Value, json};
use tfleet_schemas::{Address, Digest};

use super::PlanDetail;

/// What AWS makes up when it creates an object. Like the id, it only tells which object that is.
const GENERATED: [&str; 12] = [
    "caller_reference",
    "create_date",
    "created_date",
    "creation_date",
    "creation_time",
    "encrypted_password",
    "encrypted_secret",
    "encrypted_ses_smtp_password_v4",
    "name_servers",
    "policy_id",
    "primary_name_server",
    "unique_id",
];

impl PlanDetail {
    /// The id of each object in the plan, unless that is a name which someone has chosen.
    pub fn generated_ids(&self) -> impl Iterator<Item = (&Address, &str)> {
        let objects = self.values.iter().flat_map(|(at, all)| all.iter().map(move |it| (at, it)));
        objects.filter_map(|(address, values)| {
            let id = values.before["id"].as_str()?;
            let mut attributes = values.before.as_object()?.iter();
            let is_id = |name: &str| matches!(name, "id" | "arn") || name.ends_with("_id");
            (!attributes.any(|(name, value)| value == id && !is_id(name))).then_some((address, id))
        })
    }

    /// All that the plan does at an address. A secret is there as its digest, so that it equals only
    /// itself.
    pub fn comparable(&self, address: &Address) -> Value {
        let values = self.values.get(address).into_iter().flatten().map(|it| {
            let mut before = self.sealed(&it.before, &it.before_sensitive);
            let mut after = self.sealed(&it.after, &it.after_sensitive);
            let is_untouched = |name| it.after[name].is_null() || it.after[name] == it.before[name];
            for name in GENERATED.into_iter().filter(|name| is_untouched(*name)) {
                for side in [&mut before, &mut after] {
                    side.as_object_mut().map(|attributes| attributes.remove(name));
                }
            }
            json!([it.actions, before, after, it.after_unknown])
        });
        json!([self.moved.get(address), Vec::from_iter(values)])
    }

    /// `value` with the digest of each part that `marks` or a redactor knows to be secret.
    pub fn sealed(&self, value: &Value, marks: &Value) -> Value {
        let is_secret = |text: &str| self.marked.redact(&self.redactor.redact(text)) != text;
        match value {
            _ if *marks == true || value.as_str().is_some_and(is_secret) => {
                json!({"secret": Digest::of(value)})
            }
            Value::Array(items) => {
                items.iter().enumerate().map(|(i, it)| self.sealed(it, &marks[i])).collect()
            }
            Value::Object(members) => {
                let seal = |(name, it): (&String, _)| (name.clone(), self.sealed(it, &marks[name]));
                Value::Object(members.iter().map(seal).collect())
            }
            plain => plain.clone(),
        }
    }
}
