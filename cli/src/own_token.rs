//! The token that a dispatcher makes for itself when `[access]` has no way to sign in.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tfleet_dispatcher::Token;
use tfleet_schemas::Secret;

pub(crate) fn read(file: &Path) -> io::Result<Secret> {
    let text = fs::read_to_string(file)?;
    let token = Some(text.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty());
    token.map(Secret::new).ok_or_else(|| io::Error::other("the file is empty"))
}

/// Only this user can read the file. Of dispatchers that start together, the first makes it.
pub(crate) fn read_or_create(file: &Path) -> io::Result<Secret> {
    if !file.exists() {
        let folder = file.parent().unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(new, "{}", Token::generate().expose())?;
        let _ = new.persist_noclobber(file);
    }
    read(file)
}
