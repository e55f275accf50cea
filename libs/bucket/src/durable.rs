//! Copies of the ledger's durable values, a file each.

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tfleet_schemas::{Digest, RunId, to_json};

use crate::format::decode_format;
use crate::{Bucket, Error, Tagged};

const FOLDER: &str = "ledger";
const FORMAT: u32 = 1;
const FILES_AT_ONCE: usize = 16;

/// Of two with one folder and name, the one with the higher stamp counts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DurableCopy {
    pub folder: String,
    pub name: String,
    pub stamp: u64,
    pub json: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    copy: DurableCopy,
}

fn key_of(folder: &str, name: &str) -> String {
    format!("{FOLDER}/{folder}/{}.json", Digest::of(name))
}

impl Bucket {
    /// Leaves a newer copy as it is.
    pub async fn save_durable(&self, copy: DurableCopy) -> Result<(), Error> {
        let key = key_of(&copy.folder, &copy.name);
        let (stamp, writer) = (copy.stamp, RunId::from(uuid::Uuid::new_v4()));
        let text = to_json(&Stored { format: FORMAT, copy });
        loop {
            let before = self.read_durable(&key).await?;
            if before.as_ref().is_some_and(|it| it.value.stamp >= stamp) {
                return Ok(());
            }
            let tag = before.map(|it| it.tag);
            match self.write(&key, text.clone().into(), tag.as_ref(), &writer).await {
                Err(Error::Changed(_)) => {}
                written => return written.map(drop),
            }
        }
    }

    pub async fn durable_copy(
        &self,
        folder: &str,
        name: &str,
    ) -> Result<Option<DurableCopy>, Error> {
        Ok(self.read_durable(&key_of(folder, name)).await?.map(|it| it.value))
    }

    pub async fn durable_copies(&self) -> Result<Vec<DurableCopy>, Error> {
        let read = async |listed: Result<(String, _), Error>| {
            Ok::<_, Error>(self.read_durable(&listed?.0).await?.map(|it| it.value))
        };
        let copies = self.list(FOLDER)?.map(read).buffer_unordered(FILES_AT_ONCE);
        Ok(copies.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn read_durable(&self, key: &str) -> Result<Option<Tagged<DurableCopy>>, Error> {
        let Some(Tagged { value, tag }) = self.read(key).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.url_of(key), cause };
        let Stored { copy, .. } = decode_format(&value, FORMAT).map_err(unreadable)?;
        Ok(Some(Tagged { value: copy, tag }))
    }
}
