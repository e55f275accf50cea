//! The newest of the history. A deed is written here by the script that does it, and stays until a
//! worker has put it in the bucket.

use tfleet_schemas::HistoryEntry;

use crate::codec::{decode, moment, parse, take};
use crate::{Error, Ledger, keys};

impl Ledger {
    /// The oldest `limit` entries that are not known to be in the bucket, or all of them.
    pub async fn unarchived(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>, Error> {
        let mut read = redis::pipe();
        read.cmd("XRANGE").arg(keys::single("history")).arg("-").arg("+");
        read.arg(limit.map(|limit| ("COUNT", limit)));
        let (stored,): (Vec<Vec<redis::Value>>,) = self.query(&read).await?;
        let entry = |parts: Vec<redis::Value>| {
            let parts = &mut parts.into_iter();
            let (id, (_, deed)): (String, (String, String)) = (take(parts)?, take(parts)?);
            let (millis, sequence) = id.split_once('-').unwrap_or_default();
            let at = moment(parse(millis)?)?;
            Ok(HistoryEntry { at, sequence: parse(sequence)?, deed: decode(&deed)? })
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
