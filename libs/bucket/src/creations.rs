//! The record of what one run's apply has made and not yet saved in the state.
//!
//! Each run has a file of its own, so one whose lease has lapsed can still write it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{RunId, to_json};

use crate::format::decode_format;
use crate::{Error, StackFiles};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    creations: T,
}

impl StackFiles {
    pub async fn save_creations(
        &self,
        run: &RunId,
        creations: impl Serialize,
    ) -> Result<(), Error> {
        let stored = to_json(&Stored { format: FORMAT, creations });
        self.bucket.replace(&self.creations_key(run), stored.into()).await
    }

    /// `None` if the run began no creation.
    pub async fn read_creations<T: DeserializeOwned>(
        &self,
        run: &RunId,
    ) -> Result<Option<T>, Error> {
        let key = self.creations_key(run);
        let Some(stored) = self.bucket.read(&key).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.bucket.url_of(&key), cause };
        let Stored { creations, .. } = decode_format(&stored.value, FORMAT).map_err(unreadable)?;
        Ok(Some(creations))
    }

    pub async fn remove_creations(&self, run: &RunId) -> Result<(), Error> {
        self.bucket.remove(&self.creations_key(run)).await
    }

    fn creations_key(&self, run: &RunId) -> String {
        self.key(&format!(".creations/{run}.json"))
    }
}
