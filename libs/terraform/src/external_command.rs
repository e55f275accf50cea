//! Running one of the user's own commands: the policy, or a step after an apply.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tfleet_schemas::Redactor;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::process::{Limits, ProcessGroup};
use crate::{Environment, ExitKind};

const MAX_MESSAGE_BYTES: usize = 2000;

#[derive(Debug)]
pub struct ExternalCommand<'a> {
    /// The program and its arguments. No shell reads them.
    pub command: &'a [String],
    pub folder: &'a Path,
    /// Added to the base environment.
    pub environment: Environment,
    pub timeout: Duration,
}

impl ExternalCommand<'_> {
    /// Runs the command with `input` on its standard input. Returns how it exited, and the start
    /// of its output.
    pub async fn run(
        self,
        input: &Value,
        interrupt: &CancellationToken,
        redactor: &Redactor,
    ) -> io::Result<(ExitKind, String)> {
        let [program, arguments @ ..] = self.command else {
            return Err(io::ErrorKind::NotFound.into());
        };
        let mut command = Command::new(program);
        Environment::base().with("NO_COLOR", 1).and(&self.environment).apply_to(&mut command);
        command.args(arguments).current_dir(self.folder);

        let mut output = String::new();
        let on_line = |line: &[u8]| {
            if output.len() < MAX_MESSAGE_BYTES {
                output.extend([&String::from_utf8_lossy(line), "\n"]);
            }
        };
        let mut file = tempfile::tempfile()?;
        file.write_all(input.to_string().as_bytes()).and_then(|()| file.rewind())?;
        let limits = Limits { timeout: self.timeout, grace: Duration::ZERO, interrupt };
        let finished =
            ProcessGroup::new()?.with_stdin(file).run(&mut command, limits, on_line).await?;

        let mut output = redactor.redact(format!("{output}{}", finished.stderr).trim());
        output.truncate(output.floor_char_boundary(MAX_MESSAGE_BYTES));
        Ok((finished.exit, output))
    }
}
