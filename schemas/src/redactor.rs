//! Masks a run's secrets in logs, results and other output.
//!
//! Terraform masks what it knows to be sensitive. This is for the rest: a provider's error that
//! quotes a value, a diagnostic, a step's output.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use crate::stack::ENCODED;
use crate::to_json;

/// Shorter secrets are not masked: masking every `1` or `on` would reveal it, and make text
/// unreadable.
const MIN_BYTES: usize = 4;

/// Clones share the set of secrets.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Encodings>>);

/// Longest first, so that a secret that contains another is masked whole.
type Encodings = BTreeSet<(Reverse<usize>, String)>;

impl Redactor {
    pub const MASK: &str = "(sensitive)";

    /// Adds each string and number in a value as a secret.
    pub fn learn(&self, secret: &Value) {
        match secret {
            Value::String(text) => self.learn_text(text),
            Value::Number(number) => self.learn_text(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.learn(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds a secret, whole and line by line, in plain form and in its common encodings.
    pub fn learn_text(&self, secret: &str) {
        let is_long = |part: &&str| part.len() >= MIN_BYTES;
        let parts = secret.lines().map(str::trim).chain([secret]).filter(is_long);
        let encoded = parts.flat_map(encodings).map(|it| (Reverse(it.len()), it));
        self.0.write().unwrap_or_else(PoisonError::into_inner).extend(encoded);
    }

    pub fn redact(&self, text: &str) -> String {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().filter(|(_, secret)| text.contains(secret));
        found.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, Self::MASK))
    }

    pub fn would_hide(&self, value: &Value) -> bool {
        let text = value.to_string();
        self.redact(&text) != text
    }
}

fn encodings(text: &str) -> impl Iterator<Item = String> {
    let escaped = escape(text);
    // As `jsonencode` and every provider write it.
    let by_go = escaped.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
    // A plan shows a JSON document as a JSON string.
    let nested = [&escaped, &by_go].map(|it| escape(it));
    let in_url = utf8_percent_encode(text, ENCODED).to_string();
    let whole = [text.to_owned(), escaped, by_go, in_url, BASE64_STANDARD_NO_PAD.encode(text)];
    whole.into_iter().chain(nested).chain(within_base64(text))
}

fn escape(text: &str) -> String {
    let quoted = to_json(text);
    quoted[1..quoted.len() - 1].to_owned()
}

/// The forms that a text takes inside the base64 of a longer one, such as `user:password`. They
/// depend on its offset. The first and last characters depend on the neighbouring bytes, and are
/// left out.
fn within_base64(text: &str) -> impl Iterator<Item = String> {
    let from = |offset: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(offset) + text);
        encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
    };
    (0..3).map(from).filter(|it| it.len() >= 2 * MIN_BYTES)
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_encoding_and_line_by_line() {
        let redactor = Redactor::default();
        redactor.learn(
            &json!({"password": "pa\"ss word", "key": ["first line\nsecond line"], "on": "1"}),
        );
        let text = r#"1: pa"ss word, "pa\"ss word", pa%22ss%20word, cGEic3Mgd29yZA; second line"#;
        let hidden = r#"1: *, "*", *, *; *"#.replace('*', Redactor::MASK);
        assert_eq!(redactor.redact(text), hidden);
    }

    #[test]
    fn a_secret_is_hidden_inside_a_longer_encoded_text() {
        let redactor = Redactor::default();
        redactor.learn_text("mark&er<7f3a9c");
        for quoted in [r"mark\u0026er\u003c7f3a9c", r"mark\\u0026er\\u003c7f3a9c"] {
            assert_eq!(redactor.redact(quoted), Redactor::MASK);
        }
        for user in ["", "u", "us", "use"] {
            let encoded = BASE64_STANDARD_NO_PAD.encode(format!("{user}mark&er<7f3a9c!"));
            let left = redactor.redact(&encoded).replace(Redactor::MASK, "");
            assert!(left.len() <= 8, "{left}");
        }
    }
}
