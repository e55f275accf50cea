//! The configuration: a TOML file, with single values from the environment laid over it.

mod environment;
mod locate;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use tfleet_schemas::{Accounts, Digest, Drift, Freeze};
use toml::{Table, Value};

use self::environment::Overrides;
use self::locate::File;
pub(crate) use self::secrets::Sources;
use crate::exit::BadInput;
use crate::input::decode_text;
use crate::remote;

const DEFAULT_FILE: &str = "tfleet.toml";
/// Settings that name a file or a folder.
const PATHS: [(&str, &str); 10] = [
    ("api", "ca_file"),
    ("broker", "ca_file"),
    ("consul", "ca_file"),
    ("consul", "token_file"),
    ("vault", "ca_file"),
    ("vault", "token_file"),
    ("redis", "ca_file"),
    ("terraform", "binary"),
    ("terraform", "provider_mirror"),
    ("worker", "data_dir"),
];
/// The tables that a service reads only at its start.
const FIXED: [&str; 9] = [
    "broker",
    "redis",
    "state",
    "terraform",
    "worker",
    "dispatcher",
    "retention",
    "http",
    "telemetry",
];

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
    pub(crate) access: tfleet_dispatcher::Access,
    pub(crate) webhooks: BTreeMap<String, tfleet_dispatcher::Webhook>,
    pub(crate) telemetry: tfleet_telemetry::Settings,
    api: remote::Settings,
    pub(crate) policy: tfleet_terraform::Policy,
    pub(crate) rollout: tfleet_dispatcher::RolloutSettings,
    /// These two are handed down to the accounts.
    drift: Drift,
    freezes: Vec<Freeze>,
    /// These three are handed down to the worker.
    modules: tfleet_worker::Modules,
    vault: tfleet_worker::StoreSettings,
    consul: tfleet_worker::StoreSettings,
    pub(crate) accounts: Accounts,
    #[serde(skip)]
    pub(crate) sources: Sources,
    /// The tables with a secret whose file cannot be read, and why.
    #[serde(skip)]
    unreadable: BTreeMap<String, String>,
    /// The digest of each of [`FIXED`].
    #[serde(skip)]
    fixed: Vec<Digest>,
}

impl Config {
    /// Reads `path`, or else `./tfleet.toml` if there is one.
    pub(crate) fn load(path: Option<&Path>) -> Result<Self, BadInput> {
        let file = path.unwrap_or(Path::new(DEFAULT_FILE));
        let unreadable = |cause: &dyn std::fmt::Display| {
            BadInput(format!("cannot read {}: {cause}", file.display()))
        };
        let bytes = std::fs::read(file);
        let digest = bytes.as_deref().ok().map(Digest::of_bytes);
        let text = match bytes {
            Ok(bytes) => decode_text(&bytes).map_err(|cause| unreadable(&cause))?,
            Err(error) if path.is_none() && error.kind() == std::io::ErrorKind::NotFound => {
                String::new()
            }
            Err(error) => return Err(unreadable(&error)),
        };
        let variables = std::env::vars_os();
        let variables = variables.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut config = Self::parse(&File { path: file, text: &text }, variables)?;
        config.sources.0.insert(file.to_owned(), digest);
        Ok(config)
    }

    /// Makes sure that the secrets of these tables could be read.
    pub(crate) fn require(&self, tables: &[&str]) -> Result<(), BadInput> {
        let unreadable = tables.iter().find_map(|table| self.unreadable.get(*table));
        unreadable.map_or(Ok(()), |why| Err(BadInput(why.clone())))
    }

    pub(crate) fn remote(&self) -> anyhow::Result<Option<remote::Remote>> {
        self.require(&["api"])?;
        remote::Remote::open(&self.api)
    }

