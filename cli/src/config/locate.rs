//! Says where a mistake in the configuration is, and what it is. It never quotes a line, since a
//! line may hold a password.

use std::path::Path;

use tfleet_schemas::suggest;
use toml::de::{DeTable, DeValue};

use crate::exit::BadInput;

pub(super) struct File<'a> {
    pub(super) path: &'a Path,
    pub(super) text: &'a str,
}

impl File<'_> {
    pub(super) fn syntax_error(&self, error: &toml::de::Error) -> BadInput {
        BadInput(format!(
            "{}: {}",
            self.at(error.span().map(|span| span.start)),
            error.message().trim()
        ))
    }

    /// The line of `key`, or of as much of it as the file has.
    pub(super) fn place(&self, key: &[String]) -> String {
        let Ok(root) = DeTable::parse(self.text) else { return self.at(None) };
        let root = DeValue::Table(root.into_inner());
        let (mut value, mut offset) = (&root, None);
        for name in key {
            let index = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().ok());
            let found = match (value, index) {
                (DeValue::Array(items), Some::<usize>(index)) => {
                    items.get(index).map(|item| (item.span(), item))
                }
                (DeValue::Table(table), _) => {
                    table.get_key_value(name.as_str()).map(|(key, value)| (key.span(), value))
                }
                _ => None,
            };
            let Some((span, inner)) = found else { break };
            (value, offset) = (inner.get_ref(), Some(span.start));
        }
        self.at(offset)
    }

    fn at(&self, offset: Option<usize>) -> String {
        match offset.and_then(|offset| self.text.get(..offset)) {
            Some(before) => format!("{}:{}", self.path.display(), before.matches('\n').count() + 1),
            None => self.path.display().to_string(),
        }
    }
}

/// Rewords serde's complaint about `key`.
pub(super) fn explain(key: &[String], complaint: &str) -> String {
    let key = key.join(".").replace(".[", "[");
    let mut quoted = complaint.split('`').skip(1).step_by(2);
    if complaint.starts_with("unknown field")
        && let Some(unknown) = quoted.next()
    {
        let known: Vec<_> = quoted.collect();
        return match suggest(unknown, known.iter().copied()) {
            Some(nearest) => format!("unknown key `{key}`: did you mean `{nearest}`?"),
            None => format!("unknown key `{key}`: the keys here are {}", known.join(", ")),
        };
    }
    match complaint.rsplit_once(", expected ") {
        Some((found, "a string")) if found.starts_with("invalid type") => {
            format!("{key} must be text in quotes")
        }
        Some((_, "a duration")) => {
            format!("{key} must be a duration in quotes, such as \"15s\" or \"2h\"")
        }
        Some((_, "a nonzero u32" | "a nonzero usize")) => {
            format!("{key} must be a whole number above zero")
        }
        Some((_, "a sequence")) => format!("{key} must be a list"),
        Some((_, expected)) if expected.starts_with("struct ") => format!("{key} must be a table"),
        Some((_, expected)) => format!("{key} must be {expected}"),
        None => format!("{key}: {complaint}"),
    }
}
