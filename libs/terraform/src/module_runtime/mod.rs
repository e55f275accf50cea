//! What the modules of one process share: the terraform binaries and the providers.

mod launchers;
mod providers;

use std::sync::Arc;

use tfleet_sandbox::Kernel;
use tokio::sync::OnceCell;

pub(crate) use self::launchers::Launchers;
pub(crate) use self::providers::Initialized;
use self::providers::Providers;
use crate::cli::Cli;
use crate::version::matches_version;
use crate::{DataDir, Error, Settings};

#[derive(Debug)]
pub(crate) struct ModuleRuntime {
    settings: Settings,
    /// `terraform.binaries`, looked up when a module first asks for a version.
    others: OnceCell<Vec<Cli>>,
    pub(crate) providers: Providers,
    /// Probed when the first module runs.
    pub(crate) kernel: OnceCell<Result<Kernel, String>>,
}

impl ModuleRuntime {
    pub(crate) fn new(settings: &Settings, data: Arc<DataDir>) -> Self {
        let providers = Providers::new(settings, data);
        Self {
            settings: settings.clone(),
            others: OnceCell::new(),
            providers,
            kernel: OnceCell::new(),
        }
    }

    /// The first of `default` and `terraform.binaries` that matches the wanted version.
    pub(crate) async fn choose_cli<'a>(
        &'a self,
        default: &'a Cli,
        wanted: Option<&str>,
    ) -> Result<&'a Cli, Error> {
        let Some(wanted) = wanted else { return Ok(default) };
        let Self { settings, others, .. } = self;
        let find = async || {
            let mut found = Vec::new();
            for binary in settings.binaries.iter().cloned() {
                found.push(Cli::find(&Settings { binary, ..settings.clone() }).await?);
            }
            Ok::<_, Error>(found)
        };
        let all = [default].into_iter().chain(others.get_or_try_init(find).await?);
        all.clone().find(|cli| matches_version(&cli.version, wanted)).ok_or_else(|| {
            let known: Vec<_> = all.map(|cli| cli.version.as_str()).collect();
            Error::Module(format!(
                "no binary is version {wanted}; terraform.binary and terraform.binaries have: {}",
                known.join(", ")
            ))
        })
    }
}
