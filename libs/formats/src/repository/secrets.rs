//! Tells which of a Terragrunt unit's values may be secrets, and so must not be written out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

const SECRET_NAME: &str = r"(?i)(token|(password|passwd|passphrase|secret|private_key|api_?key|secret_key|access_key|credential)s?)";
/// Shorter values turn up by chance.
const MIN_SECRET_BYTES: usize = 4;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{SECRET_NAME}$")));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"{SECRET_NAME}"?\s*[=:]\s*"[^"$]|PRIVATE KEY-----|://[^/\s:@]+:[^/\s@$]+@"#))
});
/// The functions whose results may be secrets, and cannot be told from other values.
static OPAQUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(sops_decrypt_file|run_cmd)\s*\("));
static GET_ENV: LazyLock<Regex> = LazyLock::new(|| pattern(r#"get_env\s*\(\s*(?:"(\w+)")?"#));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$\{[^}]*\}$"));
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i)(^|_)(region|env|environment|stage|account_id|profile|bucket|user|home)$")
});

#[derive(Default)]
pub(super) struct Secrets {
    /// What the configuration takes from this process's environment, by name.
    environment: BTreeMap<String, String>,
    /// The values that a unit works out from those.
    derived: BTreeSet<String>,
}

impl Secrets {
    /// Fails if the secrets of a unit with this text in its `.hcl` files cannot be known.
    pub(super) fn check_known(configuration: &str) -> Result<(), String> {
        if let Some(call) = OPAQUE.captures(configuration) {
            let function = &call[1];
            return Err(format!(
                "it may take a secret from {function}(), which tfleet cannot tell from its other values"
            ));
        }
        if GET_ENV.captures_iter(configuration).any(|it| it.get(1).is_none()) {
            return Err(
                "it works out the name of an environment variable, which may have a secret".into(),
            );
        }
        Ok(())
    }

    /// `configuration` is the text of the repository's `.hcl` files.
    pub(super) fn of(configuration: &str) -> Self {
        let values = variables_in(configuration).filter_map(|name| {
            let value = std::env::var(&name).ok().filter(|it| it.len() >= MIN_SECRET_BYTES)?;
            Some((name, value))
        });
        Self { environment: values.collect(), derived: BTreeSet::new() }
    }

    pub(super) fn unset_in(configuration: &str) -> BTreeSet<String> {
        variables_in(configuration).filter(|it| std::env::var_os(it).is_none()).collect()
    }

    /// The environment's variables, each with another value of the same form.
    pub(super) fn other_values(&self) -> BTreeMap<String, String> {
        self.environment.iter().map(|(name, it)| (name.clone(), another_like(it))).collect()
    }

    pub(super) fn with_derived(&self, mut derived: BTreeSet<String>) -> Self {
        derived.retain(|it| it.len() >= MIN_SECRET_BYTES);
        Self { environment: self.environment.clone(), derived }
    }

    fn known(&self) -> impl Iterator<Item = &String> {
        self.environment.values().chain(&self.derived)
    }

    pub(super) fn is_in_text(&self, text: &str) -> bool {
        ASSIGNMENT.is_match(text) || self.known().any(|it| text.contains(it))
    }

    pub(super) fn is_in_variable(
        &self,
        name: &str,
        value: &Value,
        sensitive: &BTreeSet<String>,
    ) -> bool {
        (sensitive.contains(name) && !value.is_null()) || self.is_in_value(name, value)
    }

    /// A text that is only a reference to an output has no secret in it, whatever its name.
    pub(super) fn is_in_template(&self, name: &str, is_sensitive: bool, template: &Value) -> bool {
        let plain = without_references(template);
        self.is_in_value(if is_sensitive { "secret" } else { name }, &plain)
    }

