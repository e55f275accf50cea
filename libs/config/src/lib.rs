//! Reads the configuration: a TOML file, single values from the environment, and secrets from
//! files. Errors name the line or the variable.
//!
//! The caller supplies the struct of tables, so this crate depends on no service.

mod accounts;
mod defaults;
mod environment;
mod errors;
mod fleet;
mod keys;
mod load;
mod metadata;
mod normalise;
mod organization;
mod secrets;
mod sources;
#[cfg(test)]
mod tests;
mod watch;

pub use self::accounts::{check_accounts, inherit};
pub use self::defaults::AccountDefaults;
pub use self::errors::Error;
pub use self::fleet::{follow_fleet, next_list, renamed, renames};
pub use self::load::{load, parse};
pub use self::metadata::Metadata;
pub use self::organization::{AccountSettings, Lister, Organization, SecretsFor};
pub use self::watch::Watcher;
