//! Sending an event to a fleet, and waiting for its replies.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use tfleet_broker::Broker;
use tfleet_dispatcher::Receipt;
use tfleet_schemas::{
    AccountSummary, Accounts, Event, MAX_EVENT_BYTES, Problem, Refusal, Reply, ReplyBody, Request,
    Resource, StackRef, StackResult, to_json,
};
use tokio::time::{sleep, timeout};

use super::context::Context;
use crate::args::{SendOptions, WaitOptions};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, Progress, Results, count};
use crate::remote::{self, Remote};

pub(super) const SOURCE: &str = "tfleet-cli";
/// After this long without a reply the event is sent again, in case Redis has lost it.
const RESEND_AFTER: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const MAX_RECONNECTS: u32 = 60;
/// How many seconds each poll asks the API to wait. A result may be printed this much late.
const POLL_SECONDS: &str = "2";

/// The `answer` of an event's acceptance, and each stack's result.
#[derive(Debug, Default)]
pub(super) struct Replies {
    pub(super) answer: serde_json::Value,
    pub(super) results: Vec<StackResult>,
}

/// The fleet cannot take a set yet, and has stored nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unavailable(String);

/// The accounts that the caller may see, with the fields that selection by label needs.
pub(super) async fn accounts_of(remote: &Remote) -> Result<Accounts> {
    let listed = remote.list::<AccountSummary>("/accounts", &[]).await?;
    Ok(listed.iter().filter_map(|it| Some((it.name.clone(), it.account()?))).collect())
}

pub(super) async fn send(
    context: &Context,
    request: Request,
    sending: &SendOptions,
) -> Result<Exit> {
    publish(context, &change(context, request, sending), &sending.waiting).await
}

pub(super) fn change(context: &Context, request: Request, sending: &SendOptions) -> Event {
    let mut event = event(context, request);
    (event.dryrun, event.immediate) = (sending.dry_run, sending.immediate);
    event.overridefreeze = sending.override_freeze.clone();
    event
}

pub(super) fn event(context: &Context, request: Request) -> Event {
    let mut event = Event::new(SOURCE.to_owned(), uuid::Uuid::now_v7().to_string(), request);
    event.actor =
        (context.remote.is_none() || context.is_actor_named).then(|| context.actor.clone());
    event.traceparent = std::env::var("TRACEPARENT").ok();
    event
}

pub(super) async fn publish(
    context: &Context,
    event: &Event,
    waiting: &WaitOptions,
) -> Result<Exit> {
    let mut results = Results::new(context.json, false);
    let replies = exchange(context, event, waiting, &mut results).await;
    let exit = results.finish();
    replies.map(|_| exit)
}

/// Gives each result to `results` as it comes.
pub(super) async fn exchange(
    context: &Context,
    event: &Event,
    waiting: &WaitOptions,
    results: &mut Results,
) -> Result<Replies> {
    let bytes = to_json(event).len();
    if bytes > MAX_EVENT_BYTES {
        bail!(BadInput(format!(
            "the event would have {bytes} bytes and the limit is {MAX_EVENT_BYTES}: submit fewer files"
        )));
    }

    let mut wait = Wait {
        event,
        results,
        replies: Replies::default(),
        progress: Progress::default(),
        expected: None,
        seen: BTreeSet::new(),
        early: Vec::new(),
    };
    let limit = waiting.timeout.unwrap_or(Duration::MAX);
    let followed = match &context.remote {
        Some(remote) if waiting.no_wait => Ok(wait.post(remote).await.map(drop)),
        Some(remote) => timeout(limit, wait.poll(remote)).await,
        None => {
            let broker = context.broker("cli").await?;
            let followed = match waiting.no_wait {
                true => Ok(send_over(context, &broker, event, None).await),
                false => timeout(limit, wait.follow(context, &broker)).await,
            };
            broker.close().await;
            followed
        }
    };
    let Ok(followed) = followed else {
        bail!(
            "stopped waiting for event {}, which is still being processed: see `tfleet status`",
            event.id
        );
    };
    followed?;
    if waiting.no_wait {
        output::note(format_args!("sent as event {}", event.id));
    }
    Ok(wait.replies)
}

