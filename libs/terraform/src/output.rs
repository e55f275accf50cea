//! Reads the stream of JSON lines that `plan -json` and `apply -json` print.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use tfleet_schemas::{Action, Address, Change, Redactor};

use crate::ExitKind;
use crate::process::Finished;

const MAX_DETAIL_CHARS: usize = 1000;

/// What one command reported.
#[derive(Debug, Default)]
pub struct CommandOutput {
    pub exit: ExitKind,
    pub planned: Vec<Change>,
    /// The plan has more than creations, updates and imports. The stream loses detail of the other
    /// actions, so they have to be read from [`crate::PlanDetail`].
    pub needs_detail: bool,
    /// Each finished step of an apply. A replacement is a delete and a create.
    pub completed: BTreeSet<Change>,
    pub errors: Vec<Diagnostic>,
    /// The outputs that terraform refused for holding something sensitive.
    pub(crate) exposed: BTreeSet<String>,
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
        change: ResourceAction,
    },
    ChangeSummary {
        changes: Summary,
    },
    ApplyComplete {
        hook: ResourceAction,
    },
    ActionComplete {
        hook: Invocation,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Graded {
    severity: String,
    #[serde(flatten)]
    diagnostic: Diagnostic,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Position {
    line: u64,
}

/// The line that a diagnostic is about. It is never shown, since a secret may stand next to the fault.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Snippet {
    context: Option<String>,
    code: String,
    highlight_start_offset: usize,
}

impl Graded {
    /// With its place, unless that is in a file that tfleet wrote.
    fn placed(self) -> Diagnostic {
        let own = self
            .range
            .filter(|it| it.filename.ends_with(".tf") || it.filename.ends_with(".tfvars"));
        let place =
            own.map(|it| format!(" ({}:{})", it.filename, it.start.line)).unwrap_or_default();
        Diagnostic { summary: self.diagnostic.summary + &place, ..self.diagnostic }
    }

    /// Terraform gives no code for this error, so a change of its words costs only the automatic mark.
    fn exposed_output(&self) -> Option<String> {
        let is_exposure = self.diagnostic.summary == "Output refers to sensitive values";
        let Snippet { context, code, highlight_start_offset } =
            self.snippet.as_ref().filter(|_| is_exposure)?;
        let words = |text: &str| -> Vec<String> {
            let all = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-'));
            all.filter(|word| !word.is_empty()).map(str::to_owned).collect()
        };
        // In HCL the block's header is marked, and in JSON the brace that follows its name.
        match code.split_at_checked(*highlight_start_offset)? {
            (_, header) if header.starts_with("output") => words(header).into_iter().nth(1),
            (before, _) => words(before).pop().or_else(|| words(context.as_ref()?).pop()),
        }
    }
}

#[derive(Deserialize)]
struct ResourceAction {
    resource: Subject,
    action: String,
    importing: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Invocation {
    action: Subject,
}

#[derive(Deserialize)]
struct Subject {
    addr: Address,
}

#[derive(Deserialize)]
struct Summary {
    remove: usize,
}

impl CommandOutput {
    pub fn succeeded(&self) -> bool {
        self.exit == ExitKind::Succeeded
    }

    pub(crate) fn read(&mut self, line: &[u8]) {
        match serde_json::from_slice(line) {
            Ok(Line::Version { ui }) if !ui.starts_with("1.") => {
                self.complain(format!("its output has format {ui}, and tfleet reads 1.x"));
            }
            Ok(Line::Diagnostic { diagnostic }) if diagnostic.severity == "error" => {
                self.exposed.extend(diagnostic.exposed_output());
                self.errors.push(diagnostic.placed());
            }
            Ok(Line::PlannedChange { change }) => {
                self.needs_detail |= !["create", "update", "import"].contains(&&*change.action);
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
            Ok(Line::ActionComplete { hook }) => {
                self.completed.insert(Change { address: hook.action.addr, action: Action::Invoke });
            }
            Ok(Line::ChangeSummary { changes }) => self.destroyed = Some(changes.remove),
            Ok(_) | Err(_) => {}
        }
    }

    /// Fails a plan whose listed deletions do not add up to terraform's own count: a line was lost.
    pub(crate) fn checked(mut self) -> Self {
        let listed = self.planned.iter().filter(|change| change.action.destroys()).count();
        if self.succeeded() && self.destroyed.is_none_or(|counted| counted > listed) {
            self.complain(
                "its summary of the plan is missing or does not match the changes".to_owned(),
            );
            self.exit = ExitKind::Failed;
        }
        self
    }

    pub(crate) fn close(&mut self, finished: Finished) {
        self.planned.sort();
        self.exit = match finished.exit {
            ExitKind::Succeeded if !self.errors.is_empty() => ExitKind::Failed,
            exit => exit,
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
            // The last two leave the state and stay in the cloud.
            "import" | "noop" | "read" | "move" | "remove" | "forget" => None,
            // An ephemeral resource lasts for one command.
            "open" | "renew" | "close" => None,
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
pub(crate) fn log_line(line: &[u8], redactor: &Redactor) -> Option<String> {
    #[derive(Deserialize)]
    struct Said {
        #[serde(rename = "type")]
        kind: String,
        #[serde(rename = "@message")]
        message: String,
        diagnostic: Option<Graded>,
    }
    const TOLD: [&str; 10] = [
        "resource_drift",
        "planned_change",
        "change_summary",
        "apply_start",
        "apply_progress",
        "apply_complete",
        "apply_errored",
        "planned_action_invocation",
        "action_start",
        "action_complete",
    ];
    match serde_json::from_slice(line).ok()? {
        Said { diagnostic: Some(graded), .. } => {
            let (severity, mut diagnostic) = (graded.severity.clone(), graded.placed());
            diagnostic.redact(redactor);
            Some(format!("{severity}: {diagnostic}"))
        }
        Said { kind, message, .. } => {
            TOLD.contains(&kind.as_str()).then(|| redactor.redact(&message))
        }
    }
}

impl Diagnostic {
    /// Comes before it is shown, which may cut a secret in two.
    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        (self.summary, self.detail) =
            (redactor.redact(&self.summary), redactor.redact(&self.detail));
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

    fn plan(lines: &[Value]) -> CommandOutput {
        let mut output = CommandOutput::default();
        output.read(b"a wrapper's own chatter");
        lines.iter().for_each(|line| output.read(line.to_string().as_bytes()));
        output.close(Finished { exit: ExitKind::Succeeded, stderr: String::new() });
        output.checked()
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
        let output = plan(&[line, json!({"type": "something_new"}), summary(0)]);
        let actions: Vec<_> = output.planned.iter().map(|change| change.action).collect();
        assert_eq!(
            (output.exit, actions),
            (ExitKind::Succeeded, vec![Action::Update, Action::Import])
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
    fn the_stream_stands_for_the_plan_only_if_that_creates_updates_or_imports() {
        let needs_detail = |action| plan(&[change("create"), change(action)]).needs_detail;
        assert_eq!(["create", "update", "import"].map(needs_detail), [false; 3]);
        assert_eq!(["noop", "move", "remove", "delete", "replace"].map(needs_detail), [true; 5]);
    }

    #[test]
    fn the_log_gets_neither_outputs_nor_excerpts() {
        let said = |line: Value| log_line(line.to_string().as_bytes(), &Redactor::default());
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
        let output = plan(&[json!({"type": "diagnostic", "diagnostic": diagnostic})]);
        assert_eq!(output.errors[0].to_string(), "t.n: No: not so");
    }
}
