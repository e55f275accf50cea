//! The guard decides which planned changes go ahead. It does no I/O and reads no clock.
//!
//! Every effect of a run is a [`PlannedChange`] with a [`Cause`]. [`evaluate`] turns a plan into a
//! [`Decision`], and only a decision gives the [`Permitted`] that a write to AWS or to the state
//! demands. So code that goes round the guard does not compile.
//!
//! The guard holds as little as it can: a held change keeps back only what has to wait for it.

mod approvals;
mod change;
mod decision;
mod dependent;
mod hold;
mod review;
mod rules;
#[cfg(test)]
mod tests;

pub(crate) use self::approvals::{Approvals, ChangeDigest, Digests, FreezeOverride, ShownPlan};
pub(crate) use self::change::{
    Cause, ConflictKey, EXPIRES, Owner, PROTECT, PlannedChange, STEP, is_state_only,
};
pub(crate) use self::decision::{
    Answers, Decision, NotPermitted, Permitted, evaluate, permit_restore, questions, warnings,
};
pub(crate) use self::dependent::Grouping;
pub(crate) use self::hold::{Held, Hold};
pub(crate) use self::review::compare;
pub(crate) use self::rules::Facts;
