//! The kinds of IAM: users, groups, roles, policies and retired keys.

mod document;
mod group;
mod permissions;
mod pgp_key;
mod policy;
mod retired_key;
mod role;
mod user;

pub use document::PolicyDocument;
pub use group::{Group, GroupSpec};
pub use permissions::{InlinePolicy, Permissions, PolicyRef, UndeclaredGrants};
pub use pgp_key::PgpKey;
pub use policy::{IamPolicy, PolicySpec};
pub use retired_key::{KeyStage, RetiredKey, Retirement};
pub use role::{IamRole, RoleSpec};
pub use user::{Access, User, UserSpec};
