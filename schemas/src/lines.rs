//! Lays two values out line by line, and marks the lines that differ.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

/// A value that is no wider than this stays on one line.
pub(crate) const WIDTH: usize = 80;
/// The unchanged lines that are kept on each side of a change.
const CONTEXT: usize = 4;
/// After this long the comparison marks more lines than it has to.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MarkedLine {
    pub mark: Mark,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Same,
    Removed,
    Added,
    /// Stands for lines that are left out. The text says how many.
    Gap,
}

impl MarkedLine {
    /// The lines that differ between two values, each with a few lines around it. Null has no lines.
    pub fn between(before: &Value, after: &Value) -> Vec<Self> {
        let (old, new) = (lay_out(before, after), lay_out(after, before));
        let [old, new] = [&old, &new].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
        let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
        let (mut lines, mut shown) = (Vec::new(), 0);
        for operation in diff.grouped_ops(CONTEXT).iter().flatten() {
            lines.extend(Self::gap(operation.old_range().start.saturating_sub(shown), "unchanged"));
            shown = shown.max(operation.old_range().end);
            lines.extend(diff.iter_changes(operation).map(|change| Self {
                mark: match change.tag() {
                    ChangeTag::Equal => Mark::Same,
                    ChangeTag::Delete => Mark::Removed,
                    ChangeTag::Insert => Mark::Added,
                },
                text: change.value().to_owned(),
            }));
        }
        if !lines.is_empty() {
            lines.extend(Self::gap(old.len() - shown, "unchanged"));
        }
        lines
    }

    /// The first `limit` lines, and a gap for the rest.
    pub fn at_most(mut lines: Vec<Self>, limit: usize) -> Vec<Self> {
        let rest = Self::gap(lines.len().saturating_sub(limit), "more");
        lines.truncate(limit);
        lines.extend(rest);
        lines
    }

    fn gap(count: usize, which: &str) -> Option<Self> {
        let text = format!("{count} {which} line{}", if count == 1 { "" } else { "s" });
        (count > 0).then_some(Self { mark: Mark::Gap, text })
    }
}

impl fmt::Display for MarkedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.mark {
            Mark::Same => ' ',
            Mark::Removed => '-',
            Mark::Added => '+',
            Mark::Gap => '…',
        };
        write!(f, "{sign} {}", self.text)
    }
}

/// The mapping or list that a string holds as JSON, as a policy does.
fn document_in(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?
}

/// Whether a value is hard to read as one line of JSON.
pub(crate) fn needs_lines(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim_end().contains('\n') || document_in(text).is_some(),
        Value::Array(items) => items.iter().any(needs_lines) || value.to_string().len() > WIDTH,
        Value::Object(all) => all.values().any(needs_lines) || value.to_string().len() > WIDTH,
        _ => false,
    }
}

/// `other` is the value that it is compared with.
fn lay_out(value: &Value, other: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if !value.is_null() {
        write(&mut lines, 0, "", (value, other));
    }
    lines
}

/// Writes no commas between lines, so that adding a member marks only that member. A mapping that
/// fits one line is laid out all the same if it has only now become short enough, or will not stay so.
fn write(lines: &mut Vec<String>, depth: usize, label: &str, (value, other): (&Value, &Value)) {
    let indent = "  ".repeat(depth);
    let is_like_other = value.is_object() && other.is_object() && needs_lines(other);
    match value {
        _ if !needs_lines(value) && !is_like_other && (depth > 0 || !value.is_object()) => {
            lines.push(format!("{indent}{label}{value}"));
        }
        Value::String(text) => match document_in(text) {
            Some(document) => {
                let other = other.as_str().and_then(document_in).unwrap_or_default();
                write(lines, depth, label, (&document, &other));
            }
            None if depth == 0 => lines.extend(text.lines().map(str::to_owned)),
            None => {
                lines.push(format!("{indent}{label}|"));
                lines.extend(text.lines().map(|line| format!("{indent}  {line}")));
            }
        },
        Value::Array(items) => {
            lines.push(format!("{indent}{label}["));
            // Items are paired by their places, which is only right if none was added or removed.
            let others = other.as_array().filter(|it| it.len() == items.len());
            for (index, item) in items.iter().enumerate() {
                write(lines, depth + 1, "", (item, others.map_or(&Value::Null, |it| &it[index])));
            }
            lines.push(format!("{indent}]"));
        }
        _ => {
            lines.push(format!("{indent}{label}{{"));
            for (name, member) in value.as_object().into_iter().flatten() {
                let label = format!("{}: ", Value::from(name.as_str()));
                write(lines, depth + 1, &label, (member, &other[name]));
            }
            lines.push(format!("{indent}}}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn marked(before: Value, after: Value) -> Vec<String> {
        let lines = MarkedLine::between(&before, &after).into_iter();
        lines.filter(|it| it.mark != Mark::Same).map(|it| it.to_string()).collect()
    }

    #[test]
    fn of_a_policy_in_a_string_only_the_changed_line_is_marked() {
        let policy = |role: &str| {
            let statement = |name: &str| json!({"Effect": "Allow", "Action": ["iam:PassRole"], "Resource": format!("arn:aws:iam::*:role/{name}")});
            json!(json!({"Statement": (["a", "b", role, "d", "e"].map(statement))}).to_string())
        };
        let mut lines = marked(policy("shop-task"), policy("*"));
        lines.retain(|it| !it.starts_with('…'));
        assert_eq!(
            lines,
            [
                r#"-       "Resource": "arn:aws:iam::*:role/shop-task""#,
                r#"+       "Resource": "arn:aws:iam::*:role/*""#,
            ]
        );
    }

    #[test]
    fn text_is_compared_by_its_own_lines_and_null_has_none() {
        assert_eq!(marked(json!("a\nb\nc"), json!("a\nB\nc")), ["- b", "+ B"]);
        assert_eq!(marked(json!(null), json!("a\nb")), ["+ a", "+ b"]);
        assert_eq!(marked(json!({"a": 1}), json!({"a": 1})), [""; 0]);
    }
}
