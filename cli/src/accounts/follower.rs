//! A running service's accounts. They follow its configuration, the organization's list and the fleet's.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use tfleet_bucket::{Bucket, Tag};
use tfleet_config::AccountSettings;
use tfleet_ledger::Ledger;
use tfleet_schemas::{Accounts, FleetAccounts, OrganizationList};
use tfleet_worker::{Aws, Worker};
use tokio::sync::Mutex;

pub(super) const POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Follower {
    pub(super) ledger: Ledger,
    pub(super) bucket: Option<Bucket>,
    pub(super) settings: AccountSettings,
    pub(super) organization: OrganizationList,
    organization_tag: Option<Tag>,
    /// The last that the ledger had. It is kept if Redis is emptied.
    pub(super) fleet: FleetAccounts,
    pub(super) version: Option<u64>,
    /// Under the names that this configuration wants.
    pub(super) configured: Arc<Accounts>,
}

impl Follower {
    pub(crate) async fn start(
        settings: AccountSettings,
        ledger: Ledger,
        bucket: Option<Bucket>,
    ) -> Result<Self> {
        let mut follower = Self {
            ledger,
            bucket,
            settings: AccountSettings::default(),
            organization: OrganizationList::default(),
            organization_tag: None,
            fleet: FleetAccounts::default(),
            version: None,
            configured: Arc::default(),
        };
        follower.configure(settings).await?;
        follower.catch_up().await?;
        Ok(follower)
    }

    pub(crate) fn accounts(&self) -> Accounts {
        tfleet_config::follow_fleet(&self.configured, &self.fleet)
    }

    /// The version of the fleet's list that [`Self::accounts`] follows.
    pub(crate) fn version(&self) -> Option<u64> {
        self.version
    }

    /// Gives a worker each change of the accounts.
    pub(crate) async fn serve(this: &Mutex<Self>, worker: &Worker, aws: &Aws) -> Infallible {
        let mut is_behind = false;
        loop {
            let _ = tokio::time::timeout(POLL, worker.accounts_wanted()).await;
            let mut this = this.lock().await;
            let followed = async {
                is_behind |= this.catch_up().await?;
                if is_behind {
                    worker.set_accounts(this.accounts(), aws).await?;
                    worker.set_accounts_version(this.version);
                    is_behind = false;
                }
                anyhow::Ok(())
            };
            if let Err(error) = followed.await {
                tracing::warn!(%error, "cannot read the list of accounts; trying again");
            }
        }
    }

    /// Takes new settings, or none of them.
    pub(crate) async fn configure(&mut self, settings: AccountSettings) -> Result<()> {
        if self.lacks_listing_for(&settings) {
            self.read_organization().await?;
        }
        self.configured = settings.resolve(&self.organization).map_err(|why| anyhow!(why))?.into();
        self.settings = settings;
        Ok(())
    }

    /// Whether the organization's list at hand was made for other units or tables, or not at all.
    pub(super) fn lacks_listing_for(&self, settings: &AccountSettings) -> bool {
        settings.organization.is_some() && self.organization.selection != Some(settings.selection())
    }

    /// Reads the fleet's list if that has changed, and says whether it had. Whoever changes the
    /// organization's list does so before the fleet's, so the first is then read too.
    pub(crate) async fn catch_up(&mut self) -> Result<bool> {
        if self.ledger.accounts_version().await? == self.version {
            return Ok(false);
        }
        let stored = self.ledger.accounts().await?;
        self.follow_organization().await?;
        stored.list().into_iter().for_each(|list| self.fleet.clone_from(list));
        self.version = stored.version;
        Ok(true)
    }

    /// Reads the organization's list if that has changed.
    pub(super) async fn follow_organization(&mut self) -> Result<()> {
        if self.settings.organization.is_some()
            && self.bucket()?.organization_tag().await? != self.organization_tag
        {
            self.read_organization().await?;
            self.configured =
                self.settings.resolve(&self.organization).map_err(|why| anyhow!(why))?.into();
        }
        Ok(())
    }

    pub(super) fn bucket(&self) -> Result<&Bucket> {
        self.bucket.as_ref().context("[organization] needs state.url, where its list is kept")
    }

    /// If the file has been removed, the last list stays.
    async fn read_organization(&mut self) -> Result<()> {
        if let Some(stored) = self.bucket()?.read_organization().await? {
            (self.organization, self.organization_tag) = (stored.value, Some(stored.tag));
        }
        Ok(())
    }
}
