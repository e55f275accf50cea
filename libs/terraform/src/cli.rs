//! The OpenTofu or Terraform binary.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::process::{Group, Limits};
use crate::{Diagnostic, Doing, Ending, Environment, Error, Settings};

#[derive(Debug)]
pub(crate) struct Cli {
    binary: PathBuf,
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

    /// Runs a command that changes nothing in the cloud, and gives what it printed.
    pub(crate) async fn output(
        &self,
        name: &'static str,
        args: &[&str],
        folder: &Path,
        environment: &Environment,
    ) -> Result<Vec<u8>, Error> {
        let mut command = self.command(name, folder, environment);
        let mut printed = Vec::new();
        let on_line = |line: &[u8]| printed.extend(line.iter().chain(b"\n"));
        let never = CancellationToken::new();
        let finished = Group::new().doing("start /bin/sh")?.run(
            command.args(args),
            self.limits(&never),
            on_line,
        );
        match finished.await.at("run", &self.binary)? {
            finished if finished.ending == Ending::Succeeded => Ok(printed),
            finished => {
                let summary = format!("{:?}", finished.ending).to_lowercase();
                let summary = if finished.stderr.is_empty() { summary } else { finished.stderr };
                Err(Error::Command {
                    command: name,
                    cause: Diagnostic { summary, ..Default::default() }.to_string(),
                })
            }
        }
    }
}
