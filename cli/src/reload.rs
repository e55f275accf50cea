//! Applies a changed configuration to a running service.

use std::convert::Infallible;
use std::path::Path;

use anyhow::Result;
use tfleet_config::Watcher;
use tfleet_telemetry::metrics::RELOADS;

use crate::config::Config;

/// Passes each new configuration to `apply`, which must apply all of it or nothing. `first` is the
/// configuration that the service started with, read from `path`.
pub(crate) async fn run(
    mut watcher: Watcher,
    path: Option<&Path>,
    first: &Config,
    apply: impl AsyncFn(&Config) -> Result<()>,
) -> Infallible {
    loop {
        watcher.changed().await;
        let reloaded = async {
            let config = Config::load(path)?;
            watcher.watch(&config.metadata);
            apply(&config).await.map(|()| config)
        };
        match reloaded.await {
            Ok(config) => {
                RELOADS.count("applied");
                for table in config.metadata.needs_restart_after(&first.metadata) {
                    tracing::warn!("the change to [{table}] takes effect at the next start");
                }
                tracing::info!(accounts = config.accounts.len(), "configuration reloaded");
            }
            Err(error) => {
                RELOADS.count("refused");
                tracing::error!(%error, "configuration refused; the old one stays");
            }
        }
    }
}
