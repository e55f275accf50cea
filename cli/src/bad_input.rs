//! The error that gives exit status 2.

use tfleet_schemas::Problem;

/// A mistake in a command's arguments or input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(pub(crate) String);

impl From<Vec<Problem>> for BadInput {
    fn from(problems: Vec<Problem>) -> Self {
        Self(problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("\n"))
    }
}
