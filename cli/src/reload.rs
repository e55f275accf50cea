//! Applies a changed configuration to a running service.

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tfleet_config::Watcher;
use tfleet_ledger::Ledger;
use tfleet_telemetry::metrics::{CONFIG_REFUSED, RELOADS};

use crate::config::Config;

const REPORT_EVERY: Duration = Duration::from_secs(10);

/// Passes each new configuration to `apply`, which must apply all of it or nothing. `first` is the
/// configuration that the service started with, read from `path`.
pub(crate) async fn run(
    mut watcher: Watcher,
    path: Option<&Path>,
    first: &Config,
    (service, ledger): (&str, &Ledger),
    apply: impl AsyncFn(&Config) -> Result<()>,
) -> Infallible {
    let mut refusal = None::<String>;
    loop {
        let report = async {
            loop {
                // If Redis is away, the log and the metric still say it.
                let Some(why) = &refusal else { return pending::<Infallible>().await };
                let _ = ledger.report_refusal(why, 3 * REPORT_EVERY).await;
                tokio::time::sleep(REPORT_EVERY).await;
            }
        };
        tokio::select! { () = watcher.changed() => {}, never = report => match never {} }
        let reloaded = async {
            let config = Config::load(path)?;
            watcher.watch(&config.metadata);
            apply(&config).await.map(|()| config)
        };
        match reloaded.await {
            Ok(config) => {
                RELOADS.count("applied");
                if refusal.take().is_some() {
                    let _ = ledger.report_refusal("", Duration::ZERO).await;
                }
                for table in config.metadata.needs_restart_after(&first.metadata) {
                    tracing::warn!("the change to [{table}] takes effect at the next start");
                }
                tracing::info!("configuration reloaded");
            }
            Err(error) => {
                RELOADS.count("refused");
                tracing::error!(%error, "configuration refused; the old one stays");
                refusal = Some(format!(
                    "the {service} on {} has refused its latest configuration, and keeps the old one: {error}",
                    *tfleet_worker::HOST
                ));
            }
        }
        CONFIG_REFUSED.set(refusal.is_some().into());
    }
}
