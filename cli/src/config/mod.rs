//! The tables of the configuration. Each crate defines its own, and `tfleet_config` reads them.

mod private;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use tfleet_config::{AccountSettings, Error, Metadata, Organization};
use tfleet_schemas::{Account, Accounts, Drift, Freeze};

use crate::remote;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) broker: tfleet_broker::Settings,
    pub(crate) redis: tfleet_ledger::Settings,
    pub(crate) state: tfleet_bucket::Settings,
    pub(crate) terraform: tfleet_terraform::Settings,
    pub(crate) worker: tfleet_worker::Settings,
    pub(crate) dispatcher: tfleet_dispatcher::Settings,
    pub(crate) retention: tfleet_ledger::Retention,
    pub(crate) http: tfleet_dispatcher::Http,
    pub(crate) access: tfleet_dispatcher::AccessSettings,
    pub(crate) webhooks: BTreeMap<String, tfleet_dispatcher::Webhook>,
    pub(crate) telemetry: tfleet_telemetry::Settings,
    api: remote::Settings,
    pub(crate) policy: tfleet_terraform::Policy,
    pub(crate) rollout: tfleet_dispatcher::RolloutSettings,
    /// `drift` and `freezes` are copied to the accounts.
    drift: Drift,
    freezes: Vec<Freeze>,
    /// `modules`, `vault` and `consul` are moved to `worker`.
    modules: tfleet_worker::Modules,
    vault: tfleet_worker::StoreSettings,
    consul: tfleet_worker::StoreSettings,
    /// Only checked here. `metadata` has the defaults as they were written.
    #[serde(rename = "account_defaults")]
    _account_defaults: Option<Account>,
    organization: Option<Organization>,
    /// With `[organization]` it is empty until the list has been read.
    pub(crate) accounts: Accounts,
    #[serde(skip)]
    pub(crate) account_settings: AccountSettings,
    /// Why the organization's accounts are not known, if they are not.
    #[serde(skip)]
    pub(crate) accounts_error: Option<String>,
    #[serde(skip)]
    pub(crate) metadata: Metadata,
}

impl Config {
    /// Reads `path`, or else `./tfleet.toml` if there is one.
    pub(crate) fn load(path: Option<&Path>) -> Result<Self, Error> {
        tfleet_config::load(path).and_then(Self::from_tables)
    }

    /// Fails if a secret of one of these tables could not be read.
    pub(crate) fn require(&self, tables: &[&str]) -> Result<(), Error> {
        self.metadata.require(tables)
    }

    pub(crate) fn remote(&self) -> anyhow::Result<Option<remote::Remote>> {
        self.require(&["api"])?;
        remote::Remote::open(&self.api, &self.token_file())
    }

    /// Where a dispatcher with no other way to sign in keeps its own token.
    pub(crate) fn token_file(&self) -> PathBuf {
        self.http.token_file.clone().unwrap_or_else(|| self.worker.data_folder().join("api-token"))
    }

    /// The accounts, if any is configured. A machine that only checks or submits files needs none.
    pub(crate) fn known_accounts(&self) -> Option<&Accounts> {
        (!self.accounts.is_empty()).then_some(&self.accounts)
    }

    pub(crate) fn required_accounts(&self) -> Result<&Accounts, Error> {
        self.known_accounts().ok_or_else(|| {
            let why = match (&self.accounts_error, &self.organization) {
                (Some(why), _) => why,
                (None, Some(_)) => "the organization has no account to manage: see `tfleet account list`",
                (None, None) => "no account is configured: add [accounts.NAME] or [organization] to tfleet.toml, or pass --config FILE",
            };
            Error(why.to_owned())
        })
    }

    /// An organization may have no account yet, but a service with neither kind is a mistake.
    pub(crate) fn service_accounts(&self) -> Result<AccountSettings, Error> {
        if self.organization.is_none() {
            self.required_accounts()?;
        }
        Ok(self.account_settings.clone())
    }

    fn from_tables((tables, metadata): (Self, Metadata)) -> Result<Self, Error> {
        let mut config = Self { metadata, ..tables };
        config.account_settings = AccountSettings {
            tables: take(&mut config.accounts).into(),
            defaults: config.metadata.account_defaults.clone(),
            organization: config.organization.clone(),
            drift: config.drift.clone(),
            freezes: config.freezes.clone(),
            waves: config.rollout.waves.clone(),
            has_policy: !config.policy.command.is_empty(),
        };
        if config.organization.is_none() {
            config.accounts =
                config.account_settings.resolve(&Default::default()).map_err(Error)?;
        }
        config.check().map_err(Error)?;
        config.distribute();
        Ok(config)
    }

    /// Copies settings to the tables that use them, and resolves the remaining relative paths.
    fn distribute(&mut self) {
        self.policy.folder = self.metadata.folder.clone();
        let folder = std::path::absolute(&self.policy.folder).unwrap_or_default();
        self.modules.keep_from(self.private_files(), self.private_servers());
        self.worker.modules = take(&mut self.modules);
        self.worker.modules.anchor(&folder);
        let (vault, consul) = (take(&mut self.vault), take(&mut self.consul));
        self.worker.stores = tfleet_worker::Stores { vault, consul }.into();
        for binary in self.terraform.binaries.iter_mut().filter(|it| it.components().count() > 1) {
            *binary = folder.join(&binary);
        }
    }

    fn check(&self) -> Result<(), String> {
        let millisecond = Duration::from_millis(1);
        let durations = [
            ("worker.lease", self.worker.lease, Duration::from_millis(500)),
            ("worker.lock_poll", self.worker.lock_poll, millisecond),
            ("worker.retry_initial", self.worker.retry_initial, millisecond),
            ("worker.retry_max", self.worker.retry_max, millisecond),
            ("worker.upkeep", self.worker.upkeep, millisecond),
            ("worker.relay", self.worker.relay, millisecond),
            ("dispatcher.tick", self.dispatcher.tick, millisecond),
            ("dispatcher.sweep", self.dispatcher.sweep, millisecond),
            ("dispatcher.sample", self.dispatcher.sample, millisecond),
            ("retention.events", self.retention.events, millisecond),
            ("retention.runs", self.retention.runs, millisecond),
            ("retention.sweep", self.retention.sweep, millisecond),
        ];
        if let Some((key, _, minimum)) =
            durations.iter().find(|(_, value, minimum)| value < minimum)
        {
            return Err(format!("{key} must be at least {minimum:?}"));
        }

        self.modules.check()?;
        self.http.check()?;
        if self.require(&["access"]).is_ok() {
            self.access.check(&self.http)?;
        }
        let is_account = |name: &_| self.known_accounts().is_none_or(|all| all.contains_key(name));
        for (name, webhook) in self.webhooks.iter().filter(|_| self.require(&["webhooks"]).is_ok())
        {
            webhook.check(is_account).map_err(|why| format!("webhooks.{name}.{why}"))?;
        }

        self.account_settings.check()
    }
}
