//! Results between being stored and being sent, and for events that are sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redis::Cmd;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    EventKey, Outcome, Reply, ReplyBody, Report, ReturnAddress, RunId, StackRef, StackResult,
    Verdict, to_json,
};

use crate::codec::{Fields, decode, millis};
use crate::{Error, Lease, Ledger, Waiter, keys, script};

/// One event's result from one stack. It refers to its run's report, which a burst's thousand
/// events would otherwise each hold a copy of.
#[derive(Debug, Clone)]
pub struct Answer {
    parts: Parts,
    /// As it stands in the outbox, which another release may have written.
    text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Parts {
    event: EventKey,
    event_id: String,
    stack: StackRef,
    run: RunId,
    verdict: Verdict,
}

/// A verdict that the ledger gives by itself, with no run. It has a run's id all the same, since
/// that is what tells one result from another.
#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    pub run: RunId,
    pub verdict: Verdict,
}

/// A result that is ready to be published.
#[derive(Debug)]
pub struct Letter {
    pub reply: Reply,
    pub to: Vec<ReturnAddress>,
}

impl Answer {
    /// How many to turn into letters at once, each of which has a copy of its report.
    pub const BATCH: usize = 32;

    pub(crate) fn new(event: &EventKey, waiter: &Waiter, lease: &Lease, verdict: &Verdict) -> Self {
        let parts = Parts {
            event: event.clone(),
            event_id: waiter.event_id.clone(),
            stack: lease.work.stack.clone(),
            run: lease.run.clone(),
            verdict: verdict.clone(),
        };
        Self { text: to_json(&parts), parts }
    }

    fn read(text: String) -> Result<Self, Error> {
        Ok(Self { parts: decode(&text)?, text })
    }

    pub(crate) fn verdict_of(text: &str) -> Result<Verdict, Error> {
        Ok(decode::<Parts>(text)?.verdict)
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl Ledger {
    pub(crate) fn spell(&self, Notice { run, verdict }: &Notice) -> serde_json::Value {
        json!({"run": run, "verdict": verdict, "keep_event": millis(self.retention().events)})
    }

    /// Answers that were stored more than `patience` ago and are not known to be sent.
    pub async fn unsent(&self, patience: Duration) -> Result<Vec<Answer>, Error> {
        self.overdue("outbox", patience).await?.into_iter().map(Answer::read).collect()
    }

    pub async fn letters(&self, answers: &[Answer]) -> Result<Vec<Letter>, Error> {
        let runs: BTreeSet<_> = answers.iter().map(|answer| &answer.parts.run).collect();
        let stored: Vec<Option<String>> =
            self.each(runs.iter().map(|run| Cmd::get(keys::of("run", run)))).await?;
        let mut reports = BTreeMap::new();
        for (run, report) in runs.into_iter().zip(stored) {
            reports.insert(
                run,
                report.as_deref().map_or_else(|| Ok(Report::new(run.clone())), decode)?,
            );
        }

        let reads =
            answers.iter().map(|answer| Cmd::hget(keys::of("event", &answer.parts.event), "to"));
        let addresses: Vec<Option<String>> = self.each(reads).await?;
        let letter = |(answer, to): (&Answer, Option<String>)| {
            let Parts { event, event_id, stack, run, verdict } = answer.parts.clone();
            let outcome = Outcome { verdict, report: reports[&run].clone() };
            Ok(Letter {
                reply: Reply::new(
                    &event,
                    ReplyBody::Result(Box::new(StackResult { event_id, stack, outcome })),
                ),
                to: to
                    .iter()
                    .flat_map(|lines| lines.lines())
                    .map(decode)
                    .collect::<Result<_, _>>()?,
            })
        };
        answers.iter().zip(addresses).map(letter).collect()
    }

    pub async fn mark_sent(&self, answers: &[Answer]) -> Result<(), Error> {
        if answers.is_empty() {
            return Ok(());
        }
        let texts: Vec<_> = answers.iter().map(Answer::text).collect();
        self.query(redis::pipe().zrem(keys::single("outbox"), texts).ignore()).await
    }

    /// The replies that an event has had, with the latest result of each stack, or `None` if it is
    /// new. Results that are still to come will also go to `reply_to`.
    pub async fn recall(
        &self,
        event: &EventKey,
        reply_to: Option<&ReturnAddress>,
    ) -> Result<Option<Vec<Reply>>, Error> {
        let args = json!({"event": event, "address": reply_to.map(to_json)});
        let Some(fields) = self.invoke::<Option<Fields>>(&script::RECALL, args).await? else {
            return Ok(None);
        };
        let mut replies = Vec::new();
        for (name, value) in fields {
            if name == "accepted" {
                replies.push(Reply::new(event, ReplyBody::Accepted(decode(&value)?)));
            } else if name.starts_with("answer:") {
                replies.extend(
                    self.letters(&[Answer::read(value)?])
                        .await?
                        .into_iter()
                        .map(|letter| letter.reply),
                );
            }
        }
        Ok(Some(replies))
    }
}
