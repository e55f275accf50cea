//! Keeps a run from starting with an older list of accounts than the dispatchers have.

use std::time::Duration;

use tfleet_schemas::{Accounts, Reason};

use super::Worker;
use crate::aws::Aws;
use crate::error::Failure;

const PATIENCE: Duration = Duration::from_secs(10);

impl Worker {
    /// Takes effect for the runs that begin from now on.
    pub async fn set_accounts(&self, accounts: Accounts, aws: &Aws) -> Result<(), Failure> {
        let runner = self.runner();
        if runner.workspace.accounts == accounts {
            return Ok(());
        }
        self.reconfigure((accounts, &runner.workspace.settings, runner.policy.clone()), aws).await
    }

    /// Notes that the worker's accounts follow this version of the ledger's list.
    pub fn set_accounts_version(&self, version: Option<u64>) {
        self.accounts_version.send_replace(version);
    }

    /// Ends when a job waits for a newer version of the list.
    pub async fn accounts_wanted(&self) {
        self.accounts_wanted.notified().await;
    }

    /// With an older list, a run could miss a freeze, or take a name for the account that had it before.
    pub(super) async fn catch_up_with_accounts(&self) -> Result<(), Failure> {
        let mut own = self.accounts_version.subscribe();
        let caught_up = async {
            loop {
                let version = self.ledger.accounts_version().await?;
                if version.is_none() || version == *own.borrow_and_update() {
                    return Ok(());
                }
                self.accounts_wanted.notify_one();
                let _ = own.changed().await;
            }
        };
        tokio::time::timeout(PATIENCE, caught_up).await.unwrap_or_else(|_| {
            let why = "this worker cannot read the fleet's latest list of accounts";
            Err(Failure::transient(Reason::StorageFailed, why))
        })
    }
}
