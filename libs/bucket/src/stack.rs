//! The files of one stack.

use bytes::Bytes;
use tfleet_schemas::{AccountId, RunId, StackId};

use crate::{Bucket, Error, Tag, Tagged};

#[derive(Debug, Clone)]
pub struct StackFiles {
    pub(crate) bucket: Bucket,
    stem: String,
}

impl Bucket {
    pub fn stack(&self, account: &AccountId, stack: &StackId) -> StackFiles {
        StackFiles { bucket: self.clone(), stem: format!("{account}/{stack}") }
    }
}

impl StackFiles {
    const STATE: &str = ".tfstate";

    pub fn state_url(&self) -> String {
        self.bucket.url_of(&self.key(Self::STATE))
    }

    pub async fn read_state(&self) -> Result<Option<Tagged<Bytes>>, Error> {
        self.bucket.read(&self.key(Self::STATE)).await
    }

    pub async fn write_state(
        &self,
        state: Bytes,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<Tag, Error> {
        self.bucket.write(&self.key(Self::STATE), state, expected, run).await
    }

    pub(crate) fn key(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.stem)
    }
}
