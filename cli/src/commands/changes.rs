//! `plan`, `approve` and `reject`, for a change or a group of its plans.

use std::collections::BTreeMap;

use anyhow::Result;
use console::style;
use tfleet_dispatcher::{ChangeSummary, Decided, PlanGroup};
use tfleet_ledger::PlanState;
use tfleet_schemas::{ChangeId, Command, Status};

use super::context::Context;
use super::{markdown, rollouts};
use crate::exit::Exit;
use crate::output::{self, accounts_of, count, styled};

pub(super) async fn show(context: &Context, id: &ChangeId) -> Result<Exit> {
    let change: ChangeSummary = context.ask(Command::ShowChange { change_id: id.clone() }).await?;
    if context.json {
        change.groups.iter().for_each(output::json);
        return Ok(Exit::Success);
    } else if context.markdown {
        let is_whole = *id == change.change_id;
        markdown::print(&markdown::of_change(context, change, is_whole));
        return Ok(Exit::Success);
    }
    change.groups.iter().for_each(print_group);
    if *id == change.change_id {
        print_results(&change);
    }
    Ok(Exit::Success)
}

fn print_group(group: &PlanGroup) {
    let mut states = BTreeMap::<_, usize>::new();
    group
        .plans
        .iter()
        .filter_map(|it| it.state)
        .for_each(|it| *states.entry(it.to_string()).or_default() += 1);
    let states =
        Vec::from_iter(states.iter().map(|(state, plans)| format!("{plans} {state}"))).join(", ");
    let states = if states.is_empty() { "dry run" } else { &states };
    output::line(format_args!(
        "{}  ({states})",
        accounts_of(group.plans.iter().map(|it| &it.stack))
    ));
    output::line(format_args!("  {}", output::cell(&group.message)));
    output::diff(&group.diff);
    if group.pending() > 0 {
        output::line(format_args!("  To proceed: tfleet approve {}", group.group_id));
    }
    output::line("");
}

/// Names each stack that has failed or is blocked, and counts the others.
pub(super) fn print_results(change: &ChangeSummary) {
    output::line(style(format_args!("Change {}", change.change_id)).bold());
    for status in Status::ALL.map(Some).into_iter().chain([None]) {
        let stacks = Vec::from_iter(change.stacks.iter().filter(|it| it.status == status));
        let word = status.map_or_else(|| "no result".to_owned(), |it| format!("{:<9}", styled(it)));
        if matches!(status, Some(Status::Failed | Status::Blocked)) {
            for it in stacks {
                let message = output::cell(it.message.as_deref().unwrap_or_default());
                output::line(format_args!("  {word}  {}  {message}", style(&it.stack).bold()));
            }
        } else if !stacks.is_empty() {
            output::line(format_args!(
                "  {word}  {}",
                accounts_of(stacks.iter().map(|it| &it.stack))
            ));
        }
    }
    if let Some([.., wave, state]) = change.rollout.as_ref().map(rollouts::row) {
        output::line(format_args!("  Its rollout is at wave {wave}: {}", output::cell(&state)));
    }
}

/// Stacks that are left out for want of a right make the exit status that of a held change.
pub(super) async fn decide(context: &Context, command: Command) -> Result<Exit> {
    let decided: Decided = context.ask(command).await?;
    let Decided { change_id, state, stacks, in_advance, refused, .. } = &decided;
    let mut text = match stacks.is_empty() {
        true => format!("no plan was pending, so none is {state} yet"),
        false => format!("{state} in {}", accounts_of(stacks)),
    };
    if *in_advance > 0 {
        let which = if *state == PlanState::Approved { ", if theirs is the same" } else { "" };
        text += &format!(
            "\n{state} in advance in {} with no plan yet{which}",
            count(*in_advance, "stack")
        );
    }
    if decided.halted_rollout {
        text +=
            "\nits rollout is halted: abandoning that takes the right to operate all of its stacks";
    }
    context.report(&decided, format_args!("{text}\n`tfleet plan {change_id}` shows the results"));
    if let Some(first) = refused.first() {
        let stacks = accounts_of(refused.iter().map(|it| &it.stack));
        output::warning(format_args!(
            "not {state} in {}: {}",
            console::strip_ansi_codes(&stacks),
            first.message
        ));
    }
    Ok(if refused.is_empty() { Exit::Success } else { Exit::Held })
}