/// Where no grant could allow the event, it goes with proof that this process has the fleet's Redis.
async fn send_over(
    context: &Context,
    broker: &Broker,
    event: &Event,
    reply_queue: Option<&str>,
) -> Result<()> {
    let access = &context.config.access;
    let only_publishes =
        event.request.is_change() && !event.immediate && event.overridefreeze.is_none();
    let needs_voucher =
        access.takes_vouchers() && !(only_publishes && access.lets_anyone_publish());
    let issue = async { anyhow::Ok(context.ledger().await?.issue_voucher(&event.key()).await?) };
    // Without one, the dispatcher says what is missing.
    let voucher = if needs_voucher { issue.await.ok() } else { None };
    Ok(broker.publish_event(event, reply_queue, voucher.as_ref()).await?)
}

pub(super) fn never_managed(key: &str) -> BadInput {
    BadInput(format!("tfleet has never managed {key}, so nothing was deleted: check the name"))
}

struct Wait<'a> {
    event: &'a Event,
    results: &'a mut Results,
    replies: Replies,
    progress: Progress,
    /// The stacks that will give a result. They come in the `accepted` reply, which may not be the
    /// first.
    expected: Option<BTreeSet<StackRef>>,
    seen: BTreeSet<StackRef>,
    /// The results that came before that reply.
    early: Vec<StackResult>,
}

