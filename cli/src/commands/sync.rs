//! `submit`: sending files, as a whole set or with a review if so asked. A large set goes in parts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tfleet_formats::Checkout;
use tfleet_schemas::{Event, Part, Request, Resource, SyncSummary, ValidationContext, to_json};
use tokio::time::{Instant, sleep};

use super::context::Context;
use super::markdown;
use super::submit::{self, Replies, Unavailable};
use crate::args::{Files, Submit, WaitOptions};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::markdown::Comment;
use crate::output::{self, Results, count};
use crate::{checkout, review_file};

/// A part of this size is within every limit on an event, whatever it has.
const PART_BYTES: usize = 2 << 20;
const PART_RESOURCES: usize = 10_000;
/// How long to wait for a fleet that is rebuilding its ledger.
const PATIENCE: Duration = Duration::from_mins(2);

pub(super) async fn submit(
    context: &Context,
    Submit { files, sending, set }: &Submit,
) -> Result<Exit> {
    let reviewed = set.reviewed.as_deref().map(review_file::read).transpose()?;
    let request = put(context, files, set.sync.is_some(), set.send_modules).await?;
    let mut event = submit::change(context, request, sending);
    (event.set.sync, event.set.takeover, event.set.reviewed) =
        (set.sync.clone(), set.take_over, reviewed);
    event.set.git = set.sync.as_ref().and_then(|_| checkout::commit_of(files)).map(Box::new);

    let mut results =
        if set.markdown { Results::silent() } else { Results::new(context.json, false) };
    let sent = send(context, event, &sending.waiting, &mut results).await;
    results.finish();
    let (_, replies) = sent?;
    match set.markdown {
        true => markdown::print(&comment(context, "tfleet submit".into(), &replies)),
        false => notes(&replies).iter().for_each(output::note),
    }
    set.out.iter().try_for_each(|path| review_file::write(path, &replies.results))?;
    Ok(Exit::of_set(&replies.results))
}

/// In a set or with `sends_modules`, a module whose source is a folder of the checkout has its files.
pub(super) async fn put(
    context: &Context,
    files: &Files,
    is_set: bool,
    sends_modules: bool,
) -> Result<Request> {
    let checkout =
        checkout::top_of(files).filter(|_| is_set || sends_modules).map(|top| Checkout {
            top,
            read: |folder, top| {
                tfleet_terraform::read_upload(folder, top).map_err(|it| it.to_string())
            },
        });
    let visible = match &context.remote {
        Some(remote) => Some(submit::accounts_of(remote).await?),
        None => None,
    };
    let own = context.validation();
    let validation = ValidationContext { accounts: visible.as_ref().or(own.accounts), ..own };
    Ok(Request::Put(context.read_for(files, validation, checkout, is_set)?))
}

pub(super) fn comment(context: &Context, title: String, replies: &Replies) -> Comment {
    Comment { notes: notes(replies), ..markdown::of_results(context, title, &replies.results) }
}

/// Returns the event that has the results, which is the last part, and its replies.
pub(super) async fn send(
    context: &Context,
    event: Event,
    waiting: &WaitOptions,
    results: &mut Results,
) -> Result<(Event, Replies)> {
    let deadline = Instant::now() + waiting.timeout.map_or(PATIENCE, |it| it.min(PATIENCE));
    let mut last = None;
    for part in split(event)? {
        let replies = loop {
            match submit::exchange(context, &part, waiting, results).await {
                Err(error) if error.is::<Unavailable>() && Instant::now() < deadline => {
                    tracing::debug!(%error, "trying again");
                    sleep(Duration::from_secs(1)).await;
                }
                replies => break replies?,
            }
        };
        last = Some((part, replies));
    }
    let (event, replies) = last.expect("a set has a part");
    if summary(&replies).is_some_and(|it| !it.missing_parts.is_empty()) {
        bail!("the fleet has lost some of the set's parts, and has changed nothing: send it again");
    }
    Ok((event, replies))
}

pub(super) fn summary(replies: &Replies) -> Option<SyncSummary> {
    serde_json::from_value(replies.answer.get("set")?.clone()).ok()
}

pub(super) fn progress(summary: &SyncSummary) -> String {
    match summary.outstanding {
        0 => "Everything in the set is applied".to_owned(),
        left => format!("Not yet applied everywhere: {} of the set", count(left, "resource")),
    }
}

/// Sentences that have no text of a user's.
pub(super) fn notes(replies: &Replies) -> Vec<String> {
    let Some(summary) = summary(replies) else { return Vec::new() };
    let SyncSummary { had, put, deleted, unchanged, .. } = summary;
    let mut notes = vec![match &summary.superseded_by {
        Some(newer) => {
            format!("Nothing was done: the set is at the newer commit {}.", newer.short())
        }
        None => format!(
            "{} to put, {deleted} to delete and {unchanged} unchanged.",
            count(put, "resource")
        ),
    }];
    if summary.outstanding > 0 {
        notes.push(format!("{}: see `tfleet status`.", progress(&summary)));
    }
    if summary.is_large_loss {
        notes.push(format!(
            "The set loses 30% or more of its {had} resources, which always needs approval."
        ));
    }
    notes
}

fn split(mut event: Event) -> Result<Vec<Event>, BadInput> {
    let (Request::Put(resources), Some(_)) = (&mut event.request, &event.set.sync) else {
        return Ok(vec![event]);
    };
    let lists = lists(std::mem::take(resources));
    let of = u32::try_from(lists.len()).ok().filter(|it| *it <= Part::MAX);
    let of = of.ok_or_else(|| {
        BadInput(format!("the set would take over {} events: divide it", Part::MAX))
    })?;
    let mut reviewed = event.set.reviewed.take();
    let part = |(number, list)| {
        let mut part = event.clone();
        part.request = Request::Put(list);
        if of > 1 {
            part.set.part = event.id.parse().ok().map(|id| Part { id, number, of });
        }
        match number == of {
            true => part.set.reviewed = reviewed.take(),
            false => part.id = format!("{}-{number}", event.id),
        }
        part
    };
    Ok((1..).zip(lists).map(part).collect())
}

fn lists(resources: Vec<Resource>) -> Vec<Vec<Resource>> {
    let (mut lists, mut list, mut bytes) = (Vec::new(), Vec::<Resource>::new(), 0);
    let document = |it: &Resource| it.controls().original.as_ref().map(Arc::as_ptr);
    for resource in resources {
        // The copies of one document are sent as that document.
        let is_copy =
            document(&resource).is_some() && list.last().and_then(document) == document(&resource);
        let size = to_json(&resource).len().max(resource.fanned_out_bytes() / 8);
        if !(list.is_empty() || is_copy)
            && (bytes + size > PART_BYTES || list.len() >= PART_RESOURCES)
        {
            lists.push(std::mem::take(&mut list));
            bytes = 0;
        }
        bytes += size;
        list.push(resource);
    }
    lists.push(list);
    lists
}
