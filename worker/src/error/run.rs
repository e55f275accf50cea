//! Why a whole run stops short.

use tfleet_schemas::{Reason, Status, Verdict};
use tfleet_terraform::{CommandOutput, ExitKind};

use super::failure::Failure;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RunError {
    Failed(Failure),
    /// The state cannot be had for now, and this is why.
    Locked(String),
    /// Another account that the stack acts in is paused, and this says so.
    Paused(String),
    /// A new account does not let tfleet in yet, and this is what AWS says.
    AwaitsRole(String),
    Interrupted,
    /// Interrupted because someone has cancelled the run.
    Cancelled,
    OwnedByFleet,
}

impl RunError {
    /// Fails unless the terraform command succeeded.
    pub(crate) fn check(output: &CommandOutput) -> Result<(), Self> {
        let errors = || Failure::of_diagnostics(&output.errors);
        Err(Self::from(match output.exit {
            ExitKind::Succeeded => return Ok(()),
            ExitKind::Interrupted => return Err(Self::Interrupted),
            ExitKind::Failed => errors(),
            ExitKind::TimedOut => Failure::transient(
                Reason::Timeout,
                "terraform did not finish within terraform.timeout",
            ),
            ExitKind::Crashed => {
                let said = (!output.errors.is_empty()).then(|| format!(": {}", errors()));
                let message =
                    format!("terraform crashed or was killed{}", said.unwrap_or_default());
                Failure::transient(Reason::TerraformCrashed, message)
            }
        }))
    }

    /// Splits off a failure that another attempt would only repeat. Such a failure can be laid at
    /// one resource's door, while the run goes on with the others.
    pub(crate) fn permanent(self) -> Result<Failure, Self> {
        match self {
            Self::Failed(failure) if !failure.transient => Ok(failure),
            other => Err(other),
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match self {
            Self::Failed(failure) => failure.verdict(),
            Self::Locked(why) => Verdict::new(Status::Waiting, Reason::StateLocked, why),
            Self::Paused(why) => Verdict::new(Status::Waiting, Reason::Paused, why),
            Self::AwaitsRole(why) => Verdict::new(Status::Waiting, Reason::BadCredentials, why),
            Self::Interrupted => {
                Verdict::new(Status::Cancelled, Reason::Interrupted, "the run was interrupted")
            }
            Self::Cancelled => {
                Verdict::new(Status::Cancelled, Reason::CancelledOnRequest, "the run was cancelled")
            }
            Self::OwnedByFleet => Verdict::new(
                Status::Blocked,
                Reason::OwnedByFleet,
                "a fleet owns this stack: use `tfleet submit`, or add --dry-run",
            ),
        }
    }
}

impl<T: Into<Failure>> From<T> for RunError {
    fn from(cause: T) -> Self {
        match cause.into() {
            Failure { reason: Reason::Interrupted, .. } => Self::Interrupted,
            failure => Self::Failed(failure),
        }
    }
}
