//! `$INCLUDE`, confined to the zone file's folder.

use std::path::{Path, PathBuf};

use crate::source::{MAX_FILE_MIB, Source};

const MAX_DEPTH: usize = 8;
const MAX_INCLUDES: usize = 1000;

pub(super) struct Includes<'a> {
    source: &'a Source,
    /// The included files that are being read, outermost first, as they were named.
    open: Vec<PathBuf>,
    count: usize,
    bytes: usize,
}

impl<'a> Includes<'a> {
    /// `bytes` is the size of the zone file itself.
    pub(super) fn new(source: &'a Source, bytes: usize) -> Self {
        Self { source, open: Vec::new(), count: 0, bytes }
    }

    /// Opens the file `name`, relative to the current file, and returns its path and text. It is
    /// the current file until [`Self::leave`].
    pub(super) fn enter(&mut self, name: &str) -> Result<(PathBuf, String), String> {
        let Source::File { path: outermost, root } = self.source else {
            return Err("standard input has no folder to include from".to_owned());
        };
        self.count += 1;
        self.check_limits()?;
        let path = self.open.last().unwrap_or(outermost).with_file_name("").join(name);
        // One message for a missing file and for one outside the folder, so as not to reveal what
        // exists there.
        let canonical = path
            .canonicalize()
            .ok()
            .filter(|canonical| canonical.is_file() && is_within(canonical, root));
        let canonical =
            canonical.ok_or_else(|| format!("there is no such file within {}", root.display()))?;
        let same = |other: &PathBuf| other.canonicalize().is_ok_and(|other| other == canonical);
        if self.open.iter().chain([outermost]).any(same) {
            return Err("the file includes itself".to_owned());
        }
        let text = Source::at(&canonical).text();
        // A file that fails to read counts as the largest size, since that much may have been read.
        self.bytes += text.as_ref().map_or(MAX_FILE_MIB << 20, String::len);
        let text = text?;
        self.check_limits()?;
        self.open.push(path.clone());
        Ok((path, text))
    }

    pub(super) fn leave(&mut self) {
        self.open.pop();
    }

    fn check_limits(&self) -> Result<(), String> {
        if self.open.len() >= MAX_DEPTH {
            Err(format!("includes are nested more than {MAX_DEPTH} deep"))
        } else if self.count > MAX_INCLUDES {
            Err(format!("there are more than {MAX_INCLUDES} includes"))
        } else if self.bytes > MAX_FILE_MIB << 20 {
            Err(format!(
                "with its includes, the file is larger than the limit of {MAX_FILE_MIB} MiB"
            ))
        } else {
            Ok(())
        }
    }
}

fn is_within(canonical: &Path, root: &Path) -> bool {
    root.canonicalize().is_ok_and(|root| canonical.starts_with(root))
}
