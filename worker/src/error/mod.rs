//! What can go wrong in a run, and what each error means for its result and for a retry.

mod classify;
mod failure;
mod resource;
mod run;

pub use self::failure::Failure;
pub(crate) use self::resource::{ResourceErrors, Unmet, waiting_for};
pub(crate) use self::run::RunError;
