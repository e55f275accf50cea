//! Fetching a module and the modules that it calls.
//!
//! Terraform does the downloading, in a process of its own that runs none of the module's code. Only
//! that process is given the keys and tokens for sources.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tfleet_schemas::{Redactor, Source};
use tokio_util::sync::CancellationToken;

use crate::cli::Cli;
use crate::error::IoContext;
use crate::package::{DOWNLOADS, Package};
use crate::{DataDir, Environment, Error, Terraform};

/// One `[modules.hosts."NAME"]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    pub ssh_key_file: Option<PathBuf>,
    /// The worker's own `known_hosts` if absent. A host whose key is in neither is refused.
    pub known_hosts_file: Option<PathBuf>,
    /// For git over HTTPS, for archives, and for a registry.
    pub token_file: Option<PathBuf>,
    /// The user name that is sent with the token.
    pub user: Option<String>,
}

#[derive(Debug)]
pub struct Fetcher<'a> {
    cli: &'a Cli,
    data: &'a DataDir,
    environment: Environment,
    interrupt: &'a CancellationToken,
    /// Masks the tokens.
    redactor: Redactor,
    home: TempDir,
}

impl Terraform {
    pub async fn fetcher<'a>(
        &'a self,
        version: Option<&str>,
        logins: &BTreeMap<String, Login>,
        interrupt: &'a CancellationToken,
    ) -> Result<Fetcher<'a>, Error> {
        let (home, redactor) = (self.data.working_folder()?, Redactor::default());
        let environment = write_credentials(logins, home.path(), &redactor)?;
        let cli = self.cli_for(version).await?;
        Ok(Fetcher { cli, data: &self.data, environment, interrupt, redactor, home })
    }
}

impl Fetcher<'_> {
    pub async fn fetch(&self, source: &Source, version: Option<&str>) -> Result<Package, Error> {
        if let Some((folder, inner)) = source.folder() {
            return match Path::new(folder).is_dir() {
                true => Package::copy(self.data, Path::new(folder), Path::new(inner)),
                false => Err(Error::Module(format!("this worker has no folder {folder}"))),
            };
        }
        let mut call = json!({"source": source});
        version.iter().for_each(|version| call["version"] = json!(version));
        let caller = self.home.path().join("caller");
        let write_files = || {
            fs::create_dir(&caller)?;
            fs::write(caller.join("main.tf.json"), json!({"module": {"source": call}}).to_string())
        };
        write_files().at("write in", &caller)?;

        // Terraform goes on to complain that the call gives no variables, so it always fails.
        // It prints this line once the download is complete.
        let (printed, outcome) = self.get(&caller).await;
        let download = Path::new(DOWNLOADS).join("source");
        let inner = printed.lines().find_map(|line| line.strip_prefix("- source in "));
        match inner.and_then(|folder| Path::new(folder).strip_prefix(&download).ok()) {
            Some(inner) => Package::copy(self.data, &caller.join(download), inner),
            None => outcome.and(Err(Error::Fetch(
                "terraform did not print the folder of the download".to_owned(),
            ))),
        }
    }

    /// Installs the modules that a package calls.
    pub async fn complete(&self, package: &Package) -> Result<(), Error> {
        if !package.has_code() {
            return Err(Error::Module("the module has no .tf file".to_owned()));
        }
        if !package.words()?.contains("module") {
            return Ok(());
        }
        let root = package.root();
        self.get(&root).await.1?;
        self.copy_linked(&root.join(DOWNLOADS))
    }

    /// Terraform links a called module that is a local folder. A copy keeps the package from
    /// changing when that folder does.
    fn copy_linked(&self, downloads: &Path) -> Result<(), Error> {
        for link in fs::read_dir(downloads).into_iter().flatten().flatten().map(|it| it.path()) {
            if link.is_symlink() {
                let copy = Package::copy(self.data, &link, Path::new(""))?;
                fs::remove_file(&link)
                    .and_then(|()| fs::rename(copy.files(), &link))
                    .at("copy", &link)?;
            }
        }
        Ok(())
    }

    async fn get(&self, folder: &Path) -> (String, Result<(), Error>) {
        let call = ("get", &["-no-color"][..]);
        let (printed, outcome) =
            self.cli.run(call, folder, &self.environment, self.interrupt, &self.redactor).await;
        let outcome = outcome.map_err(|error| match error {
            Error::Command { cause, .. }
                if cause.contains("download") || cause.contains("registry") =>
            {
                Error::Fetch(cause)
            }
            Error::Command { cause, .. } => Error::Module(cause),
            other => other,
        });
        (String::from_utf8_lossy(&printed).into_owned(), outcome)
    }
}

/// Writes the credential files of git, ssh and terraform, so that no token is in an argument or a URL.
fn write_credentials(
    logins: &BTreeMap<String, Login>,
    home: &Path,
    redactor: &Redactor,
) -> Result<Environment, Error> {
    let (mut ssh, mut netrc) = (String::new(), String::new());
    let mut environment = Environment::default().with("GIT_TERMINAL_PROMPT", 0);
    for (host, Login { ssh_key_file, known_hosts_file, token_file, user }) in logins {
        let name = host.rsplit_once(':').map_or(host.as_str(), |(name, _)| name);
        // Writing to a string cannot fail.
        let _ = writeln!(ssh, "Host {name}");
        if let Some(file) = known_hosts_file {
            let _ = writeln!(ssh, "  UserKnownHostsFile \"{}\"", file.display());
        }
        if let Some(file) = ssh_key_file {
            // ssh refuses a key that others can read, as a mounted secret often is, or that has CRLF.
            let copy = tempfile::NamedTempFile::new_in(home).and_then(|it| Ok(it.keep()?.1));
            let copy = copy.at("write in", home)?;
            fs::write(&copy, read_secret(file)?.replace('\r', "") + "\n").at("write", &copy)?;
            let _ = writeln!(ssh, "  IdentitiesOnly yes\n  IdentityFile \"{}\"", copy.display());
        }
        if let Some(file) = token_file {
            let (token, user) = (read_secret(file)?, user.as_deref().unwrap_or("x-access-token"));
            redactor.learn_text(&token);
            // git looks a host up without its port, and terraform with it.
            for machine in [name, host] {
                let _ = writeln!(netrc, "machine {machine} login {user} password {token}");
            }
            let variable = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
            environment = environment.with(&variable, token);
        }
    }
    ssh += "Host *\n  BatchMode yes\n  StrictHostKeyChecking yes\n  ConnectTimeout 30\n";
    let write =
        || fs::write(home.join("ssh"), &ssh).and_then(|()| fs::write(home.join(".netrc"), &netrc));
    write().at("write in", home)?;
    Ok(environment.with("HOME", home.display()).with("GIT_SSH_COMMAND", "ssh -F \"$HOME/ssh\""))
}

/// A file's text, without the byte order mark and the white space that an editor adds.
pub fn read_secret(file: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(file);
    let text =
        text.map_err(|why| Error::Module(format!("cannot read {}: {why}", file.display())))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
