//! Results that the dispatcher sends itself, for work that no run has handled.

use tfleet_ledger::SyntheticResult;
use tfleet_schemas::{Reason, Status, Verdict};

pub(crate) fn synthetic_result(
    status: Status,
    reason: Reason,
    message: impl Into<String>,
) -> SyntheticResult {
    SyntheticResult {
        run: uuid::Uuid::now_v7().into(),
        verdict: Verdict::new(status, reason, message),
    }
}
