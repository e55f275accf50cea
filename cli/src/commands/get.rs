//! `get`.

use anyhow::{Result, bail};
use console::style;
use tfleet_dispatcher::answers::{ResourceDetail, ResourceState, VersionDetail};
use tfleet_formats::{Document, to_yaml_stream};
use tfleet_schemas::{Command, MarkedLine, Redactor, ResourceQuery, cause_first};

use super::context::Context;
use crate::args::Get;
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, cell, count};

const STACKS_NAMED: usize = 10;

pub(super) async fn get(context: &Context, args: Get) -> Result<Exit> {
    let query =
        ResourceQuery { kind: args.kind, name: args.name, account: context.account.clone() };
    let detail: ResourceDetail = context.ask(Command::ShowResource(query)).await?;
    if args.versions {
        print_versions(context, &detail);
        return Ok(Exit::Success);
    }
    let ResourceDetail { id, active, pending, .. } = &detail;
    let document = match (pending, active) {
        (Some(pending), _) if args.pending => pending.resource.as_ref(),
        (Some(pending), None) if pending.resource.is_some() => {
            note_states(&detail);
            bail!(BadInput(format!(
                "no version of {id} is applied yet: --pending prints the newest"
            )));
        }
        (_, active) => active.as_ref(),
    };
    let Some(document) = document else {
        bail!(BadInput(format!("{id} has been deleted: --versions shows what it was")));
    };
    if context.json {
        output::json(document);
    } else {
        let resource = serde_json::from_value(document.clone())?;
        output::bytes(to_yaml_stream(&[Document { resource, comments: Vec::new() }]).as_bytes());
    }
    note_states(&detail);
    if pending.is_some() && !args.pending {
        output::warning("a newer version is not applied everywhere: --pending prints it");
    }
    if document.to_string().contains(Redactor::MASK) {
        output::warning(format_args!(
            "replace each {} with its value before you send this",
            Redactor::MASK
        ));
    }
    Ok(Exit::Success)
}

/// The stacks in which the newest version is not applied.
fn note_states(detail: &ResourceDetail) {
    let open = Vec::from_iter(detail.stacks.iter().filter(|it| it.state != ResourceState::Applied));
    for it in open.iter().take(STACKS_NAMED) {
        let message = it.message.as_ref().and_then(|text| text.lines().next()).map(cause_first);
        let why = message.or(it.plan_id.as_ref().map(|id| format!("plan {id}")));
        let why = why.map(|why| format!(": {}", cell(&why))).unwrap_or_default();
        output::note(format_args!("{} is {}{why}", it.stack, it.state));
    }
    if open.len() > STACKS_NAMED {
        output::note(format_args!("and {} more", count(open.len() - STACKS_NAMED, "stack")));
    }
}

fn print_versions(context: &Context, detail: &ResourceDetail) {
    if context.json {
        return detail.versions.iter().for_each(output::json);
    }
    for version in &detail.versions {
        let VersionDetail { change_id, at, actor, action, .. } = version;
        let heading = format!("{at:.0}  {action} by {}", cell(actor));
        output::line(format_args!("{}  change {change_id}", style(heading).bold()));
        let because = |reason: &Option<String>| {
            reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default()
        };
        let purpose = match &version.undoes {
            Some(undone) => Some(format!("undoes {undone}{}", because(&version.reason))),
            None => version.reason.clone(),
        };
        let decisions = version
            .decisions
            .iter()
            .map(|it| format!("{} by {}{}", it.state, it.actor, because(&it.reason)));
        purpose
            .into_iter()
            .chain(decisions)
            .for_each(|it| output::line(format_args!("  {}", cell(&it))));
        print_lines(&version.lines);
        output::line("");
    }
    note_states(detail);
    match detail.versions.first() {
        Some(newest) => {
            output::note(format_args!("To take the newest back: tfleet undo {}", newest.change_id))
        }
        None => output::note("no change within retention.versions is known"),
    }
}

pub(super) fn print_lines(lines: &[MarkedLine]) {
    if lines.is_empty() {
        output::line("  Only masked values differ.");
    }
    output::diff(&String::from_iter(lines.iter().map(|line| format!("{line}\n"))));
}
