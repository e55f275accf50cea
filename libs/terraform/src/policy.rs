//! The user's own command, which sees each plan and may refuse it.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::process::{Group, Limits};
use crate::{Ending, Environment};

const MAX_MESSAGE_BYTES: usize = 2000;

/// The `[policy]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The program and its arguments. With none, there is no policy.
    pub command: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Where it runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Default for Policy {
    fn default() -> Self {
        Self { command: Vec::new(), timeout: Duration::from_secs(30), folder: ".".into() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Opinion {
    Allowed,
    /// With what the command said.
    Denied(String),
    /// The command gave no opinion, and this is why.
    Failed(String),
    Interrupted,
}

impl Policy {
    /// Gives the command `plan` on its standard input, and no credentials.
    pub async fn ask(&self, plan: &Value, interrupt: &CancellationToken) -> Opinion {
        let [program, arguments @ ..] = &self.command[..] else { return Opinion::Allowed };
        let mut command = Command::new(program);
        Environment::base().with("NO_COLOR", 1).apply_to(&mut command);
        command.args(arguments).current_dir(&self.folder);

        let mut said = String::new();
        let on_line = |line: &[u8]| {
            if said.len() < MAX_MESSAGE_BYTES {
                said.extend([&String::from_utf8_lossy(line), "\n"]);
            }
        };
        let run = async {
            let mut input = tempfile::tempfile()?;
            input.write_all(plan.to_string().as_bytes()).and_then(|()| input.rewind())?;
            let limits = Limits { timeout: self.timeout, grace: Duration::ZERO, interrupt };
            Group::new()?.fed(input).run(&mut command, limits, on_line).await
        };
        let finished = match run.await {
            Ok(finished) => finished,
            Err(error) => return Opinion::Failed(format!("cannot run {program}: {error}")),
        };
        let mut said = format!("{said}{}", finished.stderr).trim().to_owned();
        said.truncate(said.floor_char_boundary(MAX_MESSAGE_BYTES));
        match finished.ending {
            Ending::Succeeded => Opinion::Allowed,
            Ending::Failed => Opinion::Denied(said),
            Ending::Crashed => Opinion::Failed(format!("{program} crashed: {said}")),
            Ending::TimedOut => {
                Opinion::Failed(format!("{program} did not finish within policy.timeout"))
            }
            Ending::Interrupted => Opinion::Interrupted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn opinion(command: &[&str], timeout: Duration) -> Opinion {
        let command = command.iter().map(ToString::to_string).collect();
        let policy = Policy { command, timeout, ..Policy::default() };
        policy.ask(&json!({"a": 1}), &CancellationToken::new()).await
    }

    #[tokio::test]
    async fn only_an_exit_status_of_zero_allows_a_plan() {
        let of = async |script| opinion(&["sh", "-c", script], Duration::from_mins(1)).await;
        assert_eq!(of("true").await, Opinion::Allowed);
        assert_eq!(of("cat; echo no >&2; false").await, Opinion::Denied("{\"a\":1}\nno".into()));
        assert_eq!(of("echo oops; exit 2").await, Opinion::Failed("sh crashed: oops".into()));
        for command in [&["sleep", "600"][..], &["/no/such/policy"]] {
            assert!(matches!(opinion(command, Duration::ZERO).await, Opinion::Failed(_)));
        }
    }
}
