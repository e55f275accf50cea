//! `logs`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use console::style;
use serde_json::json;
use tfleet_dispatcher::answers::Statuses;
use tfleet_ledger::{LogPage, Phase};
use tfleet_schemas::{Command, LogLine, LogQuery, LogSource, Scope, StackRef};

use super::client::FleetClient;
use super::context::Context;
use crate::args::Logs;
use crate::exit::Exit;
use crate::output::cell;

const POLL: Duration = Duration::from_millis(200);

pub(super) async fn logs(context: &Context, Logs { of, follow }: &Logs) -> Result<Exit> {
    let client = context.client(true).await?;
    match of {
        LogSource::Stack(stack) if *follow => follow_stack(context, &client, stack).await?,
        _ => print_run(context, &client, of.clone(), *follow).await?,
    }
    Ok(Exit::Success)
}

/// Prints the log of the stack's latest run, and of each further run until the stack is idle.
async fn follow_stack(context: &Context, client: &FleetClient<'_>, stack: &StackRef) -> Result<()> {
    let mut printed = BTreeSet::new();
    loop {
        let Statuses { stacks, .. } =
            client.ask(Command::Status { scope: Scope::Stack(stack.clone()) }).await?;
        let has_work = stacks.iter().any(|it| !matches!(it.phase, Phase::Idle | Phase::Paused));
        match stacks.into_iter().find_map(|it| it.run_id) {
            Some(run) if printed.insert(run.clone()) => {
                print_run(context, client, LogSource::Run(run), true).await?;
            }
            _ if has_work => tokio::time::sleep(POLL).await,
            Some(_) => return Ok(()),
            None => return print_run(context, client, LogSource::Stack(stack.clone()), true).await,
        }
    }
}

async fn print_run(
    context: &Context,
    client: &FleetClient<'_>,
    of: LogSource,
    follow: bool,
) -> Result<()> {
    let mut query = LogQuery { of, skip: 0 };
    loop {
        let page: LogPage = client.ask(Command::Log(query.clone())).await?;
        for LogLine { at, text } in &page.lines {
            let time = style(format!("{at:.0}")).dim();
            let line = json!({"run_id": page.run_id, "at": at, "text": text});
            context.report(&line, format_args!("{time}  {}", cell(text)));
        }
        match (page.live, page.lines.len()) {
            (true, 0) if follow => tokio::time::sleep(POLL).await,
            (true, 1..) => {}
            _ => return Ok(()),
        }
        query = LogQuery { of: LogSource::Run(page.run_id), skip: query.skip + page.lines.len() };
    }
}
