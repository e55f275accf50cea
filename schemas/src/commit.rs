//! Commits of a git repository.

use crate::text::text_type;

const SHORT_DIGITS: usize = 10;

text_type! {
    /// A commit's whole id.
    CommitId, |text| {
        if [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(text.to_ascii_lowercase())
        } else {
            Err(format!("{text:?} is not a commit's id of 40 or 64 hexadecimal digits"))
        }
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        &self.0[..SHORT_DIGITS]
    }
}
