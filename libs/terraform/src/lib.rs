//! Runs terraform behind a state gateway and a provider proxy.
//!
//! A [`Terraform`] lasts as long as the process, and holds the installed provider and the pool of
//! running ones. A [`Session`] is one run's working folder and private endpoints. Dropping a session,
//! or a future of one, kills whatever it has running.

mod cli;
mod creations;
mod data_dir;
mod detail;
mod direct;
mod environment;
mod error;
mod external_command;
mod gateway;
mod install;
mod module;
mod module_runtime;
mod options;
mod output;
mod package;
mod plan_file;
mod policy;
mod process;
mod proxy;
mod session;
mod settings;
mod shallow;
mod state;
mod subset;
mod version;

pub use creations::{Creation, CreationTracker, Creations, SaveCreations};
pub use data_dir::DataDir;
pub use detail::{OUTPUT, PASS_THROUGH, PlanDetail, type_and_name};
pub use direct::{ObjectChange, PlanWriter, StoredObject};
pub use environment::Environment;
pub use error::Error;
pub use external_command::ExternalCommand;
pub use gateway::StateWrite;
pub use install::ProviderRequirement;
pub use module::{Confinement, Fetcher, Inputs, Login, PlanMode, ProviderVersions, read_secret};
pub use options::{LeaseCheck, Log, RateLimit, SessionOptions};
pub use output::{CommandOutput, Diagnostic};
pub use package::{Package, read_upload};
pub use policy::{Policy, PolicyDecision};
pub use process::ExitKind;
pub use session::{Session, Terraform};
pub use settings::Settings;
pub use state::State;
pub use subset::Excluded;
