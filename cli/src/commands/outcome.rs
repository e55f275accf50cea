//! `outcome`.

use anyhow::Result;
use console::style;
use tfleet_ledger::{RunDetail, RunEnd};
use tfleet_schemas::{Command, Report, RunId, cause_first};

use super::context::Context;
use crate::exit::Exit;
use crate::output::{self, plain, styled_outcome};

pub(super) async fn outcome(context: &Context, run_id: RunId) -> Result<Exit> {
    let run: RunDetail = context.ask(Command::ShowRun { run_id }).await?;
    if context.json {
        output::json(&run);
        return Ok(Exit::Success);
    }
    if let Some(RunEnd { stack, verdict, ended, attempt, after_lost_run, .. }) = &run.end {
        let attempt = attempt.map(|number| format!(", attempt {number}")).unwrap_or_default();
        let (outcome, stack) = (styled_outcome(verdict.outcome), style(stack).bold());
        output::line(format_args!("{outcome}  {stack}  ended {ended:.0}{attempt}"));
        for text in plain(&verdict.message).lines() {
            output::line(format_args!("  {}", cause_first(text)));
        }
        if let Some(lost) = after_lost_run {
            output::line(format_args!("  It took over from the lost run {lost}."));
        }
    }
    let Report { resources, held, state_changes, .. } = &run.report;
    let resources = resources.iter().map(|change| (change, held.contains(change)));
    for (change, is_held) in resources.chain(state_changes.iter().map(|it| (&it.change, it.held))) {
        let mark = if is_held { "  (held)" } else { "" };
        output::line(plain(&format!("  {} {}{mark}", change.action, change.address)));
    }
    for change in &run.report.unconfirmed {
        output::line(plain(&format!(
            "  {} {}  (may have been made)",
            change.action, change.address
        )));
    }
    Ok(Exit::Success)
}
