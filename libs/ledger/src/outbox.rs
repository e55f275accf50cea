//! Results between being stored and being sent, and for events that are sent again.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{
    EventKey, Outcome, Reply, ReplyBody, Report, ReturnAddress, RunId, StackRef, StackResult,
    Verdict, to_json,
};

use crate::codec::{Fields, decode};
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

/// A result that is ready to be published.
#[derive(Debug)]
pub struct Letter {
    pub reply: Reply,
    pub to: Vec<ReturnAddress>,
}

impl Answer {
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

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl Ledger {
    /// Answers that were stored more than `patience` ago and are not known to be sent.
    pub async fn unsent(&self, patience: Duration) -> Result<Vec<Answer>, Error> {
        self.overdue("outbox", patience).await?.into_iter().map(Answer::read).collect()
    }

    pub async fn letter(&self, answer: &Answer) -> Result<Letter, Error> {
        let Parts { event, event_id, stack, run, verdict } = answer.parts.clone();
        let mut read = redis::pipe();
        read.get(keys::of("run", &run));
        read.hget(keys::of("event", &event), "to");
        let (report, to): (Option<String>, Option<String>) = self.query(&read).await?;

        let report = report.as_deref().map_or_else(|| Ok(Report::new(run)), decode)?;
        let result = StackResult { event_id, stack, outcome: Outcome { verdict, report } };
        Ok(Letter {
            reply: Reply::new(&event, ReplyBody::Result(Box::new(result))),
            to: to.iter().flat_map(|lines| lines.lines()).map(decode).collect::<Result<_, _>>()?,
        })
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
                replies.push(self.letter(&Answer::read(value)?).await?.reply);
            }
        }
        Ok(Some(replies))
    }
}
