//! Selectors stand: a resource with `accounts` goes to the accounts that come to match it, and is
//! offered for removal from those that stop matching.
//!
//! An event stores its selectors beside its resources. Whenever the accounts change, a dispatcher
//! compares each with them, and sends the difference as an event of its own.

mod follow;
mod inputs;
mod proof;
mod sent;
mod sets;
mod standing;
#[cfg(test)]
mod tests;
mod undo;

pub(crate) use self::follow::{Followed, follow};
pub(crate) use self::inputs::inputs_by_labels;
pub(crate) use self::proof::{Evidence, note_waves};
pub(crate) use self::sent::{catch_up, prepare};
pub(crate) use self::sets::{Withdrawn, placed_by, standing_documents};
pub(crate) use self::standing::{FOLDER, Standing};
pub(crate) use self::undo::{Earlier, authorize, earlier, replaced_by, restore, stopped};
