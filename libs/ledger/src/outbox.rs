//! Results between being stored and being sent, and for events that are sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redis::Cmd;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    Digest, EventKey, Outcome, Reply, ReplyBody, Report, ReturnAddress, RunId, StackRef,
    StackResult, Status, Verdict, to_json,
};

use crate::codec::{Fields, decode, millis};
use crate::{Error, Lease, Ledger, Waiter, keys, script};

/// Where an event comes from.
#[derive(Debug, Clone, Default)]
pub struct EventOrigin {
    pub reply_to: Option<ReturnAddress>,
    /// Who sent it, if that is verified. Nobody else is given its replies.
    pub sender: Option<String>,
    /// The `traceparent` that its runs and results continue.
    pub trace: Option<String>,
    /// The digest of what the event asks for. A repeat has to have the same.
    pub content: Option<Digest>,
}

/// One event's result from one stack. It refers to its run's report, which a burst's thousand
/// events would otherwise each hold a copy of.
#[derive(Debug, Clone)]
pub struct StoredResult {
    parts: Parts,
    /// The exact text in the outbox, which another release may have written.
    text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Parts {
    event: EventKey,
    event_id: String,
    stack: StackRef,
    run: RunId,
    verdict: Verdict,
    /// Takes the place of the run's report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    report: Option<Box<Report>>,
}

/// A verdict that the ledger gives by itself, with no run. It still has a run id, which makes the
/// id of its reply unique.
#[derive(Debug, Clone, PartialEq)]
pub struct SyntheticResult {
    pub run: RunId,
    pub verdict: Verdict,
}

/// A result that is ready to be published.
#[derive(Debug)]
pub struct OutgoingReply {
    pub reply: Reply,
    pub to: Vec<ReturnAddress>,
}

/// An event's return addresses, one to a line, and its trace.
type Envelope = (Option<String>, Option<String>);

/// What the ledger knows of an event.
#[derive(Debug)]
pub enum KnownEvent {
    New,
    /// Another sender has used its `source` and `id`.
    OtherSender,
    /// An event with other content has used its `source` and `id`.
    OtherContent,
    /// Its acceptance, and the latest result of each stack.
    Replies(Vec<Reply>),
}

impl StoredResult {
    /// How many to turn into replies at once, since each reply has a copy of its report.
    pub const BATCH: usize = 32;

    pub(crate) fn new(
        event: &EventKey,
        waiter: &Waiter,
        lease: &Lease,
        (verdict, report): (&Verdict, Option<Report>),
    ) -> Self {
        let parts = Parts {
            event: event.clone(),
            event_id: waiter.event_id.clone(),
            stack: lease.work.stack.clone(),
            run: lease.run.clone(),
            verdict: verdict.clone(),
            report: report.map(Box::new),
        };
        Self { text: to_json(&parts), parts }
    }

    pub(crate) fn read(text: String) -> Result<Self, Error> {
        Ok(Self { parts: decode(&text)?, text })
    }

    pub(crate) fn verdict_of(text: &str) -> Result<Verdict, Error> {
        Ok(decode::<Parts>(text)?.verdict)
    }

    pub fn stack(&self) -> &StackRef {
        &self.parts.stack
    }

    pub fn status(&self) -> Status {
        self.parts.verdict.status
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl Ledger {
    pub(crate) fn encode_result(
        &self,
        SyntheticResult { run, verdict }: &SyntheticResult,
    ) -> serde_json::Value {
        json!({"run": run, "verdict": verdict, "keep_event": millis(self.retention().events)})
    }

    /// Results that were stored more than `patience` ago and are not known to be sent.
    pub async fn unsent(&self, patience: Duration) -> Result<Vec<StoredResult>, Error> {
        self.overdue("outbox", patience).await?.into_iter().map(StoredResult::read).collect()
    }

    pub async fn outgoing_replies(
        &self,
        results: &[StoredResult],
    ) -> Result<Vec<OutgoingReply>, Error> {
        let runs: BTreeSet<_> =
            results.iter().filter(|it| it.parts.report.is_none()).map(|it| &it.parts.run).collect();
        let stored: Vec<Option<String>> =
            self.each(runs.iter().map(|run| Cmd::get(keys::of("run", run)))).await?;
        let mut reports = BTreeMap::new();
        for (run, report) in runs.into_iter().zip(stored) {
            reports.insert(
                run,
                report.as_deref().map_or_else(|| Ok(Report::new(run.clone())), decode)?,
            );
        }

        let read = |result: &StoredResult| {
            Cmd::hmget(keys::of("event", &result.parts.event), &["to", "trace"])
        };
        let origins: Vec<Envelope> =
            self.each(results.iter().map(read).collect::<Vec<_>>()).await?;
        let reply = |(stored, (to, trace)): (&StoredResult, Envelope)| {
            let Parts { event, event_id, stack, run, verdict, report } = stored.parts.clone();
            let outcome = Outcome {
                verdict,
                report: report.map_or_else(|| reports[&run].clone(), |own| *own),
            };
            let result =
                Box::new(StackResult { event_id, change_id: Some(event.clone()), stack, outcome });
            let mut reply = Reply::new(&event, ReplyBody::Result(result));
            reply.traceparent = trace;
            let to = to.iter().flat_map(|lines| lines.lines()).map(decode);
            Ok(OutgoingReply { reply, to: to.collect::<Result<_, _>>()? })
        };
        results.iter().zip(origins).map(reply).collect()
    }

    pub async fn mark_sent(&self, results: &[StoredResult]) -> Result<(), Error> {
        if results.is_empty() {
            return Ok(());
        }
        let texts: Vec<_> = results.iter().map(StoredResult::text).collect();
        self.query(redis::pipe().zrem(keys::single("outbox"), texts).ignore()).await
    }

    /// Results that are still to come will also go to the origin's return address.
    pub async fn find_event(
        &self,
        event: &EventKey,
        origin: &EventOrigin,
    ) -> Result<KnownEvent, Error> {
        let address = origin.reply_to.as_ref().map(to_json);
        let args = json!({"event": event, "address": address, "sender": origin.sender, "content": origin.content});
        let Some(fields) = self.invoke::<Option<Fields>>(&script::FIND_EVENT, args).await? else {
            return Ok(KnownEvent::New);
        };
        let (mut replies, mut results) = (Vec::new(), Vec::new());
        for (name, value) in fields {
            if name == "other_sender" {
                return Ok(KnownEvent::OtherSender);
            } else if name == "other_content" {
                return Ok(KnownEvent::OtherContent);
            } else if name == "accepted" {
                replies.push(Reply::new(event, ReplyBody::Accepted(decode(&value)?)));
            } else if name.starts_with("answer:") {
                results.push(StoredResult::read(value)?);
            }
        }
        for batch in results.chunks(StoredResult::BATCH) {
            replies.extend(self.outgoing_replies(batch).await?.into_iter().map(|it| it.reply));
        }
        Ok(KnownEvent::Replies(replies))
    }

    /// Something cheap to read that changes when an event gets a stack's first or last result.
    pub async fn progress(&self, event: &EventKey) -> Result<(usize, Option<i64>), Error> {
        let event = keys::of("event", event);
        self.query(redis::pipe().hlen(&event).hget(&event, "open")).await
    }

    /// The `traceparent` of each event, if it has one.
    pub async fn traces(&self, events: &[&EventKey]) -> Result<Vec<Option<String>>, Error> {
        let read = |event| Cmd::hget(keys::of("event", event), "trace");
        self.each(events.iter().map(read).collect::<Vec<_>>()).await
    }
}
