//! The configuration of a step that follows an apply.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// One `[modules.steps.NAME]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) command: Vec<String>,
    /// The worker's own variables that the command gets.
    pub(crate) inherit: Vec<String>,
    /// `{name}` stands for an output, here and in `body`.
    pub(crate) url: Option<String>,
    pub(crate) method: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) allow_http: bool,
    pub(crate) body: Option<Value>,
    /// The sensitive outputs that it gets beside the others.
    pub(crate) sensitive_outputs: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub(crate) timeout: Duration,
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

impl Default for Step {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            inherit: Vec::new(),
            url: None,
            method: "POST".to_owned(),
            headers: BTreeMap::new(),
            token_file: None,
            ca_file: None,
            allow_http: false,
            body: None,
            sensitive_outputs: Vec::new(),
            timeout: Duration::from_mins(5),
            folder: ".".into(),
        }
    }
}

impl Step {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        // An output that could choose the host would choose who gets the token.
        let has_fixed_host = |url: &String| {
            let host = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
            url.starts_with("http") && host.is_some_and(|host| !host.contains('{'))
        };
        match &self.url {
            _ if self.command.is_empty() == self.url.is_none() => Err("give either command or url"),
            Some(url) if !has_fixed_host(url) => Err(
                "url must start with http:// or https://, and its host cannot contain an {output}",
            ),
            _ if self.method.parse::<reqwest::Method>().is_err() => {
                Err("method is not an HTTP method")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_cannot_choose_the_host() {
        let calling = |url: &str| Step { url: Some(url.to_owned()), ..Step::default() }.check();
        assert!(calling("https://cmdb.example.org/hosts/{name}").is_ok());
        assert!(calling("https://{name}.example.org/").is_err());
        assert!(calling("{url}/policies").is_err());
    }
}