    pub(crate) fn needs_restart_after(&self, first: &Self) -> impl Iterator<Item = &'static str> {
        let digests = FIXED.into_iter().zip(self.fixed.iter().zip(&first.fixed));
        digests.filter(|(_, (now, then))| now != then).map(|(table, _)| table)
    }

    /// The accounts, if any is configured. A machine that only checks or submits files needs none.
    pub(crate) fn known_accounts(&self) -> Option<&Accounts> {
        (!self.accounts.is_empty()).then_some(&self.accounts)
    }

    pub(crate) fn required_accounts(&self) -> Result<&Accounts, BadInput> {
        self.known_accounts().ok_or_else(|| {
            BadInput("no account is configured: add [accounts.NAME] to tfleet.toml, or pass --config FILE".to_owned())
        })
    }

    fn parse(
        file: &File<'_>,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<Self, BadInput> {
        let mut table: Table = file.text.parse().map_err(|error| file.syntax_error(&error))?;
        anchor_paths(&mut table, file.path);
        let mut overrides = Overrides::new(variables, &table);
        loop {
            let mut whole = Value::Table(overrides.laid_over(table.clone()));
            respell("", &mut whole);
            let mut secrets = secrets::Reader {
                folder: &file.path.with_file_name(""),
                is_overridden: &|key| overrides.variable(key).is_some(),
                sources: Sources::default(),
                unreadable: BTreeMap::new(),
            };
            secrets.fill(&mut whole).map_err(BadInput)?;
            let secrets::Reader { sources, unreadable, .. } = secrets;
            let fixed = FIXED.map(|table| Digest::of(&whole.get(table))).into();
            let error = match serde_path_to_error::deserialize::<_, Self>(whole) {
                Ok(config) => {
                    let config = Self { sources, unreadable, fixed, ..config };
                    return config.check().map(|()| config.settled(file)).map_err(BadInput);
                }
                Err(error) => error,
            };
            let key: Vec<_> = error.path().iter().map(ToString::to_string).collect();
            if !overrides.retype(&key) {
                let place =
                    overrides.variable(&key).map_or_else(|| file.place(&key), str::to_owned);
                return Err(BadInput(format!(
                    "{place}: {}",
                    locate::explain(&key, error.inner().message())
                )));
            }
        }
    }

    fn settled(mut self, file: &File<'_>) -> Self {
        self.policy.folder = file.path.with_file_name(".");
        let folder = std::path::absolute(&self.policy.folder).unwrap_or_default();
        self.worker.modules = take(&mut self.modules);
        self.worker.modules.anchor(&folder);
        let (vault, consul) = (take(&mut self.vault), take(&mut self.consul));
        self.worker.stores = tfleet_worker::Stores { vault, consul }.into();
        for binary in self.terraform.binaries.iter_mut().filter(|it| it.components().count() > 1) {
            *binary = folder.join(&binary);
        }
        for (name, account) in &mut self.accounts {
            account.drift = account.drift.or(&self.drift);
            let freezes = self.freezes.iter().filter(|freeze| freeze.concerns(name, account));
            account.freezes = freezes.cloned().collect();
        }
        self
    }

    fn check(&self) -> Result<(), String> {
        let moment = Duration::from_millis(1);
        let shortest = [
            ("worker.lease", self.worker.lease, Duration::from_millis(500)),
            ("worker.lock_poll", self.worker.lock_poll, moment),
            ("worker.retry_initial", self.worker.retry_initial, moment),
            ("worker.retry_max", self.worker.retry_max, moment),
            ("worker.upkeep", self.worker.upkeep, moment),
            ("worker.relay", self.worker.relay, moment),
            ("dispatcher.tick", self.dispatcher.tick, moment),
            ("dispatcher.sweep", self.dispatcher.sweep, moment),
            ("dispatcher.sample", self.dispatcher.sample, moment),
            ("retention.events", self.retention.events, moment),
            ("retention.runs", self.retention.runs, moment),
            ("retention.sweep", self.retention.sweep, moment),
        ];
        if let Some((key, _, least)) = shortest.iter().find(|(_, value, least)| value < least) {
            return Err(format!("{key} must be at least {least:?}"));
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

        let mut names = BTreeMap::new();
        for (name, account) in &self.accounts {
            if let Some(first) = names.insert(&account.id, name) {
                let id = &account.id;
                return Err(format!(
                    "accounts.{first} and accounts.{name} both have the id {id}, and so would share state"
                ));
            }
        }
        self.known_accounts().map_or(Ok(()), |accounts| self.check_selections(accounts))
    }

    /// A slip in a name or a label would leave accounts unfrozen, or a rollout without its canaries.
    fn check_selections(&self, accounts: &Accounts) -> Result<(), String> {
        for freeze in &self.freezes {
            let name = freeze.name();
            if let Some(unknown) = freeze.accounts().iter().find(|it| !accounts.contains_key(it)) {
                return Err(format!("the freeze {name:?} names the unknown account `{unknown}`"));
            } else if !accounts.iter().any(|(name, account)| freeze.concerns(name, account)) {
                return Err(format!("no account has the labels of the freeze {name:?}"));
            }
        }
        let mut waves = self.rollout.waves.iter();
        let empty =
            waves.find(|wave| !accounts.values().any(|account| wave.select(&account.labels)));
        empty.map_or(Ok(()), |wave| Err(format!("rollout.waves: no account has the labels {wave}")))
    }
}

/// Makes the file's relative paths start at its own folder. A bare program name stays for `PATH`.
fn anchor_paths(table: &mut Table, file: &Path) {
    for (section, key) in PATHS {
        if let Some(Value::String(path)) =
            table.get_mut(section).and_then(|section| section.get_mut(key))
            && (key != "binary" || path.contains('/'))
        {
            let expanded = path
                .strip_prefix("~/")
                .zip(std::env::home_dir())
                .map(|(rest, home)| home.join(rest));
            *path = expanded
                .unwrap_or_else(|| file.with_file_name("").join(&path))
                .display()
                .to_string();
        }
    }
}

/// Lets a date be written without quotes, as TOML has it, and a keyword in any letter case.
fn respell(key: &str, value: &mut Value) {
    const KEYWORDS: [&str; 8] =
        ["approval", "deletion", "disabled_kinds", "format", "kind", "kinds", "role", "statuses"];
    const USERS_OWN: [&str; 4] = ["default_tags", "labels", "steps", "waves"];
    match value {
        Value::Datetime(date) => *value = date.to_string().into(),
        Value::String(word) if KEYWORDS.contains(&key) => word.make_ascii_lowercase(),
        Value::Array(items) => items.iter_mut().for_each(|item| respell(key, item)),
        Value::Table(table) if !USERS_OWN.contains(&key) => {
            table.iter_mut().for_each(|(key, value)| respell(key, value));
        }
        _ => {}
    }
}
