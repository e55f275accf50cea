//! `status`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use console::style;
use tfleet_dispatcher::answers::{Rollouts, Statuses};
use tfleet_ledger::{HealthStatus, LastCheck, Pause, Phase, StackStatus};
use tfleet_schemas::AccountSummary;
use tfleet_schemas::{AccountName, Command, Labels, Reason, RunId, Status, cause_first};

use super::context::Context;
use super::rollouts;
use crate::args::{self, StackState};
use crate::exit::Exit;
use crate::output::{self, count, plain, styled, styled_outcome};

/// A longer table leaves out the stacks that are healthy and idle.
const ROWS_ON_A_SCREEN: usize = 50;

pub(super) async fn status(context: &Context, args: &args::Status) -> Result<Exit> {
    let (scope, client) = (context.scope(args.scope.clone())?, context.client(false).await?);
    let Statuses { mut stacks, pauses, warnings, outages, worker_versions } =
        client.ask(Command::Status { scope: scope.clone() }).await?;
    outages.iter().map(|it| &it.message).chain(&warnings).for_each(output::warning);
    let total = stacks.len();
    filter(context, args, &mut stacks).await?;
    let horizon = tfleet_worker::now().0.checked_add(args.expiring).unwrap_or(jiff::Timestamp::MAX);
    stacks.iter_mut().for_each(|stack| stack.expiring.retain(|expiry| expiry.at.0 <= horizon));
    if context.json {
        stacks.iter().for_each(output::json);
        return Ok(Exit::Success);
    }

    let is_brief =
        !args.all && stacks.len() > ROWS_ON_A_SCREEN && !args.status.contains(&StackState::Healthy);
    let shown = stacks.iter().filter(|it| !is_brief || states(it) != [StackState::Healthy]);
    let rows = Vec::from_iter(shown.map(row));
    let hidden = stacks.len() - rows.len();
    if total == 0 {
        output::note("no stacks yet: send some with `tfleet submit`");
    } else if !rows.is_empty() {
        output::table(["STACK", "NOW", "HEALTH", "LAST RUN", "LAST CHECK", "DETAIL"], rows);
    }
    let pauses = pauses.into_iter().filter(|it| it.scope.overlaps(&scope));
    section(["PAUSED", "SINCE", "BY", "REASON"], pauses.map(pause_row).collect());
    let Rollouts { rollouts: mut active } = client.ask(Command::Rollouts {}).await?;
    active.retain(|rollout| rollout.waves.iter().flatten().any(|stack| scope.includes(stack)));
    section(rollouts::HEADER, active.iter().map(rollouts::row).collect());
    section(["EXPIRES", "ACCOUNT", "RESOURCE", "WHAT"], expiries(&stacks));
    if total > 0 {
        output::note(format_args!("\n{}", totals(&stacks, total, &worker_versions)));
    }
    if hidden > 0 {
        output::note(format_args!(
            "{hidden} healthy and idle are not listed: pass --all to list them"
        ));
    }
    Ok(Exit::Success)
}

async fn filter(
    context: &Context,
    args: &args::Status,
    stacks: &mut Vec<StackStatus>,
) -> Result<()> {
    let labels: BTreeMap<AccountName, Labels> = match &context.remote {
        _ if args.label.is_empty() => BTreeMap::new(),
        Some(remote) => {
            let accounts: Vec<AccountSummary> = remote.list("/accounts", &[]).await?;
            accounts.into_iter().map(|it| (it.name, it.labels)).collect()
        }
        None => {
            let accounts = context.config.required_accounts()?.iter();
            accounts.map(|(name, it)| (name.clone(), it.labels.clone())).collect()
        }
    };
    stacks.retain(|it| {
        let own = labels.get(&it.stack.account).into_iter().flat_map(|labels| &labels.0);
        let own = BTreeSet::from_iter(own.map(|(key, value)| format!("{key}={value}")));
        args.label.iter().all(|wanted| own.contains(wanted))
            && args.kind.as_ref().is_none_or(|family| family == it.stack.stack.family())
            && (args.status.is_empty()
                || states(it).iter().any(|state| args.status.contains(state)))
    });
    Ok(())
}

/// All that is true of a stack: one that has failed can also be queued and paused.
fn states(stack: &StackStatus) -> Vec<StackState> {
    let status = stack.headline().map(|verdict| verdict.status);
    let all = [
        (StackState::Failed, stack.health.status == HealthStatus::Failed),
        (StackState::Blocked, status == Some(Status::Blocked)),
        (StackState::AwaitingApproval, !stack.plans.is_empty()),
        (StackState::Drifted, stack.health.status == HealthStatus::Drifted),
        (StackState::Waiting, status == Some(Status::Waiting)),
        (StackState::Cancelled, status == Some(Status::Cancelled)),
        (StackState::Running, stack.phase == Phase::Running),
        (StackState::Queued, matches!(stack.phase, Phase::Due | Phase::Queued | Phase::Paused)),
        (StackState::Paused, stack.paused.is_some()),
        (StackState::Frozen, stack.frozen),
        (StackState::Healthy, stack.health.status == HealthStatus::Healthy),
    ];
    all.into_iter().filter(|(_, is_so)| *is_so).map(|(state, _)| state).collect()
}

fn totals(stacks: &[StackStatus], total: usize, worker_versions: &[String]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    stacks.iter().flat_map(states).for_each(|state| *counts.entry(state).or_default() += 1);
    let counts: String = counts.iter().map(|(state, count)| format!(", {count} {state}")).collect();
    let matching =
        if stacks.len() < total { format!("{} of ", stacks.len()) } else { String::new() };
    let accounts = BTreeSet::from_iter(stacks.iter().map(|it| &it.stack.account)).len();
    let versions = Vec::from_iter(BTreeSet::from_iter(worker_versions.iter().map(String::as_str)));
    let versions = if versions.is_empty() {
        String::new()
    } else {
        format!(" on {}", plain(&versions.join(" and ")))
    };
    format!(
        "{matching}{} in {}{counts}. {}{versions}. This is tfleet {}.",
        count(total, "stack"),
        count(accounts, "account"),
        count(worker_versions.len(), "worker"),
        env!("CARGO_PKG_VERSION"),
    )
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
    let mut lines = message.into_iter().flat_map(|text| text.lines());
    let mut detail = plain(&cause_first(lines.next().unwrap_or_default()));
    if let (Some(_), Some(failure)) = (lines.next(), status.health.failures.last()) {
        detail += &format!(" (more: tfleet outcome {})", failure.run_id);
    }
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
