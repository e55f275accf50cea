//! Results, as text or JSON, and the exit status that they add up to.

use console::{StyledObject, style};
use tfleet_schemas::{Credential, Outcome, Reason, RunStatus, StackRef, StackResult, Status};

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

    pub(crate) fn print(&mut self, result: &StackResult) {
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

        diff(report.diff.as_deref().unwrap_or_default());
        if !report.undeclared.is_empty() {
            let place = if stack.stack.family() == "route53" { "the zone" } else { "the account" };
            let all = report.undeclared.join(", ");
            line(format_args!("  In {place} and not declared: {}", plain(&all)));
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
            Some(_) if self.local && verdict.reason != Reason::DeletionNeedsApproval => {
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
    use tfleet_schemas::Verdict;

    use super::*;

    #[test]
    fn deleting_a_name_that_was_never_managed_is_bad_input() {
        let exit = |reason| Exit::of(&Verdict::new(Status::Unchanged, reason, ""));
        assert_eq!(
            (exit(Reason::NotFound), exit(Reason::NoChanges)),
            (Exit::BadInput, Exit::Success)
        );
    }
}
