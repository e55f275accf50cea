//! Staged rollouts: dividing an event's stacks into waves, and deciding when the next wave starts.

mod ahead;
mod contents;
mod steps;
#[cfg(test)]
mod tests;
mod waves;

pub(crate) use self::ahead::Position;
pub(crate) use self::contents::contents;
pub(crate) use self::steps::{Resume, audit_entry, resume, stop, supersede};
pub use self::waves::RolloutSettings;
