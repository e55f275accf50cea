//! The latest results, in order, for readers that keep their own cursor.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_json::json;

use crate::codec::{Fields, millis, parse, take};
use crate::{Error, Ledger, StoredResult, keys, script};

/// A position in the stream of results, which means the same to every dispatcher.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// When the result was stored, since the epoch.
    pub millis: u64,
    sequence: u32,
}

#[derive(Debug)]
pub struct FeedEntry {
    pub cursor: Cursor,
    pub result: StoredResult,
    /// The time since the event was accepted, if this is the stack's first result for the event.
    pub took: Option<Duration>,
}

impl Ledger {
    /// The position after all results so far.
    pub async fn feed_end(&self) -> Result<Cursor, Error> {
        let newest = self.read_feed("XREVRANGE", "+", "-", 1).await?.pop();
        Ok(newest.map(|entry| entry.cursor).unwrap_or_default())
    }

    pub async fn feed(&self, after: Cursor, limit: usize) -> Result<Vec<FeedEntry>, Error> {
        self.read_feed("XRANGE", &format!("({after}"), "+", limit).await
    }

    /// Whether every result after `cursor` is still kept.
    pub async fn feed_reaches(&self, cursor: Cursor) -> Result<bool, Error> {
        let id = &cursor.to_string();
        Ok(cursor == Cursor::default() || !self.read_feed("XRANGE", id, id, 1).await?.is_empty())
    }

    /// Takes or renews the lock on a webhook, and moves its cursor to `reached`. Gives the cursor,
    /// or `None` if no result follows the cursor or another dispatcher has the lock.
    pub async fn lock_webhook(
        &self,
        webhook: &str,
        reached: Option<Cursor>,
        ttl: Duration,
    ) -> Result<Option<Cursor>, Error> {
        let args = json!({
            "webhook": webhook,
            "dispatcher": self.process(),
            "reached": reached.map(|cursor| cursor.to_string()),
            "ttl": millis(ttl),
        });
        self.invoke::<Option<String>>(&script::WEBHOOK_LOCK, args)
            .await?
            .as_deref()
            .map(parse)
            .transpose()
    }

    async fn read_feed(
        &self,
        command: &str,
        from: &str,
        to: &str,
        limit: usize,
    ) -> Result<Vec<FeedEntry>, Error> {
        let mut read = redis::pipe();
        read.cmd(command).arg(keys::single("results")).arg(from).arg(to).arg("COUNT").arg(limit);
        let (stored,): (Vec<Vec<redis::Value>>,) = self.query(&read).await?;
        let entry = |parts: Vec<redis::Value>| {
            let parts = &mut parts.into_iter();
            let (id, mut fields): (String, Fields) = (take(parts)?, take(parts)?);
            Ok(FeedEntry {
                cursor: parse(&id)?,
                result: StoredResult::read(fields.remove("answer").unwrap_or_default())?,
                took: fields.get("took").and_then(|it| it.parse().ok()).map(Duration::from_millis),
            })
        };
        stored.into_iter().map(entry).collect()
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cursor = text.split_once('-').and_then(|(millis, sequence)| {
            Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
        });
        cursor.ok_or_else(|| format!("{text:?} is not the id of a result in the stream"))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}
