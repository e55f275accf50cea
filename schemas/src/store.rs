//! References to values in Vault and Consul.

use crate::text::text_type;

const MAX_PATH_BYTES: usize = 512;

/// A value in Vault or Consul.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredValue {
    pub store: Store,
    pub path: StorePath,
    /// One field of the secret, or of the JSON object that Consul holds. The whole value if absent.
    pub key: Option<String>,
    /// Always true for Vault.
    pub sensitive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Store {
    Vault,
    Consul,
}

text_type! {
    /// A path in Vault, with its mount and without KV 2's `data`, or a key in Consul.
    StorePath, |text| {
        let path = text.trim().trim_matches('/');
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@+=:,".contains(c);
        let is_valid = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(allowed);
        if path.len() <= MAX_PATH_BYTES && path.split('/').all(is_valid) {
            Ok(path.to_owned())
        } else {
            Err(format!(
                "{text:?} is not a path such as secret/app/db: use letters, digits and ._-@+=:, between slashes, and no `..`"
            ))
        }
    }
}

impl StorePath {
    /// Whether the path is `prefix` or is under it, by whole segments: `team/ab` is not under
    /// `team/a`.
    pub fn is_under(&self, prefix: &str) -> bool {
        let rest = self.0.strip_prefix(prefix.trim_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}
