//! `run`.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use anyhow::Result;
use futures::{StreamExt, stream};
use tfleet_schemas::{Request, StackResult, Status};
use tfleet_worker::{Aws, LocalOptions, Runner, Step, waves};

use super::Context;
use crate::args::Run;
use crate::exit::Exit;
use crate::output::{self, Progress, Results};
use crate::signals;

pub(super) async fn run(context: &Context, args: &Run) -> Result<Exit> {
    let Run { dry_run, prune, allow_deletion, jobs, .. } = *args;
    let override_freeze = args.override_freeze.as_deref();
    let options =
        LocalOptions { dry_run, prune, allow_deletion, override_freeze, ..LocalOptions::default() };
    apply(context, &Request::Put(context.read(&args.files)?), options, jobs).await
}

pub(super) async fn apply(
    context: &Context,
    request: &Request,
    options: LocalOptions<'_>,
    jobs: Option<NonZeroUsize>,
) -> Result<Exit> {
    let (config, progress, aws) = (&context.config, &Progress::default(), Aws::load().await);
    let site = context.site(&aws)?;
    let starting = progress.start("starting terraform");
    let runner =
        &Runner::start(site.clone(), config.terraform.clone(), config.policy.clone(), &aws, None)
            .await?;
    let stacks = site.place(&request.proposals()).await?;
    drop(starting);
    if stacks.is_empty() {
        output::note("nothing to do: no stack holds these resources");
    }

    let [interrupt] = &signals::stages()?;
    let event_id = uuid::Uuid::now_v7().to_string();
    let options = LocalOptions {
        event_id: &event_id,
        describe: progress.is_shown() && !context.json,
        ..options
    };
    let site = &site;
    site.record_consent(&context.actor, &stacks, options).await?;
    let run = |(stack, desired)| async move {
        let (bar, plan) = (progress.start(&stack), OnceLock::new());
        let observe = |step: Step<'_>| match step {
            Step::Opening => bar.set_message("opening"),
            Step::Planning => bar.set_message("planning"),
            Step::Planned(text) => drop(plan.set(text.to_owned())),
            Step::Applying { done, total } => {
                bar.set_message(format!("applying, {done} of {total} done"))
            }
            Step::Waiting(why) => bar.set_message(format!("will try again: {}", output::cell(why))),
        };
        let outcome = runner.run_local(&stack, &desired, options, interrupt, &observe).await;
        if outcome.verdict.status == Status::Applied
            && let Ok(files) = site.files(&stack)
            && let Err(error) = files.prune(config.retention.state_versions).await
        {
            tracing::warn!(%error, "old state versions are left");
        }
        (StackResult { event_id: options.event_id.to_owned(), stack, outcome }, plan.into_inner())
    };

    let jobs = jobs.map_or(config.worker.concurrency.get() as usize, NonZeroUsize::get);
    let mut results = Results::new(context.json, true);
    for wave in waves(stacks) {
        let mut finished = stream::iter(wave).map(run).buffer_unordered(jobs);
        while let Some((result, plan)) = finished.next().await {
            progress.above(|| results.print(&result, plan.as_deref()));
        }
    }
    Ok(results.exit())
}
