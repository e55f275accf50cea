//! Reads the configuration's files, and remembers their digests to detect changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tfleet_schemas::Digest;

/// The files that a configuration came from. A file that could not be read has no digest.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Sources(BTreeMap<PathBuf, Option<Digest>>);

impl Sources {
    /// The file's text, with `\n` line endings. It is UTF-8 unless a byte order mark says UTF-16.
    pub(crate) fn read(&mut self, path: &Path) -> io::Result<String> {
        let bytes = fs::read(path);
        self.0.insert(path.to_owned(), bytes.as_deref().ok().map(Digest::of_bytes));
        let bytes = bytes?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err(io::Error::other(
                "the file has NUL characters, so it is not text: \
                 save it as UTF-8, or as UTF-16 with a byte order mark",
            ));
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The same files, with their current digests.
    pub(crate) fn read_again(&self) -> Self {
        let digest = |path| fs::read(path).ok().map(|bytes| Digest::of_bytes(&bytes));
        Self(self.0.keys().map(|path| (path.clone(), digest(path))).collect())
    }
}
