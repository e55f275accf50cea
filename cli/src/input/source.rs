//! Finds the files that the paths stand for, and reads them.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{InputErrors, decode_text};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_FILE_MIB: u64 = 16;

pub(super) enum Source {
    Stdin,
    File(PathBuf),
}

impl Source {
    pub(super) fn at(path: &Path) -> Self {
        if path == Path::new("-") { Self::Stdin } else { Self::File(path.to_owned()) }
    }

    pub(super) fn text(&self) -> Result<String, String> {
        let bytes = self.first_bytes((MAX_FILE_MIB << 20) + 1).map_err(unreadable)?;
        if bytes.len() as u64 > MAX_FILE_MIB << 20 {
            return Err(format!("it is larger than the limit of {MAX_FILE_MIB} MiB"));
        }
        decode_text(&bytes)
    }

    /// The file's name, less the extension if that is one of ours.
    pub(super) fn stem(&self) -> Option<&str> {
        match self {
            Self::Stdin => None,
            Self::File(path) if has_extension(path) => path.file_stem()?.to_str(),
            Self::File(path) => path.file_name()?.to_str(),
        }
    }

    fn first_bytes(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Stdin => io::stdin().take(limit).read_to_end(&mut bytes)?,
            Self::File(path) => File::open(path)?.take(limit).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("<stdin>"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// The paths in their order, each folder replaced by its files in the order of their names.
pub(super) fn find(paths: &[PathBuf], errors: &mut InputErrors) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths {
        match Source::at(path) {
            Source::File(folder) if folder.is_dir() => {
                let files = walk(&folder, &mut BTreeSet::new(), errors);
                if files.is_empty() {
                    errors.whole(folder.display(), "the folder has no .yaml, .yml or .json file");
                }
                sources.extend(files.into_iter().map(Source::File));
            }
            source => sources.push(source),
        }
    }
    let mut seen = BTreeSet::new();
    sources.retain(|source| seen.insert(identity(source)));
    sources
}

/// A file that is reached twice is read once. The name counts as well as the content, because
/// octoDNS users link one file under the names of several zones.
fn identity(source: &Source) -> Option<(PathBuf, Option<String>)> {
    let Source::File(path) = source else { return None };
    Some((path.canonicalize().unwrap_or_else(|_| path.clone()), source.stem().map(str::to_owned)))
}

fn walk(folder: &Path, visited: &mut BTreeSet<PathBuf>, errors: &mut InputErrors) -> Vec<PathBuf> {
    let entries = unvisited_entries(folder, visited).unwrap_or_else(|error| {
        errors.whole(folder.display(), unreadable(error));
        BTreeSet::new()
    });
    let mut files = Vec::new();
    for path in entries.into_iter().filter(|path| !is_hidden(path)) {
        if path.is_dir() {
            files.extend(walk(&path, visited, errors));
        } else if has_extension(&path) && (path.is_file() || !path.exists()) {
            // A broken link is kept, to be reported. A pipe is not, since opening it would hang.
            files.push(path);
        }
    }
    files
}

/// A folder that a link leads back to has none.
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

fn has_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| EXTENSIONS.iter().any(|ours| found.eq_ignore_ascii_case(ours)))
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
