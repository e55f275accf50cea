//! Reads resources from files, and writes them as YAML.
//!
//! Every format (tfleet's YAML or JSON, octoDNS, BIND, the AWS CLI's listing) is parsed into the
//! same tree, which keeps line numbers. All validation is in `tfleet_schemas`, so the same rules
//! apply to a file and to an event. This crate maps each problem's JSON Pointer back to a line.

mod bind;
mod export;
mod fields;
mod file;
mod file_name;
mod line;
mod listing;
mod module;
mod octodns;
mod odd;
mod options;
mod read;
mod report;
mod repository;
mod search;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod typing;
mod write;
mod yaml;
mod zone;

pub use self::export::{ExportedZone, export_resource, export_zone};
pub use self::options::{Checkout, Options};
pub use self::read::{Input, read};
pub use self::report::{Diagnostic, InputErrors};
pub use self::repository::{Converted, Repository, Row};
pub use self::write::{Document, WriteError, to_yaml_stream, write_files};
