//! Where the YAML goes: standard output, or a file for each resource.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use tfleet_schemas::Resource;

use super::to_yaml;
use crate::args::Destination;
use crate::exit::BadInput;
use crate::output::{self, count};

#[derive(Debug)]
pub(crate) struct Document {
    pub resource: Resource,
    /// Lines to go above it.
    pub comments: Vec<String>,
}

pub(crate) fn deliver(documents: &[Document], to: &Destination, json: bool) -> Result<()> {
    match &to.out {
        Some(folder) => return write(documents, folder, to.force),
        None if json => documents.iter().for_each(|document| output::json(&document.resource)),
        None => output::bytes(stream(documents).as_bytes()),
    }
    Ok(())
}

/// Writes nothing if any of the files is in the way.
fn write(documents: &[Document], folder: &Path, force: bool) -> Result<()> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for document in documents {
        files.entry(folder.join(file_name(&document.resource))).or_default().push(document);
    }
    let in_the_way: Vec<_> = files
        .keys()
        .filter(|path| !force && path.symlink_metadata().is_ok())
        .map(|path| format!("{} exists; pass --force to replace it", path.display()))
        .collect();
    if !in_the_way.is_empty() {
        return Err(BadInput(in_the_way.join("\n")).into());
    }
    for (path, documents) in &files {
        let create = |()| if force { File::create(path) } else { File::create_new(path) };
        fs::create_dir_all(folder)
            .and_then(create)
            .and_then(|mut file| file.write_all(stream(documents.iter().copied()).as_bytes()))
            .map_err(|cause| anyhow!("{} cannot be written: {cause}", path.display()))?;
    }
    output::note(format_args!("wrote {} to {}", count(files.len(), "file"), folder.display()));
    Ok(())
}

/// Resources that come to one name, such as a zone in two accounts, share the file.
fn file_name(resource: &Resource) -> String {
    let id = resource.id();
    let name = id.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    match resource {
        Resource::Route53Zone(_) => format!("{name}.yaml"),
        _ => format!("{}.{name}.yaml", id.kind),
    }
}

fn stream<'a>(documents: impl IntoIterator<Item = &'a Document>) -> String {
    let text = |Document { resource, comments }: &Document| {
        let comment = |line: &String| format!("# {}\n", line.replace(char::is_control, " "));
        comments.iter().map(comment).chain([to_yaml(resource)]).collect::<String>()
    };
    documents.into_iter().map(text).collect::<Vec<_>>().join("---\n")
}
