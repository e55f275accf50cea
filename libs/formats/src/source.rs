//! Reads a file, or standard input.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::file_name;

pub(crate) const MAX_FILE_MIB: usize = 16;
/// How much of a file is looked at to tell whether it is a zone file.
const START_BYTES: u64 = 64 << 10;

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

    /// The start of a file that can be read. A line may be cut short.
    pub(crate) fn start(&self) -> Option<String> {
        let bytes = self.first_bytes(START_BYTES).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.replace('\r', "\n"))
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

pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
