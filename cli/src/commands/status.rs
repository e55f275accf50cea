//! `status`.

use std::time::Duration;

use anyhow::Result;
use console::style;
use tfleet_dispatcher::answers::{Rollouts, Statuses};
use tfleet_ledger::{HealthStatus, LastCheck, Pause, Phase, StackStatus};
use tfleet_schemas::{Command, Reason, RunId, Scope, Status};

use super::context::Context;
use super::rollouts;
use crate::exit::Exit;
use crate::output::{self, plain, styled, styled_outcome};

pub(super) async fn status(
    context: &Context,
    scope: Option<Scope>,
    expiring: Duration,
) -> Result<Exit> {
    let (scope, client) = (context.scope(scope)?, context.client(false).await?);
    let Statuses { mut stacks, pauses, warnings } =
        client.ask(Command::Status { scope: scope.clone() }).await?;
    warnings.iter().for_each(|it| output::warning(plain(it)));
    let horizon = tfleet_worker::now().0.checked_add(expiring).unwrap_or(jiff::Timestamp::MAX);
    stacks.iter_mut().for_each(|stack| stack.expiring.retain(|expiry| expiry.at.0 <= horizon));
    if context.json {
        stacks.iter().for_each(output::json);
        return Ok(Exit::Success);
    }

    if stacks.is_empty() {
        output::note("no stacks yet: send some with `tfleet submit`");
    } else {
        output::table(
            ["STACK", "NOW", "HEALTH", "LAST RUN", "LAST CHECK", "DETAIL"],
            stacks.iter().map(row),
        );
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

fn row(status: &StackStatus) -> [String; 6] {
    let phase = match status.phase {
        Phase::Running => &running(status.run_id.as_ref()),
        _ if status.paused.is_some() => "paused",
        Phase::Idle if status.frozen => "frozen",
        Phase::Idle => "idle",
        Phase::Due | Phase::Paused => "due",
        Phase::Queued => "queued",
    };
    let health = match status.health.status {
        health @ HealthStatus::Unknown => style(health).dim(),
        health @ HealthStatus::Healthy => style(health).green(),
        health @ HealthStatus::Drifted => style(health).yellow(),
        health @ HealthStatus::Failed => style(health).red(),
    };
    // Format 1 stored a stack's last result, but not how its last run ended.
    let outcome = status.last_run.as_ref().map(|run| run.end.verdict.outcome);
    let outcome = outcome.or(status.result.as_ref().map(|result| (&result.verdict).into()));
    let last_run = outcome.map_or("none".to_owned(), |outcome| styled_outcome(outcome).to_string());
    let last_check = status.last_check.as_ref().map_or("none".to_owned(), check_cell);

    let headline = status.headline().map(|verdict| verdict.message);
    let message = status.note.as_ref().or(headline.as_ref());
    let mut detail = plain(message.and_then(|text| text.lines().next()).unwrap_or_default());
    detail.extend(status.plans.iter().map(|id| format!(" (plan {id})")));
    [status.stack.to_string(), phase.to_owned(), health.to_string(), last_run, last_check, detail]
}

/// A run's id has the time of its start.
fn running(run: Option<&RunId>) -> String {
    let started = run.and_then(|it| it.as_str().parse::<uuid::Uuid>().ok()?.get_timestamp());
    let elapsed = started.map(|it| {
        tfleet_worker::now().0.as_second().saturating_sub_unsigned(it.to_unix().0).max(0)
    });
    elapsed.map_or("running".to_owned(), |it| format!("running {}:{:02}", it / 60, it % 60))
}

/// What the check found then. Whether the stack has drifted now is its health.
fn check_cell(LastCheck { verdict, drift, .. }: &LastCheck) -> String {
    match verdict.status {
        Status::Failed | Status::Cancelled => styled(verdict.status).to_string(),
        Status::Applied if !drift.is_empty() => "repaired".to_owned(),
        Status::Drifted => "found drift".to_owned(),
        _ if !drift.is_empty() => "found drift".to_owned(),
        Status::Waiting | Status::Blocked => "incomplete".to_owned(),
        Status::Planned if verdict.reason != Reason::DryRun => "incomplete".to_owned(),
        _ => "no drift".to_owned(),
    }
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
