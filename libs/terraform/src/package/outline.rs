//! What tfleet has to know of a module's code before terraform sees it.
//!
//! The HCL scanner uses no recursion, so no nesting can overflow the stack. Terraform reports any
//! syntax error, and a call that the scanner misses is only never installed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::is_code;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    /// By the name of the `module` block.
    pub(crate) calls: BTreeMap<String, Call>,
    pub(crate) has_encryption: bool,
}

/// Each is absent unless it is plain text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Call {
    pub(crate) source: Option<String>,
    pub(crate) version: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    /// A quoted text with no interpolation.
    Text(String),
    Sign(u8),
}

impl Outline {
    /// Reads one folder's files in terraform's order. Only OpenTofu reads `.tofu` files.
    pub(crate) fn of(folder: &Path, is_opentofu: bool) -> Self {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let is_tofu = |name: &str| name.trim_end_matches(".json").ends_with(".tofu");
        let mut names: Vec<_> = names
            .filter(|name| is_code(Path::new(name)) && !name.starts_with('.'))
            .filter(|name| is_opentofu || !is_tofu(name))
            .collect();
        names.sort_by_key(|name| (is_override(name), is_tofu(name), name.clone()));

        let mut outline = Self::default();
        for name in names {
            let code = fs::read(folder.join(&name)).unwrap_or_default();
            match String::from_utf8_lossy(&code).trim_start_matches('\u{feff}') {
                code if name.ends_with(".json") => outline.read_json(code),
                code => outline.read_hcl(code),
            }
        }
        outline
    }

    fn set(&mut self, name: &str, argument: &str, text: &str) {
        let call = self.calls.entry(name.to_owned()).or_default();
        match argument {
            "source" => call.source = Some(text.to_owned()),
            "version" => call.version = Some(text.to_owned()),
            _ => {}
        }
    }

    fn read_json(&mut self, code: &str) {
        let document = serde_json::from_str::<&RawValue>(code);
        // Terraform's parser may take what this one does not.
        self.has_encryption |= document.is_err() && code.contains("\"encryption\"");
        for (block, body) in document.into_iter().flat_map(members) {
            for (name, inner) in members(body) {
                self.has_encryption |= block == "terraform" && name == "encryption";
                let is_call = block == "module" && name != "//";
                for (argument, value) in if is_call { members(inner) } else { Default::default() } {
                    let text: String = serde_json::from_str(value.get()).unwrap_or_default();
                    self.set(&name, &argument, &text);
                }
            }
        }
    }

    fn read_hcl(&mut self, code: &str) {
        use Token::{Sign, Text, Word};
        let (tokens, mut depth, mut block) = (tokens(code), 0_usize, ("", ""));
        for start in 0..tokens.len() {
            match (&tokens[start..], depth, block) {
                ([Sign(b'{'), ..], ..) => depth += 1,
                ([Sign(b'}'), ..], ..) => depth = depth.saturating_sub(1),
                ([Sign(b'\n'), ..], 0, _) => block = ("", ""),
                ([Word(kind), next, ..], 0, ("", _)) => {
                    block = match next {
                        Text(label) => (kind, label),
                        Word(label) => (kind, label),
                        Sign(_) => (kind, ""),
                    };
                    if let ("module", name) = block {
                        self.calls.entry(name.to_owned()).or_default();
                    }
                }
                (
                    [Word(argument), Sign(b'='), Text(text), Sign(b'\n' | b'}'), ..],
                    1,
                    ("module", name),
                ) => {
                    self.set(name, argument, text);
                }
                ([Word("encryption"), Sign(b'{'), ..], 1, ("terraform", _)) => {
                    self.has_encryption = true
                }
                _ => {}
            }
        }
    }
}

/// Terraform merges these files last, in the order of their names.
pub(super) fn is_override(name: &str) -> bool {
    let stem = name.trim_end_matches(".json").trim_end_matches(".tf").trim_end_matches(".tofu");
    stem == "override" || stem.ends_with("_override")
}

/// In terraform's JSON a key can be repeated, and a list of mappings means the same as one mapping
/// with all their members.
fn members(value: &RawValue) -> Vec<(String, &RawValue)> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let all: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
    all.into_iter().filter_map(|it| it.deserialize_map(Members).ok()).flatten().collect()
}

