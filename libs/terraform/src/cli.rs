//! The OpenTofu or Terraform binary.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tfleet_schemas::Redactor;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::error::IoContext;
use crate::process::{Finished, Limits, ProcessGroup};
use crate::{Diagnostic, Environment, Error, ExitKind, Settings};

pub(crate) const REGISTRIES: [&str; 2] = ["registry.opentofu.org", "registry.terraform.io"];

#[derive(Debug)]
pub(crate) struct Cli {
    pub(crate) binary: PathBuf,
    /// As in `OpenTofu v1.11.5`.
    pub(crate) version: String,
    base: Environment,
    timeout: Duration,
    grace: Duration,
}

impl Cli {
    pub(crate) async fn find(settings: &Settings) -> Result<Self, Error> {
        let binary = which::which(&settings.binary)
            .map_err(|_| Error::MissingBinary(settings.binary.clone()))?;
        let mut cli = Self {
            binary: std::path::absolute(&binary).at("find", &binary)?,
            version: String::new(),
            base: Environment::base(),
            timeout: settings.timeout,
            grace: settings.interrupt_grace,
        };
        let printed = cli.output("version", &[], Path::new("/"), &Environment::default()).await?;
        cli.version =
            String::from_utf8_lossy(&printed).lines().next().unwrap_or_default().to_owned();
        Ok(cli)
    }

    pub(crate) fn command(&self, name: &str, folder: &Path, environment: &Environment) -> Command {
        let mut command = Command::new(&self.binary);
        self.base.clone().and(environment).apply_to(&mut command);
        command.arg(name).current_dir(folder);
        command
    }

    pub(crate) fn limits<'a>(&self, interrupt: &'a CancellationToken) -> Limits<'a> {
        Limits { timeout: self.timeout, grace: self.grace, interrupt }
    }

    /// Runs a command that changes nothing in the cloud, and returns its standard output.
    pub(crate) async fn output(
        &self,
        name: &'static str,
        args: &[&str],
        folder: &Path,
        environment: &Environment,
    ) -> Result<Vec<u8>, Error> {
        let (never, redactor) = Default::default();
        let (printed, outcome) =
            self.run((name, args), folder, environment, &never, &redactor).await;
        outcome.map(|()| printed)
    }

    /// Like [`Self::output`], for a command that can be interrupted or may quote a secret in its
    /// error. The output is returned even if the command fails.
    pub(crate) async fn run(
        &self,
        call: (&'static str, &[&str]),
        folder: &Path,
        environment: &Environment,
        interrupt: &CancellationToken,
        redactor: &Redactor,
    ) -> (Vec<u8>, Result<(), Error>) {
        self.run_editing(call, folder, environment, interrupt, |it| redactor.redact(it)).await
    }

    /// `edit` gets the whole of an error's text, before that is cut to length.
    pub(crate) async fn run_editing(
        &self,
        (name, args): (&'static str, &[&str]),
        folder: &Path,
        environment: &Environment,
        interrupt: &CancellationToken,
        edit: impl Fn(&str) -> String,
    ) -> (Vec<u8>, Result<(), Error>) {
        let (mut command, mut printed) = (self.command(name, folder, environment), Vec::new());
        let outcome = async {
            let on_line = |line: &[u8]| printed.extend(line.iter().chain(b"\n"));
            let group = ProcessGroup::new().doing("start /bin/sh")?.within(environment);
            let finished = group.run(command.args(args), self.limits(interrupt), on_line).await;
            let summary = match finished.at("run", &self.binary)? {
                Finished { exit: ExitKind::Succeeded, .. } => return Ok(()),
                Finished { exit: ExitKind::Interrupted, .. } => return Err(Error::Interrupted),
                Finished { exit, stderr } if stderr.is_empty() => {
                    format!("{exit:?}").to_lowercase()
                }
                Finished { stderr, .. } => edit(&stderr),
            };
            Err(Error::Command {
                command: name,
                cause: Diagnostic { summary, ..Default::default() }.to_string(),
            })
        };
        let outcome = outcome.await;
        (printed, outcome)
    }

    pub(crate) fn is_opentofu(&self) -> bool {
        self.version.starts_with("OpenTofu")
    }

    /// This CLI's default registry, and then the other CLI's.
    pub(crate) fn registries(&self) -> [&'static str; 2] {
        let [opentofu, terraform] = REGISTRIES;
        if self.is_opentofu() { [opentofu, terraform] } else { [terraform, opentofu] }
    }
}
