//! Options for reading files.

use tfleet_schemas::AccountName;

/// Defaults from the command line, for what a file does not state.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub account: Option<AccountName>,
    /// The zone of a file in another tool's format.
    pub zone: Option<String>,
    /// Whether that zone is adopted if it already exists in AWS.
    pub adopt: bool,
}
