//! Receives events. An event from the queue is stored, replied to, and only then acknowledged.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tfleet_broker::{Delivery, Queue, VOUCHER_HEADER};
use tfleet_ledger::{EventOrigin, KnownEvent};
use tfleet_schemas::{
    Accepted, AuditAction, AuditEntry, Check, Command, Coverage, Event, MAX_REPLY_BYTES, Mode,
    Received, Refusal, Reply, ReplyBody, Request, ReturnAddress, Scope, Unreadable,
    ValidationContext, to_json,
};
use tfleet_telemetry::{Span, metrics};
use tokio::sync::mpsc;
use tracing::Instrument;

use super::refusals::{refuse, reject};
use super::{Dispatcher, Error};
use crate::access::Principal;
use crate::clock::now;
use crate::commands::{Actor, CommandError, is_read_only};

/// Events are stored one by one, in order. A batch shares the wait for RabbitMQ to confirm its
/// replies.
const BATCH: u16 = 64;
const QUESTIONS_AT_ONCE: usize = 8;
const QUESTIONS_WAITING: usize = 32;
/// The rest of a reply is its envelope.
const MAX_ANSWER_BYTES: usize = MAX_REPLY_BYTES - (16 << 10);

/// What the transport knows about an event.
pub(crate) struct Transport<'a> {
    pub(crate) who: Principal,
    pub(crate) reply_to: Option<ReturnAddress>,
    /// From a header. The event's own `traceparent` attribute takes precedence.
    pub(crate) traceparent: Option<&'a str>,
    /// Whether to retry while Redis is unreachable, instead of failing.
    pub(crate) retries_storage: bool,
}

impl Dispatcher {
    pub(crate) async fn take_events(&self) {
        let (questions, mut waiting) = mpsc::channel(QUESTIONS_WAITING);
        let consume = async {
            loop {
                let Err(error) = self.consume(&questions).await;
                self.subscribed.store(false, Ordering::Relaxed);
                tracing::warn!(%error, "not taking events; trying again");
                tokio::time::sleep(self.settings.sweep).await;
            }
        };
        let answer = async |question: Delivery| {
            if let Err(error) =
                async { self.reply(&question, self.take(&question).await?).await }.await
            {
                tracing::warn!(%error, "a question is left unanswered");
            }
        };
        let waiting = stream::poll_fn(|context| waiting.poll_recv(context));
        tokio::join!(consume, waiting.for_each_concurrent(QUESTIONS_AT_ONCE, answer));
    }

    /// A question may wait for the bucket, so it is acknowledged at once and answered aside.
    async fn consume(
        &self,
        questions: &mpsc::Sender<Delivery>,
    ) -> Result<std::convert::Infallible, Error> {
        let mut events = self.broker.subscribe(Queue::Events, BATCH).await?;
        self.subscribed.store(true, Ordering::Relaxed);
        tracing::info!("dispatcher ready");
        loop {
            let mut taken = Vec::new();
            for delivery in events.next_batch().await? {
                let replies = match read(&delivery) {
                    Ok(question) if question.is_question() => match questions.try_reserve() {
                        Ok(place) => {
                            delivery.ack().await?;
                            place.send(delivery);
                            continue;
                        }
                        Err(_) => vec![refuse(
                            &question,
                            Refusal::Unavailable,
                            "too many questions wait: ask again".into(),
                        )],
                    },
                    received => self.take_read(&delivery, received).await?,
                };
                taken.push((delivery, replies));
            }
            self.stored.notify_one();
            try_join_all(taken.into_iter().map(async |(delivery, replies)| {
                self.reply(&delivery, replies).await?;
                Ok::<_, Error>(delivery.ack().await?)
            }))
            .await?;
        }
    }

