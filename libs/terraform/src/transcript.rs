//! Reads the stream of JSON lines that `plan -json` and `apply -json` print.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use tfleet_schemas::{Action, Address, Change};

use crate::Ending;
use crate::process::Finished;

const MAX_DETAIL_CHARS: usize = 1000;

/// What one command reported.
#[derive(Debug, Default)]
pub struct Transcript {
    pub ending: Ending,
    pub planned: Vec<Change>,
    /// Each finished step of an apply. A replacement is a delete and a create.
    pub completed: BTreeSet<Change>,
    pub errors: Vec<Diagnostic>,
    /// Terraform's own count of what it destroys.
    destroyed: Option<usize>,
}

/// An error, without the excerpt of configuration that terraform prints beside it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    pub address: Option<Address>,
    pub summary: String,
    pub detail: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Version {
        ui: String,
    },
    Diagnostic {
        diagnostic: Graded,
    },
    PlannedChange {
        change: Step,
    },
    ChangeSummary {
        changes: Summary,
    },
    ApplyComplete {
        hook: Step,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Graded {
    severity: String,
    #[serde(flatten)]
    diagnostic: Diagnostic,
}

#[derive(Deserialize)]
struct Step {
    resource: Subject,
    action: String,
    importing: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Subject {
    addr: Address,
}

#[derive(Deserialize)]
struct Summary {
    remove: usize,
}

impl Transcript {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Succeeded
    }

    pub(crate) fn read(&mut self, line: &[u8]) {
        match serde_json::from_slice(line) {
            Ok(Line::Version { ui }) if !ui.starts_with("1.") => {
                self.complain(format!("its output has format {ui}, and tfleet reads 1.x"));
            }
            Ok(Line::Diagnostic { diagnostic }) if diagnostic.severity == "error" => {
                self.errors.push(diagnostic.diagnostic);
            }
            Ok(Line::PlannedChange { change }) => {
                let imported = change.importing.map(|_| Action::Import);
                let actions = [imported, self.action(&change.action)].into_iter().flatten();
                self.planned.extend(
                    actions.map(|action| Change { address: change.resource.addr.clone(), action }),
                );
            }
            Ok(Line::ApplyComplete { hook }) => {
                let action = self.action(&hook.action);
                self.completed
                    .extend(action.map(|action| Change { address: hook.resource.addr, action }));
            }
            Ok(Line::ChangeSummary { changes }) => self.destroyed = Some(changes.remove),
            Ok(_) | Err(_) => {}
        }
    }

    /// The deletion guard sees only `planned`, so a plan whose count disagrees with it is void.
    pub(crate) fn check_deletions(&mut self) {
        let listed = self.planned.iter().filter(|change| change.action.destroys()).count();
        if self.succeeded() && self.destroyed != Some(listed) {
            self.complain(
                "its summary of the plan is missing or does not match the changes".to_owned(),
            );
            self.ending = Ending::Failed;
        }
    }

    pub(crate) fn close(&mut self, finished: Finished) {
        self.planned.sort();
        self.ending = match finished.ending {
            Ending::Succeeded if !self.errors.is_empty() => Ending::Failed,
            ending => ending,
        };
        if !self.succeeded() && self.errors.is_empty() && !finished.stderr.is_empty() {
            self.errors.push(Diagnostic { summary: finished.stderr, ..Diagnostic::default() });
        }
    }

    fn action(&mut self, name: &str) -> Option<Action> {
        match name {
            "create" => Some(Action::Create),
            "update" => Some(Action::Update),
            "replace" => Some(Action::Replace),
            "delete" => Some(Action::Delete),
            "import" | "noop" | "read" | "move" => None,
            unknown => {
                self.complain(format!("it plans the action {unknown:?}"));
                None
            }
        }
    }

    fn complain(&mut self, detail: String) {
        self.errors.push(Diagnostic {
            address: None,
            summary: "terraform was not understood".to_owned(),
            detail,
        });
    }
}

/// What a line says for people, if it is of a type that quotes no values and no configuration.
pub(crate) fn narration(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Said {
        #[serde(rename = "type")]
        kind: String,
        #[serde(rename = "@message")]
        message: String,
        diagnostic: Option<Graded>,
    }
    const TOLD: [&str; 7] = [
        "resource_drift",
        "planned_change",
        "change_summary",
        "apply_start",
        "apply_progress",
        "apply_complete",
        "apply_errored",
    ];
    match serde_json::from_slice(line).ok()? {
        Said { diagnostic: Some(Graded { severity, diagnostic }), .. } => {
            Some(format!("{severity}: {diagnostic}"))
        }
        Said { kind, message, .. } => TOLD.contains(&kind.as_str()).then_some(message),
    }
}

/// On one line, and of bounded length.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = &self.address {
            write!(f, "{address}: ")?;
        }
        let separator = if self.detail.is_empty() { "" } else { ": " };
        let text = format!("{}{separator}{}", self.summary, self.detail);
        write!(f, "{:.MAX_DETAIL_CHARS$}", text.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(lines: &[Value]) -> Transcript {
        let mut transcript = Transcript::default();
        transcript.read(b"a wrapper's own chatter");
        lines.iter().for_each(|line| transcript.read(line.to_string().as_bytes()));
        transcript.close(Finished { ending: Ending::Succeeded, stderr: String::new() });
        transcript.check_deletions();
        transcript
    }

    fn change(action: &str) -> Value {
        json!({"type": "planned_change", "change": {"resource": {"addr": "t.n"}, "action": action}})
    }

    fn summary(remove: usize) -> Value {
        json!({"type": "change_summary", "changes": {"remove": remove}})
    }

    #[test]
    fn an_import_that_also_updates_is_both() {
        let mut line = change("update");
        line["change"]["importing"] = json!({"id": "x"});
        let transcript = plan(&[line, json!({"type": "something_new"}), summary(0)]);
        let actions: Vec<_> = transcript.planned.iter().map(|change| change.action).collect();
        assert_eq!(
            (transcript.ending, actions),
            (Ending::Succeeded, vec![Action::Update, Action::Import])
        );
    }

    #[test]
    fn a_plan_that_might_hide_a_deletion_fails() {
        assert!(plan(&[change("replace"), summary(1)]).succeeded());
        assert!(!plan(&[change("create"), summary(1)]).succeeded());
        assert!(!plan(&[change("create")]).succeeded());
        assert!(!plan(&[change("obliterate"), summary(0)]).succeeded());
        assert!(!plan(&[json!({"type": "version", "ui": "2.0"}), summary(0)]).succeeded());
    }

    #[test]
    fn the_log_gets_neither_outputs_nor_excerpts() {
        let said = |line: Value| narration(line.to_string().as_bytes());
        assert_eq!(said(json!({"type": "apply_start", "@message": "t.n: …"})).unwrap(), "t.n: …");
        assert_eq!(said(json!({"type": "outputs", "@message": "s3cret"})), None);
        let diagnostic =
            json!({"severity": "error", "summary": "No", "snippet": {"code": "s3cret"}});
        let line = json!({"type": "diagnostic", "@message": "s3cret", "diagnostic": diagnostic});
        assert_eq!(said(line).unwrap(), "error: No");
    }

    #[test]
    fn an_error_keeps_its_address_and_drops_its_excerpt() {
        let diagnostic = json!({
            "severity": "error", "address": "t.n", "summary": "No", "detail": "not\n  so",
            "snippet": {"code": "s3cret"},
        });
        let transcript = plan(&[json!({"type": "diagnostic", "diagnostic": diagnostic})]);
        assert_eq!(transcript.errors[0].to_string(), "t.n: No: not so");
    }
}
