//! `status`, `approve`, `reject` and `rebuild`: the commands that work on the ledger.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tfleet_ledger::{Phase, PlanState, Ruling, StackStatus};
use tfleet_schemas::PlanId;
use tfleet_worker::{Aws, Maintenance};

use super::Context;
use crate::exit::{BadInput, Exit};
use crate::output::{self, count, plain, styled};

pub(super) async fn status(context: &Context, expiring: Duration) -> Result<Exit> {
    let mut stacks = context.ledger().await?.stacks(context.account.as_ref()).await?;
    let horizon = tfleet_worker::now().0.checked_add(expiring).unwrap_or(jiff::Timestamp::MAX);
    stacks.iter_mut().for_each(|stack| stack.expiring.retain(|expiry| expiry.at.0 <= horizon));
    if context.json {
        stacks.iter().for_each(output::json);
    } else if stacks.is_empty() {
        output::note("no stacks yet: send some with `tfleet submit`");
    } else {
        output::table(["STACK", "NOW", "LAST RESULT", "DETAIL"], stacks.iter().map(row));
        list_expiries(&stacks);
    }
    Ok(Exit::Success)
}

fn list_expiries(stacks: &[StackStatus]) {
    let mut expiries: Vec<_> = stacks
        .iter()
        .flat_map(|it| it.expiring.iter().map(|expiry| (expiry, &it.stack.account)))
        .collect();
    expiries.sort();
    if !expiries.is_empty() {
        let rows = expiries.iter().map(|(it, account)| {
            [format!("{:.0}", it.at), account.to_string(), it.resource.to_string(), it.what.clone()]
        });
        output::line("");
        output::table(["EXPIRES", "ACCOUNT", "RESOURCE", "WHAT"], rows);
    }
}

fn row(status: &StackStatus) -> [String; 4] {
    let phase = match status.phase {
        Phase::Idle => "idle",
        Phase::Due => "due",
        Phase::Queued => "queued",
        Phase::Running => "running",
    };
    let verdict = status.result.as_ref().map(|result| &result.verdict);
    let said = status.note.as_ref().or(verdict.map(|verdict| &verdict.message));
    let mut detail = plain(said.and_then(|text| text.lines().next()).unwrap_or_default());
    detail.extend(status.plans.iter().map(|id| format!(" (plan {id})")));
    let last = verdict.map_or("none".to_owned(), |verdict| styled(verdict.status).to_string());
    [status.stack.to_string(), phase.to_owned(), last, detail]
}

pub(super) async fn rule(context: &Context, plan: &PlanId, state: PlanState) -> Result<Exit> {
    let stack = match context.ledger().await?.rule(plan, state).await? {
        Ruling::Recorded(stack) => stack,
        Ruling::TooLate(earlier) => {
            bail!(BadInput(format!("plan {plan} is already {}", earlier.as_str())))
        }
        Ruling::UnknownPlan => {
            bail!(BadInput(format!(
                "no plan {plan} awaits approval: `tfleet status` lists those that do"
            )))
        }
    };
    if context.json {
        output::json(
            &json!({"plan_id": plan, "state": state.as_str(), "account": stack.account, "stack": stack.stack}),
        );
    } else {
        output::line(format_args!(
            "{}: `tfleet status` will show the outcome for {stack}",
            state.as_str()
        ));
    }
    Ok(Exit::Success)
}

pub(super) async fn rebuild(context: &Context) -> Result<Exit> {
    let site = context.site(&Aws::load().await)?;
    let rebuilt = Maintenance::new(site, context.ledger().await?).rebuild().await?;
    match context.json {
        true => output::json(&json!({"stacks": rebuilt.stacks, "skipped": rebuilt.skipped.len()})),
        false => output::line(format_args!("rebuilt from {}", count(rebuilt.stacks, "manifest"))),
    }
    if !rebuilt.skipped.is_empty() {
        bail!(rebuilt.skipped.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    }
    Ok(Exit::Success)
}
