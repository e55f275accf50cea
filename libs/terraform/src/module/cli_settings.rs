//! Shows terraform the worker's CLI configuration, which may hold a registry's token.
//!
//! `init` evaluates some of a module's expressions, and so its `file()` calls. Terraform reads its
//! configuration before that, and so gets it from a pipe that is gone after one reading.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hcl_edit::Ident;
use hcl_edit::expr::Array;
use hcl_edit::structure::{Attribute, Block, Body};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::task::JoinHandle;

use crate::Environment;

const VARIABLE: &str = "TF_CLI_CONFIG_FILE";
const INSTALLATION: &str = "provider_installation";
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
    let mirrors =
        settings.get_blocks(INSTALLATION).flat_map(|it| it.body.get_blocks("filesystem_mirror"));
    mirrors.filter_map(|it| Some(it.body.get_attribute("path")?.value.as_str()?.into())).collect()
}

/// Has the settings take the `mirrored` providers from `mirror` alone, and all others as before.
pub(super) fn with_mirror(settings: String, mirror: &Path, mirrored: &BTreeSet<String>) -> String {
    // The older syntax that terraform reads here takes a little more than this parser does.
    let (mut own, unread) = match settings.parse::<Body>() {
        _ if mirrored.is_empty() => return settings,
        Ok(own) => (own, ""),
        Err(_) if settings.contains(INSTALLATION) => return settings,
        Err(_) => (Body::new(), &*settings),
    };
    let mut installation = own.remove_blocks(INSTALLATION).pop().unwrap_or_else(|| {
        Block::builder(Ident::new(INSTALLATION)).block(Block::new(Ident::new("direct"))).build()
    });
    let mut methods = Body::new();
    for mut method in std::mem::take(&mut installation.body).into_blocks() {
        if !method.has_ident("dev_overrides") {
            let earlier = method.body.remove_attribute("exclude");
            let mut excluded =
                earlier.and_then(|it| it.value.as_array().cloned()).unwrap_or_default();
            excluded.extend(mirrored.iter().map(String::as_str));
            method.body.set_prefer_oneline(false);
            method.body.push(Attribute::new(Ident::new("exclude"), excluded));
        }
        methods.push(method);
    }
    let added = Block::builder(Ident::new("filesystem_mirror"))
        .attribute(Attribute::new(Ident::new("path"), mirror.display().to_string()))
        .attribute(Attribute::new(
            Ident::new("include"),
            Array::from_iter(mirrored.iter().map(String::as_str)),
        ));
    methods.push(added.build());
    installation.body = methods;
    own.push(installation);
    format!("{unread}\n{own}")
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

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(settings: &str) -> String {
        let text = with_mirror(settings.to_owned(), Path::new("/m"), &["h/a/b".to_owned()].into());
        String::from_iter(text.split_whitespace())
    }

    #[test]
    fn what_the_mirror_has_comes_only_from_there_and_the_rest_as_the_settings_say() {
        let mirror = r#"filesystem_mirror{path="/m"include=["h/a/b"]}"#;
        let direct = format!(r#"provider_installation{{direct{{exclude=["h/a/b"]}}{mirror}}}"#);
        assert_eq!(merged(""), direct);
        assert_eq!(merged("provider_installation {\n direct {}\n}"), direct);

        let own = "provider_installation {\n network_mirror { exclude = [\"x/y/z\"] }\n}";
        let expected = format!(
            r#"provider_installation{{network_mirror{{exclude=["x/y/z","h/a/b"]}}{mirror}}}"#
        );
        assert_eq!(merged(own), expected);
    }
}
