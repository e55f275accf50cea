//! The `iam_user` and `iam_group` kinds.

mod document;
mod group;
mod name;
mod permissions;
mod tags;
mod user;

pub use document::PolicyDocument;
pub use group::Group;
pub use name::{GroupName, ManagedPolicy, PolicyName, UserName};
pub use permissions::{InlinePolicy, Permissions};
pub use user::{Access, User, UserSpec};
