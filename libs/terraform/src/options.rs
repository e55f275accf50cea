//! What a run passes to its terraform session.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use futures::future::BoxFuture;
use tfleet_schemas::{AccountId, Redactor};
use tokio_util::sync::CancellationToken;

use crate::{CreationTracker, Environment};

/// Whether the run still has its lease. The proxy asks before each call that can change something.
pub type LeaseCheck = Arc<dyn Fn() -> bool + Send + Sync>;

/// The rate limit. The proxy awaits it, with a resource's or an action's type, before a read
/// (`false`) or a change (`true`).
pub type RateLimit = Arc<dyn Fn(&str, bool) -> BoxFuture<'static, ()> + Send + Sync>;

/// Receives each line of terraform's output that is safe to show.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

pub struct SessionOptions {
    /// Gives the provider its credentials. Runs share a provider process only if this is equal.
    pub credentials: Environment,
    /// Products such as `name/version`, for the user agent of the provider that tfleet installs.
    pub user_agent: Vec<String>,
    pub has_lease: LeaseCheck,
    pub rate_limit: RateLimit,
    pub log: Log,
    /// Masks secrets in all of terraform's output.
    pub redactor: Redactor,
    /// Stops the running command gracefully, so that it saves its state.
    pub interrupt: CancellationToken,
    pub parallelism: NonZeroU32,
    pub creations: CreationTracker,
    /// The only accounts in which an AWS provider's block may assume a role, if that is limited.
    pub accounts: Option<BTreeSet<AccountId>>,
}

impl std::fmt::Debug for SessionOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SessionOptions")
            .field("parallelism", &self.parallelism)
            .finish_non_exhaustive()
    }
}
