//! Options for reading files.

use std::path::PathBuf;

use tfleet_schemas::AccountName;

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
}
