//! A plan as people judge it: object by object and attribute by attribute, with secrets masked.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lines::needs_lines;
use crate::{Action, Address, Change, MarkedLine, ResourceKey, to_json};

const MAX_BYTES: usize = 256 << 10;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_LINES: usize = 400;
const MAX_NEW_OUTPUTS: usize = 5;
/// The type in the address of a changed output.
const OUTPUT: &str = "output";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanDetails {
    /// What concerns the whole plan, such as a module's old and new source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Deletions and replacements come first.
    pub changes: Vec<ChangeDetail>,
    /// How many further changes are left out, because the plan is too large.
    #[serde(default)]
    pub omitted: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeDetail {
    #[serde(flatten)]
    pub change: Change,
    /// The resource that has the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<Address>,
    /// Why the object is deleted, replaced or forgotten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What became of a change that was not made, such as `held`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_because: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<AttributeChange>,
}

/// Each value is JSON, or a remark in brackets such as `(sensitive)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AttributeChange {
    pub name: String,
    /// Absent if the object is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// Absent if the object is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// For a document or a long text: its lines, to be shown in place of the values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<MarkedLine>,
}

impl PlanDetails {
    /// `None` if there is nothing to show.
    pub fn new(notes: &[String], changes: impl IntoIterator<Item = ChangeDetail>) -> Option<Self> {
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(ChangeDetail::rank);
        let (total, mut bytes) = (changes.len(), 0);
        changes.retain_mut(|change| {
            if bytes > MAX_BYTES {
                return false;
            }
            // One large object must not push the others out.
            if to_json(change).len() > MAX_BYTES / 4 {
                change.attributes.iter_mut().for_each(AttributeChange::shorten);
            }
            bytes += to_json(change).len();
            true
        });
        let omitted = total - changes.len();
        (total > 0 || !notes.is_empty()).then(|| Self { notes: notes.to_vec(), changes, omitted })
    }

    /// The plan as text of at most 64 KiB.
    pub fn text(&self) -> String {
        // A community module has up to a hundred outputs. New ones change nothing that anyone has
        // used, so many of them get one line.
        let outputs = Vec::from_iter(self.changes.iter().filter(|it| it.is_new_output()));
        let summary = (outputs.len() > MAX_NEW_OUTPUTS).then(|| {
            let names = outputs[..MAX_NEW_OUTPUTS].iter().map(|it| it.change.address.local_name());
            format!("+ create {} outputs: {}, …\n", outputs.len(), Vec::from_iter(names).join(", "))
        });
        let listed = self.changes.iter().filter(|it| summary.is_none() || !it.is_new_output());
        let notes = self.notes.iter().map(|note| format!("• {note}\n"));
        let mut text: String = notes.chain(listed.map(ToString::to_string)).collect();
        text.extend(summary);
        if text.len() > MAX_TEXT_BYTES || self.omitted > 0 {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            text += "\n… and more\n";
        }
        text
    }
}

impl ChangeDetail {
    pub fn new(change: Change) -> Self {
        Self {
            change,
            resource: None,
            moved_from: None,
            reason: None,
            remark: None,
            held_because: None,
            attributes: Vec::new(),
        }
    }

    /// The change on one line, such as `move a.old to a.new`.
    pub fn headline(&self) -> String {
        let Change { address, action } = &self.change;
        match &self.moved_from {
            Some(from) => format!("move {from} to {address}"),
            None if self.is_output() => format!("{action} the output {}", address.local_name()),
            None => format!("{action} {address}"),
        }
    }

    fn is_output(&self) -> bool {
        self.change.address.resource_type() == OUTPUT
    }

    fn is_new_output(&self) -> bool {
        self.is_output() && self.change.action == Action::Create
    }

    fn rank(&self) -> u8 {
        match self.change.action {
            _ if self.is_output() => 5,
            Action::Delete => 0,
            Action::Replace => 1,
            Action::Forget => 2,
            Action::Update => 3,
            _ => 4,
        }
    }
}

impl AttributeChange {
    pub fn new(name: &str, before: Option<String>, after: Option<String>) -> Self {
        let read = |text: &Option<String>| match text {
            Some(text) => serde_json::from_str(text).ok(),
            None => Some(Value::Null),
        };
        let lines = match (read(&before), read(&after)) {
            (Some(old), Some(new)) if needs_lines(&old) || needs_lines(&new) => {
                MarkedLine::at_most(MarkedLine::between(&old, &new), MAX_LINES)
            }
            _ => Vec::new(),
        };
        Self { name: name.to_owned(), before, after, lines }
    }

    fn shorten(&mut self) {
        const KEPT: usize = 2000;
        let lines = self.lines.iter_mut().map(|line| &mut line.text);
        for text in self.before.iter_mut().chain(&mut self.after).chain(lines) {
            if text.len() > KEPT {
                let start = &text[..text.floor_char_boundary(KEPT)];
                *text = format!("{start}… ({} bytes in all)", text.len());
            }
        }
    }
}

impl fmt::Display for ChangeDetail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.change.action {
            Action::Create => "+",
            Action::Update => "~",
            Action::Replace => "±",
            Action::Delete => "-",
            Action::Invoke => "!",
            Action::Import => "←",
            Action::Move => "→",
            Action::Forget => ".",
        };
        let remark = self.remark.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        writeln!(f, "{sign} {}{remark}", self.headline())?;
        self.reason.iter().try_for_each(|reason| writeln!(f, "    # {reason}"))?;
        for AttributeChange { name, before, after, lines } in &self.attributes {
            if lines.is_empty() {
                let values = Vec::from_iter(before.iter().chain(after).map(String::as_str));
                writeln!(f, "    {name}: {}", values.join(" → "))?;
            } else {
                writeln!(f, "    {name}:")?;
                lines.iter().try_for_each(|line| writeln!(f, "      {line}"))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(action: Action, name: &str, value: String) -> ChangeDetail {
        let attributes = vec![AttributeChange::new("value", Some(to_json(&value)), None)];
        let change = Change { address: Address::new("t", name), action };
        ChangeDetail { attributes, ..ChangeDetail::new(change) }
    }

    #[test]
    fn a_deletion_comes_first_and_keeps_its_attributes_however_large_the_plan() {
        let creations =
            (0..2000).map(|n| change(Action::Create, &format!("a{n}"), "x".repeat(200)));
        let all = creations.chain([change(Action::Delete, "z", "kept".into())]);
        let details = PlanDetails::new(&[], all).unwrap();
        assert_eq!(details.changes.len() + details.omitted, 2001);
        assert!(details.omitted > 0);
        assert!(details.text().starts_with("- delete t.z\n    value: \"kept\"\n"));
        assert!(details.text().ends_with("… and more\n"));
    }

    #[test]
    fn one_huge_value_hides_no_other_change() {
        let all = ["a", "b"].map(|name| change(Action::Delete, name, "x".repeat(MAX_BYTES)));
        assert!(PlanDetails::new(&[], all).unwrap().text().contains("- delete t.b"));
    }
}
