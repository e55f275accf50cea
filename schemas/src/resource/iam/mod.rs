//! The `iam_user`, `iam_group` and `iam_retired_key` kinds.

mod document;
mod group;
mod permissions;
mod pgp_key;
mod retired_key;
mod user;

pub use document::PolicyDocument;
pub use group::{Group, GroupSpec};
pub use permissions::{InlinePolicy, Permissions};
pub use pgp_key::PgpKey;
pub use retired_key::{KeyStage, RetiredKey, Retirement};
pub use user::{Access, User, UserSpec};
