//! `run`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Mutex;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use tfleet_schemas::{Desired, Digest, Request, StackRef, StackResult, Status};
use tfleet_worker::{Aws, LocalOptions, RunProgress, Runner, Workspace, dependency_order};

use tokio::sync::Semaphore;

use super::context::Context;
use super::markdown;
use crate::args::Run;
use crate::bad_input::BadInput;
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
    let (aws, requests) = (
        Aws::load().await,
        if options.dry_run { request.dry_run_requests() } else { request.requests() },
    );
    let workspace = context.workspace(&aws).await?;
    if let Some(cycle) = workspace.cycle(&requests).await? {
        bail!(BadInput(cycle));
    }
    let stacks = workspace.place(&requests).await?;
    run_stacks(context, (workspace, &aws), stacks, options, jobs).await
}

pub(super) async fn run_stacks(
    context: &Context,
    (workspace, aws): (Workspace, &Aws),
    stacks: BTreeMap<StackRef, Desired>,
    options: LocalOptions<'_>,
    jobs: Option<NonZeroUsize>,
) -> Result<Exit> {
    let (config, progress) = (&context.config, &Progress::default());
    let starting = progress.start("starting terraform");
    let runner = &Runner::start(
        workspace.clone(),
        config.terraform.clone(),
        config.policy.clone(),
        aws,
        None,
    )
    .await?;
    drop(starting);
    if stacks.is_empty() {
        output::note("nothing to do: no stack holds these resources");
    }

    let [interrupt] = &signals::tokens()?;
    let event_id = uuid::Uuid::now_v7().to_string();
    let options = LocalOptions {
        event_id: &event_id,
        actor: &context.actor,
        describe: progress.is_shown() && !context.json,
        ..options
    };
    let workspace = &workspace;
    workspace.record_approvals(&context.actor, &stacks, options).await?;
    let jobs = jobs.map_or(config.worker.concurrency.get() as usize, NonZeroUsize::get);
    let slots = &Semaphore::new(jobs.min(Semaphore::MAX_PERMITS));
    let run = async |stack: StackRef, desired: Desired, options: LocalOptions<'_>| {
        let slot = Mutex::new(slots.acquire().await.ok());
        let bar = progress.start(&stack);
        let observe = |step: RunProgress<'_>| match step {
            RunProgress::Opening => bar.set_message("opening"),
            RunProgress::Planning => bar.set_message("planning"),
            RunProgress::Applying { done, total } => {
                bar.set_message(format!("applying, {done} of {total} done"))
            }
            RunProgress::Propagating => {
                bar.set_message("waiting for AWS");
                slot.lock().into_iter().for_each(|mut it| *it = None);
            }
            RunProgress::Waiting(why) => {
                bar.set_message(format!("will try again: {}", output::cell(why)))
            }
        };
        let (outcome, shape) =
            runner.run_local(&stack, &desired, options, interrupt, &observe).await;
        if outcome.verdict.status == Status::Applied
            && let Ok(files) = workspace.files(&stack)
            && let Err(error) = files.prune(config.retention.state_versions).await
        {
            tracing::warn!(%error, "old state versions are left");
        }
        let (event_id, change_id) =
            (options.event_id.to_owned(), Some(Digest::of(options.event_id)));
        (StackResult { event_id, change_id, stack, outcome }, shape)
    };

    let mut results =
        if context.markdown { Results::silent() } else { Results::new(context.json, true) };
    let mut all = Vec::new();
    results.expect(stacks.keys());
    let (mut statuses, mut groups) = (BTreeMap::new(), BTreeMap::new());
    for group in dependency_order(stacks.clone()) {
        let earlier = statuses.clone();
        let runs = stream::iter(group).map(|(stack, desired)| {
            let is_partial = desired.len() < stacks[&stack].len();
            run(stack, desired, LocalOptions { is_partial, earlier: Some(&earlier), ..options })
        });
        let mut finished = runs.buffer_unordered(usize::MAX);
        while let Some((mut result, shape)) = finished.next().await {
            let unused = Digest::of(&result.outcome.report.run_id);
            result.outcome.verdict.group_id =
                shape.map(|it| it.join(groups.entry(it.digest.clone()).or_default(), unused));
            statuses.insert(result.stack.clone(), result.outcome.verdict.status);
            progress.above(|| results.print(&result));
            all.extend(context.markdown.then_some(result));
        }
    }
    if context.markdown {
        markdown::print(&markdown::of_local_results(&all));
    }
    Ok(results.finish())
}
