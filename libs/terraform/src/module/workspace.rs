//! A session in a module's own folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tfleet_schemas::{AccountId, Digest, Redactor, to_json};

use super::Confinement;
use super::cli_settings::CliSettings;
use crate::data_dir::wait_for_lock;
use crate::error::IoContext;
use crate::install::{LOCK_FILE, PROVIDERS};
use crate::options::SessionOptions;
use crate::package::{Outline, Package};
use crate::proxy::{ProviderProxy, reattach};
use crate::subset::ExcludedState;
use crate::{CommandOutput, Environment, Error, PlanDetail, SaveCreations, Session, State};

const VARIABLES: &str = "variables.tfvars.json";

/// A module's variables and environment.
#[derive(Default)]
pub struct Inputs {
    pub variables: BTreeMap<String, Value>,
    /// The variables that terraform is to treat as sensitive, whatever the module says.
    pub sensitive: BTreeSet<String>,
    pub variable_files: Vec<String>,
    pub environment: Environment,
    /// The accounts in which it may act: its own, and those that it names.
    pub accounts: BTreeSet<AccountId>,
    /// Absent if the code is to run unconfined.
    pub confinement: Option<Confinement>,
}

/// Names only, since values may be secrets.
impl std::fmt::Debug for Inputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanMode {
    Apply,
    Refresh,
    Destroy,
}

