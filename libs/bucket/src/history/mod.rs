//! The history of a fleet, a folder to a day. Several workers may file the same entry.

mod index;

use std::collections::BTreeMap;

use futures::{TryStreamExt, future};
use tfleet_schemas::{Digest, HistoryEntry, HistoryQuery, Moment, RunId};

use crate::{Bucket, Error};

const FOLDER: &str = "history";
const FILES_AT_ONCE: usize = 16;

impl Bucket {
    /// `entries` are in order.
    pub async fn archive(&self, entries: &[HistoryEntry]) -> Result<(), Error> {
        let writer = RunId::from(uuid::Uuid::new_v4());
        for of_one_day in entries.chunk_by(|one, next| day(one.at) == day(next.at)) {
            let [.., last] = of_one_day else { continue };
            let key = format!("{}-{}.jsonl", stem(last.at), Digest::of(of_one_day));
            self.write_lines(&key, of_one_day, &writer).await?;
            self.index_if_late(key, of_one_day).await?;
        }
        Ok(())
    }

    /// The entries that answer a query, oldest first, of those here and those in `recent`.
    pub async fn history(
        &self,
        query: &HistoryQuery,
        recent: Vec<HistoryEntry>,
    ) -> Result<Vec<HistoryEntry>, Error> {
        let mut found = Found { query, entries: BTreeMap::new() };
        found.extend(recent);
        let index = match query.scope.account() {
            Some(account) => self.index_of(account).await?,
            None => None,
        };
        match index {
            Some((newest, folders)) => {
                self.read_files(&mut found, newest).await?;
                for folder in &folders {
                    self.read_days(&mut found, folder).await?;
                }
            }
            None => self.read_days(&mut found, FOLDER).await?,
        }
        Ok(found.entries.into_values().collect())
    }

