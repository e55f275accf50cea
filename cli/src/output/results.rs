//! Results, as text or JSON, and the exit status that they add up to.

use std::collections::BTreeSet;
use std::time::Instant;

use console::{StyledObject, style};
use tfleet_schemas::{
    Credential, Outcome, Reason, RunStatus, StackRef, StackResult, Status, cause_first,
};

use super::print::{count, diff, json, line, plain};
use super::summary::{Alike, FEW_ACCOUNTS, Summary, accounts_of, estimate};
use crate::exit::Exit;

#[derive(Debug)]
pub(crate) struct Results {
    as_json: bool,
    /// The caller prints the results in another form.
    is_silent: bool,
    /// The results come from this process, so there is no fleet to approve a plan in.
    local: bool,
    exit: Exit,
    started: Instant,
    /// How many results are to come in all, if they are for so many accounts that they are summed up.
    many: Option<usize>,
    seen: usize,
    summary: Summary,
}

impl Results {
    pub(crate) fn new(as_json: bool, local: bool) -> Self {
        let (started, summary) = (Instant::now(), Summary::default());
        Self {
            as_json,
            is_silent: false,
            local,
            exit: Exit::Success,
            started,
            many: None,
            seen: 0,
            summary,
        }
    }

    pub(crate) fn silent() -> Self {
        Self { is_silent: true, ..Self::new(false, false) }
    }

    /// Notes which stacks a change is for, before the first of their results.
    pub(crate) fn expect<'a>(&mut self, stacks: impl ExactSizeIterator<Item = &'a StackRef>) {
        let total = stacks.len();
        let accounts = BTreeSet::from_iter(stacks.map(|it| &it.account));
        self.many = (accounts.len() > FEW_ACCOUNTS).then_some(total);
    }

    /// How far a change to many accounts has come.
    pub(crate) fn progress(&self) -> Option<String> {
        let (total, counts) = (self.many?, self.summary.counts());
        let parts = [
            Some(format!("{} of {}", self.seen, count(total, "stack"))),
            Some(counts).filter(|it| !it.is_empty()),
            estimate(self.seen, total, self.started.elapsed()),
        ];
        Some(Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }

    /// Prints what was left for the end, and gives the exit status.
    pub(crate) fn finish(self) -> Exit {
        let kinds = if self.as_json || self.is_silent { Vec::new() } else { self.summary.kinds() };
        for Alike { first, stacks } in &kinds {
            let verdict = &first.outcome.verdict;
            match (self.many, &verdict.group_id) {
                (Some(_), _) if stacks.len() == 1 => self.print_one(first),
                (Some(_), _) => self.print_alike(first, stacks),
                (None, Some(group))
                    if stacks.len() > 1 && verdict.plan_id.is_some() && !self.local =>
                {
                    line(format_args!(
                        "The plans are alike in {}\n  To proceed in all: tfleet approve {group}",
                        accounts_of(stacks)
                    ));
                }
                (None, _) => {}
            }
        }
        if let Some((total, Alike { first, .. })) = self.many.zip(kinds.first()) {
            let (took, counts) = (self.started.elapsed().as_secs_f64(), self.summary.counts());
            let change = first.change_id.as_ref().filter(|_| !self.local);
            let more = change.map(|id| format!(". For each account: tfleet plan {id}"));
            line(format_args!(
                "{} in {took:.1}s: {counts}{}",
                count(total, "stack"),
                more.unwrap_or_default()
            ));
        }
        self.exit
    }

    pub(crate) fn print(&mut self, result: &StackResult) {
        let Outcome { verdict, report } = &result.outcome;
        (self.exit, self.seen) = (self.exit.max(Exit::of(verdict)), self.seen + 1);
        self.summary.add(result);
        match self.many {
            _ if self.is_silent => {}
            _ if self.as_json => json(result),
            None => self.print_one(result),
            Some(_) if report.changes.create > 0 => {
                let stack = style(&result.stack).bold();
                verdict
                    .credentials
                    .iter()
                    .for_each(|it| line(format_args!("{stack}  {}", describe(it))));
            }
            Some(_) => {}
        }
        for warning in verdict.warnings.iter().filter(|_| !(self.is_silent || self.as_json)) {
            line(format_args!("  Warning for {}: {}", result.stack, plain(warning)));
        }
    }

    fn print_alike(&self, first: &StackResult, stacks: &[StackRef]) {
        let Outcome { verdict, report } = &first.outcome;
        line(format_args!("{:<9}  {}", styled(verdict.status), accounts_of(stacks)));
        if verdict.is_done() {
            return;
        }
        for (number, text) in plain(&verdict.message).lines().enumerate() {
            let whose = (number == 0).then(|| format!("In {}: ", first.stack));
            line(format_args!("  {}{}", whose.unwrap_or_default(), cause_first(text)));
        }
        diff(report.diff.as_deref().filter(|_| verdict.group_id.is_some()).unwrap_or_default());
        match verdict.group_id.as_ref().filter(|_| verdict.plan_id.is_some()) {
            Some(_) if self.local => line("  To proceed, run again with --approve."),
            Some(group) => line(format_args!("  To proceed: tfleet approve {group}")),
            None => {}
        }
    }

    fn print_one(&self, result: &StackResult) {
        let Outcome { verdict, report } = &result.outcome;
        let took = style(format!("{:.1}s", report.duration_ms as f64 / 1000.0)).dim();
        let (status, stack): (_, &StackRef) = (styled(verdict.status), &result.stack);
        let message = plain(&verdict.message);
        if matches!(verdict.status, Status::Applied | Status::Unchanged | Status::Planned) {
            line(format_args!("{status:<9}  {}  {message}  {took}", style(stack).bold()));
        } else {
            line(format_args!("{status:<9}  {}  {took}", style(stack).bold()));
            message.lines().for_each(|text| line(format_args!("  {}", cause_first(text))));
        }

        diff(report.diff.as_deref().unwrap_or_default());
        for change in &report.unconfirmed {
            line(plain(&format!("  AWS may have made this: {} {}", change.action, change.address)));
        }
        if !report.undeclared.is_empty() {
            let place = if stack.stack.family() == "route53" { "the zone" } else { "the account" };
            let all = report.undeclared.join(", ");
            line(format_args!("  In {place} and not declared: {}", plain(&all)));
        }
        // Credentials are printed only after a creation. Otherwise a team's file would print them
        // all on every run.
        if report.changes.create > 0 && self.many.is_none() {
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