    fn is_in_value(&self, name: &str, value: &Value) -> bool {
        match value {
            Value::String(text) => {
                (NAME.is_match(name) && !text.is_empty() && !text.starts_with("arn:"))
                    || self.is_in_text(text)
            }
            Value::Array(items) => items.iter().any(|it| self.is_in_value(name, it)),
            Value::Object(members) => {
                // ECS's `secrets` only say where each one is.
                let is_place =
                    ["valueFrom", "value_from"].iter().any(|it| members.contains_key(*it));
                let outer = Some(name).filter(|it| NAME.is_match(it) && !is_place);
                members.iter().any(|(key, it)| self.is_in_value(outer.unwrap_or(key), it))
            }
            Value::Number(number) => self.known().any(|it| *it == number.to_string()),
            Value::Bool(_) | Value::Null => false,
        }
    }
}

/// The environment variables that it reads, and that may have secrets.
fn variables_in(configuration: &str) -> impl Iterator<Item = String> {
    let names = GET_ENV.captures_iter(configuration).filter_map(|it| Some(it.get(1)?.as_str()));
    names.filter(|it| !HARMLESS.is_match(it)).map(str::to_owned)
}

/// A text of the same form, with each letter and digit changed.
fn another_like(text: &str) -> String {
    let next = |character| match character {
        'z' => 'a',
        'Z' => 'A',
        '9' => '1',
        'a'..='y' | 'A'..='Y' | '0'..='8' => char::from(character as u8 + 1),
        other => other,
    };
    text.chars().map(next).collect()
}

fn without_references(template: &Value) -> Value {
    match template {
        Value::String(text) if REFERENCE.is_match(text) => Value::Null,
        Value::Array(items) => items.iter().map(without_references).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.clone(), without_references(it))).collect()
        }
        other => other.clone(),
    }
}

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed, and tested")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_its_form_or_its_origin() {
        let secrets = Secrets { derived: ["hunter2".into()].into(), ..Secrets::default() };
        for (name, value, is_secret) in [
            ("db_password", json!("x"), true),
            ("db", json!({"users": [{"api_key": "x"}]}), true),
            ("url", json!("postgres://app:x@db.example.org"), true),
            ("note", json!("it is hunter2"), true),
            ("secrets", json!({"stripe": "x"}), true),
            ("secrets", json!([{"name": "DB", "valueFrom": "/app/db"}]), false),
            ("http_tokens", json!("required"), false),
            ("password_length", json!(20), false),
            ("secret", json!("arn:aws:secretsmanager:eu-west-2:111111111111:secret:a"), false),
        ] {
            assert_eq!(secrets.is_in_value(name, &value), is_secret, "{name}");
        }
    }

    #[test]
    fn a_variable_whose_name_is_worked_out_cannot_be_followed() {
        let calls =
            [r#"get_env("DB_PASS")"#, r#"get_env("DB_PASS_${local.env}")"#, "get_env (local.name)"];
        assert_eq!(calls.map(|it| Secrets::check_known(it).is_ok()), [true, false, false]);
    }

    #[test]
    fn a_function_that_may_give_a_secret_is_named() {
        for function in ["sops_decrypt_file", "run_cmd"] {
            let why = Secrets::check_known(&format!(r#"all = {function}("db.yaml")"#)).unwrap_err();
            assert!(why.contains(function), "{why}");
        }
    }

    #[test]
    fn a_password_s_variable_is_not_taken_for_a_harmless_one() {
        let are_harmless = ["AWS_REGION", "DB_PWD", "MYSQL_ROOT"].map(|it| HARMLESS.is_match(it));
        assert_eq!(are_harmless, [true, false, false]);
    }

    #[test]
    fn a_reference_to_an_output_is_no_secret_but_a_value_beside_it_can_be() {
        let has = |is_sensitive, template| {
            Secrets::default().is_in_template("db", is_sensitive, &template)
        };
        assert!(!has(true, json!({"password": "${db_password}"})));
        assert!(has(false, json!({"host": "${db_host}", "password": "x"})));
        assert!(has(true, json!(["${db_host}", "x"])));
    }
}
