//! Shows terraform the worker's CLI configuration, which may hold a registry's token.
//!
//! `init` evaluates some of a module's expressions, and so its `file()` calls. Terraform reads its
//! configuration before that, and so gets it from a pipe that is gone after one reading.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hcl_edit::structure::Body;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::task::JoinHandle;

use crate::Environment;

const VARIABLE: &str = "TF_CLI_CONFIG_FILE";
const POLL: Duration = Duration::from_millis(2);

/// For one command.
pub(super) struct CliSettings {
    path: PathBuf,
    writer: JoinHandle<io::Result<()>>,
}

impl CliSettings {
    /// `None` if there is no `text`.
    pub(super) fn offer(folder: &Path, text: String) -> io::Result<Option<Self>> {
        if text.is_empty() {
            return Ok(None);
        }
        let path = folder.join("private.tfrc");
        make_pipe(&path)?;
        // Terraform opens the file once without reading it, so this end must outlast a reader.
        let mut pipe = Sender::from_file(File::options().read(true).write(true).open(&path)?)?;
        let own = path.clone();
        let writer = tokio::spawn(async move {
            pipe.write_all((text + "\n").as_bytes()).await?;
            while rustix::io::ioctl_fionread(&pipe)? > 0 {
                tokio::time::sleep(POLL).await;
            }
            fs::remove_file(own)
        });
        Ok(Some(Self { path, writer }))
    }

    pub(super) fn environment(&self) -> Environment {
        Environment::default().with(VARIABLE, self.path.display())
    }
}

/// The worker's own CLI configuration, from where either CLI would look for it.
pub(super) fn own_settings() -> String {
    let home = std::env::home_dir().unwrap_or_default();
    let files = match std::env::var_os(VARIABLE) {
        Some(file) => vec![file.into()],
        None => vec![home.join(".tofurc"), home.join(".terraformrc")],
    };
    files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default()
}

/// The folders of its `filesystem_mirror` blocks.
pub(super) fn own_mirrors() -> Vec<PathBuf> {
    let settings = own_settings().parse::<Body>().unwrap_or_default();
    let mirrors = settings
        .get_blocks("provider_installation")
        .flat_map(|it| it.body.get_blocks("filesystem_mirror"));
    mirrors.filter_map(|it| Some(it.body.get_attribute("path")?.value.as_str()?.into())).collect()
}

impl Drop for CliSettings {
    fn drop(&mut self) {
        self.writer.abort();
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(target_os = "linux")]
fn make_pipe(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, Mode, mkfifoat};
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

#[cfg(not(target_os = "linux"))]
fn make_pipe(path: &Path) -> io::Result<()> {
    std::process::Command::new("mkfifo").arg("-m600").arg(path).status().map(drop)
}
