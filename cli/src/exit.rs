//! Exit statuses.

use std::process::ExitCode;

use tfleet_dispatcher::CommandError;
use tfleet_formats::InputErrors;
use tfleet_schemas::{Reason, Refusal, StackResult, Status, Verdict};

use crate::bad_input::BadInput;
use crate::remote;

/// In rising order of precedence: a command with several results exits with the greatest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    #[default]
    Success,
    /// Only on request, since a report that finds drift has done its job.
    Drifted,
    Held,
    Failed,
    BadInput,
}

impl Exit {
    pub(crate) fn of(verdict: &Verdict) -> Self {
        match verdict.status {
            // In a fleet, the dispatcher rejects a conflict as bad input.
            Status::Failed if verdict.reason == Reason::Conflict => Self::BadInput,
            // A deletion of a name that tfleet has never managed.
            Status::Unchanged | Status::Planned if verdict.reason == Reason::NotFound => {
                Self::BadInput
            }
            Status::Failed | Status::Cancelled => Self::Failed,
            Status::AwaitingApproval | Status::Waiting | Status::Blocked => Self::Held,
            Status::Applied
            | Status::Unchanged
            | Status::Planned
            | Status::Superseded
            | Status::Drifted => Self::Success,
        }
    }

    /// A set may lose a resource that never came to exist, which is no typing error.
    pub(crate) fn of_set(results: &[StackResult]) -> Self {
        let verdicts = results.iter().map(|it| &it.outcome.verdict);
        let counted =
            verdicts.filter(|it| !matches!(it.status, Status::Unchanged | Status::Planned));
        counted.map(Self::of).max().unwrap_or_default()
    }

    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        let bad_input = error.is::<BadInput>()
            || error.is::<InputErrors>()
            || error.is::<tfleet_config::Error>()
            || error.is::<tfleet_telemetry::Error>()
            || error
                .downcast_ref()
                .is_some_and(|it: &CommandError| it.refusal() != Refusal::Unavailable)
            || error.downcast_ref().is_some_and(|it: &remote::Error| !it.is_transient())
            || matches!(error.downcast_ref(), Some(tfleet_bucket::Error::Url))
            || matches!(error.downcast_ref(), Some(tfleet_broker::Error::Url))
            || matches!(error.downcast_ref(), Some(tfleet_ledger::Error::Url));
        if bad_input { Self::BadInput } else { Self::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::Held => 3,
            Exit::Drifted => 4,
        })
    }
}
