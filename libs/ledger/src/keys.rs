//! Names of keys. `lua/prelude.lua` says what each holds.

use std::fmt::Display;

/// The number is the version of the ledger's format.
pub(crate) const PREFIX: &str = "tfleet:1:";

pub(crate) fn single(name: &str) -> String {
    format!("{PREFIX}{name}")
}

pub(crate) fn of(family: &str, member: impl Display) -> String {
    format!("{PREFIX}{family}:{member}")
}
