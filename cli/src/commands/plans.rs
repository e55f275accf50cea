//! `plan`, `approve` and `reject`.

use anyhow::Result;
use console::style;
use tfleet_dispatcher::{ChangeSummary, CommandError};
use tfleet_ledger::{PlanTransition, StoredPlan};
use tfleet_schemas::{Changes, Command, PlanId};

use super::context::Context;
use super::{changes, decided, markdown};
use crate::args::Decision;
use crate::exit::Exit;
use crate::{output, remote};

pub(super) async fn show(context: &Context, id: &PlanId) -> Result<Exit> {
    let Some(plan) = find(context, id).await? else { return changes::show(context, id).await };
    if context.json {
        output::json(&plan);
        return Ok(Exit::Success);
    } else if context.markdown {
        markdown::print(&markdown::of_plan(context, plan));
        return Ok(Exit::Success);
    }
    let (changes, state) = (Changes::from_iter(&plan.resources), plan.state);
    output::line(format_args!("{}  {changes}  {state}", style(&plan.stack).bold()));
    output::diff(&plan.diff);
    for transition in plan.approval.iter().chain(&plan.end) {
        output::line(format_args!("  {}", output::cell(&describe(transition))));
    }
    if let Some(expires) = plan.expires {
        output::line(format_args!("  To proceed, before {expires:.0}: tfleet approve {id}"));
        if let Some(change) = &plan.change_id {
            output::line(format_args!("  For its change's other plans: tfleet plan {change}"));
        }
    }
    Ok(Exit::Success)
}

fn describe(transition: &PlanTransition) -> String {
    let PlanTransition { state, at, actor, reason, run_id, event_id, replaced_by } = transition;
    let details = [
        reason.clone(),
        event_id.as_ref().map(|id| format!("event {id}")),
        replaced_by.as_ref().map(|id| format!("new plan {id}")),
        run_id.as_ref().map(|id| format!("run {id}")),
    ];
    let details: String = details.iter().flatten().map(|detail| format!("; {detail}")).collect();
    format!("{state} by {actor} at {at:.0}{details}")
}

pub(super) async fn approve(context: &Context, decision: &Decision, waits: bool) -> Result<Exit> {
    let commands = commands(context, decision, true).await?;
    let mut exit = send(context, &commands).await?;
    for command in commands.iter().filter(|_| waits) {
        match command {
            Command::Approve { plan_id, .. } => {
                let (plan, ended) = decided::plan(context, plan_id).await?;
                let end = plan.end.as_ref().map(describe).unwrap_or_default();
                context.report(&plan, format_args!("{}: {}", plan.stack, output::cell(&end)));
                exit = exit.max(ended);
            }
            Command::ApproveGroup { group_id, .. } => {
                let (change, ended) = decided::group(context, group_id).await?;
                match context.json {
                    true => output::json(&change),
                    false => changes::print_results(&change),
                }
                exit = exit.max(ended);
            }
            _ => {}
        }
    }
    Ok(exit)
}

pub(super) async fn reject(context: &Context, decision: &Decision) -> Result<Exit> {
    send(context, &commands(context, decision, false).await?).await
}

/// Every id is looked up first, so that a mistyped one stops them all.
async fn commands(
    context: &Context,
    Decision { ids, why }: &Decision,
    approves: bool,
) -> Result<Vec<Command>> {
    let mut commands = Vec::new();
    for id in ids {
        let is_plan = find(context, id).await?.is_some();
        if !is_plan && ids.len() > 1 {
            context.ask::<ChangeSummary>(Command::ShowChange { change_id: id.clone() }).await?;
        }
        let (id, reason) = (id.clone(), why.reason.clone());
        commands.push(match (is_plan, approves) {
            (true, true) => Command::Approve { plan_id: id, reason },
            (true, false) => Command::Reject { plan_id: id, reason },
            (false, true) => Command::ApproveGroup { group_id: id, reason },
            (false, false) => Command::RejectChange { change_id: id, reason },
        });
    }
    Ok(commands)
}

async fn send(context: &Context, commands: &[Command]) -> Result<Exit> {
    let mut exit = Exit::Success;
    for command in commands.iter().cloned() {
        exit = exit.max(match command {
            Command::Approve { .. } | Command::Reject { .. } => {
                print_decision(context, &context.ask(command).await?)?
            }
            _ => changes::decide(context, command).await?,
        });
    }
    Ok(exit)
}

/// `None` if the id is not a plan's, and so may be a change's or a group's.
async fn find(context: &Context, id: &PlanId) -> Result<Option<StoredPlan>> {
    let is_unknown = |error: &anyhow::Error| {
        matches!(error.downcast_ref(), Some(CommandError::NotFound(_)))
            || matches!(error.downcast_ref(), Some(remote::Error::Refused(it)) if it.status == 404)
    };
    match context.ask(Command::ShowPlan { plan_id: id.clone() }).await {
        Err(error) if is_unknown(&error) => Ok(None),
        found => found.map(Some),
    }
}

fn print_decision(context: &Context, plan: &StoredPlan) -> Result<Exit> {
    let (state, stack) = (plan.state, &plan.stack);
    context.report(plan, format_args!("{state}: `tfleet logs -f {stack}` shows the result"));
    Ok(Exit::Success)
}
