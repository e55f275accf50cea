//! The lock file of terraform's S3 backend, through which people and tfleet exclude each other.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{RunId, to_json};

use crate::{Error, StackFiles, Tag};

const SUFFIX: &str = ".tfstate.tflock";

/// Terraform's lock information, with one field of tfleet's own, which terraform ignores.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Lock {
    #[serde(rename = "ID")]
    pub id: String,
    operation: String,
    info: String,
    who: String,
    version: String,
    created: Option<Timestamp>,
    path: String,
    /// Absent from a person's lock.
    pub tfleet: Option<Locker>,
}

/// The kind of run that holds a lock, with what it takes to tell that the run is over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Locker {
    Fleet {
        #[serde(with = "humantime_serde")]
        lease: Duration,
    },
    Local {
        machine: String,
        pid: u32,
    },
}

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
        let lock = Lock {
            id: run.to_string(),
            operation: "OperationTypeApply".to_owned(),
            info: "tfleet run".to_owned(),
            who: who.to_owned(),
            version: format!("tfleet {}", env!("CARGO_PKG_VERSION")),
            created: Some(Timestamp::now()),
            path: self.state_url(),
            tfleet: Some(locker),
        };
        let expected = from.map(|holder| &holder.tag);
        match self.bucket.write(&self.key(SUFFIX), to_json(&lock).into(), expected, run).await {
            Err(changed @ Error::Changed(_)) => self.holder().await?.map(Some).ok_or(changed),
            written => written.map(|_| None),
        }
    }

    /// Removes the lock if `run` holds it.
    pub async fn unlock(&self, run: &RunId) -> Result<(), Error> {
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
        // A lock that cannot be read is somebody's all the same.
        Ok(self.bucket.read(&self.key(SUFFIX)).await?.map(|found| Holder {
            lock: serde_json::from_slice(&found.value).unwrap_or_default(),
            tag: found.tag,
        }))
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.who.is_empty() { "someone unnamed" } else { &self.who })?;
        if let Some(created) = self.created {
            write!(f, " since {created:.0}")?;
        }
        write!(f, " (lock {})", self.id)
    }
}
