//! A session in a module's own folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use tfleet_schemas::{Digest, to_json};

use crate::error::IoContext;
use crate::install::{LOCK_FILE, PROVIDERS};
use crate::options::SessionOptions;
use crate::package::Package;
use crate::proxy::{ProviderProxy, reattach};
use crate::subset::ExcludedState;
use crate::{CommandOutput, Environment, Error, Session, State};

/// Terraform merges `_override` files last, and in the order of their names.
const OVERRIDES: &str = "zz_tfleet_override.tf.json";
const VARIABLES: &str = "variables.tfvars.json";

/// A module's variables and environment.
#[derive(Default)]
pub struct Inputs {
    pub variables: BTreeMap<String, Value>,
    /// The variables that terraform is to treat as sensitive, whatever the module says.
    pub sensitive: BTreeSet<String>,
    pub variable_files: Vec<String>,
    pub environment: Environment,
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
        package.write(OVERRIDES, &overrides(&inputs.sensitive, &BTreeSet::new()))?;
        fs::write(scratch.join(VARIABLES), to_json(&inputs.variables)).at("write in", scratch)?;
        self.package = Some(package);

        // The worker's home may hold keys, and its CLI configuration a registry's token.
        let own = Environment::default()
            .with("HOME", scratch.display())
            .with("PWD", self.root.display())
            .with("TF_CLI_CONFIG_FILE", "/dev/null");
        self.options.credentials =
            self.options.credentials.clone().and(&inputs.environment).and(&own);
        self.environment = self.options.credentials.clone().and(&self.environment);

        let [own_registry, other_registry] = self.cli.registries();
        self.gateway
            .serve(state.bytes_for(own_registry, other_registry)?, ExcludedState::default());
        let proxies = self.install(Digest::of(&(id, &self.cli.version, state.providers()))).await?;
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
            match &self.package {
                Some(package) if outputs.len() > before => {
                    package.write(OVERRIDES, &overrides(&inputs.sensitive, &outputs))?;
                }
                _ if mode == PlanMode::Refresh => return Ok(output),
                _ => return Ok(output.checked()),
            }
        }
    }

    /// The state's objects and the configuration's graph, as text for people.
    pub async fn show_and_graph(&self) -> Result<[String; 2], Error> {
        let (objects, graph) =
            tokio::try_join!(self.output("show", &["-no-color"]), self.output("graph", &[]))?;
        Ok([objects, graph].map(|it| self.options.redactor.redact(&String::from_utf8_lossy(&it))))
    }

    /// Runs `init`, and returns how many providers are proxied. Terraform hashes each installed
    /// provider at every command, so if all are proxied they are removed from the working folder.
    async fn install(&mut self, configuration: Digest) -> Result<usize, Error> {
        let providers = &self.terraform.module_runtime.providers;
        if let Some(proxies) = providers.cached(&configuration) {
            self.use_proxies(&proxies, true)?;
            self.init(&Environment::default()).await?;
            return Ok(proxies.len());
        }
        let (provider_source, lock_file) = providers.provider_source(self.folder.path()).await?;
        self.init(&provider_source).await?;
        drop(lock_file);
        if !self.terraform.has_proxy() {
            return Ok(0);
        }
        let found = providers.proxies(&self.root).await?;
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

    async fn init(&self, provider_source: &Environment) -> Result<(), Error> {
        let (environment, call) = (
            self.environment.clone().and(provider_source),
            ("init", &["-no-color", "-get=false"][..]),
        );
        let SessionOptions { interrupt, redactor, .. } = &self.options;
        match self.cli.run(call, &self.root, &environment, interrupt, redactor).await.1 {
            Err(Error::Command { cause, .. }) => {
                Err(Error::Module(format!("terraform init failed: {cause}")))
            }
            outcome => outcome,
        }
    }
}

/// Replaces any backend that the module has, and marks what is secret.
fn overrides(variables: &BTreeSet<String>, outputs: &BTreeSet<String>) -> String {
    let mut document = json!({"terraform": {"backend": {"http": {}}}});
    for (block, names) in [("variable", variables), ("output", outputs)] {
        names.iter().for_each(|name| document[block][name] = json!({"sensitive": true}));
    }
    document.to_string()
}
