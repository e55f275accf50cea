//! `history`.

use std::fmt::Display;

use anyhow::Result;
use tfleet_dispatcher::Commands;
use tfleet_dispatcher::answers::Entries;
use tfleet_schemas::{Command, HistoryEntry, HistoryQuery};
use tfleet_worker::Aws;

use super::context::Context;
use crate::args::History;
use crate::exit::Exit;
use crate::output::{self, cell};

pub(super) async fn history(context: &Context, args: History) -> Result<Exit> {
    let History { scope, since, before, limit } = args;
    let query = HistoryQuery { scope: context.scope(scope)?, since, before, limit };
    let entries = match context.remote {
        Some(_) => context.ask::<Entries>(Command::History(query)).await?.entries,
        None => read_history(context, &query).await?,
    };
    match entries {
        entries if context.json => entries.iter().for_each(output::json),
        entries if entries.is_empty() => output::note("no history entries"),
        entries => output::table(["WHEN", "WHO", "DID", "WHERE", "WHAT"], entries.iter().map(row)),
    }
    Ok(Exit::Success)
}

/// Falls back to the bucket alone if Redis is unreachable, since users of `tfleet run` have no
/// Redis.
async fn read_history(context: &Context, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
    let bucket = context.bucket(&Aws::load().await).await?;
    Ok(match context.ledger().await {
        Ok(ledger) => Commands::new(ledger, Some(bucket)).history(query).await?,
        Err(error) => {
            output::warning(format_args!("a fleet's newest entries may be missing: {error}"));
            bucket.history(query, Vec::new()).await?
        }
    })
}

fn row(HistoryEntry { at, audit: entry, .. }: &HistoryEntry) -> [String; 5] {
    let what = [
        entry.outcome.map(|it| it.to_string()).or(entry.status.map(|it| it.to_string())),
        Some(first_of(&entry.resources)).filter(|text| !text.is_empty()),
        entry.detail.as_deref().map(cell),
        entry.plan_id.as_ref().map(|id| format!("plan {id}")),
        entry.run_id.as_ref().map(|id| format!("run {id}")),
    ];
    let what = what.into_iter().flatten().collect::<Vec<_>>().join("; ");
    [
        format!("{at:.0}"),
        cell(&entry.actor),
        entry.action.to_string(),
        first_of(&entry.scopes),
        what,
    ]
}

fn first_of(items: &[impl Display]) -> String {
    match items {
        [] => String::new(),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} and {} more", rest.len()),
    }
}
