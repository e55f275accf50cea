//! Terraform state, its locks, versions and manifests, with the history and the logs, in S3 or a folder.
//!
//! ```text
//! <account id>/<stack>.tfstate                          plain terraform state
//! <account id>/<stack>.tfstate.tflock                   the lock of terraform's own S3 backend
//! <account id>/<stack>.tfstate.versions/<version>.json  the state before each apply
//! <account id>/<stack>.manifest.json                    what the state is meant to hold
//! <account id>/<stack>.packages/<digest>.tar.gz         a module's files, as they were applied
//! <account id>/<stack>.packages/held-plan.tar.gz         its plan, while that awaits approval
//! <account id>/<stack>.view.json                        a module's objects, graph and outputs
//! <account id>/<stack>.creations/<run>.json             what an apply has made and not yet saved
//! history/<day>/<time of the last>-<digest>.jsonl       who did what, never removed
//! history_index/<account>/<day>/…                       which of those files concern the account
//! ledger/<folder>/<digest>.json                         what the ledger has that belongs to no stack
//! logs/<run>.jsonl                                      what a run said
//! organization.json                                     an organization's accounts, as last listed
//! state-owners/<digest>.json                            the stack that has taken on an existing state
//! stops.json                                            what people have paused, cancelled and rejected
//! ```
//!
//! Every write names the object that it replaces, and fails if another has taken its place.

mod creations;
mod durable;
mod existing;
mod format;
mod history;
mod lines;
mod lock;
mod lock_table;
mod locking;
mod logs;
mod manifest;
mod organization;
mod releases;
mod renamed;
mod s3;
mod stack;
mod stops;
mod store;
mod versions;
mod view;

use std::time::Duration;

use serde::Deserialize;

pub use durable::DurableCopy;
pub use existing::{ExistingState, StateOwner};
pub use lock::{Lock, Locker};
pub use locking::Holder;
pub use manifest::{ManagedBy, Manifest, RejectedPlan, Safeguards, Tracked};
pub use releases::{Release, Releases};
pub use s3::AwsAccess;
pub use stack::{AccountNames, StackFiles};
pub use stops::{Stop, Stops};
pub use store::{Bucket, Tag, Tagged};
pub use versions::SavedVersion;

/// The `[state]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub url: Option<String>,
    /// The bucket's region. Without it, S3 is asked.
    pub region: Option<String>,
    /// Ask for S3's own encryption with each write, as some buckets' policies demand.
    pub encrypt: bool,
    /// The same for a key in KMS.
    pub kms_key_id: Option<String>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            region: None,
            encrypt: false,
            kms_key_id: None,
            timeout: Duration::from_secs(30),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("set state.url to s3://bucket/prefix or file:///folder")]
    Url,
    #[error("cannot use the state folder {path}: {cause}")]
    Folder { path: String, cause: std::io::Error },
    #[error("cannot {verb} {path} ({}): check state.url and the AWS credentials", brief(cause))]
    Store { verb: &'static str, path: String, cause: object_store::Error },
    #[error("{0} was changed by someone else during this run")]
    Changed(String),
    #[error("{path} cannot be read: {cause}")]
    Unreadable { path: String, cause: String },
}

impl Error {
    /// The operating system's error, if the cause is one.
    pub fn io_kind(&self) -> Option<std::io::ErrorKind> {
        let cause: &(dyn std::error::Error + 'static) = match self {
            Self::Folder { cause, .. } => cause,
            Self::Store { cause, .. } => cause,
            _ => return None,
        };
        let mut causes = std::iter::successors(Some(cause), |cause| cause.source());
        causes.find_map(|cause| Some(cause.downcast_ref::<std::io::Error>()?.kind()))
    }

    pub fn is_denial(&self) -> bool {
        use object_store::Error::{PermissionDenied, Unauthenticated};
        matches!(self, Self::Store { cause: PermissionDenied { .. } | Unauthenticated { .. }, .. })
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Url | Self::Unreadable { .. })
    }
}

/// The innermost cause, with S3's XML cut down to its code.
fn brief(error: &object_store::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    let text = cause.to_string();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    code.map_or_else(|| text.lines().next().unwrap_or_default(), |(code, _)| code).to_owned()
}
