//! What every command is given.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_formats::{Checkout, Options};
use tfleet_ledger::Ledger;
use tfleet_schemas::{AccountName, Resource, Scope, ValidationContext};
use tfleet_worker::{Aws, Workspace};

use crate::args::{Files, Target};
use crate::bad_input::BadInput;
use crate::config::Config;
use crate::output;
use crate::remote::Remote;

/// The configuration and the global options, and the connections that they describe.
pub(super) struct Context {
    pub(super) config: Config,
    /// The configuration file, if `--config` or `TFLEET_CONFIG` names one.
    pub(super) path: Option<PathBuf>,
    pub(super) remote: Option<Remote>,
    pub(super) account: Option<AccountName>,
    /// Names that the configuration may lack, and that the fleet has or will check.
    pub(super) fleet_names: BTreeSet<AccountName>,
    pub(super) actor: String,
    /// Whether `--actor` was given. The API identifies its caller, so a default actor is not sent
    /// to it.
    pub(super) is_actor_named: bool,
    pub(super) json: bool,
    pub(super) markdown: bool,
}

impl Context {
    pub(super) fn read(&self, files: &Files) -> Result<Vec<Resource>> {
        self.read_for(files, self.validation(), None, false)
    }

    pub(super) fn read_for(
        &self,
        files: &Files,
        validation: ValidationContext<'_>,
        checkout: Option<Checkout>,
        is_whole_set: bool,
    ) -> Result<Vec<Resource>> {
        let options = Options {
            account: self.account.clone(),
            zone: files.zone.clone(),
            adopt: files.adopt,
            default_ttl: files.default_ttl,
            octodns_config: files.octodns_config.clone(),
            checkout,
            is_whole_set,
        };
        let input = tfleet_formats::read(&files.paths, &options, validation)?;
        input.warnings.iter().for_each(output::warning);
        Ok(input.resources)
    }

    pub(super) fn validation(&self) -> ValidationContext<'_> {
        ValidationContext {
            accounts: self.config.known_accounts(),
            now: Some(tfleet_worker::now()),
        }
    }

    pub(super) fn check_account(&self, name: &AccountName) -> Result<(), BadInput> {
        let Some(accounts) = self
            .config
            .known_accounts()
            .filter(|accounts| !accounts.contains_key(name) && !self.fleet_names.contains(name))
        else {
            return Ok(());
        };
        let nearest =
            tfleet_schemas::suggest(name.as_str(), accounts.keys().map(AccountName::as_str));
        let hint = nearest.map_or("`tfleet account list` does not have it".to_owned(), |it| {
            format!("did you mean `{it}`?")
        });
        Err(BadInput(format!("unknown account `{name}`: {hint}")))
    }

    /// The scope from the argument, or else from `--account`, or else the whole fleet.
    pub(super) fn scope(&self, named: Option<Scope>) -> Result<Scope, BadInput> {
        let scope = named.or(self.account.clone().map(Scope::Account)).unwrap_or(Scope::Fleet);
        match (scope.account(), &self.account) {
            (own, Some(option)) if own != Some(option) => {
                Err(BadInput(format!("{scope} is not in the account {option}")))
            }
            (Some(account), _) => self.check_account(account).map(|()| scope),
            (None, _) => Ok(scope),
        }
    }

    /// Like [`Self::scope`], for a command that changes something: the whole fleet needs `--all`.
    pub(super) fn target(&self, Target { scope, all }: &Target) -> Result<Scope, BadInput> {
        if scope.is_none() && self.account.is_none() && !all {
            return Err(BadInput(
                "name an account or a stack such as prod/iam, or pass --all".into(),
            ));
        }
        self.scope(scope.clone())
    }

    /// Prints one line: `value` with `--json`, and else `text`.
    pub(super) fn report(&self, value: &impl serde::Serialize, text: impl std::fmt::Display) {
        if self.json { output::json(value) } else { output::line(text) }
    }

    pub(super) async fn broker(&self, role: &str) -> Result<Broker> {
        self.config.require(&["broker"])?;
        Ok(Broker::connect(&self.config.broker, &format!("tfleet {role}")).await?)
    }

    pub(super) async fn ledger(&self) -> Result<Ledger> {
        self.config.require(&["redis"])?;
        Ok(Ledger::connect(&self.config.redis, self.config.retention).await?)
    }

    pub(super) async fn bucket(&self, aws: &Aws) -> Result<Bucket> {
        Ok(Bucket::connect(&self.config.state, aws.for_bucket()).await?)
    }

    /// The bucket, if `state.url` is set.
    pub(super) async fn optional_bucket(&self) -> Result<Option<Bucket>> {
        match self.config.state.url {
            Some(_) => self.bucket(&Aws::load().await).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn workspace(&self, aws: &Aws) -> Result<Workspace> {
        let accounts = self.config.required_accounts()?.clone();
        Ok(Workspace::open(self.config.worker.clone(), accounts, self.bucket(aws).await?, aws)?)
    }
}
