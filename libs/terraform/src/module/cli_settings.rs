//! Shows terraform the worker's CLI configuration, which may hold a registry's token.
//!
//! `init` evaluates some of a module's expressions, and so its `file()` calls. Terraform reads its
//! configuration before that, and so gets it from a pipe that is gone after one reading.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::Environment;

const VARIABLE: &str = "TF_CLI_CONFIG_FILE";

/// For one command.
pub(super) struct CliSettings(PathBuf);

impl CliSettings {
    /// `None` if the worker has no such file.
    pub(super) fn offer(folder: &Path) -> io::Result<Option<Self>> {
        let Some(Ok(text)) = std::env::var_os(VARIABLE).map(fs::read) else { return Ok(None) };
        let pipe = folder.join("cli.tfrc");
        make_pipe(&pipe)?;
        let own = Self(pipe.clone());
        tokio::task::spawn_blocking(move || {
            let mut opened = File::options().write(true).open(&pipe)?;
            fs::remove_file(&pipe).and_then(|()| opened.write_all(&text))
        });
        Ok(Some(own))
    }

    pub(super) fn environment(&self) -> Environment {
        Environment::default().with(VARIABLE, self.0.display())
    }
}

/// Frees the writer, if terraform never came.
impl Drop for CliSettings {
    fn drop(&mut self) {
        let _reader = rustix::fs::open(&self.0, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty());
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(target_os = "linux")]
fn make_pipe(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(rustix::fs::CWD, path, Mode::RUSR | Mode::WUSR)?)
}

#[cfg(not(target_os = "linux"))]
fn make_pipe(path: &Path) -> io::Result<()> {
    std::process::Command::new("mkfifo").arg("-m600").arg(path).status().map(drop)
}
