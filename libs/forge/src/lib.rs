//! A CI job's side of GitHub, GitLab, and Gitea or Forgejo: what the job is for, its OIDC token,
//! and the few calls that it makes.

mod client;
mod error;
mod id_token;
mod job;
mod repository;

pub use self::error::Error;
pub use self::id_token::IdTokens;
pub use self::job::{Forge, Job, PullRequest, Trigger};
pub use self::repository::{History, Repository, State};
