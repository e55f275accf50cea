//! What tfleet has to know of a module's code before terraform sees it.
//!
//! Terraform reports any syntax error, and a call that is missed here is only never installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::files::is_code;
use super::tokens::{Token, tokens};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    /// By the name of the `module` block.
    pub(crate) calls: BTreeMap<String, Call>,
    pub(crate) has_encryption: bool,
    pub(crate) variables: BTreeSet<String>,
    /// The variables whose values no plan and no state keeps.
    pub(crate) ephemeral: BTreeSet<String>,
    /// The backend's type, or `cloud`, with the settings that are plain text.
    pub(crate) backend: Option<(String, BTreeMap<String, String>)>,
}

/// Each is absent unless it is plain text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Call {
    pub(crate) source: Option<String>,
    pub(crate) version: Option<String>,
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
                self.variables.extend((block == "variable").then(|| name.clone()));
                let is_ephemeral =
                    |(key, it): &(String, &RawValue)| key == "ephemeral" && it.get() != "false";
                if block == "variable" && members(inner).iter().any(is_ephemeral) {
                    self.ephemeral.insert(name.clone());
                }
                let backends = match (block.as_str(), name.as_str()) {
                    ("terraform", "backend") => members(inner),
                    ("terraform", "cloud") => vec![(name.clone(), inner)],
                    _ => Vec::new(),
                };
                for (kind, settings) in backends.into_iter().filter(|(kind, _)| kind != "//") {
                    let text = |(key, it): (String, &RawValue)| {
                        Some((key, serde_json::from_str::<String>(it.get()).ok()?))
                    };
                    let settings = members(settings).into_iter().filter_map(text).collect();
                    self.backend = Some((kind, settings));
                }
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
        let mut is_in_backend = false;
        for start in 0..tokens.len() {
            match (&tokens[start..], depth, block) {
                ([Sign(b'{'), ..], ..) => depth += 1,
                ([Sign(b'}'), ..], ..) => {
                    depth = depth.saturating_sub(1);
                    is_in_backend &= depth > 1;
                }
                ([Sign(b'\n'), ..], 0, _) => block = ("", ""),
                ([Word(kind), next, ..], 0, ("", _)) => {
                    block = match next {
                        Text(label) => (kind, label),
                        Word(label) => (kind, label),
                        Sign(_) => (kind, ""),
                    };
                    match block {
                        ("module", name) => _ = self.calls.entry(name.to_owned()).or_default(),
                        ("variable", name) => _ = self.variables.insert(name.to_owned()),
                        _ => {}
                    }
                }
                (
                    [Word(argument), Sign(b'='), Text(text), Sign(b'\n' | b'}'), ..],
                    1,
                    ("module", name),
                ) => {
                    self.set(name, argument, text);
                }
                ([Word("ephemeral"), Sign(b'='), value, ..], 1, ("variable", name))
                    if !matches!(value, Word("false")) =>
                {
                    self.ephemeral.insert(name.to_owned());
                }
                ([Word("backend"), kind, Sign(b'{'), ..], 1, ("terraform", _)) => {
                    let kind = match kind {
                        Text(kind) => kind.clone(),
                        Word(kind) => (*kind).to_owned(),
                        Sign(_) => continue,
                    };
                    is_in_backend = true;
                    self.backend = Some((kind, BTreeMap::new()));
                }
                ([Word("cloud"), Sign(b'{'), ..], 1, ("terraform", _)) => {
                    self.backend = Some(("cloud".to_owned(), BTreeMap::new()));
                }
                ([Word(key), Sign(b'='), Text(text), Sign(b'\n' | b'}'), ..], 2, _)
                    if is_in_backend =>
                {
                    if let Some((_, settings)) = &mut self.backend {
                        settings.insert((*key).to_owned(), text.clone());
                    }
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
    fn a_backend_of_any_type_is_found_with_its_plain_settings() {
        let partial = "terraform {\n backend \"s3\" {\n key = \"k\"\n bucket = var.b\n }\n}";
        let settings = BTreeMap::from([("key".to_owned(), "k".to_owned())]);
        assert_eq!(outline(&[("a.tf", partial)]).backend, Some(("s3".to_owned(), settings)));
        for (name, code, kind) in [
            ("b.tf", "terraform {\n backend gcs {}\n}", "gcs"),
            ("b.tf", "terraform {\n cloud {\n }\n}", "cloud"),
            ("b.tf.json", r#"{"terraform": {"backend": {"remote": {}}}}"#, "remote"),
            ("b.tf.json", r#"{"terraform": {"cloud": {}}}"#, "cloud"),
        ] {
            assert_eq!(outline(&[(name, code)]).backend.unwrap().0, kind);
        }
    }

    #[test]
    fn unfinished_and_deeply_nested_code_is_read_to_its_end() {
        for code in ["\"é", "/*", "<<", "a = \"\\", &"\"${".repeat(500_000)] {
            assert_eq!(outline(&[("a.tf", code)]), Outline::default());
        }
    }
}
