//! Read-only routes for plans, runs, logs, history, pauses, rollouts, workers and load.

use std::time::Duration;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{HeldLease, LogPage, Pause, RunDetail, StoredPlan, WorkerInfo};
use tfleet_schemas::{
    Command, HistoryEntry, HistoryQuery, LogQuery, LogSource, Moment, RunId, Scope,
};

use super::caller::Call;
use super::events::{OfChange, OfPlan};
use super::page::{Limit, Page, Paging};
use super::problem::{Problem, Result};
use super::table::Nothing;
use crate::access::Principal;
use crate::commands::ChangeSummary;
use crate::commands::RolloutSummary;
use crate::service::Sample;

#[derive(Serialize, JsonSchema)]
pub(super) struct Me {
    #[serde(flatten)]
    who: Principal,
    /// The dispatcher's version.
    version: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Workers {
    workers: Vec<WorkerInfo>,
    leases: Vec<HeldLease>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Load {
    interval_ms: u64,
    /// Oldest first.
    samples: Vec<Sample>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfRun {
    run_id: RunId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfLog {
    of: LogSource,
    /// How many lines to skip from the start of the log.
    #[serde(default)]
    skip: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfHistory {
    scope: Option<Scope>,
    /// A date or an RFC 3339 time.
    since: Option<String>,
    /// Entries from this time on are left out.
    before: Option<String>,
    #[serde(default)]
    limit: Limit,
    after: Option<String>,
}

pub(super) async fn me(call: Call, _: Nothing) -> Result<Json<Me>> {
    Ok(Json(Me { who: call.who, version: env!("CARGO_PKG_VERSION") }))
}

pub(super) async fn plan(call: Call, OfPlan { plan_id }: OfPlan) -> Result<Json<StoredPlan>> {
    let commands = &call.dispatcher().commands;
    commands.authorize(&Command::ShowPlan { plan_id: plan_id.clone() }, &call.who).await?;
    Ok(Json(commands.plan(&plan_id).await?))
}

pub(super) async fn change(
    call: Call,
    OfChange { change_id }: OfChange,
) -> Result<Json<ChangeSummary>> {
    Ok(Json(call.dispatcher().commands.change_for(&change_id, &call.who).await?))
}

pub(super) async fn run(call: Call, OfRun { run_id }: OfRun) -> Result<Json<RunDetail>> {
    Ok(Json(call.dispatcher().commands.run_for(&run_id, &call.who).await?))
}

pub(super) async fn log(call: Call, OfLog { of, skip }: OfLog) -> Result<Json<LogPage>> {
    Ok(Json(
        call.dispatcher()
            .commands
            .log_for(&LogQuery { of, skip: skip as usize }, &call.who)
            .await?,
    ))
}

/// Entries can share a millisecond, so a cursor is a millisecond and the number of its entries that
/// have been returned.
pub(super) async fn history(call: Call, query: OfHistory) -> Result<Json<Page<HistoryEntry>>> {
    let OfHistory { scope, since, before, limit: Limit(limit), after } = query;
    let scope = scope.unwrap_or(Scope::Fleet);
    call.who.require_some_of(&scope)?;
    let moment = |text: Option<String>| {
        text.map(|it| it.parse::<Moment>()).transpose().map_err(Problem::bad_request)
    };
    let (since, before) = (moment(since)?, moment(before)?);
    let resume = |cursor: String| {
        let (at, given) = cursor.split_once('_')?;
        let end = at.parse::<Moment>().ok()?.0.checked_add(Duration::from_millis(1)).ok()?;
        Some((Some(Moment(end)), given.parse::<u16>().ok()?.into()))
    };
    let resumed = after.map_or(Some((before, 0)), resume);
    let (before, given) =
        resumed.ok_or_else(|| Problem::bad_request("`after` is not the `next` of a page"))?;

    let query = HistoryQuery { scope, since, before, limit: given + limit + 1 };
    let mut entries = call.dispatcher().commands.history(&query).await?;
    entries.reverse();
    let has_more = entries.len() > given + limit;
    entries.truncate(given + limit);
    let cursor = |last: &HistoryEntry| {
        format!("{}_{}", last.at, entries.iter().filter(|it| it.at == last.at).count())
    };
    let next = entries.last().filter(|_| has_more).map(cursor);
    Ok(Json(Page {
        items: entries.into_iter().skip(given).filter_map(|it| call.who.redact(it)).collect(),
        next,
    }))
}

pub(super) async fn pauses(call: Call, paging: Paging) -> Result<Json<Page<Pause>>> {
    let pauses = call.dispatcher().commands.pauses_for(&call.who).await?;
    Ok(Json(paging.page(pauses, |pause| pause.scope.to_string())))
}

pub(super) async fn rollouts(call: Call, paging: Paging) -> Result<Json<Page<RolloutSummary>>> {
    let rollouts = call.dispatcher().commands.rollouts_for(&call.who).await?;
    Ok(Json(paging.page(rollouts, |rollout| rollout.rollout_id.to_string())))
}

pub(super) async fn workers(call: Call, _: Nothing) -> Result<Json<Workers>> {
    let ledger = &call.dispatcher().ledger;
    let mut leases = ledger.leases().await?;
    leases.retain(|lease| call.who.sees(&lease.work.stack));
    Ok(Json(Workers { workers: ledger.workers().await?, leases }))
}

pub(super) async fn load(call: Call, _: Nothing) -> Result<Json<Load>> {
    let samples = call.dispatcher().samples.borrow().iter().cloned().collect();
    Ok(Json(Load { interval_ms: call.dispatcher().settings.sample.as_millis() as u64, samples }))
}