    pub(crate) async fn reply(
        &self,
        delivery: &Delivery,
        replies: Vec<Reply>,
    ) -> Result<(), Error> {
        if let Some(address) = delivery.return_address() {
            for reply in &replies {
                self.broker.reply(reply, &address).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn take(&self, delivery: &Delivery) -> Result<Vec<Reply>, Error> {
        self.take_read(delivery, read(delivery)).await
    }

    async fn take_read(
        &self,
        delivery: &Delivery,
        received: Result<Received<'_>, Unreadable>,
    ) -> Result<Vec<Reply>, Error> {
        let received = match received {
            Ok(received) => received,
            Err(unreadable) => {
                self.broker.dead_letter(delivery, &unreadable.to_string()).await?;
                tracing::warn!(reason = %unreadable, "message moved to tfleet.dead");
                metrics::EVENTS.count("dead");
                return Ok(Vec::new());
            }
        };
        let (traceparent, access) = (delivery.header("traceparent"), &self.rules().access);
        let who = match delivery.header(VOUCHER_HEADER).filter(|_| access.takes_vouchers()) {
            Some(voucher) if self.ledger.is_voucher(&received.key(), &voucher).await? => {
                access.trusted("")
            }
            _ => access.publisher(delivery.user()),
        };
        let transport = Transport {
            who,
            reply_to: delivery.return_address(),
            traceparent: traceparent.as_deref(),
            // Requeueing the event would count towards the queue's delivery limit.
            retries_storage: true,
        };
        let fit = |reply: Reply| match &reply.body {
            ReplyBody::Accepted(it) if to_json(&it.answer).len() > MAX_ANSWER_BYTES => {
                let why =
                    format!("the answer would have over {MAX_ANSWER_BYTES} bytes: ask for less");
                refuse(&received, Refusal::Invalid, why)
            }
            _ => reply,
        };
        Ok(self.receive(&received, transport).await?.into_iter().map(fit).collect())
    }

    /// Returns the event's acceptance or rejection and, for a repeated event, its results so far.
    pub(crate) async fn receive(
        &self,
        received: &Received<'_>,
        Transport { who, reply_to, traceparent, retries_storage }: Transport<'_>,
    ) -> Result<Vec<Reply>, tfleet_ledger::Error> {
        let span = Span::consume("event", received.traceparent().as_deref().or(traceparent));
        span.set("cloudevents.event_id", &received.id);
        span.set("cloudevents.event_source", &received.source);
        let origin = EventOrigin {
            reply_to,
            sender: who.verified_name(),
            trace: span.traceparent(),
            content: Some(received.content()),
        };
        let stored = async {
            loop {
                match self.store(received, &who, &origin).await {
                    Ok(Some(stored)) => return Ok(stored),
                    Ok(None) => {}
                    // A retry cannot fix unreadable data, and would block every later event.
                    Err(error @ tfleet_ledger::Error::Unreadable(_)) => {
                        return Ok(Stored::New(refuse(
                            received,
                            Refusal::Unavailable,
                            error.to_string(),
                        )));
                    }
                    Err(error) if retries_storage => {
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

    /// Returns `None` if another writer changed the ledger between the read and the write.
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
        match self.ledger.find_event(&key, origin).await? {
            KnownEvent::New => {}
            KnownEvent::OtherSender => {
                return forbid("another sender has used this `source` and `id`".into());
            }
            KnownEvent::OtherContent => {
                let why = "an event with other content has used this `source` and `id`: give this one a new id";
                return Ok(Some(Stored::New(refuse(received, Refusal::Conflict, why.into()))));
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
            Request::Command(command) => {
                match self.execute_command(received, &event, command, who, origin).await {
                    Ok(reply) => reply,
                    Err(CommandError::Ledger(error)) => return Err(error),
                    Err(error) => Some(refuse(received, error.refusal(), error.to_string())),
                }
            }
            _ if let Some(part) = &event.set.part => {
                self.admit_part((received, &event, part), who, origin).await?
            }
            _ => self.admit(received, &event, who, origin).await?,
        };
        Ok(reply.map(Stored::New))
    }

    /// Returns `None` if another dispatcher has stored the same event meanwhile.
    async fn execute_command(
        &self,
        received: &Received<'_>,
        event: &Event,
        command: &Command,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, CommandError> {
        let reply = |accepted| Reply::new(&event.key(), ReplyBody::Accepted(accepted));
        if let Some((scope, mode)) = command.check() {
            self.commands.authorize(command, who).await?;
            return Ok(self.reconcile(event, scope, mode, who, origin).await?.map(reply));
        } else if let Command::Undo { change_id, reason } = command {
            self.commands.authorize(command, who).await?;
            return self
                .admit_undo(received, event, (change_id, reason.as_deref()), who, origin)
                .await;
        }
        let answer = Some(self.commands.execute(command, who).await?);
        let accepted = Accepted { event_id: event.id.clone(), stacks: Vec::new(), answer };
        // A read-only command is not recorded, so that a repeat gets a fresh response. A failure to
        // record is not returned, because the caller would retry and execute the command twice.
        if !is_read_only(command)
            && let Err(error) = self.ledger.acknowledge(&event.key(), &accepted, origin).await
        {
            tracing::warn!(%error, "a repeat of this command will not be recognised");
        }
        Ok(Some(reply(accepted)))
    }

    async fn reconcile(
        &self,
        event: &Event,
        scope: &Scope,
        mode: Mode,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Accepted>, CommandError> {
        let (word, modules_only) = match mode {
            Mode::Report => ("report", false),
            Mode::Repair => ("repair", false),
            Mode::Refresh => ("refresh", true),
            Mode::Retry => ("retry", false),
        };
        let check = Check { mode, coverage: Coverage::ALL, scheduled: false };
        let mut stacks = self.commands.stacks(scope).await?;
        stacks.retain(|stack| !modules_only || stack.module().is_some());
        if stacks.is_empty() {
            return Err(CommandError::Refused(format!("{scope} has no module or cluster")));
        }
        let accepted = Accepted { event_id: event.id.clone(), stacks, answer: None };
        let audit = Actor { name: &who.actor(), reason: Some(word) }
            .audit_entry(AuditAction::Reconcile, scope);
        let audit =
            AuditEntry { event_id: Some(event.id.clone()), change_id: Some(event.key()), ..audit };
        let stored =
            self.ledger.request_check((&event.key(), &accepted), check, origin, &audit).await?;
        Ok(stored.then_some(accepted))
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

fn read(delivery: &Delivery) -> Result<Received<'_>, Unreadable> {
    Received::read_with(&delivery.attributes(), delivery.body())
}
