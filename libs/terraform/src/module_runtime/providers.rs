//! The providers that modules use, and a proxy for each that can work through one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tfleet_schemas::Digest;

use crate::data_dir::wait_for_lock;
use crate::error::IoContext;
use crate::install::{PROVIDERS, executables, offer_mirror};
use crate::proxy::{ProviderProxy, Schema};
use crate::{DataDir, Environment, Error, Settings};

/// A full cache is emptied, which costs each module one slow `init`.
const MAX_CACHED: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Providers {
    settings: Settings,
    data: Arc<DataDir>,
    /// By the provider's identity on disk. `None` is a provider that cannot be proxied.
    proxies: tokio::sync::Mutex<BTreeMap<Digest, Option<Arc<ProviderProxy>>>>,
    /// What `init` chose for each configuration whose providers all have proxies.
    chosen: Mutex<BTreeMap<Digest, Vec<Arc<ProviderProxy>>>>,
}

impl Providers {
    pub(crate) fn new(settings: &Settings, data: Arc<DataDir>) -> Self {
        let (proxies, chosen) = Default::default();
        Self { settings: settings.clone(), data, proxies, chosen }
    }

    pub(crate) fn cached(&self, configuration: &Digest) -> Option<Vec<Arc<ProviderProxy>>> {
        let chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        chosen
            .get(configuration)
            .filter(|proxies| proxies.iter().all(|it| it.is_installed()))
            .cloned()
    }

    pub(crate) fn cache(&self, configuration: Digest, proxies: &[Arc<ProviderProxy>]) {
        let mut chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        if chosen.len() >= MAX_CACHED {
            chosen.clear();
        }
        chosen.insert(configuration, proxies.to_vec());
    }

    /// The environment that tells `init` where to find providers, and the lock on the download
    /// cache if there is no mirror.
    pub(crate) async fn provider_source(
        &self,
        scratch: &Path,
    ) -> Result<(Environment, Option<File>), Error> {
        if let Some(mirror) = &self.settings.provider_mirror {
            return Ok((offer_mirror(mirror, scratch).at("read", mirror)?, None));
        }
        let cache = self.data.persistent_dir("plugins")?;
        let environment = Environment::inherited("TF_CLI_CONFIG_FILE")
            .with("TF_PLUGIN_CACHE_DIR", cache.display())
            .with("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", true);
        Ok((environment, Some(wait_for_lock(&cache).await?)))
    }

    /// For each provider that `init` has installed in `root`, its proxy if it can have one.
    pub(crate) async fn proxies(
        &self,
        root: &Path,
    ) -> Result<Vec<Option<Arc<ProviderProxy>>>, Error> {
        let (installed, mut proxies) = (root.join(PROVIDERS), Vec::new());
        for executable in executables(&installed).at("read", &installed)? {
            let source = executable.strip_prefix(&installed).unwrap_or(&executable).iter().take(3);
            let source = PathBuf::from_iter(source).display().to_string();
            let binary = executable.canonicalize().at("read", &executable)?;
            // A provider that was unpacked for this run alone would need its schema fetched each time.
            proxies.push(if binary.starts_with(root) {
                None
            } else {
                self.proxy(source, &binary).await?
            });
        }
        Ok(proxies)
    }

    async fn proxy(
        &self,
        source: String,
        binary: &Path,
    ) -> Result<Option<Arc<ProviderProxy>>, Error> {
        let fingerprint = fs::metadata(binary).and_then(|it| Ok((it.len(), it.modified()?)));
        let file = Digest::of(&(binary.display().to_string(), fingerprint.at("read", binary)?));
        let (key, mut proxies) = (Digest::of(&(&source, &file)), self.proxies.lock().await);
        if let Some(known) = proxies.get(&key) {
            return Ok(known.clone());
        }
        let folder = self.data.persistent_dir(&format!("schemas/{file}"))?;
        let proxy = match Schema::load(&folder, binary, &self.data).await {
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
