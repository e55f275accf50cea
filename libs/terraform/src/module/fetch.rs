//! Downloading a source.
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
use crate::package::{DOWNLOADS, Package, Reach};
use crate::{DataDir, Environment, Error, Terraform};

const MAX_FILE_NAME_BYTES: usize = 255;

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
    pub(super) cli: &'a Cli,
    pub(super) data: &'a DataDir,
    environment: Environment,
    aws: Environment,
    interrupt: &'a CancellationToken,
    /// Masks the tokens.
    redactor: Redactor,
    _home: TempDir,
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
        Ok(Fetcher {
            cli,
            data: &self.data,
            environment,
            aws: Environment::default(),
            interrupt,
            redactor,
            _home: home,
        })
    }
}

/// One source's files.
#[derive(Debug)]
pub(super) struct Download {
    pub(super) package: Package,
    /// The version that a registry chose.
    pub(super) version: Option<String>,
}

impl Fetcher<'_> {
    /// Gives it AWS credentials, for sources in S3.
    pub fn with_aws(self, credentials: Environment) -> Self {
        Self { aws: credentials, ..self }
    }

    /// A folder's module can reach other folders, if they are `allowed`.
    pub async fn fetch(
        &self,
        source: &Source,
        version: Option<&str>,
        allowed: impl Fn(&Path) -> bool,
    ) -> Result<Package, Error> {
        let Some((folder, "")) = source.folder().filter(|(it, _)| Path::new(it).is_dir()) else {
            return Ok(self.download(source, version).await?.package);
        };
        let reach = Reach::of(Path::new(folder), self.cli.is_opentofu(), &allowed);
        let called = reach.folders.iter().find(|it| !allowed(it)).map(|it| ("calls", it));
        match called.or(reach.refused.first().map(|it| ("uses", it))) {
            Some((verb, other)) => Err(Error::Module(format!(
                "the module {verb} {}, which is not under any of modules.allowed_sources",
                other.display()
            ))),
            None => Package::copy_reached(self.data, Path::new(folder), &reach),
        }
    }

    /// Downloads one source, and none that it calls.
    pub(super) async fn download(
        &self,
        source: &Source,
        version: Option<&str>,
    ) -> Result<Download, Error> {
        if let Some((folder, inner)) = source.folder() {
            if !Path::new(folder).is_dir() {
                return Err(Error::Module(format!("this worker has no folder {folder}")));
            }
            let package = Package::copy(self.data, Path::new(folder), Path::new(inner))?;
            return Ok(Download { package, version: None });
        }
        // Terraform would put each module that this one calls in a folder with a longer name. No
        // file system allows that, so it stops before it downloads any.
        let name = "m".repeat(MAX_FILE_NAME_BYTES);
        let mut call = json!({"source": source});
        version.iter().for_each(|version| call["version"] = json!(version));
        let caller = self.data.working_folder()?;
        let code = json!({"module": {&name: call}}).to_string();
        fs::write(caller.path().join("main.tf.json"), &code).at("write in", caller.path())?;

        let get = ("get", &["-no-color"][..]);
        let aws = if source.is_in_s3() { self.aws.clone() } else { Environment::default() };
        let edit = |error: &str| {
            let is_own_code =
                |line: &str| line.contains("main.tf.json line") || line.contains(&code);
            let lines = Vec::from_iter(error.lines().filter(|it| !is_own_code(it)));
            self.redactor.redact(&lines.join("\n").replace(&name, "source"))
        };
        let environment = aws.and(&self.environment);
        let (printed, outcome) =
            self.cli.run_editing(get, caller.path(), &environment, self.interrupt, edit).await;
        let printed = String::from_utf8_lossy(&printed).replace(&name, "source");
        let (files, done) =
            (caller.path().join(DOWNLOADS).join(&name), format!("- source in {DOWNLOADS}/source"));
        let inner = printed.lines().find_map(|line| line.strip_prefix(&done));
        let chosen =
            printed.lines().find_map(|line| line.strip_suffix(" for source...")?.split(' ').nth(2));
        // Terraform evaluates some of what it has downloaded, so its errors could quote this
        // process's keys. They are passed on only if nothing was downloaded.
        match (inner, outcome) {
            (Some(inner), _) => Ok(Download {
                package: Package::copy(
                    self.data,
                    &files,
                    Path::new(inner.trim_start_matches('/')),
                )?,
                version: chosen.map(str::to_owned),
            }),
            (None, Err(Error::Command { cause, .. })) if !has_files(&files) => {
                let is_outage = cause.contains("download") || cause.contains("registry");
                Err(if is_outage { Error::Fetch(cause) } else { Error::Module(cause) })
            }
            (None, Ok(()) | Err(Error::Command { .. })) => Err(Error::Module(format!(
                "{source} was downloaded, and has no module in that folder"
            ))),
            (None, Err(error)) => Err(error),
        }
    }
}

fn has_files(folder: &Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| entry.file_name() != ".git")
}

/// Writes the credential files of git, ssh and terraform, so that no token is in an argument or a URL.
fn write_credentials(
    logins: &BTreeMap<String, Login>,
    home: &Path,
    redactor: &Redactor,
) -> Result<Environment, Error> {
    let (mut ssh, mut netrc) = (String::new(), String::new());
    let mut environment = Environment::default().with("GIT_TERMINAL_PROMPT", 0);
    // git reads only a variable of its own.
    if let Some(bundle) =
        ["GIT_SSL_CAINFO", "SSL_CERT_FILE"].into_iter().find_map(|it| std::env::var(it).ok())
    {
        environment = environment.with("GIT_SSL_CAINFO", bundle);
    }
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
