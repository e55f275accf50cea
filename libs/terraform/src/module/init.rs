//! Installs a module's providers: from the mirror if it has them, and otherwise from their registries.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tfleet_schemas::Digest;

use super::cli_settings::{CliSettings, own_settings, with_mirror};
use super::confinement::Confinement;
use super::inputs::Inputs;
use super::lock_file::{self, ProviderVersions};
use crate::data_dir::wait_for_lock;
use crate::error::IoContext;
use crate::install::{BACKEND_STATE, LOCK_FILE, PROVIDERS};
use crate::module_runtime::{Initialized, Launchers};
use crate::options::SessionOptions;
use crate::plan_file::open_regular;
use crate::proxy::{ProviderProxy, reattach};
use crate::{Environment, Error, Session};

/// What `init` says if a provider, or the wanted version of it, is not where it has looked.
const NOT_THERE: [&str; 3] =
    ["in any of the search locations", "is no longer available", "no available releases match"];
/// What it says if a registry is busy or away.
const OUTAGES: [&str; 6] = [
    "429 Too Many",
    "500 Internal",
    "502 Bad Gateway",
    "503 Service",
    "504 Gateway",
    "request failed after",
];

impl Session<'_> {
    /// Runs `init`, unless it is known what that would do, and gives the providers' versions.
    /// Terraform hashes each installed provider at
    /// every command, so if all are proxied they are removed from the working folder.
    pub(super) async fn install(
        &mut self,
        code: Digest,
        inputs: &Inputs,
        (own, confinement): (&Environment, Option<&Confinement>),
    ) -> Result<ProviderVersions, Error> {
        let providers = &self.terraform.module_runtime.providers;
        let with = |versions: &ProviderVersions| Digest::of(&(&code, versions));
        let backend = self.root.join(BACKEND_STATE);
        if let Some(found) = providers.cached(&with(&inputs.providers)) {
            self.use_proxies(&found.proxies, true)?;
            self.own_package().write(BACKEND_STATE, &found.backend)?;
            return Ok(found.versions);
        }
        let launchers = providers.launchers(self.folder.path())?;
        self.init_anew(inputs, launchers.as_ref(), confinement).await?;
        let backend = open_regular(&backend).and_then(io::read_to_string).at("read", &backend)?;
        let versions =
            lock_file::read(&fs::read_to_string(self.root.join(LOCK_FILE)).unwrap_or_default());
        if self.terraform.has_proxy() {
            let found = providers.proxies(&self.root, &launchers.unwrap_or_default(), own).await?;
            let proxies: Vec<_> = found.iter().flatten().cloned().collect();
            self.use_proxies(&proxies, proxies.len() == found.len())?;
            let keeps_pins = inputs
                .providers
                .iter()
                .all(|(name, it)| versions.get(name).is_none_or(|own| own == it));
            let asked = [Some(&versions), keeps_pins.then_some(&inputs.providers)];
            let all_proxied = proxies.len() == found.len();
            let found = Initialized { proxies, versions: versions.clone(), backend };
            for asked in asked.into_iter().flatten().filter(|_| all_proxied) {
                providers.cache(with(asked), found.clone());
            }
        }
        Ok(versions)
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

    /// The module's own lock file decides the versions. Without one, those of the last release do,
    /// unless new code cannot have them.
    async fn init_anew(
        &self,
        inputs: &Inputs,
        mirror: Option<&Launchers>,
        confinement: Option<&Confinement>,
    ) -> Result<(), Error> {
        let own = fs::read_to_string(self.root.join(LOCK_FILE)).ok();
        let pinned = own.as_deref().map_or_else(|| inputs.providers.clone(), lock_file::read);
        let pinned = lock_file::write(&pinned, self.cli.registries()[0]);
        let unpinned =
            (own.is_none() && inputs.may_change_providers && !pinned.is_empty()).then_some("");

        let mut from_mirror = None;
        if let Some(mirror) = mirror {
            for text in [&*pinned].into_iter().chain(unpinned) {
                self.write_lock_file(text)?;
                match self.init(&[], &mirror.environment).await {
                    Err(Error::Module(why)) if !text.is_empty() || says(&why, &NOT_THERE) => {
                        from_mirror = Some(why)
                    }
                    outcome => return outcome,
                }
            }
            if let Some(why) = from_mirror.take_if(|why| !says(why, &NOT_THERE)) {
                return Err(Error::Module(why));
            }
        }
        // What the mirror had is installed again, from its real files.
        let _ = fs::remove_dir_all(self.root.join(PROVIDERS));
        self.write_lock_file(own.as_deref().unwrap_or(&pinned))?;
        let mut outcome = self.init_from_registries(inputs, confinement).await;
        if let (Err(Error::Module(why)), Some(text)) = (&outcome, unpinned)
            && !says(why, &OUTAGES)
        {
            self.write_lock_file(text)?;
            outcome = self.init_from_registries(inputs, confinement).await;
        }
        match (outcome, from_mirror) {
            // A worker that has a mirror may well reach no registry at all.
            (Err(Error::Module(why)), Some(first)) if !says(&why, &OUTAGES[..5]) => {
                Err(Error::Module(format!("{first}\nand from the registry, {why}")))
            }
            (Err(Error::Module(why)), _) if says(&why, &OUTAGES) => Err(Error::Registry(why)),
            (outcome, _) => outcome,
        }
    }

    fn write_lock_file(&self, text: &str) -> Result<(), Error> {
        let file = self.root.join(LOCK_FILE);
        // It may be read-only, or a link.
        let _ = fs::remove_file(&file);
        fs::write(&file, text).at("write", &file)
    }

    /// Takes from the mirror each provider of which it has a version that fits, and checks only the
    /// others against the lock file's hashes, which may be another platform's.
    async fn init_from_registries(
        &self,
        inputs: &Inputs,
        confinement: Option<&Confinement>,
    ) -> Result<(), Error> {
        let locked = fs::read_to_string(self.root.join(LOCK_FILE)).unwrap_or_default();
        let providers = &self.terraform.module_runtime.providers;
        let (mirror, mut mirrored) =
            providers.mirrored(self.folder.path(), &lock_file::read(&locked))?;
        loop {
            self.write_lock_file(&lock_file::without_hashes(&locked, &mirrored))?;
            let outcome = self.init_with_downloads(&mirror, &mirrored, inputs, confinement).await;
            let before = mirrored.len();
            if let Err(Error::Module(why)) = &outcome {
                mirrored.retain(|provider| !says_no_version_fits(why, provider));
            }
            if mirrored.len() == before {
                return outcome;
            }
        }
    }

    /// Every module runs the providers in the cache. So only an `init` that runs nothing of the module
    /// may write there: one with no backend, and with no providers of the module's own to copy.
    async fn init_with_downloads(
        &self,
        mirror: &Path,
        mirrored: &BTreeSet<String>,
        inputs: &Inputs,
        confinement: Option<&Confinement>,
    ) -> Result<(), Error> {
        let (cache, scratch) =
            (self.terraform.module_runtime.providers.download_cache()?, self.folder.path());
        let mut text = with_mirror(own_settings(), mirror, mirrored);
        for (host, token) in &inputs.tokens {
            self.options.redactor.learn_text(token);
            text += &format!("\ncredentials {} {{\n  token = {}\n}}", json!(host), json!(token));
        }
        let init = async |flags: &[&str], environment: Environment, writable: &[PathBuf]| {
            let settings = CliSettings::offer(scratch, text.clone()).at("write in", scratch)?;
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
}

/// `provider` has its host, which terraform may leave out.
fn says_no_version_fits(message: &str, provider: &str) -> bool {
    let name = provider.split_once('/').map_or(provider, |(_, name)| name);
    says(message, &[format!("{name}: no available releases match").as_str()])
}

/// Terraform wraps its messages.
fn says(message: &str, any: &[&str]) -> bool {
    let message = Vec::from_iter(message.split_whitespace()).join(" ");
    any.iter().any(|it| message.contains(it))
}
