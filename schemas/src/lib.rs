//! The messages and resources of tfleet, as validated types.
//!
//! Nothing here does I/O or reads a clock. Text is parsed once, at the edge, into types that cannot
//! hold a wrong value.

mod account;
mod digest;
mod stack;
mod text;

pub use account::{Account, AccountId, AccountName, Accounts, DeletionPolicy, Region, RoleArn};
pub use digest::{Digest, to_json};
pub use stack::{StackId, StackRef};
pub use text::InvalidText;
