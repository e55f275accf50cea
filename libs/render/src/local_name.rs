//! The local names of terraform resources.
//!
//! They are a stored format: to change one is to delete and recreate the object in every state.
//!
//! Names that users choose come out with no capitals, which leaves capitals free for structure:
//! the words that join two names, and escapes. That is why no two objects can collide.

use tfleet_schemas::{Address, RecordType};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LocalName(String);

impl LocalName {
    /// For a name whose letter case means nothing.
    pub(crate) fn of(name: &str) -> Self {
        let encoded = encode(name);
        // An identifier cannot start with a digit or a hyphen.
        let prefix =
            if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') { "N" } else { "" };
        Self(format!("{prefix}{encoded}"))
    }

    /// For a record set, by its name relative to the zone.
    pub(crate) fn record(relative_name: &str, record_type: RecordType) -> Self {
        let Self(name) = match relative_name {
            "" => Self("APEX".to_owned()),
            name => Self::of(name),
        };
        Self(format!("{name}_{record_type}"))
    }

    /// For something that belongs to this object. `word` is in capitals.
    pub(crate) fn join(&self, word: &'static str, name: &str) -> Self {
        Self(format!("{}_{word}_{}", self.0, encode(name)))
    }

    /// For one of several record sets of a name and type. Here letter case does count.
    pub(crate) fn set(self, identifier: Option<&str>) -> Self {
        let Some(identifier) = identifier else { return self };
        Self(format!("{}_SET_{}", self.0, encode_exactly(identifier)))
    }

    pub(crate) fn address(&self, resource_type: &str) -> Address {
        Address::new(resource_type, &self.0)
    }
}

impl std::fmt::Display for LocalName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

/// The address of a record set, by its name relative to the zone.
pub fn record_address(relative_name: &str, kind: RecordType, identifier: Option<&str>) -> Address {
    LocalName::record(relative_name, kind).set(identifier).address("aws_route53_record")
}

/// The name and the type of the record set at an address, as they are spelt there.
pub fn record_name_and_type(address: &Address) -> Option<(&str, &str)> {
    let name =
        Some(address.local_name()).filter(|_| address.resource_type() == "aws_route53_record")?;
    name.split_once("_SET_").map_or(name, |(set, _)| set).rsplit_once('_')
}

fn encode(name: &str) -> String {
    encode_exactly(&name.to_ascii_lowercase())
}

fn encode_exactly(name: &str) -> String {
    let mut encoded = String::new();
    for byte in name.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => encoded.push(byte.into()),
            b'_' => encoded.push_str("__"),
            // Only at the start of a run of underscores, whose length then tells if it has a dot.
            b'.' if !encoded.ends_with('_') => encoded.push('_'),
            b'*' => encoded.push_str("STAR"),
            _ => encoded.push_str(&format!("X{byte:02X}")),
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Every string of up to `length` characters, over those that the encoding treats specially.
    fn awkward_names(length: usize) -> Vec<String> {
        let longer = |names: &Vec<String>| {
            let extend = |name| "n1-_.*@".chars().map(move |c| format!("{name}{c}"));
            Some(names.iter().flat_map(extend).collect())
        };
        let by_length = std::iter::successors(Some(vec![String::new()]), longer);
        by_length.skip(1).take(length).flatten().collect()
    }

    #[test]
    fn no_two_names_or_pairs_of_names_collide() {
        let mut seen = HashMap::new();
        let mut claim = |LocalName(local), source: String| {
            assert!(local.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'), "{local}");
            assert!(
                local.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
                "{local}"
            );
            assert_eq!(seen.insert(local, source.clone()), None, "{source}");
        };
        for name in awkward_names(5) {
            claim(LocalName::of(&name), name.clone());
            claim(LocalName::record(&name, RecordType::A), format!("{name} A"));
        }
        let names = awkward_names(3);
        for (user, group) in names.iter().flat_map(|a| names.iter().map(move |b| (a, b))) {
            claim(LocalName::of(user).join("IN", group), format!("{user} in {group}"));
        }
    }

    #[test]
    fn a_name_cannot_pass_for_a_word_of_structure() {
        assert_ne!(LocalName::record("APEX", RecordType::A), LocalName::record("", RecordType::A));
        let set = |identifier| LocalName::record("a", RecordType::A).set(Some(identifier));
        assert_ne!(set("Blue"), set("blue"));
        assert_ne!(LocalName::of("STAR"), LocalName::of("*"));
        assert_ne!(LocalName::of("X40"), LocalName::of("@"));
        assert_ne!(LocalName::of("a.IN.b"), LocalName::of("a").join("IN", "b"));
    }
}
