//! What is wrong with a document, and where.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One error in a document.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A JSON Pointer to the invalid value. It is empty for the whole document.
    pub path: String,
    pub message: String,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

/// The known word nearest to `word`, if one is near enough to be what was meant.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .filter_map(|candidate| {
            let tolerance = candidate.len().div_ceil(3);
            // Lengths are compared first, so that a huge word costs no edit distance.
            (word.len().abs_diff(candidate.len()) <= tolerance)
                .then(|| strsim::osa_distance(&word, &candidate.to_lowercase()))
                .filter(|distance| *distance <= tolerance)
                .map(|distance| (distance, candidate))
        })
        .min()
        .map(|(_, candidate)| candidate)
}

/// The error message for an unknown word, with a suggestion if there is one.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    const MAX_LISTED: usize = 10;
    match suggest(word, known.iter().copied()) {
        Some(nearest) => format!("unknown {what} {word:?}; did you mean {nearest:?}?"),
        None if (1..=MAX_LISTED).contains(&known.len()) => {
            format!("unknown {what} {word:?}; expected one of: {}", known.join(", "))
        }
        None => format!("unknown {what} {word:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_gets_a_suggestion() {
        let known = ["name", "type", "ttl", "values"];
        assert_eq!(suggest("value", known), Some("values"));
        assert_eq!(suggest("nmae", known), Some("name"));
        assert_eq!(suggest("TTL", known), Some("ttl"));
    }

    #[test]
    fn an_unrelated_word_gets_none() {
        assert_eq!(suggest("colour", ["name", "type", "ttl", "values"]), None);
    }
}
