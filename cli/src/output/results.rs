//! Results, as text or JSON, and the exit status that they add up to.

use std::collections::BTreeSet;

use console::{StyledObject, style};
use tfleet_schemas::{
    Change, Credential, Outcome, Reason, Report, RunStatus, StackRef, StackResult, Status,
};

use super::print::{diff, json, line, plain};
use crate::exit::Exit;

#[derive(Debug)]
pub(crate) struct Results {
    as_json: bool,
    /// The results come from this process, so there is no fleet to approve a plan in.
    local: bool,
    exit: Exit,
}

impl Results {
    pub(crate) fn new(as_json: bool, local: bool) -> Self {
        Self { as_json, local, exit: Exit::Success }
    }

    pub(crate) fn exit(&self) -> Exit {
        self.exit
    }

    /// `plan` is the readable plan, if it is known apart from the result.
    pub(crate) fn print(&mut self, result: &StackResult, plan: Option<&str>) {
        let Outcome { verdict, report } = &result.outcome;
        self.exit = self.exit.max(Exit::of(verdict));
        if self.as_json {
            return json(result);
        }

        let took = style(format!("{:.1}s", report.duration_ms as f64 / 1000.0)).dim();
        let (status, stack): (_, &StackRef) = (styled(verdict.status), &result.stack);
        let message = plain(&verdict.message);
        if matches!(verdict.status, Status::Applied | Status::Unchanged | Status::Planned) {
            line(format_args!("{status:<9}  {}  {message}  {took}", style(stack).bold()));
        } else {
            line(format_args!("{status:<9}  {}  {took}", style(stack).bold()));
            message.lines().for_each(|text| line(format_args!("  {text}")));
        }

        diff(&mark_not_made(plan.or(report.diff.as_deref()).unwrap_or_default(), report));
        if !report.undeclared.is_empty() {
            line(format_args!(
                "  In the zone and not declared: {}",
                plain(&report.undeclared.join(", "))
            ));
        }
        // Credentials are printed only after a creation. Otherwise a team's file would print them
        // all on every run.
        if report.changes.create > 0 {
            verdict
                .credentials
                .iter()
                .for_each(|credential| line(format_args!("  {}", describe(credential))));
        }
        match &verdict.plan_id {
            Some(_) if self.local && verdict.reason == Reason::UpgradeNeedsApproval => {
                line("  To proceed, run again with --approve.");
            }
            None if verdict.reason == Reason::StepFailed => {
                line(format_args!("  To try the step again: tfleet retry {stack}"));
            }
            Some(_) if self.local => line("  To proceed, run again with --allow-deletion."),
            Some(id) => line(format_args!("  To proceed: tfleet approve {id}")),
            None if verdict.reason == Reason::Frozen && self.local => {
                line("  To proceed, run again with --override-freeze REASON.");
            }
            None if verdict.reason == Reason::Frozen => {
                line(format_args!(
                    "  It runs when the freeze ends. To run it now: tfleet override {stack} --reason TEXT"
                ));
            }
            None => {}
        }
    }
}

/// A run's plan has the changes of every event in the stack. This marks each that the run has not
/// made or, in a dry run, would not make.
fn mark_not_made(plan: &str, report: &Report) -> String {
    let names = |changes: &[Change]| -> BTreeSet<_> {
        changes.iter().map(|change| format!("{} {}", change.action, change.address)).collect()
    };
    let (listed, held) = (names(&report.resources), names(&report.held));
    let mark = |text: &str| {
        // A change's first line is `<sign> <action> <address>`. Notes and attributes differ.
        let heading = text.split_once(' ').filter(|(sign, _)| !matches!(*sign, "" | "•" | "…"));
        match heading.map(|(_, change)| change) {
            Some(change) if held.contains(change) => format!("(held) {text}\n"),
            Some(change) if !listed.contains(change) => format!("(not applied) {text}\n"),
            _ => format!("{text}\n"),
        }
    };
    plan.lines().map(mark).collect()
}

pub(crate) fn styled_outcome(outcome: RunStatus) -> StyledObject<RunStatus> {
    use RunStatus::*;
    match outcome {
        Applied => style(outcome).green(),
        Planned => style(outcome).cyan(),
        Unchanged => style(outcome).dim(),
        AwaitingApproval | Waiting | Blocked | Drifted | Interrupted => style(outcome).yellow(),
        Failed | Cancelled | Lost => style(outcome).red(),
    }
}

pub(crate) fn styled(status: Status) -> StyledObject<Status> {
    match status {
        Status::Applied => style(status).green(),
        Status::Planned => style(status).cyan(),
        Status::Unchanged | Status::Superseded => style(status).dim(),
        Status::AwaitingApproval | Status::Waiting | Status::Blocked | Status::Drifted => {
            style(status).yellow()
        }
        Status::Failed | Status::Cancelled => style(status).red(),
    }
}

pub(crate) fn describe(credential: &Credential) -> String {
    match credential {
        Credential::Password { user, console_url, encrypted_password } => {
            format!("{user}'s password for {console_url}, encrypted:\n{encrypted_password}")
        }
        Credential::AccessKey { user, label, access_key_id, encrypted_secret } => {
            format!(
                "{user}'s key {label}, {access_key_id}, with its secret encrypted:\n{encrypted_secret}"
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use tfleet_schemas::{Action, Verdict};

    use super::*;

    #[test]
    fn a_held_or_rejected_change_is_never_printed_as_if_it_was_made() {
        let change = |action, address: &str| Change { action, address: address.to_owned().into() };
        let held = vec![change(Action::Forget, "t.held")];
        let resources = vec![change(Action::Update, "output.made"), held[0].clone()];
        let report = Report { resources, held, ..Report::new("r".parse().unwrap()) };
        let plan = "• a note\n~ update output.made\n    value: 1 → 2\n. forget t.held\n- delete t.rejected\n";
        assert_eq!(
            mark_not_made(plan, &report),
            "• a note\n~ update output.made\n    value: 1 → 2\n(held) . forget t.held\n(not applied) - delete t.rejected\n"
        );
    }

    #[test]
    fn deleting_a_name_that_was_never_managed_is_bad_input() {
        let exit = |reason| Exit::of(&Verdict::new(Status::Unchanged, reason, ""));
        assert_eq!(
            (exit(Reason::NotFound), exit(Reason::NoChanges)),
            (Exit::BadInput, Exit::Success)
        );
    }
}
