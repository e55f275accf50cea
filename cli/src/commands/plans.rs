//! `plan`, `approve` and `reject`.

use anyhow::Result;
use console::style;
use tfleet_ledger::{PlanTransition, StoredPlan};
use tfleet_schemas::{Changes, Command, PlanId};

use super::context::Context;
use crate::args::Decision;
use crate::exit::Exit;
use crate::output;

pub(super) async fn show(context: &Context, id: &PlanId) -> Result<Exit> {
    let plan: StoredPlan = context.ask(Command::ShowPlan { plan_id: id.clone() }).await?;
    if context.json {
        output::json(&plan);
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

pub(super) async fn approve(
    context: &Context,
    Decision { plan_id, why }: &Decision,
) -> Result<Exit> {
    let (plan_id, reason) = (plan_id.clone(), why.reason.clone());
    print_decision(context, &context.ask(Command::Approve { plan_id, reason }).await?)
}

pub(super) async fn reject(
    context: &Context,
    Decision { plan_id, why }: &Decision,
) -> Result<Exit> {
    let (plan_id, reason) = (plan_id.clone(), why.reason.clone());
    print_decision(context, &context.ask(Command::Reject { plan_id, reason }).await?)
}

fn print_decision(context: &Context, plan: &StoredPlan) -> Result<Exit> {
    let (state, stack) = (plan.state, &plan.stack);
    context.report(plan, format_args!("{state}: `tfleet logs -f {stack}` shows the result"));
    Ok(Exit::Success)
}
