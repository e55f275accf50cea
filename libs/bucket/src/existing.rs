//! A state in somebody else's bucket, which people and other tools go on using.

use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{AccountId, Digest, RunId, StackId, StateSpec, StateUrl, to_json};

use crate::lock::Lock;
use crate::lock_table::LockTable;
use crate::store::{Bucket, Tag, Tagged};
use crate::{AwsAccess, Error, Settings, s3};

#[derive(Debug, Clone)]
pub struct ExistingState {
    bucket: Bucket,
    table: Option<LockTable>,
    url: StateUrl,
    /// It is only to be copied, so nothing is written beside it.
    is_read_only: bool,
}

/// The stack that has taken a state on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateOwner {
    pub account: AccountId,
    pub stack: StackId,
}

impl ExistingState {
    pub async fn connect(spec: &StateSpec, mut aws: AwsAccess) -> Result<Self, Error> {
        let url = spec.existing().ok_or(Error::Url)?.clone();
        let (name, _) = url.bucket_and_key();
        aws.region = match &spec.region {
            Some(region) => Some(region.to_string()),
            None => s3::region_of(name, &aws).await.or(aws.region),
        };
        let settings = Settings {
            url: Some(format!("s3://{name}")),
            encrypt: spec.encrypt,
            kms_key_id: spec.kms_key_id.clone(),
            ..Settings::default()
        };
        let table =
            spec.lock_table.as_ref().map(|it| LockTable::new(it, &settings, &aws)).transpose()?;
        Ok(Self {
            bucket: Bucket::open(&settings, aws)?,
            table,
            url,
            is_read_only: spec.url.is_none(),
        })
    }

    /// Another state of the same backend, on the same connections.
    pub fn at(&self, url: &StateUrl) -> Self {
        Self { url: url.clone(), ..self.clone() }
    }

    pub fn url(&self) -> &StateUrl {
        &self.url
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub async fn exists(&self) -> Result<bool, Error> {
        Ok(self.bucket.tag(self.key()).await?.is_some())
    }

    /// The workspaces that have a state of this key under `prefix`, which is `env:` by default.
    pub async fn workspaces(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let all: Vec<_> = self.bucket.list(prefix)?.try_collect().await?;
        let name = |key: &str| {
            let (name, own) = key.strip_prefix(prefix)?.strip_prefix('/')?.split_once('/')?;
            (own == self.key()).then(|| name.to_owned())
        };
        Ok(all.iter().filter_map(|(key, _)| name(key)).collect())
    }

    pub async fn read(&self) -> Result<Option<Tagged<Bytes>>, Error> {
        self.bucket.read(self.key()).await
    }

    pub(crate) async fn write(
        &self,
        state: Bytes,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<Tag, Error> {
        assert!(!self.is_read_only, "a state is copied before it is changed");
        let tag = self.bucket.write(self.key(), state.clone(), expected, run).await?;
        if let Some(table) = &self.table {
            table.save_digest(self.path(), &state).await?;
        }
        Ok(tag)
    }

    /// Takes the lock file and the table's lock, or gives whoever has one, and where. A lock with the
    /// same `info` is that of an earlier run of the same stack, which has ended.
    pub(crate) async fn lock(
        &self,
        lock: &Lock,
        run: &RunId,
    ) -> Result<Option<(Lock, String)>, Error> {
        let (text, file) = (to_json(lock), self.lock_key());
        let other = |found: &[u8]| Some(Lock::parse(found)).filter(|it| it.info != lock.info);

        let found = self.bucket.read(&file).await?;
        if let Some(holder) = found.as_ref().and_then(|it| other(&it.value)) {
            return Ok(Some((holder, self.bucket.url_of(&file))));
        }
        if let Some(table) = &self.table {
            let found = table.holder(self.path()).await?;
            if let Some(holder) = found.as_ref().and_then(|it| other(it.as_bytes())) {
                return Ok(Some((holder, format!("the table {}", table.name))));
            }
            if !(self.is_read_only || table.lock(self.path(), &text, found.as_deref()).await?) {
                return Err(Error::Changed(table.name.clone()));
            }
        }
        if !self.is_read_only {
            self.bucket.write(&file, text.into(), found.as_ref().map(|it| &it.tag), run).await?;
        }
        Ok(None)
    }

    /// Whether each of its locks is taken.
    pub async fn is_locked(&self) -> Result<bool, Error> {
        let is_table_locked = match &self.table {
            Some(table) => table.holder(self.path()).await?.is_some(),
            None => true,
        };
        Ok(is_table_locked && self.bucket.tag(&self.lock_key()).await?.is_some())
    }

    /// Removes the locks that `run` holds.
    pub(crate) async fn unlock(&self, run: &RunId) -> Result<(), Error> {
        let (file, is_own) =
            (self.lock_key(), |found: &[u8]| Lock::parse(found).id == run.as_str());
        if self.is_read_only {
            return Ok(());
        }
        if let Some(table) = &self.table
            && let Some(lock) = table.holder(self.path()).await?.filter(|it| is_own(it.as_bytes()))
        {
            table.unlock(self.path(), &lock).await?;
        }
        match self.bucket.read(&file).await? {
            Some(found) if is_own(&found.value) => self.bucket.remove(&file).await,
            _ => Ok(()),
        }
    }

    /// The state, as terraform's locks name it.
    pub(crate) fn path(&self) -> &str {
        self.url.as_str().trim_start_matches("s3://")
    }

    fn key(&self) -> &str {
        self.url.bucket_and_key().1
    }

    fn lock_key(&self) -> String {
        format!("{}.tflock", self.key())
    }
}

impl Bucket {
    /// Whether the URL is that of one of this bucket's own files.
    pub fn has(&self, url: &StateUrl) -> bool {
        url.is_under(&self.url_of(""))
    }

    pub async fn state_owner(&self, url: &StateUrl) -> Result<Option<Tagged<StateOwner>>, Error> {
        let key = owner_key(url);
        let Some(Tagged { value, tag }) = self.read(&key).await? else { return Ok(None) };
        let unreadable = |cause: serde_json::Error| Error::Unreadable {
            path: self.url_of(&key),
            cause: cause.to_string(),
        };
        Ok(Some(Tagged { value: serde_json::from_slice(&value).map_err(unreadable)?, tag }))
    }

    pub async fn set_state_owner(
        &self,
        url: &StateUrl,
        owner: &StateOwner,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<(), Error> {
        self.write(&owner_key(url), to_json(owner).into(), expected, run).await.map(drop)
    }
}

fn owner_key(url: &StateUrl) -> String {
    format!("state-owners/{}.json", Digest::of(url))
}
