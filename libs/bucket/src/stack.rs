//! The files of one stack.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tfleet_schemas::{AccountId, RunId, StackId};

use crate::{Bucket, Error, ExistingState, Tag, Tagged};
use tfleet_schemas::{AccountName, Renames};

#[derive(Debug, Clone)]
pub struct StackFiles {
    pub(crate) bucket: Bucket,
    stem: String,
    /// A state elsewhere, whose locks count too.
    pub(crate) existing: Option<Box<ExistingState>>,
    /// That state has been copied, and the stack's own is used from now on.
    is_copied: bool,
    pub(crate) names: Option<Box<Names>>,
}

/// The id of each account, and the names that accounts had before.
#[derive(Debug, Default)]
pub struct AccountNames {
    pub(crate) ids: BTreeMap<AccountName, AccountId>,
    pub(crate) former: Renames,
}

#[derive(Debug, Clone)]
pub(crate) struct Names {
    /// That of the stack's account.
    pub(crate) own: AccountName,
    pub(crate) all: Arc<AccountNames>,
}

impl Bucket {
    pub fn stack(&self, account: &AccountId, stack: &StackId) -> StackFiles {
        StackFiles {
            bucket: self.clone(),
            stem: format!("{account}/{stack}"),
            existing: None,
            is_copied: false,
            names: None,
        }
    }
}

impl StackFiles {
    const STATE: &str = ".tfstate";

    pub fn with_state(self, existing: ExistingState) -> Self {
        Self { existing: Some(existing.into()), ..self }
    }

    /// Goes on with the state in tfleet's own bucket. It still gives back the other's locks.
    pub fn use_own_state(&mut self) {
        self.is_copied = true;
    }

    /// The state in use, if it is not in tfleet's own bucket.
    pub fn existing_state(&self) -> Option<&ExistingState> {
        self.existing.as_deref().filter(|_| !self.is_copied)
    }

    pub fn state_url(&self) -> String {
        self.existing_state().map_or_else(|| self.own_state_url(), |it| it.url().to_string())
    }

    pub fn own_state_url(&self) -> String {
        self.bucket.url_of(&self.key(Self::STATE))
    }

    pub async fn read_state(&self) -> Result<Option<Tagged<Bytes>>, Error> {
        match self.existing_state() {
            Some(existing) => existing.read().await,
            None => self.bucket.read(&self.key(Self::STATE)).await,
        }
    }

    pub async fn write_state(
        &self,
        state: Bytes,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<Tag, Error> {
        match self.existing_state() {
            Some(existing) => existing.write(state, expected, run).await,
            None => self.bucket.write(&self.key(Self::STATE), state, expected, run).await,
        }
    }

    pub(crate) fn key(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.stem)
    }
}
