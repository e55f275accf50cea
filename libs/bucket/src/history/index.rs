//! Which files of the history concern which account, so that a quiet account's is read in a few calls.
//!
//! Each account has a folder like the history's own, whose files list the history's. The index is
//! complete up to the file that the cursor names.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_schemas::{AccountName, Digest, HistoryEntry, Moment, RunId};

use super::{FILES_AT_ONCE, FOLDER, stem};
use crate::{Bucket, Error};

const INDEX: &str = "history_index";
const CURSOR: &str = "history_index/cursor";
/// The folder for entries about the whole fleet. No account can have this name.
const FLEET: &str = "@fleet";
/// Fewer new files than this cost less to read than to index.
const FEWEST_FILES: usize = 16;
const MOST_FILES: usize = 1000;

impl Bucket {
    /// Indexes the files up to `until`, which is so long ago that none is still being written.
    pub async fn index_history(&self, until: Moment) -> Result<(), Error> {
        let mut files = self.files_after(self.cursor().await?.as_deref().unwrap_or(FOLDER)).await?;
        files.retain(|key| *key < stem(until));
        if files.len() < FEWEST_FILES {
            return Ok(());
        }
        for batch in files
            .chunk_by(|one, next| folder_of(one) == folder_of(next))
            .flat_map(|it| it.chunks(MOST_FILES))
        {
            let read = async |key: String| {
                Ok::<_, Error>((accounts(&self.read_lines(&key).await?.unwrap_or_default()), key))
            };
            let reads = stream::iter(batch.to_vec()).map(read).buffered(FILES_AT_ONCE);
            self.add_to_index(reads.try_collect().await?).await?;
            self.replace(CURSOR, batch[batch.len() - 1].clone().into()).await?;
        }
        Ok(())
    }

    /// Indexes a file that was written behind the cursor, as one from a machine with a slow clock is.
    pub(super) async fn index_if_late(
        &self,
        key: String,
        entries: &[HistoryEntry],
    ) -> Result<(), Error> {
        match self.cursor().await? {
            Some(cursor) if key <= cursor => {
                self.add_to_index(vec![(accounts(entries), key)]).await
            }
            _ => Ok(()),
        }
    }

    /// The files that the index has yet to cover, and the index's folders for an account. `None` if
    /// there is no index that this process may read.
    pub(super) async fn index_of(
        &self,
        account: &AccountName,
    ) -> Result<Option<(Vec<String>, [String; 2])>, Error> {
        let cursor = self
            .cursor()
            .await
            .or_else(|error| if error.is_denial() { Ok(None) } else { Err(error) })?;
        let Some(cursor) = cursor else { return Ok(None) };
        let folders = [account.as_str(), FLEET].map(|name| format!("{INDEX}/{name}"));
        Ok(Some((self.files_after(&cursor).await?, folders)))
    }

    async fn cursor(&self) -> Result<Option<String>, Error> {
        Ok(self.read(CURSOR).await?.map(|it| String::from_utf8_lossy(&it.value).into_owned()))
    }

    async fn files_after(&self, key: &str) -> Result<Vec<String>, Error> {
        let mut files = self.keys_after(FOLDER, key).await?;
        files.sort();
        Ok(files)
    }

    /// `files` are of one day, and in order.
    async fn add_to_index(&self, files: Vec<(BTreeSet<String>, String)>) -> Result<(), Error> {
        let mut listed = BTreeMap::<_, Vec<_>>::new();
        for (accounts, key) in files {
            accounts
                .into_iter()
                .for_each(|account| listed.entry(account).or_default().push(key.clone()));
        }
        let writer = &RunId::from(uuid::Uuid::new_v4());
        let write = async |(account, keys): (String, Vec<String>)| {
            let (last, _) =
                keys[keys.len() - 1][FOLDER.len()..].rsplit_once('-').unwrap_or_default();
            let key = format!("{INDEX}/{account}{last}-{}.jsonl", Digest::of(&keys));
            self.write_lines(&key, &keys, writer).await
        };
        stream::iter(listed).map(write).buffer_unordered(FILES_AT_ONCE).try_collect().await
    }
}

fn accounts(entries: &[HistoryEntry]) -> BTreeSet<String> {
    let scopes = entries.iter().flat_map(|entry| &entry.audit.scopes);
    scopes.map(|scope| scope.account().map_or(FLEET, AccountName::as_str).to_owned()).collect()
}

fn folder_of(key: &str) -> Option<&str> {
    key.rsplit_once('/').map(|(folder, _)| folder)
}
