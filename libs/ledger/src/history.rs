//! The newest part of the history. The script that carries an action out also writes its audit
//! entry, which stays here until a worker has put it in the bucket.

use serde_json::json;
use tfleet_schemas::{AuditEntry, HistoryEntry};

use crate::codec::{decode, encode_each, moment, parse, take};
use crate::{Error, Ledger, keys, script};

impl Ledger {
    /// Stores the audit entry of an action that changes nothing else in the ledger.
    pub async fn add_to_history(&self, entry: &AuditEntry) -> Result<(), Error> {
        self.invoke(&script::ADD_TO_HISTORY, json!({"audit": encode_each([entry])})).await
    }

    /// The oldest `limit` entries that are not known to be in the bucket, or all of them.
    pub async fn unarchived(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>, Error> {
        let mut read = redis::pipe();
        read.cmd("XRANGE").arg(keys::single("history")).arg("-").arg("+");
        read.arg(limit.map(|limit| ("COUNT", limit)));
        let (stored,): (Vec<Vec<redis::Value>>,) = self.query(&read).await?;
        let entry = |parts: Vec<redis::Value>| {
            let parts = &mut parts.into_iter();
            let (id, (_, audit)): (String, (String, String)) = (take(parts)?, take(parts)?);
            let (millis, sequence) = id.split_once('-').unwrap_or_default();
            let at = moment(parse(millis)?)?;
            Ok(HistoryEntry { at, sequence: parse(sequence)?, audit: decode(&audit)? })
        };
        stored.into_iter().map(entry).collect()
    }

    pub async fn mark_archived(&self, entries: &[HistoryEntry]) -> Result<(), Error> {
        let ids = entries.iter().map(|it| format!("{}-{}", it.at.0.as_millisecond(), it.sequence));
        let mut remove = redis::pipe();
        remove.cmd("XDEL").arg(keys::single("history")).arg(ids.collect::<Vec<_>>());
        self.query(remove.ignore()).await
    }
}
