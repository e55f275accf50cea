//! Writes resources as readable YAML, which reads back as the same resources.

mod files;
mod layout;
mod resource;
mod scalar;

pub use self::files::{Document, WriteError, to_yaml_stream, write_files};
