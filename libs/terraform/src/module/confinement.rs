//! What a module's terraform and providers may use, on top of the worker's policy.

use std::path::PathBuf;

use tfleet_sandbox::{Kernel, Policy, Sandbox};

use super::cli_settings::own_mirrors;
use crate::error::IoContext;
use crate::install::with_link_targets;
use crate::{Environment, Error, Session};

/// The variables that name files which terraform and its providers need.
const CERTIFICATES: [&str; 3] = ["AWS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// The worker's policy for modules, on a kernel that can enforce it.
#[derive(Debug, Clone)]
pub struct Confinement {
    pub policy: Policy,
    pub kernel: Kernel,
}

impl Confinement {
    pub(super) fn and(&self, readable: &[PathBuf], writable: &[PathBuf]) -> Self {
        let mut wider = self.clone();
        wider.policy.readable.extend_from_slice(readable);
        wider.policy.writable.extend_from_slice(writable);
        wider
    }

    pub(super) fn environment(&self) -> Result<Environment, Error> {
        let sandbox = Sandbox::new(&self.policy, self.kernel).doing("set up the sandbox")?;
        // git stops at a system configuration that it cannot read.
        Ok(Environment::confined(sandbox).with("GIT_CONFIG_NOSYSTEM", 1))
    }
}

impl Session<'_> {
    /// Adds the run's own folders, its terraform and the providers.
    pub(super) fn own_confinement(
        &self,
        worker: &Confinement,
        files: PathBuf,
    ) -> Result<Confinement, Error> {
        let certificates = CERTIFICATES.into_iter().filter_map(std::env::var_os);
        let mut readable =
            Vec::from_iter(certificates.flat_map(|it| Vec::from_iter(std::env::split_paths(&it))));
        readable.extend(self.terraform.module_runtime.providers.locations()?);
        readable
            .extend(own_mirrors().iter().flat_map(|it| with_link_targets(it).unwrap_or_default()));
        readable.extend([self.cli.binary.clone(), self.plans.path().to_owned()]);
        Ok(worker.and(
            &readable,
            &[files, self.folder.path().to_owned(), self.sockets.path().to_owned()],
        ))
    }
}
