//! Expands paths to files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tfleet_schemas::DnsName;

use crate::report::InputErrors;
use crate::source::{Source, canonical, unreadable};
use crate::{bind, file_name};

#[derive(Default)]
pub(crate) struct Found {
    pub(crate) sources: Vec<Source>,
    /// Zone files in a folder, whose names do not say that they are input.
    pub(crate) skipped: Vec<PathBuf>,
}

/// The paths in their order, each folder replaced by its files in the order of their names.
pub(crate) fn find(paths: &[PathBuf], errors: &mut InputErrors) -> Found {
    let Found { mut sources, mut skipped } = Found::default();
    for path in paths {
        match Source::at(path) {
            Source::File { path: folder, .. } if folder.is_dir() => {
                let mut files = walk(&folder, &mut BTreeSet::new(), errors);
                files.retain(|path| file_name::is_input(path) || is_named_zone(path, &mut skipped));
                if files.is_empty() {
                    errors
                        .add(folder.display(), "the folder has no .yaml, .yml, .json or zone file");
                }
                sources.extend(
                    files.into_iter().map(|path| Source::File { path, root: folder.clone() }),
                );
            }
            source => sources.push(source),
        }
    }
    let mut seen = BTreeSet::new();
    sources.retain(|source| seen.insert(identity(source)));
    Found { sources, skipped }
}

/// Whether it is a zone file whose whole name is the zone that it states. The name alone says
/// nothing, since `README.md` and `template.in` are domains too. Any other zone file is `skipped`.
fn is_named_zone(path: &Path, skipped: &mut Vec<PathBuf>) -> bool {
    let start = (!file_name::is_copy(path)).then(|| Source::at(path).start()).flatten();
    let Some(start) = start.filter(|it| bind::is_evident(it)) else { return false };
    let name = path.file_name().and_then(|it| DnsName::host(it.to_str()?).ok());
    let is_named = name.is_some() && bind::stated_zone(&start, None) == name;
    skipped.extend((!is_named).then(|| path.to_owned()));
    is_named
}

/// The key by which a file that is reached twice is read once. The domain is part of the key,
/// because octoDNS users link one file under the names of several zones.
fn identity(source: &Source) -> Option<(PathBuf, Option<DnsName>)> {
    source.path().map(|path| (canonical(path), file_name::dotted(path)))
}

fn walk(folder: &Path, visited: &mut BTreeSet<PathBuf>, errors: &mut InputErrors) -> Vec<PathBuf> {
    let entries = unvisited_entries(folder, visited).unwrap_or_else(|error| {
        errors.add(folder.display(), unreadable(error));
        BTreeSet::new()
    });
    let mut files = Vec::new();
    for path in entries.into_iter().filter(|path| !is_hidden(path)) {
        if path.is_dir() {
            files.extend(walk(&path, visited, errors));
        } else if path.is_file() || !path.exists() {
            // A broken link is kept, so that it is reported. A pipe is skipped, since opening it
            // would hang.
            files.push(path);
        }
    }
    files
}

/// The folder's entries, or none if a link has led back to a folder that was already visited.
fn unvisited_entries(
    folder: &Path,
    visited: &mut BTreeSet<PathBuf>,
) -> io::Result<BTreeSet<PathBuf>> {
    if !visited.insert(folder.canonicalize()?) {
        return Ok(BTreeSet::new());
    }
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
