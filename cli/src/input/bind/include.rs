//! `$INCLUDE`, which must not let a zone file read whatever else is on the machine.

use std::path::{Path, PathBuf};

use crate::input::source::{MAX_FILE_MIB, Source};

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

    /// The path and text of the file `name`, beside the one that is being read, until [`Self::leave`].
    pub(super) fn enter(&mut self, name: &str) -> Result<(PathBuf, String), String> {
        let Source::File { path: outermost, root } = self.source else {
            return Err("standard input has no folder to include from".to_owned());
        };
        self.count += 1;
        self.check_limits()?;
        let path = self.open.last().unwrap_or(outermost).with_file_name("").join(name);
        // One message for both, so that it does not tell what exists elsewhere.
        let real = path.canonicalize().ok().filter(|real| real.is_file() && is_within(real, root));
        let real =
            real.ok_or_else(|| format!("there is no such file within {}", root.display()))?;
        let same = |other: &PathBuf| other.canonicalize().is_ok_and(|other| other == real);
        if self.open.iter().chain([outermost]).any(same) {
            return Err("the file includes itself".to_owned());
        }
        let text = Source::at(&real).text();
        // A file that cannot be read may have cost as much as the largest that can.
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

fn is_within(real: &Path, root: &Path) -> bool {
    root.canonicalize().is_ok_and(|root| real.starts_with(root))
}