impl Session<'_> {
    /// Moves into a module's folder, and installs its providers. `id` is the package's digest.
    pub async fn enter(
        &mut self,
        (package, id): (Package, &Digest),
        version: Option<&str>,
        inputs: &Inputs,
        state: &State,
    ) -> Result<(), Error> {
        self.cli = self.terraform.cli_for(version).await?;
        self.root = package.root();
        let (words, scratch) = (package.words()?, self.folder.path());
        if Outline::of(&self.root, self.cli.is_opentofu()).has_encryption {
            let why = "the module has an `encryption` block, and tfleet has to read its state: remove the block, and encrypt the bucket";
            return Err(Error::Module(why.to_owned()));
        }
        package.drop_tests();
        self.overrides = Some(package.create_last_override()?);
        self.write_overrides(&inputs.sensitive, &BTreeSet::new())?;
        fs::write(scratch.join(VARIABLES), to_json(&inputs.variables)).at("write in", scratch)?;
        let confinement = inputs
            .confinement
            .as_ref()
            .map(|it| self.own_confinement(it, package.files()))
            .transpose()?;
        self.package = Some(package);

        // The worker's home may hold keys, and its CLI configuration a registry's token.
        let own = confinement
            .as_ref()
            .map(Confinement::environment)
            .transpose()?
            .unwrap_or_default()
            .with("TMPDIR", self.sockets.path().display())
            .with("HOME", scratch.display())
            .with("PWD", self.root.display())
            .with("TF_CLI_CONFIG_FILE", "/dev/null");
        self.options.accounts = Some(inputs.accounts.clone());
        self.options.credentials =
            self.options.credentials.clone().and(&inputs.environment).and(&own);
        self.environment = self.options.credentials.clone().and(&self.environment);

        let [own_registry, other_registry] = self.cli.registries();
        self.gateway
            .serve(state.bytes_for(own_registry, other_registry)?, ExcludedState::default());
        let configuration = Digest::of(&(id, &self.cli.version, state.providers()));
        let proxies = self.install(configuration, &own, confinement.as_ref()).await?;
        let types = words.iter().map(String::as_str).chain(state.possible_types()).collect();
        self.proxy_sessions.iter().for_each(|proxy_session| proxy_session.trim_schema(&types));
        tracing::debug!(gates = proxies, terraform = self.cli.version, "module installed");
        Ok(())
    }

    /// Plans the whole module, and saves the plan.
    pub async fn plan_module(
        &self,
        mode: PlanMode,
        inputs: &Inputs,
    ) -> Result<CommandOutput, Error> {
        let own = self.folder.path().join(VARIABLES).display().to_string();
        let files = inputs.variable_files.iter().chain([&own]);
        let mut arguments: Vec<_> = files.map(|file| format!("-var-file={file}")).collect();
        arguments.extend(match mode {
            PlanMode::Apply => None,
            PlanMode::Refresh => Some("-refresh-only".to_owned()),
            PlanMode::Destroy => Some("-destroy".to_owned()),
        });

        // Only a root module has to mark its sensitive outputs, so a child module may not have.
        // Terraform names them in its errors: mark those, and plan again.
        let mut outputs = BTreeSet::new();
        loop {
            let mut output = self.save_plan(&arguments).await?;
            let before = outputs.len();
            outputs.append(&mut output.exposed);
            if outputs.len() == before {
                return Ok(if mode == PlanMode::Refresh { output } else { output.checked() });
            }
            self.write_overrides(&inputs.sensitive, &outputs)?;
        }
    }

    /// Ends the providers that made the plan, so that they keep none of its credentials.
    pub async fn restart_providers(&self) {
        for proxy_session in &self.proxy_sessions {
            proxy_session.restart().await;
        }
    }

    /// Has the apply of `plan` record its creations. Gives `false` if the record cannot be saved.
    pub async fn track_creations(
        &self,
        plan: &PlanDetail,
        state: &State,
        save: SaveCreations,
    ) -> Result<bool, Error> {
        let proxied = self.proxy_sessions.iter().map(|it| it.source()).collect();
        self.creations().begin((plan, state), &proxied, save).await
    }

    /// The state's objects and the configuration's graph, as text for people.
    pub async fn show_and_graph(&self, state: &State) -> Result<[String; 2], Error> {
        let (objects, graph) =
            tokio::try_join!(self.output("show", &["-no-color"]), self.output("graph", &[]))?;
        // Terraform masks a sensitive attribute, but not a provider's copy of it.
        let marked = Redactor::default();
        state.teach(&marked, |_| true);
        let [objects, graph] =
            [objects, graph].map(|it| self.options.redactor.redact(&String::from_utf8_lossy(&it)));
        Ok([marked.redact(&objects), graph])
    }

    /// Runs `init`, and returns how many providers are proxied. Terraform hashes each installed
    /// provider at every command, so if all are proxied they are removed from the working folder.
    async fn install(
        &mut self,
        configuration: Digest,
        own: &Environment,
        confinement: Option<&Confinement>,
    ) -> Result<usize, Error> {
        let providers = &self.terraform.module_runtime.providers;
        if let Some(proxies) = providers.cached(&configuration) {
            self.use_proxies(&proxies, true)?;
            self.init(&[], &Environment::default()).await?;
            return Ok(proxies.len());
        }
        match providers.offer_mirror(self.folder.path())? {
            Some(mirror) => self.init(&[], &mirror).await?,
            None => self.init_from_registries(providers.download_cache()?, confinement).await?,
        }
        if !self.terraform.has_proxy() {
            return Ok(0);
        }
        let found = providers.proxies(&self.root, own).await?;
        let proxies: Vec<_> = found.iter().flatten().cloned().collect();
        self.use_proxies(&proxies, proxies.len() == found.len())?;
        if proxies.len() == found.len() {
            providers.cache(configuration, &proxies);
        }
        Ok(proxies.len())
    }

    fn use_proxies(
        &mut self,
        proxies: &[Arc<ProviderProxy>],
        all_proxied: bool,
    ) -> Result<(), Error> {
        if all_proxied {
            // Either may be absent.
            let _ = (
                fs::remove_file(self.root.join(LOCK_FILE)),
                fs::remove_dir_all(self.root.join(PROVIDERS)),
            );
        }
        for (number, proxy) in proxies.iter().enumerate() {
            let socket = self.sockets.path().join(format!("proxy{number}"));
            self.proxy_sessions.push(proxy.open(&socket, &self.options)?);
        }
        self.environment = self.environment.clone().and(&reattach(&self.proxy_sessions));
        Ok(())
    }

    /// Every module runs the providers in `cache`. So only an `init` that runs nothing of the module
    /// may write there: one with no backend, and with no providers of the module's own to copy.
    async fn init_from_registries(
        &self,
        cache: PathBuf,
        confinement: Option<&Confinement>,
    ) -> Result<(), Error> {
        let init = async |flags: &[&str], environment: Environment, writable: &[PathBuf]| {
            let scratch = self.folder.path();
            let settings = CliSettings::offer(scratch).at("write in", scratch)?;
            let sandbox = confinement.map(|it| it.and(&[], writable).environment()).transpose()?;
            let own = sandbox.into_iter().chain(settings.as_ref().map(CliSettings::environment));
            self.init(flags, &own.fold(environment, |all, it| all.and(&it))).await
        };
        if !self.root.join("terraform.d").exists() {
            let _lock = wait_for_lock(&cache).await?;
            let cached = Environment::default()
                .with("TF_PLUGIN_CACHE_DIR", cache.display())
                .with("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", true);
            init(&["-backend=false"], cached, std::slice::from_ref(&cache)).await?;
        }
        init(&[], Environment::default(), &[]).await
    }

    async fn init(&self, flags: &[&str], provider_source: &Environment) -> Result<(), Error> {
        let environment = self.environment.clone().and(provider_source);
        let call = ("init", &[&["-no-color", "-get=false"], flags].concat()[..]);
        let SessionOptions { interrupt, redactor, .. } = &self.options;
        match self.cli.run(call, &self.root, &environment, interrupt, redactor).await.1 {
            Err(Error::Command { cause, .. }) => {
                Err(Error::Module(format!("terraform init failed: {cause}")))
            }
            outcome => outcome,
        }
    }

    /// Replaces any backend that the module has, and marks what is secret.
    fn write_overrides(
        &self,
        variables: &BTreeSet<String>,
        outputs: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let mut document = json!({"terraform": {"backend": {"http": {}}}});
        for (block, names) in [("variable", variables), ("output", outputs)] {
            names.iter().for_each(|name| document[block][name] = json!({"sensitive": true}));
        }
        let write = |file: &fs::File| {
            file.set_len(0).and_then(|()| file.write_all_at(document.to_string().as_bytes(), 0))
        };
        self.overrides.iter().try_for_each(write).at("write in", &self.root)
    }
}
