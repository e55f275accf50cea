//! Options for reading files.

use std::path::{Path, PathBuf};

use tfleet_schemas::{AccountName, Upload};

/// Defaults from the command line, for what a file does not state.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub account: Option<AccountName>,
    /// The zone of a file in another tool's format. It joins octoDNS files into one zone.
    pub zone: Option<String>,
    /// Whether that zone is adopted if it already exists in AWS.
    pub adopt: bool,
    /// In seconds, for that zone's records.
    pub default_ttl: Option<u32>,
    /// An octoDNS configuration, whose zones are read.
    pub octodns_config: Option<PathBuf>,
    /// A module whose relative source is a folder of this checkout gets its files in place of that.
    pub checkout: Option<Checkout>,
    /// What is not read will be deleted, so a file that is skipped is an error.
    pub is_whole_set: bool,
}

#[derive(Debug, Clone)]
pub struct Checkout {
    /// With no link in it.
    pub top: PathBuf,
    /// Reads the module in a folder, given that and `top`.
    pub read: fn(&Path, &Path) -> Result<Upload, String>,
}
