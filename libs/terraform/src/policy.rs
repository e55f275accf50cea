//! The user's own command, which sees each plan and may refuse it.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tfleet_schemas::Redactor;
use tokio_util::sync::CancellationToken;

use crate::{Environment, ExitKind, ExternalCommand};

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
pub enum PolicyDecision {
    Allowed,
    /// With what the command said.
    Denied(String),
    /// The command gave no opinion, and this is why.
    Failed(String),
    Interrupted,
}

impl Policy {
    /// Gives the command `plan` on its standard input, and no credentials.
    /// `redactor` masks the secrets that it may quote from the plan.
    pub async fn ask(
        &self,
        plan: &Value,
        interrupt: &CancellationToken,
        redactor: &Redactor,
    ) -> PolicyDecision {
        let Self { command, timeout, folder } = self;
        let Some(program) = command.first() else { return PolicyDecision::Allowed };
        let external = ExternalCommand {
            command,
            folder,
            environment: Environment::default(),
            timeout: *timeout,
        };
        let (exit, said) = match external.run(plan, interrupt, redactor).await {
            Ok(ended) => ended,
            Err(error) => return PolicyDecision::Failed(format!("cannot run {program}: {error}")),
        };
        match exit {
            ExitKind::Succeeded => PolicyDecision::Allowed,
            ExitKind::Failed => PolicyDecision::Denied(said),
            ExitKind::Crashed => PolicyDecision::Failed(format!("{program} crashed: {said}")),
            ExitKind::TimedOut => {
                PolicyDecision::Failed(format!("{program} did not finish within policy.timeout"))
            }
            ExitKind::Interrupted => PolicyDecision::Interrupted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn opinion(command: &[&str], timeout: Duration) -> PolicyDecision {
        let command = command.iter().map(ToString::to_string).collect();
        let policy = Policy { command, timeout, ..Policy::default() };
        policy.ask(&json!({"a": 1}), &CancellationToken::new(), &Redactor::default()).await
    }

    #[tokio::test]
    async fn only_an_exit_status_of_zero_allows_a_plan() {
        let of = async |script| opinion(&["sh", "-c", script], Duration::from_mins(1)).await;
        assert_eq!(of("true").await, PolicyDecision::Allowed);
        assert_eq!(
            of("cat; echo no >&2; false").await,
            PolicyDecision::Denied("{\"a\":1}\nno".into())
        );
        assert_eq!(
            of("echo oops; exit 2").await,
            PolicyDecision::Failed("sh crashed: oops".into())
        );
        for command in [&["sleep", "600"][..], &["/no/such/policy"]] {
            assert!(matches!(opinion(command, Duration::ZERO).await, PolicyDecision::Failed(_)));
        }
    }
}