impl Wait<'_> {
    /// Survives a restart of RabbitMQ: an event that is sent again gets its replies again.
    async fn follow(&mut self, context: &Context, broker: &Broker) -> Result<()> {
        for _ in 1..MAX_RECONNECTS {
            match self.listen(context, broker).await {
                Err(error) if error.is::<tfleet_broker::Error>() => {
                    tracing::warn!(%error, "trying again")
                }
                finished => return finished,
            }
            sleep(RECONNECT_PAUSE).await;
        }
        self.listen(context, broker).await
    }

    async fn listen(&mut self, context: &Context, broker: &Broker) -> Result<()> {
        let bar = self.progress.start("waiting");
        bar.set_message("for a dispatcher");
        let (queue, mut replies) = broker.reply_queue().await?;
        send_over(context, broker, self.event, Some(&queue)).await?;

        while self.expected.as_ref().is_none_or(|expected| !expected.is_subset(&self.seen)) {
            match timeout(RESEND_AFTER, replies.next()).await {
                Ok(delivery) => {
                    let delivery = delivery?;
                    delivery.ack().await?;
                    self.handle_reply(serde_json::from_slice::<Reply>(delivery.body())?.body)?;
                }
                Err(_) if self.expected.is_none() => {
                    bail!(
                        "no dispatcher has answered: start `tfleet dispatcher`, which will find the event queued"
                    )
                }
                Err(_) => {
                    tracing::debug!(
                        "still waiting; `tfleet status` shows whether a worker has the job"
                    );
                    send_over(context, broker, self.event, Some(&queue)).await?;
                }
            }
            self.awaited().into_iter().for_each(|it| bar.set_message(it));
        }
        Ok(())
    }

    async fn post(&self, remote: &Remote) -> Result<Receipt> {
        match remote.post("/events", self.event).await {
            Err(remote::Error::Refused(it)) if !it.errors.is_empty() && it.status < 500 => {
                Err(self.rejection(&it.errors))
            }
            Err(remote::Error::Refused(it)) if it.status == 503 && self.is_set() => {
                bail!(Unavailable(it.detail))
            }
            answered => Ok(answered?),
        }
    }

    /// Survives a restart of the dispatcher, and sends the event again if Redis has lost it.
    async fn poll(&mut self, remote: &Remote) -> Result<()> {
        let (bar, mut receipt, mut failures) =
            (self.progress.start("waiting"), self.post(remote).await?, 0);
        let query =
            [("source", &*self.event.source), ("id", &self.event.id), ("wait", POLL_SECONDS)];
        self.handle_reply(ReplyBody::Accepted(receipt.accepted.clone()))?;
        loop {
            for result in receipt.results.drain(..) {
                self.handle_reply(ReplyBody::Result(Box::new(result)))?;
            }
            if receipt.done {
                return Ok(());
            }
            self.awaited().into_iter().for_each(|it| bar.set_message(it));
            match remote.get("/events", &query).await {
                Ok(newer) => (receipt, failures) = (newer, 0),
                Err(remote::Error::Refused(it)) if it.status == 404 => {
                    receipt = self.post(remote).await?
                }
                Err(error) if error.is_transient() && failures < MAX_RECONNECTS => {
                    tracing::warn!(%error, "trying again");
                    failures += 1;
                    sleep(RECONNECT_PAUSE).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn awaited(&self) -> Option<String> {
        self.results.progress().or_else(|| {
            Some(match Vec::from_iter(self.expected.as_ref()?.difference(&self.seen))[..] {
                [only] => format!("for {only}"),
                ref several => format!("for {}", count(several.len(), "stack")),
            })
        })
    }

    fn handle_reply(&mut self, reply: ReplyBody) -> Result<()> {
        match reply {
            ReplyBody::Accepted(accepted) => {
                let unknown =
                    accepted.answer.as_ref().and_then(|it| it["never_managed"][0].as_str());
                if let Some(key) = unknown {
                    bail!(never_managed(key));
                }
                if accepted.stacks.is_empty() && !self.is_set() {
                    self.progress
                        .above(|| output::note("nothing to do: no stack holds these resources"));
                }
                let rollout = accepted.answer.as_ref().and_then(|it| it["rollout_id"].as_str());
                if let (Some(id), None) = (rollout, &self.expected) {
                    self.progress.above(|| {
                        output::note(format_args!(
                            "the change is applied in waves, as rollout {id}"
                        ))
                    });
                }
                // Each stack's drift is its own, so a check's results are not summed up.
                if self.event.request.is_change() {
                    self.results.expect(accepted.stacks.iter());
                }
                self.replies.answer = accepted.answer.unwrap_or_default();
                self.expected = Some(accepted.stacks.into_iter().collect());
                for result in std::mem::take(&mut self.early) {
                    self.handle_reply(ReplyBody::Result(result.into()))?;
                }
            }
            ReplyBody::Rejected(it) if it.reason == Refusal::Unavailable && self.is_set() => {
                bail!(Unavailable(self.rejection(&it.errors).to_string()))
            }
            ReplyBody::Rejected(rejected) => return Err(self.rejection(&rejected.errors)),
            ReplyBody::Result(result) if self.expected.is_none() => self.early.push(*result),
            ReplyBody::Result(result) => {
                if self.seen.insert(result.stack.clone()) {
                    self.progress.above(|| self.results.print(&result));
                    self.replies.results.push(*result);
                }
            }
        }
        Ok(())
    }

    fn is_set(&self) -> bool {
        self.event.set.sync.is_some()
    }

    fn rejection(&self, errors: &[Problem]) -> anyhow::Error {
        let lines: Vec<_> = errors.iter().map(|problem| self.describe(problem)).collect();
        BadInput(lines.join("\n")).into()
    }

    /// Names the resource, since its index in the event means nothing to the user.
    fn describe(&self, problem: &Problem) -> String {
        let index = problem.path.split('/').nth(1).and_then(|index| index.parse::<usize>().ok());
        let id = match &self.event.request {
            Request::Put(resources) => {
                index.and_then(|index| Some(Resource::documents(resources).nth(index)?.id()))
            }
            Request::Delete(deletion) => Some(deletion.id.clone()),
            Request::Command(_) => None,
        };
        id.map_or_else(
            || format!("rejected: {problem}"),
            |id| format!("rejected: {id}: {}", problem.message),
        )
    }
}
