//! Expands paths to files, and reads the files.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tfleet_schemas::DnsName;

use crate::file_name;
use crate::report::InputErrors;

pub(crate) const MAX_FILE_MIB: usize = 16;

pub(crate) enum Source {
    Stdin,
    File {
        path: PathBuf,
        /// The folder that was given, or else the file's own. Nothing outside it can be included.
        root: PathBuf,
    },
}

impl Source {
    pub(crate) fn at(path: &Path) -> Self {
        if path == Path::new("-") {
            return Self::Stdin;
        }
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        Self::File { path: path.to_owned(), root: folder.unwrap_or(Path::new(".")).to_owned() }
    }

    /// The content, with `\n` line endings. It is UTF-8 unless a byte order mark says UTF-16.
    pub(crate) fn text(&self) -> Result<String, String> {
        let bytes = self.first_bytes((MAX_FILE_MIB << 20) as u64 + 1).map_err(unreadable)?;
        if bytes.len() > MAX_FILE_MIB << 20 {
            return Err(format!("the file is larger than the limit of {MAX_FILE_MIB} MiB"));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            let advice = "save it as UTF-8, or as UTF-16 with a byte order mark";
            return Err(format!("the file has NUL characters, so it is not text: {advice}"));
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    pub(crate) fn is_yaml(&self) -> bool {
        self.path().is_some_and(file_name::is_yaml)
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File { path, .. } = self { Some(path) } else { None }
    }

    fn first_bytes(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Stdin => io::stdin().take(limit).read_to_end(&mut bytes)?,
            Self::File { path, .. } => File::open(path)?.take(limit).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("<stdin>"),
            Self::File { path, .. } => path.display().fmt(f),
        }
    }
}

/// The paths in their order, each folder replaced by its files in the order of their names.
pub(crate) fn find(paths: &[PathBuf], errors: &mut InputErrors) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths {
        match Source::at(path) {
            Source::File { path: folder, .. } if folder.is_dir() => {
                let files = walk(&folder, &mut BTreeSet::new(), errors);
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
    sources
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
        } else if file_name::is_input(&path) && (path.is_file() || !path.exists()) {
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

pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
