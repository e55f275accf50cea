//! A dispatcher's part: it lists the organization, renames accounts in the ledger, and stores the
//! fleet's list.
//!
//! A dispatcher writes only when its own accounts have changed. So two whose configurations differ for
//! a while do not undo each other's work for ever: the one that changed last counts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tfleet_bucket::Bucket;
use tfleet_config::{AccountSettings, Lister};
use tfleet_dispatcher::Commands;
use tfleet_ledger::{Ledger, SingletonTask};
use tfleet_schemas::{
    Accounts, AuditAction, AuditEntry, FleetAccounts, Moment, OrganizationList, Renames, Scope,
};
use tfleet_worker::{Aws, now};
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::{Instant, timeout};

use super::follower::{Follower, POLL};
use super::organization;

const RETRY_LISTING: Duration = Duration::from_secs(30);
/// How long a start waits for the bucket, which a fleet with no organization can do without.
const BUCKET_PATIENCE: Duration = Duration::from_secs(4);

pub(crate) struct Publisher {
    state: Mutex<State>,
    commands: Commands,
    /// Something that the fleet's list depends on has changed.
    changed: Notify,
    reconfigured: Notify,
}

pub(crate) struct State {
    follower: Follower,
    is_listing_due: bool,
    listing_error: Option<String>,
    /// What this dispatcher last stored the list for.
    published: Option<(Arc<Accounts>, Option<String>)>,
}

impl Publisher {
    /// Fails if there is an organization, and neither a listing nor a list for these settings can be had.
    pub(crate) async fn start(
        settings: AccountSettings,
        ledger: Ledger,
        bucket: Option<Bucket>,
    ) -> Result<Self> {
        let commands = Commands::new(ledger.clone(), bucket.clone());
        let mut follower = Follower::start(AccountSettings::default(), ledger, bucket).await?;
        if let (None, Some(bucket)) = (follower.version, &follower.bucket) {
            match timeout(BUCKET_PATIENCE, Ledger::saved_accounts(bucket)).await {
                Ok(Ok(saved)) => follower.fleet = saved.unwrap_or_default(),
                _ => tracing::info!("the bucket's copy of the list of accounts cannot be read"),
            }
        }
        let state = Mutex::new(State {
            follower,
            is_listing_due: false,
            listing_error: None,
            published: None,
        });
        let publisher =
            Self { state, commands, changed: Notify::new(), reconfigured: Notify::new() };
        drop(publisher.configure(settings).await?);
        Ok(publisher)
    }

