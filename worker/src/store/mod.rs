//! The locked state and manifest of one stack, and every write to them.

mod lock;
mod locked;
pub(crate) mod manifest;
mod unsaved;

pub(crate) use self::lock::LockRequest;
pub(crate) use self::locked::LockedStack;
pub(crate) use self::unsaved::UnsavedStates;
