//! The providers that modules use, and a proxy for each that can work through one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tfleet_schemas::Digest;

use super::Launchers;
use crate::error::IoContext;
use crate::install::{
    LINKED_MIRROR, PROVIDERS, executables, files_under, offer_mirror, with_link_targets,
};
use crate::proxy::{ProviderProxy, Schema};
use crate::{DataDir, Environment, Error, Settings};

/// A full cache is emptied, which costs each module one slow `init`.
const MAX_CACHED: usize = 10_000;

/// All that `init` leaves in a folder whose providers all have proxies.
#[derive(Debug, Clone)]
pub(crate) struct Initialized {
    pub(crate) proxies: Vec<Arc<ProviderProxy>>,
    pub(crate) versions: BTreeMap<String, String>,
    /// Its record of the backend, which has no address or password.
    pub(crate) backend: String,
}

#[derive(Debug)]
pub(crate) struct Providers {
    settings: Settings,
    data: Arc<DataDir>,
    /// By the provider's identity on disk. `None` is a provider that cannot be proxied.
    proxies: tokio::sync::Mutex<BTreeMap<Digest, Option<Arc<ProviderProxy>>>>,
    /// What `init` chose for each configuration whose providers all have proxies.
    chosen: Mutex<BTreeMap<Digest, Initialized>>,
}

impl Providers {
    pub(crate) fn new(settings: &Settings, data: Arc<DataDir>) -> Self {
        let (proxies, chosen) = Default::default();
        Self { settings: settings.clone(), data, proxies, chosen }
    }

    pub(crate) fn cached(&self, configuration: &Digest) -> Option<Initialized> {
        let chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        chosen
            .get(configuration)
            .filter(|found| found.proxies.iter().all(|it| it.is_installed()))
            .cloned()
    }

    pub(crate) fn cache(&self, configuration: Digest, found: Initialized) {
        let mut chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        if chosen.len() >= MAX_CACHED {
            chosen.clear();
        }
        chosen.insert(configuration, found);
    }

    /// Offers the mirror to `init`, if there is one.
    pub(crate) fn launchers(&self, scratch: &Path) -> Result<Option<Launchers>, Error> {
        let mirror = self.settings.provider_mirror.as_ref();
        mirror.map(|mirror| Launchers::write(mirror, scratch).at("read", mirror)).transpose()
    }

    /// The mirror with its real files, and each provider that it has, in the `wanted` version if there
    /// is one.
    pub(crate) fn mirrored(
        &self,
        scratch: &Path,
        wanted: &BTreeMap<String, String>,
    ) -> Result<(PathBuf, BTreeSet<String>), Error> {
        if let Some(mirror) = &self.settings.provider_mirror {
            offer_mirror(mirror, scratch).at("read", mirror)?;
        }
        let mirror = scratch.join(LINKED_MIRROR);
        let files = files_under(&mirror).unwrap_or_default();
        let mirrored = files.iter().filter_map(|file| {
            let path = file.strip_prefix(&mirror).ok()?.to_str()?;
            let [host, namespace, name, rest] =
                Vec::from_iter(path.splitn(4, '/')).try_into().ok()?;
            let (short, full) =
                (format!("{namespace}/{name}"), format!("{host}/{namespace}/{name}"));
            let version = wanted.get(&full).or(wanted.get(&short));
            version.is_none_or(|it| rest.split(['/', '_']).any(|part| part == it)).then_some(full)
        });
        let mirrored = mirrored.collect();
        Ok((mirror, mirrored))
    }

    /// Where providers from a registry are kept, for every module.
    pub(crate) fn download_cache(&self) -> Result<PathBuf, Error> {
        self.data.persistent_dir("plugins")
    }

    /// The folders and files that providers are run from.
    pub(crate) fn locations(&self) -> Result<Vec<PathBuf>, Error> {
        let mirror = self.settings.provider_mirror.as_ref();
        let mirrored = mirror.map(|it| with_link_targets(it).at("read", it)).transpose()?;
        Ok(mirrored.into_iter().flatten().chain([self.download_cache()?]).collect())
    }

    /// For each provider that `init` has installed in `root`, its proxy if it can have one. A provider
    /// whose schema is not known yet is started in `environment`.
    pub(crate) async fn proxies(
        &self,
        root: &Path,
        launchers: &Launchers,
        environment: &Environment,
    ) -> Result<Vec<Option<Arc<ProviderProxy>>>, Error> {
        let (installed, mut proxies) = (root.join(PROVIDERS), Vec::new());
        for executable in executables(&installed).at("read", &installed)? {
            let source = executable.strip_prefix(&installed).unwrap_or(&executable).iter().take(3);
            let source = PathBuf::from_iter(source).display().to_string();
            let binary = launchers.binary(&executable).at("read", &executable)?;
            // A provider that was unpacked for this run alone would need its schema fetched each time.
            proxies.push(if binary.starts_with(root) {
                None
            } else {
                self.proxy(source, &binary, environment).await?
            });
        }
        Ok(proxies)
    }

    async fn proxy(
        &self,
        source: String,
        binary: &Path,
        environment: &Environment,
    ) -> Result<Option<Arc<ProviderProxy>>, Error> {
        let fingerprint = fs::metadata(binary).and_then(|it| Ok((it.len(), it.modified()?)));
        let file = Digest::of(&(binary.display().to_string(), fingerprint.at("read", binary)?));
        let (key, mut proxies) = (Digest::of(&(&source, &file)), self.proxies.lock().await);
        if let Some(known) = proxies.get(&key) {
            return Ok(known.clone());
        }
        let folder = self.data.persistent_dir(&format!("schemas/{file}"))?;
        let proxy = match Schema::load(&folder, binary, environment, &self.data).await {
            Ok(schema) => {
                Some(ProviderProxy::new(&self.settings, source, binary, schema, self.data.clone()))
            }
            Err(error @ Error::Provider(_)) => {
                tracing::info!(provider = source, %error, "this provider runs without the proxy");
                None
            }
            Err(error) => return Err(error),
        };
        Ok(proxies.entry(key).or_insert(proxy.map(Arc::new)).clone())
    }
}
