//! Patterns for names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A pattern in which `*` matches any text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Pattern(pub(super) String);

impl Pattern {
    pub(super) fn any() -> Vec<Self> {
        vec![Self("*".to_owned())]
    }

    pub(super) fn is_any(patterns: &[Self]) -> bool {
        patterns.iter().any(|pattern| pattern.0 == "*")
    }

    pub(super) fn matches_any_case(&self, text: &str) -> bool {
        Self(self.0.to_ascii_lowercase()).matches(&text.to_ascii_lowercase())
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let Some((start, rest)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
        between.is_some_and(|between| {
            middle
                .split('*')
                .try_fold(between, |left, part| Some(left.split_once(part)?.1))
                .is_some()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_all_of_the_text() {
        let matches = |pattern: &str, text| Pattern(pattern.to_owned()).matches(text);
        for (pattern, text) in
            [("*", ""), ("a", "a"), ("a*", "a"), ("*.org", "x.y.org"), ("a*b*c", "a-b-c")]
        {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in
            [("a", "ab"), ("a*a", "a"), ("*.org", "x.org.uk"), ("a*b*c", "ac"), ("*b*c*", "cb")]
        {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
