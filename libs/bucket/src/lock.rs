//! The lock of terraform's S3 backend, through which people and tfleet exclude each other.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tfleet_schemas::RunId;

/// Terraform's lock information, with one field of tfleet's own, which terraform ignores.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Lock {
    #[serde(rename = "ID")]
    pub id: String,
    operation: String,
    pub(crate) info: String,
    who: String,
    version: String,
    created: Option<Timestamp>,
    path: String,
    /// Only in the lock of a state in tfleet's bucket. `tofu force-unlock` removes a table's lock only
    /// if its text is exactly what OpenTofu would have written.
    #[serde(skip_serializing_if = "Option::is_none")]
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

impl Lock {
    pub(crate) fn new(run: &RunId, who: &str, locker: Option<Locker>, path: String) -> Self {
        Self {
            id: run.to_string(),
            operation: "OperationTypeApply".to_owned(),
            info: "tfleet run".to_owned(),
            who: who.to_owned(),
            version: format!("tfleet {}", env!("CARGO_PKG_VERSION")),
            created: Some(Timestamp::now()),
            path,
            tfleet: locker,
        }
    }

    /// A lock that cannot be read is somebody's all the same.
    pub(crate) fn parse(text: &[u8]) -> Self {
        serde_json::from_slice(text).unwrap_or_default()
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
