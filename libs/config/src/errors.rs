//! Errors that give the line and the cause. They never quote the line, which may hold a password.

use std::ops::Range;
use std::path::Path;

use tfleet_schemas::suggest;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(crate) const UNQUOTED: &str = ", without quotes";

/// A mistake in the configuration.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub(crate) struct File<'a> {
    pub(crate) path: &'a Path,
    pub(crate) text: &'a str,
}

impl File<'_> {
    /// Refuses U+FFFD in a key or a string. The decoder puts it in place of invalid bytes.
    pub(crate) fn check_encoding(&self) -> Result<(), Error> {
        let (root, _) = DeTable::parse_recoverable(self.text);
        match self.find_invalid_text(&DeValue::Table(root.into_inner()), 0..0) {
            None => Ok(()),
            offset => Err(Error(format!(
                "{}: the line has bytes that are not valid UTF-8, or U+FFFD in their place: \
                 save the file as UTF-8",
                self.at(offset)
            ))),
        }
    }

    fn find_invalid_text(&self, value: &DeValue<'_>, span: Range<usize>) -> Option<usize> {
        let within = |span: Range<usize>| {
            Some(span.start + self.text.get(span)?.find(char::REPLACEMENT_CHARACTER)?)
        };
        let inner = |value: &Spanned<_>| self.find_invalid_text(value.get_ref(), value.span());
        match value {
            DeValue::Array(items) => items.iter().find_map(inner),
            DeValue::Table(table) => {
                table.iter().filter_map(|(key, value)| within(key.span()).or(inner(value))).min()
            }
            _ => within(span),
        }
    }

    pub(crate) fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map(|span| span.start);
        let (before, after) =
            offset.and_then(|it| self.text.split_at_checked(it)).unwrap_or_default();
        let (start, end) = (before.rsplit('\n').next(), after.lines().next());
        let line = String::from_iter(start.into_iter().chain(end));
        let cause = match line.split('#').next().unwrap_or_default() {
            code if code.contains('\u{a0}') => {
                "the line has a no-break space: type an ordinary space"
            }
            code if code.trim_start().starts_with("//") || code.contains(" // ") => {
                "a comment in TOML starts with #, not with //"
            }
            _ => error.message().trim(),
        };
        Error(format!("{}: {cause}", self.at(offset)))
    }

    /// The file and line of `key`, or else of its nearest parent that the file has.
    pub(crate) fn locate(&self, key: &[String]) -> String {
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

/// Rewords serde's error message about `key`.
pub(crate) fn explain(key: &[String], message: &str) -> String {
    let key = key.join(".").replace(".[", "[");
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field")
        && let Some(unknown) = quoted.next()
    {
        let known: Vec<_> = quoted.collect();
        return match suggest(unknown, known.iter().copied()) {
            Some(nearest) => format!("unknown key `{key}`: did you mean `{nearest}`?"),
            None => format!("unknown key `{key}`: the keys here are {}", known.join(", ")),
        };
    }
    let unquoted = |found: &str| match found.starts_with("invalid type: string") {
        true => UNQUOTED,
        false => "",
    };
    match message.rsplit_once(", expected ") {
        Some((found, "a string")) if found.starts_with("invalid type") => {
            format!("{key} must be text in quotes")
        }
        Some((_, "a duration")) => {
            format!("{key} must be a duration in quotes, such as \"15s\" or \"2h\"")
        }
        Some((found, "a boolean")) => format!("{key} must be true or false{}", unquoted(found)),
        Some((found, "a nonzero u32" | "a nonzero u64" | "a nonzero usize")) => {
            format!("{key} must be a whole number above zero{}", unquoted(found))
        }
        Some((found, "u8" | "u16" | "u32" | "u64" | "usize")) => {
            format!("{key} must be a whole number that is not negative{}", unquoted(found))
        }
        Some((found, "f32" | "f64")) => format!("{key} must be a number{}", unquoted(found)),
        Some((_, "a sequence")) => format!("{key} must be a list"),
        Some((_, expected)) if expected.starts_with("struct ") => format!("{key} must be a table"),
        Some((_, expected)) => format!("{key} must be {expected}"),
        None => format!("{key}: {message}"),
    }
}
