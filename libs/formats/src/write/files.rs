//! Writes several resources: as one stream, or as a file for each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tfleet_schemas::Resource;

use super::resource::to_yaml;

#[derive(Debug)]
pub struct Document {
    pub resource: Resource,
    /// Comment lines to write above the resource.
    pub comments: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// Nothing was written.
    #[error("{} of the files already exist", .0.len())]
    Exists(Vec<PathBuf>),
    #[error("{} cannot be written: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// Writes a file for each resource, and returns the number of files. `force` replaces existing ones.
pub fn write_files(
    documents: &[Document],
    folder: &Path,
    force: bool,
) -> Result<usize, WriteError> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for document in documents {
        files.entry(folder.join(file_name(&document.resource))).or_default().push(document);
    }
    let existing: Vec<_> =
        files.keys().filter(|path| !force && path.symlink_metadata().is_ok()).cloned().collect();
    if !existing.is_empty() {
        return Err(WriteError::Exists(existing));
    }
    for (path, documents) in &files {
        let create = |()| if force { File::create(path) } else { File::create_new(path) };
        fs::create_dir_all(folder)
            .and_then(create)
            .and_then(|mut file| {
                file.write_all(to_yaml_stream(documents.iter().copied()).as_bytes())
            })
            .map_err(|source| WriteError::Io { path: path.clone(), source })?;
    }
    Ok(files.len())
}

/// Resources with the same file name, such as one zone in two accounts, share the file.
fn file_name(resource: &Resource) -> String {
    let id = resource.id();
    let name = id.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    match resource {
        Resource::Route53Zone(_) => format!("{name}.yaml"),
        _ => format!("{}.{name}.yaml", id.kind),
    }
}

/// The documents, separated by `---`.
pub fn to_yaml_stream<'a>(documents: impl IntoIterator<Item = &'a Document>) -> String {
    let text = |Document { resource, comments }: &Document| {
        let comment = |line: &String| format!("# {}\n", line.replace(char::is_control, " "));
        comments.iter().map(comment).chain([to_yaml(resource)]).collect::<String>()
    };
    documents.into_iter().map(text).collect::<Vec<_>>().join("---\n")
}