/// The tokens outside comments, heredocs and interpolations.
fn tokens(code: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let after = |rest: &str, end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
    // The quotes and braces that are open within one quoted text, and where that began.
    let (mut open, mut quote_at) = (Vec::new(), 0);
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = code[at..].chars().next() {
        let (rest, was_outside) = (&code[at..], open.is_empty());
        let starts = |any: &[&str]| any.iter().any(|it| rest.starts_with(it));
        let (mut length, mut token) = (first.len_utf8(), None);
        match (open.last(), first) {
            (Some('"'), _) if starts(&["\\\\", "\\\""]) => length = 2,
            (Some('"'), _) if starts(&["$${", "%%{"]) => length = 3,
            (Some('"'), _) if starts(&["${", "%{"]) => (length, ()) = (2, open.push('{')),
            (Some('"'), '"') | (Some('{'), '}') => _ = open.pop(),
            (Some('"'), _) => {}
            (_, '"') | (Some(_), '{') => open.push(first),
            _ if starts(&["#", "//"]) => length = rest.find('\n').unwrap_or(rest.len()),
            _ if starts(&["/*"]) => length = 2 + after(&rest[2..], "*/"),
            _ if starts(&["<<"]) => length = heredoc_length(rest),
            _ if is_word(first) => {
                length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                token = Some(Token::Word(&rest[..length]));
            }
            (_, ' ' | '\t' | '\r') => {}
            _ => token = Some(Token::Sign(rest.as_bytes()[0])),
        }
        match (was_outside, open.is_empty()) {
            (true, true) => tokens.extend(token),
            (true, false) => quote_at = at,
            (false, true) => {
                let quoted = Some(&code[quote_at..at + length]).filter(|it| !it.contains("${"));
                let text = quoted.and_then(|it| serde_json::from_str(it).ok());
                tokens.push(text.map_or(Token::Sign(b'"'), Token::Text));
            }
            (false, false) => {}
        }
        at += length;
    }
    tokens
}

/// Up to the line ending after its last line.
fn heredoc_length(code: &str) -> usize {
    let mut lines = code.split('\n');
    let first = lines.next().unwrap_or_default();
    let (marker, mut length) = (first.trim_start_matches(['<', '-']).trim(), first.len());
    for line in lines {
        length += 1 + line.len();
        if line.trim() == marker {
            break;
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(files: &[(&str, &str)]) -> Outline {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, code)| fs::write(folder.path().join(name), code).unwrap());
        Outline::of(folder.path(), true)
    }

    fn sources(files: &[(&str, &str)]) -> Vec<String> {
        let describe = |(name, Call { source, version })| {
            format!("{name} {} {}", source.unwrap_or("?".into()), version.unwrap_or("-".into()))
        };
        outline(files).calls.into_iter().map(describe).collect()
    }

    #[test]
    fn calls_are_found_and_text_that_looks_like_one_is_not() {
        let code = r#"
            # module "comment" { source = "x" }
            /* module "block" { */
            locals {
              a = "}${ { b = "}\"" }["b"] } $${"
              c = <<-TEXT
                }
                module "heredoc" { source = "x" }
              TEXT
            }
            module "vpc" {
              tags    = { source = "nested" }
              source  = "acme/vpc/aws" // the registry's
              version = "~> 5"
            }
            module bare { source = "./bare" }
            module "computed" { source = "./${var.name}" }
        "#;
        let expected = ["bare ./bare -", "computed ? -", "vpc acme/vpc/aws ~> 5"];
        assert_eq!(sources(&[("main.tf", code)]), expected);
        assert_eq!(
            sources(&[("main.tf", &format!("\u{feff}{}", code.replace('\n', "\r\n")))]),
            expected
        );
    }

    #[test]
    fn an_override_wins_and_json_may_have_lists() {
        let json = r#"{"module": [{"m": {"source": "./old", "version": "1"}}]}"#;
        let files = [("z.tf.json", json), ("a_override.tf", r#"module "m" { source = "./new" }"#)];
        assert_eq!(sources(&files), ["m ./new 1"]);
    }

    #[test]
    fn only_the_terraform_block_s_encryption_counts() {
        let has = |name, code| outline(&[(name, code)]).has_encryption;
        assert!(has("a.tofu", "terraform {\n  encryption {\n  }\n}"));
        assert!(has("a.tf.json", r#"{"terraform": {"encryption": {}}}"#));
        assert!(has("a.tf.json", r#"{"terraform": {"encryption": {}}, "terraform": {}}"#));
        assert!(!has("a.tf", "resource \"t\" \"n\" {\n  encryption {\n  }\n}"));
    }

    #[test]
    fn unfinished_and_deeply_nested_code_is_read_to_its_end() {
        for code in ["\"é", "/*", "<<", "a = \"\\", &"\"${".repeat(500_000)] {
            assert_eq!(outline(&[("a.tf", code)]), Outline::default());
        }
    }
}
