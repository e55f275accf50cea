//! `status`.

use std::time::Duration;

use anyhow::Result;
use tfleet_dispatcher::answers::{Rollouts, Statuses};
use tfleet_ledger::{Pause, Phase, StackStatus};
use tfleet_schemas::{Command, Scope};

use super::context::Context;
use super::rollouts;
use crate::exit::Exit;
use crate::output::{self, plain, styled};

pub(super) async fn status(
    context: &Context,
    scope: Option<Scope>,
    expiring: Duration,
) -> Result<Exit> {
    let (scope, client) = (context.scope(scope)?, context.client(false).await?);
    let Statuses { mut stacks, pauses } =
        client.ask(Command::Status { scope: scope.clone() }).await?;
    let horizon = tfleet_worker::now().0.checked_add(expiring).unwrap_or(jiff::Timestamp::MAX);
    stacks.iter_mut().for_each(|stack| stack.expiring.retain(|expiry| expiry.at.0 <= horizon));
    if context.json {
        stacks.iter().for_each(output::json);
        return Ok(Exit::Success);
    }

    if stacks.is_empty() {
        output::note("no stacks yet: send some with `tfleet submit`");
    } else {
        output::table(["STACK", "NOW", "LAST RESULT", "DETAIL"], stacks.iter().map(row));
    }
    let pauses = pauses.into_iter().filter(|it| it.scope.overlaps(&scope));
    section(["PAUSED", "SINCE", "BY", "REASON"], pauses.map(pause_row).collect());
    let Rollouts { rollouts: mut active } = client.ask(Command::Rollouts {}).await?;
    active.retain(|rollout| rollout.waves.iter().flatten().any(|stack| scope.includes(stack)));
    section(rollouts::HEADER, active.iter().map(rollouts::row).collect());
    section(["EXPIRES", "ACCOUNT", "RESOURCE", "WHAT"], expiries(&stacks));
    Ok(Exit::Success)
}

fn section<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) {
    if !rows.is_empty() {
        output::line("");
        output::table(header, rows);
    }
}

fn row(status: &StackStatus) -> [String; 4] {
    let phase = match status.phase {
        Phase::Running => "running",
        _ if status.paused.is_some() => "paused",
        Phase::Idle if status.frozen => "frozen",
        Phase::Idle => "idle",
        Phase::Due | Phase::Parked => "due",
        Phase::Queued => "queued",
    };
    let verdict = status.standing();
    let message = status.note.as_ref().or(verdict.map(|verdict| &verdict.message));
    let mut detail = plain(message.and_then(|text| text.lines().next()).unwrap_or_default());
    detail.extend(status.plans.iter().map(|id| format!(" (plan {id})")));
    let last = verdict.map_or("none".to_owned(), |verdict| styled(verdict.status).to_string());
    [status.stack.to_string(), phase.to_owned(), last, detail]
}

fn pause_row(Pause { scope, actor, reason, since }: Pause) -> [String; 4] {
    let reason = output::cell(&reason.unwrap_or_default());
    [scope.to_string(), format!("{since:.0}"), output::cell(&actor), reason]
}

fn expiries(stacks: &[StackStatus]) -> Vec<[String; 4]> {
    let mut expiries: Vec<_> = stacks
        .iter()
        .flat_map(|it| it.expiring.iter().map(|expiry| (expiry, &it.stack.account)))
        .collect();
    expiries.sort();
    let rows = expiries.iter().map(|(it, account)| {
        [format!("{:.0}", it.at), account.to_string(), it.resource.to_string(), it.what.clone()]
    });
    rows.collect()
}
