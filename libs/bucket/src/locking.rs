//! Taking and giving back a stack's locks.

use tfleet_schemas::{RunId, to_json};

use crate::{Error, Lock, Locker, StackFiles, Tag};

const SUFFIX: &str = ".tfstate.tflock";

/// A lock that someone else holds.
#[derive(Debug, Clone)]
pub struct Holder {
    pub lock: Lock,
    tag: Tag,
}

impl StackFiles {
    /// Takes the lock if it is free or, given `from`, if that holder still has it. Otherwise gives
    /// whoever has it now.
    pub async fn lock(
        &self,
        run: &RunId,
        who: &str,
        locker: Locker,
        from: Option<&Holder>,
    ) -> Result<Option<Holder>, Error> {
        let lock = Lock::new(run, who, Some(locker), self.own_state_url());
        let expected = from.map(|holder| &holder.tag);
        match self.bucket.write(&self.key(SUFFIX), to_json(&lock).into(), expected, run).await {
            Err(changed @ Error::Changed(_)) => self.holder().await?.map(Some).ok_or(changed),
            written => written.map(|_| None),
        }
    }

    /// Takes the locks of an existing state too, once the run has the stack's own. Otherwise gives
    /// whoever has one of them, and where.
    pub async fn lock_existing(
        &self,
        run: &RunId,
        who: &str,
    ) -> Result<Option<(Lock, String)>, Error> {
        let Some(existing) = &self.existing else { return Ok(None) };
        let mut lock = Lock::new(run, who, None, existing.path().to_owned());
        lock.info = format!("tfleet run under {}", self.lock_url());
        existing.lock(&lock, run).await
    }

    pub async fn is_locked(&self) -> Result<bool, Error> {
        Ok(self.holder().await?.is_some())
    }

    /// Removes the locks that `run` holds.
    pub async fn unlock(&self, run: &RunId) -> Result<(), Error> {
        if let Some(existing) = &self.existing {
            existing.unlock(run).await?;
        }
        match self.holder().await? {
            Some(holder) if holder.lock.id == run.as_str() => {
                self.bucket.remove(&self.key(SUFFIX)).await
            }
            _ => Ok(()),
        }
    }

    pub fn lock_url(&self) -> String {
        self.bucket.url_of(&self.key(SUFFIX))
    }

    async fn holder(&self) -> Result<Option<Holder>, Error> {
        Ok(self
            .bucket
            .read(&self.key(SUFFIX))
            .await?
            .map(|found| Holder { lock: Lock::parse(&found.value), tag: found.tag }))
    }
}
