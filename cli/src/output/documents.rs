//! The resources that `convert` and `export` produce.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tfleet_formats::{Document, WriteError, to_yaml_stream, write_files};

use super::print::{bytes, count, json, note};
use crate::args::Destination;
use crate::bad_input::BadInput;

/// Prints the documents, or writes them to the folder of `--out`.
pub(crate) fn documents(documents: &[Document], to: &Destination, as_json: bool) -> Result<()> {
    match &to.out {
        Some(folder) => match write_files(documents, folder, to.force) {
            Ok(files) => {
                note(format_args!("wrote {} to {}", count(files, "file"), folder.display()))
            }
            Err(WriteError::Exists(paths)) => {
                let line = |path: &PathBuf| {
                    format!("{} exists; pass --force to replace it", path.display())
                };
                bail!(BadInput(Vec::from_iter(paths.iter().map(line)).join("\n")));
            }
            Err(error) => bail!(error),
        },
        None if as_json => documents.iter().for_each(|document| json(&document.resource)),
        None => bytes(to_yaml_stream(documents).as_bytes()),
    }
    Ok(())
}
