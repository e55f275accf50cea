//! Takes events in. One from the queue is stored, replied to, and only then acknowledged.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use tfleet_broker::{Delivery, Queue};
use tfleet_ledger::{EventOrigin, KnownEvent, Settle};
use tfleet_schemas::{
    Event, MAX_EVENT_BYTES, Problem, Received, Refusal, Rejected, Reply, ReplyBody, Request,
    ReturnAddress, ValidationContext, to_json,
};
use tfleet_telemetry::{Span, metrics};
use tracing::Instrument;

use crate::fan_out::{deeds, fan_out};
use crate::{DeskError, Dispatcher, Error, Principal, clashes, now};

/// Events are stored one by one, in order, but a batch waits for its replies' confirms together.
const BATCH: u16 = 64;

/// How an event has come.
pub(crate) struct Envelope<'a> {
    pub(crate) who: Principal,
    pub(crate) reply_to: Option<ReturnAddress>,
    /// From a header. The event's own attribute counts first.
    pub(crate) traceparent: Option<&'a str>,
    /// Whether to wait for Redis with the event in hand, in place of failing.
    pub(crate) is_patient: bool,
}

impl Dispatcher {
    pub(crate) async fn take_events(&self) {
        loop {
            let Err(error) = self.consume().await;
            self.subscribed.store(false, Ordering::Relaxed);
            tracing::warn!(%error, "not taking events; trying again");
            tokio::time::sleep(self.settings.sweep).await;
        }
    }

    async fn consume(&self) -> Result<std::convert::Infallible, Error> {
        let mut events = self.broker.subscribe(Queue::Events, BATCH).await?;
        self.subscribed.store(true, Ordering::Relaxed);
        tracing::info!("dispatcher ready");
        loop {
            let batch = events.next_batch().await?;
            let mut replies = Vec::with_capacity(batch.len());
            for delivery in &batch {
                replies.push(self.take(delivery).await?);
            }
            self.stored.notify_one();
            try_join_all(
                batch.iter().zip(replies).map(|(delivery, replies)| self.answer(delivery, replies)),
            )
            .await?;
        }
    }

    pub(crate) async fn answer(
        &self,
        delivery: &Delivery,
        replies: Vec<Reply>,
    ) -> Result<(), Error> {
        if let Some(address) = delivery.return_address() {
            for reply in &replies {
                self.broker.reply(reply, &address).await?;
            }
        }
        Ok(delivery.ack().await?)
    }

    pub(crate) async fn take(&self, delivery: &Delivery) -> Result<Vec<Reply>, Error> {
        let received = match Received::read(delivery.body()) {
            Ok(received) => received,
            Err(unreadable) => {
                self.broker.bury(delivery, &unreadable.to_string()).await?;
                tracing::warn!(reason = %unreadable, "message moved to tfleet.dead");
                metrics::EVENTS.count("dead");
                return Ok(Vec::new());
            }
        };
        let traceparent = delivery.header("traceparent");
        let arrival = Envelope {
            who: self.rules().access.publisher(delivery.user()),
            reply_to: delivery.return_address(),
            traceparent: traceparent.as_deref(),
            // Giving the event back would use up its deliveries.
            is_patient: true,
        };
        let fit = |reply: Reply| match &reply.body {
            ReplyBody::Accepted(it) if to_json(&it.answer).len() > MAX_EVENT_BYTES => {
                let why =
                    format!("the answer would have over {MAX_EVENT_BYTES} bytes: ask for less");
                refuse(&received, Refusal::Invalid, why)
            }
            _ => reply,
        };
        Ok(self.receive(&received, arrival).await?.into_iter().map(fit).collect())
    }

