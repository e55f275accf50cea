//! A machine that exists already, written `name[variable=value,…]`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::InvalidText;
use crate::text::as_text;

const MAX_BYTES: usize = 2000;
/// Ansible would confuse a host of one of these names with the group.
const GROUPS: [&str; 6] =
    ["all", "etcd", "k8s_cluster", "kube_control_plane", "kube_node", "ungrouped"];

/// A name, with Ansible's variables for it: `n1[ansible_host=192.0.2.11,ip=10.0.0.11]`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub struct Host {
    pub name: String,
    pub variables: BTreeMap<String, String>,
}

impl Host {
    /// The host and port for SSH. Ansible has two names for each setting.
    pub fn endpoint(&self) -> (&str, Option<u16>) {
        let setting = |name: &str| {
            let get = |start: &str| self.variables.get(&format!("{start}_{name}"));
            get("ansible").or_else(|| get("ansible_ssh"))
        };
        (setting("host").unwrap_or(&self.name), setting("port").and_then(|it| it.parse().ok()))
    }
}

impl FromStr for Host {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let refuse = |why: &str| InvalidText(format!("{text:?} is not a host: {why}"));
        let (name, list) = match text.trim().split_once('[') {
            Some((name, rest)) => {
                (name.trim(), rest.strip_suffix(']').ok_or_else(|| refuse("`]` is missing"))?)
            }
            None => (text.trim(), ""),
        };
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let is_word = |word: &str, others: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        if !is_word(&name, "._-") || text.len() > MAX_BYTES {
            return Err(refuse("write NAME or NAME[ansible_host=192.0.2.11,ip=10.0.0.11]"));
        } else if GROUPS.contains(&name.as_str()) {
            return Err(refuse("that is the name of a group"));
        }

        let mut variables = BTreeMap::new();
        for pair in list.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let pair = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let (key, value) = pair
                .filter(|(key, _)| is_word(key, "_") && !key.starts_with(char::is_numeric))
                .ok_or_else(|| refuse("each variable is NAME=VALUE, with commas between them"))?;
            if is_code(value) {
                return Err(refuse(
                    "a value must be one line, without `{{`, `{%` or `{#`, which Ansible would evaluate",
                ));
            } else if variables.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(refuse(&format!("{key} is given twice")));
            }
        }
        Ok(Self { name, variables })
    }
}

/// Whether Ansible would evaluate the value, or read it as several lines. An INI inventory cannot
/// escape either.
fn is_code(value: &str) -> bool {
    let ends_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    ["{{", "{%", "{#"].iter().any(|start| value.contains(start)) || value.contains(ends_line)
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.variables.iter().map(|(key, it)| format!("{key}={it}")).collect();
        match pairs.is_empty() {
            true => f.write_str(&self.name),
            false => write!(f, "{}[{}]", self.name, pairs.join(",")),
        }
    }
}

as_text!(Host);
