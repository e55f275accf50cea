//! Runs terraform behind a state gateway and a provider gate.
//!
//! A [`Terraform`] lasts as long as the process, and holds the installed provider and the pool of
//! running ones. A [`Session`] is one run's working folder and private endpoints. Dropping a session,
//! or a future of one, kills whatever it has running.

mod cli;
mod data_dir;
mod detail;
mod environment;
mod excerpt;
mod gate;
mod gateway;
mod helper;
mod install;
mod module;
mod policy;
mod process;
mod session;
mod state;
mod transcript;

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

pub use data_dir::DataDir;
pub use detail::PlanDetail;
pub use environment::Environment;
pub use excerpt::Aside;
pub use gateway::StateWrite;
pub use helper::Helper;
pub use install::ProviderRequirement;
pub use module::{Fetcher, Goal, Inputs, Login, Package, read_secret};
pub use policy::{Policy, PolicyDecision};
pub use process::Ending;
pub use session::{Controls, Log, Pace, Permit, Session, Terraform};
pub use state::State;
pub use transcript::{Diagnostic, Transcript};

/// The `[terraform]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub binary: PathBuf,
    /// Others, which a module can choose by their version.
    pub binaries: Vec<PathBuf>,
    pub provider_mirror: Option<PathBuf>,
    pub provider_gate: bool,
    /// The longest that one command may take.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How long an interrupted command has to save its state before it is killed.
    #[serde(with = "humantime_serde")]
    pub interrupt_grace: Duration,
    pub parallelism: std::num::NonZeroU32,
    /// The provider sleeps 15 s after each Route 53 write, so zones overlap many more.
    pub zone_parallelism: std::num::NonZeroU32,
    /// How often the provider repeats a throttled or failed AWS call before the run fails.
    pub aws_max_retries: u32,
    /// The most provider processes, unless more runs than this are in progress.
    pub pool_size: usize,
    #[serde(with = "humantime_serde")]
    pub pool_idle: Duration,
    pub pool_max_runs: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let positive = |number: u32| std::num::NonZeroU32::MIN.saturating_add(number - 1);
        Self {
            binary: "tofu".into(),
            binaries: Vec::new(),
            provider_mirror: None,
            provider_gate: true,
            timeout: Duration::from_hours(1),
            interrupt_grace: Duration::from_mins(1),
            parallelism: positive(10),
            zone_parallelism: positive(100),
            aws_max_retries: 8,
            pool_size: 8,
            pool_idle: Duration::from_mins(10),
            pool_max_runs: 100,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find {}: install OpenTofu or Terraform, or set terraform.binary to its path", .0.display())]
    MissingBinary(PathBuf),
    #[error("terraform.provider_mirror {} has no {provider}: put it there, or unset the mirror to use the registry", mirror.display())]
    MissingProvider { mirror: PathBuf, provider: String },
    #[error("terraform {command} failed: {cause}")]
    Command { command: &'static str, cause: String },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: std::io::Error },
    #[error("the state is not terraform state of format 4: {0}")]
    State(String),
    #[error("the provider {0}")]
    Provider(String),
    /// Something is wrong with a module, or with the configuration for it.
    #[error("{0}")]
    Module(String),
    #[error("cannot fetch the module: {0}")]
    Fetch(String),
    #[error("the run was interrupted")]
    Interrupted,
}

/// Says what was being done when I/O failed.
trait Doing<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error>;

    fn at(self, verb: &str, path: &std::path::Path) -> Result<T, Error>
    where
        Self: Sized,
    {
        self.doing(format_args!("{verb} {}", path.display()))
    }
}

impl<T> Doing<T> for std::io::Result<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action.to_string(), cause })
    }
}