    /// Gives the event's acceptance or rejection and, if it is a repeat, its results so far.
    pub(crate) async fn receive(
        &self,
        received: &Received<'_>,
        Envelope { who, reply_to, traceparent, is_patient }: Envelope<'_>,
    ) -> Result<Vec<Reply>, tfleet_ledger::Error> {
        let span = Span::consume("event", received.traceparent().as_deref().or(traceparent));
        span.set("cloudevents.event_id", &received.id);
        span.set("cloudevents.event_source", &received.source);
        let origin =
            EventOrigin { reply_to, sender: who.verified_name(), trace: span.traceparent() };
        let stored = async {
            loop {
                match self.store(received, &who, &origin).await {
                    Ok(Some(stored)) => return Ok(stored),
                    Ok(None) => {}
                    // Waiting would not help, and would hold up every event behind this one.
                    Err(error @ tfleet_ledger::Error::Unreadable(_)) => {
                        return Ok(Stored::New(refuse(
                            received,
                            Refusal::Unavailable,
                            error.to_string(),
                        )));
                    }
                    Err(error) if is_patient => {
                        tracing::warn!(%error, "cannot store the event; trying again");
                        tokio::time::sleep(self.settings.sweep).await;
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        let log = tracing::info_span!(
            "event",
            event = received.id,
            source = received.source,
            sender = origin.sender
        );
        let stored = stored.instrument(log).await.inspect_err(|_| span.fail("unavailable"))?;
        metrics::EVENTS.count(stored.outcome());
        span.set("tfleet.outcome", stored.outcome());
        Ok(match stored {
            Stored::New(mut reply) => {
                reply.traceparent = origin.trace;
                vec![reply]
            }
            Stored::Repeat(replies) => replies,
        })
    }

    /// Gives `None` if another writer came between the read and the write.
    async fn store(
        &self,
        received: &Received<'_>,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Stored>, tfleet_ledger::Error> {
        let forbid = |why| Ok(Some(Stored::New(refuse(received, Refusal::Forbidden, why))));
        if let Err(why) = who.check_known() {
            return forbid(why);
        }
        let (key, rules) = (received.key(), self.rules());
        match self.ledger.recall(&key, origin).await? {
            KnownEvent::New => {}
            KnownEvent::Foreign => {
                return forbid("another sender has used this `source` and `id`".into());
            }
            KnownEvent::Replies(replies) => {
                tracing::info!("event repeated");
                return Ok(Some(Stored::Repeat(replies)));
            }
        }
        let intake = ValidationContext { accounts: Some(&rules.accounts), now: Some(now()) };
        let event = match received.validate(intake) {
            Ok(event) => event,
            Err(problems) => {
                return Ok(Some(Stored::New(reject(received, Refusal::Invalid, problems))));
            }
        };

        let who = &who.clone().sending(&event);
        let reply = match &event.request {
            Request::Command(command) => match self.obey(&event, command, who, origin).await {
                Ok(accepted) => accepted.map(|it| Reply::new(&key, ReplyBody::Accepted(it))),
                Err(DeskError::Ledger(error)) => return Err(error),
                Err(error) => Some(refuse(received, error.refusal(), error.to_string())),
            },
            _ => self.admit(received, &event, who, origin).await?,
        };
        Ok(reply.map(Stored::New))
    }

    async fn admit(
        &self,
        received: &Received<'_>,
        event: &Event,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, tfleet_ledger::Error> {
        let requests = event.request.requests();
        let resources: Vec<_> = requests.iter().map(|request| request.id.key()).collect();
        let _turn = self.admitting.lock().await;
        let known = self.ledger.look_up(&resources).await?;
        let forbidden = who.objections(event, &requests, &known);
        if !forbidden.is_empty() {
            return Ok(Some(reject(received, Refusal::Forbidden, forbidden)));
        }

        let mut admission = match fan_out(event, &requests, &known, &who.signatories()) {
            Ok(admission) => admission,
            Err(conflicts) => {
                let problems = conflicts.iter().map(|(index, conflict)| {
                    let path = format!("{}/{}", event.pointer(*index), conflict.field());
                    Problem::new(path, conflict.to_string())
                });
                return Ok(Some(reject(received, Refusal::Invalid, problems.collect())));
            }
        };

        let clashes = clashes::find(&self.ledger, &requests, &known, &admission).await?;
        if !clashes.is_empty() {
            let problems = clashes
                .into_iter()
                .map(|(index, message)| Problem::new(event.pointer(index), message));
            return Ok(Some(reject(received, Refusal::Invalid, problems.collect())));
        }

        let (rules, actor) = (self.rules(), &who.actor());
        let rollout = rules.staging.stage(&admission, actor, &rules.accounts);
        admission.deeds = deeds(event, actor, &admission, event.immediate && rollout.is_some());
        admission.rollout = rollout.filter(|_| !(event.immediate || event.dryrun));

        let settle = Settle { quiet: self.settings.settle, limit: self.settings.settle_max };
        if !self.ledger.admit(&known, &admission, origin, settle).await? {
            return Ok(None);
        }
        tracing::info!(stacks = admission.stacks.len(), dry_run = event.dryrun, "event accepted");
        Ok(Some(Reply::new(&admission.event, ReplyBody::Accepted(admission.accepted()))))
    }
}

enum Stored {
    New(Reply),
    Repeat(Vec<Reply>),
}

impl Stored {
    fn outcome(&self) -> &'static str {
        match self {
            Self::Repeat(_) => "repeated",
            Self::New(reply) => match &reply.body {
                ReplyBody::Rejected(it) if it.reason == Refusal::Forbidden => "forbidden",
                ReplyBody::Rejected(_) => "rejected",
                ReplyBody::Accepted(_) | ReplyBody::Result(_) => "accepted",
            },
        }
    }
}

fn refuse(received: &Received<'_>, reason: Refusal, why: String) -> Reply {
    reject(received, reason, vec![Problem::new("", why)])
}

fn reject(received: &Received<'_>, reason: Refusal, errors: Vec<Problem>) -> Reply {
    // The messages may quote the event, so only their places are logged.
    let first = errors.first().map(|problem| problem.path.as_str());
    tracing::warn!(?reason, errors = errors.len(), first, "event rejected");
    let rejected = Rejected { event_id: received.id.clone(), reason, errors };
    Reply::new(&received.key(), ReplyBody::Rejected(rejected))
}