    /// Reads the history's own folder or one of its index, from the newest day back.
    async fn read_days(&self, found: &mut Found<'_>, root: &str) -> Result<(), Error> {
        let as_in_history = |key: &str| key.replacen(root, FOLDER, 1);
        let mut days = self.folders(root).await?;
        days.retain(|it| found.query.before.is_none_or(|before| as_in_history(it) <= day(before)));
        days.sort();
        for folder in days.iter().rev() {
            if found.floor().is_some_and(|floor| as_in_history(folder) < day(floor)) {
                break;
            }
            let mut files: Vec<_> = self.list(folder)?.map_ok(|(key, _)| key).try_collect().await?;
            files.sort();
            if root == FOLDER {
                self.read_files(found, files).await?;
                continue;
            }
            for list in files.iter().rev() {
                if found.floor().is_none_or(|floor| as_in_history(list) >= stem(floor)) {
                    self.read_files(found, self.read_lines(list).await?.unwrap_or_default())
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// `files` are in order.
    async fn read_files(&self, found: &mut Found<'_>, files: Vec<String>) -> Result<(), Error> {
        for batch in files.rchunks(FILES_AT_ONCE) {
            let floor = found.floor().map(stem).unwrap_or_default();
            let wanted: Vec<_> = batch.iter().filter(|key| **key >= floor).collect();
            let reads: Vec<_> = wanted.into_iter().map(|key| self.read_lines(key)).collect();
            found.extend(future::try_join_all(reads).await?.into_iter().flatten().flatten());
        }
        Ok(())
    }
}

/// The newest entries so far that answer a query.
struct Found<'a> {
    query: &'a HistoryQuery,
    entries: BTreeMap<(Moment, u64, Digest), HistoryEntry>,
}

impl Found<'_> {
    fn extend(&mut self, entries: impl IntoIterator<Item = HistoryEntry>) {
        let HistoryQuery { scope, since, before, limit } = self.query;
        for entry in entries {
            let is_in_time = Some(entry.at) >= *since && before.is_none_or(|end| entry.at < end);
            if is_in_time && entry.audit.scopes.iter().any(|own| own.overlaps(scope)) {
                self.entries.insert((entry.at, entry.sequence, Digest::of(&entry.audit)), entry);
            }
            if self.entries.len() > *limit {
                self.entries.pop_first();
            }
        }
    }

    /// Nothing older than this can be among the answers.
    fn floor(&self) -> Option<Moment> {
        let oldest =
            self.entries.values().next().filter(|_| self.entries.len() >= self.query.limit);
        oldest.map(|entry| entry.at).max(self.query.since)
    }
}

fn day(moment: Moment) -> String {
    format!("{FOLDER}/{}", moment.0.strftime("%Y-%m-%d"))
}

/// How the name of a file starts whose last entry is of that moment.
fn stem(moment: Moment) -> String {
    format!("{}/{}", day(moment), moment.0.strftime("%H%M%S%.3f"))
}

#[cfg(test)]
mod tests {
    use tfleet_schemas::{AuditAction, AuditEntry, Scope};

    use super::*;
    use crate::{AwsAccess, Settings};

    fn entry(at: &str, scope: &str) -> HistoryEntry {
        let audit = AuditEntry::new(at, AuditAction::Pause, [scope.parse().unwrap()]);
        HistoryEntry { at: at.parse().unwrap(), sequence: 0, audit }
    }

    #[tokio::test]
    async fn a_query_gives_the_newest_entries_of_its_scope_once_each_wherever_they_are() {
        let folder = tempfile::tempdir().unwrap();
        let url = Some(format!("file://{}", folder.path().display()));
        let settings = Settings { url, ..Settings::default() };
        let bucket = Bucket::open(&settings, AwsAccess::default()).unwrap();
        let entries = [
            entry("2027-01-01", "prod/iam"),
            entry("2027-01-02", "*"),
            entry("2027-01-02T09:00:00Z", "dev"),
            entry("2027-01-03", "prod"),
            entry("2027-01-04", "prod/iam"),
        ];
        bucket.archive(&entries[..3]).await.unwrap();
        bucket.archive(&entries[1..4]).await.unwrap();

        let all = HistoryQuery { scope: Scope::Fleet, since: None, before: None, limit: 9 };
        let (since, before) = (Some(entries[2].at), Some(entries[4].at));
        for (query, expected) in [
            (all.clone(), &[0, 1, 2, 3, 4][..]),
            (HistoryQuery { scope: "prod/iam".parse().unwrap(), limit: 3, ..all }, &[1, 3, 4]),
            (HistoryQuery { since, before, ..all.clone() }, &[2, 3]),
        ] {
            let found = bucket.history(&query, entries[3..].to_vec()).await.unwrap();
            assert!(found.iter().eq(expected.iter().map(|index| &entries[*index])), "{found:?}");
        }
    }

    #[tokio::test]
    async fn an_accounts_history_is_whole_without_reading_the_files_of_other_accounts() {
        let folder = tempfile::tempdir().unwrap();
        let url = Some(format!("file://{}", folder.path().display()));
        let bucket =
            Bucket::open(&Settings { url, ..Settings::default() }, AwsAccess::default()).unwrap();
        let at = |minute| format!("2027-01-01T10:{minute:02}:00Z");
        let [first, fleet, late, newest] =
            [(0, "quiet/iam"), (5, "*"), (7, "quiet"), (59, "quiet")]
                .map(|(minute, scope)| entry(&at(minute), scope));
        let busy = (10..40).map(|minute| entry(&at(minute), "busy/iam"));
        for entry in busy.chain([&first, &fleet, &newest].map(Clone::clone)) {
            bucket.archive(&[entry]).await.unwrap();
        }
        bucket.index_history(at(50).parse().unwrap()).await.unwrap();
        bucket.archive(std::slice::from_ref(&late)).await.unwrap();

        for file in std::fs::read_dir(folder.path().join("history/2027-01-01")).unwrap() {
            let path = file.unwrap().path();
            if std::fs::read_to_string(&path).unwrap().contains("busy") {
                std::fs::write(path, "damaged").unwrap();
            }
        }

        let query =
            HistoryQuery { scope: "quiet".parse().unwrap(), since: None, before: None, limit: 9 };
        assert_eq!(bucket.history(&query, Vec::new()).await.unwrap(), [first, fleet, late, newest]);
    }
}
