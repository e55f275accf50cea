//! The crate's error.

use std::path::PathBuf;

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
    /// A provider's registry is busy or away.
    #[error("{0}")]
    Registry(String),
    #[error("the run was interrupted")]
    Interrupted,
}

/// Says what was being done when I/O failed.
pub(crate) trait IoContext<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error>;

    fn at(self, verb: &str, path: &std::path::Path) -> Result<T, Error>
    where
        Self: Sized,
    {
        self.doing(format_args!("{verb} {}", path.display()))
    }
}

impl<T> IoContext<T> for std::io::Result<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action.to_string(), cause })
    }
}
