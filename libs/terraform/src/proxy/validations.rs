//! The provider blocks that the AWS provider has found valid.
//!
//! It checks all its schemas in each new process that validates one, which adds a sixth to its start.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use prost::Message;
use tfleet_schemas::Digest;

/// A full set is emptied.
const MOST_KEPT: usize = 10_000;

/// Only digests, since a block may have secrets.
#[derive(Debug, Default)]
pub(super) struct Validations(Mutex<BTreeSet<Digest>>);

/// Terraform uses nothing else of the response.
#[derive(Message)]
struct Response {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    diagnostics: Vec<Bytes>,
}

impl Validations {
    pub(super) fn has_passed(&self, request: &[u8]) -> bool {
        self.passed().contains(&Digest::of_bytes(request))
    }

    pub(super) fn note(&self, request: &[u8], response: &Bytes) {
        if Response::decode(response.clone()).is_ok_and(|it| it.diagnostics.is_empty()) {
            let mut passed = self.passed();
            if passed.len() >= MOST_KEPT {
                passed.clear();
            }
            passed.insert(Digest::of_bytes(request));
        }
    }

    fn passed(&self) -> MutexGuard<'_, BTreeSet<Digest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_with_a_warning_or_an_error_is_validated_again() {
        let validations = Validations::default();
        validations.note(b"good", &Bytes::from_static(b"\x0a\x01x"));
        validations.note(b"bad", &Bytes::from_static(b"\x0a\x01x\x12\x01y"));

        let passed = [&b"good"[..], b"bad", b"new"].map(|it| validations.has_passed(it));
        assert_eq!(passed, [true, false, false]);
    }
}