    /// Takes new settings, or none of them. No other change is made while the result is held.
    pub(crate) async fn configure(
        &self,
        settings: AccountSettings,
    ) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock().await;
        let follower = &mut state.follower;
        let is_listed = follower.lacks_listing_for(&settings)
            && self.list_for(&settings, follower.bucket()?).await?;
        follower.configure(settings).await?;
        state.is_listing_due = !is_listed;
        self.reconfigured.notify_one();
        if let Err(error) = self.publish(&mut state).await {
            tracing::warn!(%error, "cannot store the list of accounts; trying again");
        }
        Ok(state)
    }

    pub(crate) async fn accounts(&self) -> Accounts {
        self.state.lock().await.accounts()
    }

    /// Keeps the accounts up to date, and passes them to `apply` when they may have changed.
    pub(crate) async fn serve(&self, apply: impl Fn(Accounts)) -> Infallible {
        let publish = async {
            loop {
                let is_woken = timeout(POLL, self.changed.notified()).await.is_ok();
                let mut state = self.state.lock().await;
                match self.publish(&mut state).await {
                    Ok(false) if !is_woken => {}
                    Ok(_) => apply(state.accounts()),
                    Err(error) => {
                        tracing::warn!(%error, "cannot store the list of accounts; trying again");
                        apply(state.accounts());
                    }
                }
            }
        };
        tokio::select! { never = publish => never, never = self.keep_listing() => never }
    }

    async fn keep_listing(&self) -> Infallible {
        let mut wait = Duration::ZERO;
        loop {
            let _ = timeout(wait, self.reconfigured.notified()).await;
            let (settings, read_at, bucket, is_due) = {
                let State { follower, is_listing_due, listing_error, .. } =
                    &mut *self.state.lock().await;
                let is_due = std::mem::take(is_listing_due) || listing_error.is_some();
                (follower.settings.clone(), now(), follower.bucket.clone(), is_due)
            };
            let period = settings.organization.as_ref().map(|it| it.refresh);
            let listed = match period.zip(bucket) {
                Some((period, bucket)) => {
                    let listed = self.list_if_due((&settings, read_at), &bucket, is_due).await;
                    listed.inspect_err(|_| wait = period.min(RETRY_LISTING))
                }
                None => Ok(Duration::MAX),
            };
            let error = listed.map(|next| wait = next).err().map(|error| {
                tracing::warn!(%error, "cannot list the organization; the last good list stays");
                format!("the organization cannot be listed, and its last good list stays: {error}")
            });
            self.state.lock().await.listing_error = error;
            self.changed.notify_one();
        }
    }

    /// Gives the time until the next listing is due. Another dispatcher may have made this one.
    async fn list_if_due(
        &self,
        (settings, read_at): (&AccountSettings, Moment),
        bucket: &Bucket,
        is_forced: bool,
    ) -> Result<Duration> {
        let period = settings.organization.as_ref().map(|it| it.refresh).unwrap_or_default();
        let age = {
            let follower = &mut self.state.lock().await.follower;
            follower.follow_organization().await?;
            organization::age(&follower.organization)
        };
        if age < period && !is_forced {
            return Ok(period - age);
        }
        let began = Instant::now();
        self.refresh((settings, read_at), bucket).await?;
        self.state.lock().await.follower.follow_organization().await?;
        // A listing that takes longer than the period is still followed by a rest.
        Ok(period.saturating_sub(began.elapsed()).max(period / 2))
    }

    /// Lists the organization unless the bucket's list is for these settings, and says whether it has.
    /// By any other list, accounts would seem to have left, or would lack their labels and freezes.
    async fn list_for(&self, settings: &AccountSettings, bucket: &Bucket) -> Result<bool> {
        let mut list = bucket.read_organization().await?.map(|it| it.value).unwrap_or_default();
        let mut is_listed = false;
        // Another dispatcher's listing can overtake this one.
        while list.selection != Some(settings.selection()) {
            list = self.refresh((settings, now()), bucket).await.map_err(|error| {
                anyhow!("these settings need a new listing of the organization: {error}")
            })?;
            is_listed = true;
        }
        Ok(is_listed)
    }

    async fn refresh(
        &self,
        asked: (&AccountSettings, Moment),
        bucket: &Bucket,
    ) -> Result<OrganizationList> {
        let secrets_for = self.commands.secrets_by_labels().await?;
        let lister = match &secrets_for {
            Some(secrets_for) => Lister::Dispatcher(Some(secrets_for)),
            None => Lister::Dispatcher(None),
        };
        organization::refresh(asked, (&Aws::load().await, bucket), lister).await
    }

    /// Says whether the accounts may have changed.
    async fn publish(&self, state: &mut State) -> Result<bool> {
        let State { follower, listing_error, published, .. } = state;
        let has_followed = follower.catch_up().await?;
        let is_published =
            |(accounts, error): &(_, _)| *accounts == follower.configured && error == listing_error;
        if follower.version.is_some() && published.as_ref().is_some_and(is_published) {
            return Ok(has_followed);
        }
        let ledger = &follower.ledger.clone();
        let renames = tfleet_config::renames(&follower.configured, &follower.fleet);
        let is_renamed = renames.0.is_empty() || self.rename(follower, &renames).await?;

        let is_rebuilt = ledger.is_singleton_task_done(SingletonTask::Rebuild).await?;
        let (stored, mut in_use) = (ledger.accounts().await?, ledger.accounts_in_use().await?);
        // Any account may have stacks that the ledger has yet to get back.
        if !is_rebuilt {
            in_use.extend(follower.fleet.accounts.iter().map(|it| it.name.clone()));
        }
        if stored.version != follower.version {
            return Ok(true);
        }
        let next = tfleet_config::next_list(&follower.configured, &follower.fleet, &in_use);
        let next = FleetAccounts { listing_error: listing_error.clone(), ..next };
        let is_stored = (stored.version.is_some() && stored.list() == Some(&next))
            || ledger.store_accounts(&stored, &next, &[]).await?;
        *published =
            (is_renamed && is_stored).then(|| (follower.configured.clone(), listing_error.clone()));
        follower.catch_up().await?;
        Ok(true)
    }

    /// Gives `false` while one of the accounts has a run. It keeps its old name meanwhile.
    async fn rename(&self, follower: &mut Follower, renames: &Renames) -> Result<bool> {
        let stored = follower.ledger.accounts().await?;
        if stored.version != follower.version {
            return Ok(false);
        }
        // An emptied Redis has to have a pause again for that to follow its account.
        if stored.version.is_none() {
            let _ = self.commands.save_stops().await;
        }
        let audit = Vec::from_iter(renames.0.iter().map(|(old, new)| {
            let scopes = [old, new].map(|name| Scope::Account(name.clone()));
            let entry = AuditEntry::new(AuditEntry::FLEET, AuditAction::RenameAccount, scopes);
            AuditEntry { detail: Some(format!("from {old} to {new}")), ..entry }
        }));
        let list = tfleet_config::renamed(&follower.fleet, renames);
        if !follower.ledger.rename_accounts(renames, (&stored, &list), &audit).await? {
            tracing::info!("a rename waits for the account's runs to end");
            return Ok(false);
        }
        renames.0.iter().for_each(|(from, to)| tracing::info!(%from, %to, "account renamed"));
        follower.catch_up().await?;
        // If this fails, a worker saves them later.
        if !follower.ledger.are_stops_saved().await? {
            let _ = self.commands.save_stops().await;
        }
        Ok(true)
    }
}

impl State {
    pub(crate) fn accounts(&self) -> Accounts {
        self.follower.accounts()
    }
}
