//! Takes jobs and runs terraform for them.
//!
//! `run/mod.rs` is the run itself, on one screen. A [`Worker`] feeds it from the queue, under leases,
//! and [`Runner::run_local`] feeds it from files. `docs/architecture.md` lists the modules, in the
//! order in which they may import each other.

mod aws;
mod clock;
mod context;
mod dependencies;
mod drivers;
mod error;
mod families;
mod guard;
mod inspect;
mod lease;
mod local;
mod mode;
mod request;
mod retry;
mod run;
mod runner;
mod secret_stores;
mod service;
mod settings;
mod store;
#[cfg(test)]
mod testing;
mod workspace;

pub use aws::{Aws, CREDENTIAL_PROCESS_COMMAND, OrganizationQuery, credential_process};
pub use clock::now;
pub use error::Failure;
pub use families::{Export, Exported, LiveZone, Managed};
pub use local::{LocalOptions, dependency_order};
pub use mode::HOST;
pub use request::RunProgress;
pub use runner::{PROVIDER, Runner};
pub use secret_stores::{StoreSettings, Stores};
pub use service::{Maintenance, Rebuilt, Worker};
pub use settings::{Modules, Settings};
pub use workspace::Workspace;
