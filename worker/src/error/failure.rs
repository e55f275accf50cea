//! A failure, with its reason code and whether trying again may help.

use tfleet_schemas::{Reason, Status, Verdict};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    /// Whether trying again may help.
    pub transient: bool,
}

impl Failure {
    pub(crate) fn permanent(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), transient: false }
    }

    pub(crate) fn transient(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), transient: true }
    }

    /// Names the outputs that `whose` does have.
    pub(crate) fn missing_output<'a>(
        whose: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let known = Some(Vec::from_iter(known).join(", ")).filter(|names| !names.is_empty());
        let message =
            format!("{whose} has no output {name}; it has: {}", known.as_deref().unwrap_or("none"));
        Self::permanent(Reason::MissingOutput, message)
    }

    /// What the configuration refuses is `blocked`, and anything else is `failed`.
    pub(crate) fn verdict(&self) -> Verdict {
        let is_refusal = matches!(
            self.reason,
            Reason::KindDisabled
                | Reason::PathNotAllowed
                | Reason::SourceNotAllowed
                | Reason::EnvironmentNotAllowed
                | Reason::SecretNotAllowed
                | Reason::NotConfined
        );
        let status = if is_refusal { Status::Blocked } else { Status::Failed };
        Verdict::new(status, self.reason, &self.message)
    }
}
