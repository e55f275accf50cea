//! The environment of terraform and its providers.
//!
//! It starts empty. Variables such as `TF_CLI_ARGS` change terraform's behaviour unseen, and others
//! hold the worker's own credentials.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use tfleet_sandbox::Sandbox;
use tfleet_schemas::{Digest, Secret};

/// What a program needs in order to be found and to reach the network, and Go's limits.
const INHERITED: [&str; 14] = [
    "PATH",
    "HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
    "TF_CLI_CONFIG_FILE",
    "GOGC",
    "GOMAXPROCS",
    "GOMEMLIMIT",
];

const FIXED: [(&str, &str); 6] = [
    ("CHECKPOINT_DISABLE", "1"),
    ("TF_IN_AUTOMATION", "1"),
    ("TF_INPUT", "0"),
    // The provider must find no credentials but those that it is given.
    ("AWS_CONFIG_FILE", "/dev/null"),
    ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

const TOKEN: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN";
const TOKEN_FILE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";

/// A process's variables, and the sandbox in which it runs.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    sandbox: Option<Sandbox>,
    /// Apart from the variables, since a running provider can be given another.
    token: Option<Secret>,
}

impl Environment {
    pub(crate) fn base() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::inherit(std::env::vars_os().filter_map(text))
    }

    fn inherit(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let inherited = variables.into_iter().filter(|(name, _)| {
            name.starts_with("AWS_ENDPOINT_URL")
                || INHERITED.iter().any(|known| known.eq_ignore_ascii_case(name))
        });
        let mut all = Self { variables: inherited.collect(), ..Self::default() };
        // The worker's own endpoints are on loopback, and their tokens must not go to a proxy.
        if all.variables.keys().any(|name| name.to_ascii_uppercase().starts_with("HTTP")) {
            let own = all.get("NO_PROXY").or(all.get("no_proxy")).map(|it| format!("{it},"));
            let exempt = own.unwrap_or_default() + "127.0.0.1";
            all = all.with("NO_PROXY", &exempt).with("no_proxy", exempt);
        }
        FIXED.iter().fold(all, |all, (name, value)| all.with(name, value))
    }

    pub(crate) fn confined(sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..Self::default() }
    }

    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// One of this process's own variables, if it has it.
    pub fn inherited(name: &str) -> Self {
        std::env::var(name)
            .map_or_else(|_| Self::default(), |value| Self::default().with(name, value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn with(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    /// For a provider that serves one run. A pooled one is told with each call.
    pub fn with_user_agent(self, products: &[String]) -> Self {
        self.with("TF_APPEND_USER_AGENT", products.join(" "))
    }

    /// Sets the token for the credential server, and lets a pooled provider pass between all the
    /// environments that differ in nothing else. The token has to be all that names the account, and the
    /// server has to give credentials that are already due, so that they are fetched for every call.
    pub fn with_exchangeable_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    pub(crate) fn token(&self) -> Option<&Secret> {
        self.token.as_ref()
    }

    /// Has AWS's SDK read the token from a file, which it does each time that it fetches credentials.
    pub(crate) fn with_token_in(self, file: Option<&Path>) -> Self {
        match file {
            Some(file) => Self { token: None, ..self }.with(TOKEN_FILE, file.display()),
            None => self,
        }
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.variables.extend(other.variables.clone());
        self.sandbox = other.sandbox.clone().or(self.sandbox);
        self.token = other.token.clone().or(self.token);
        self
    }

    /// The same whichever token it has.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(&(&self.variables, self.token.is_some()))
    }

    pub(crate) fn apply_to(&self, command: &mut tokio::process::Command) {
        command.env_clear().envs(&self.variables);
        command.envs(self.token.iter().map(|it| (TOKEN, it.expose())));
    }
}

/// Names only, since values may be secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_credentials_nor_terraform_s_switches_are_inherited() {
        let names = [
            "PATH",
            "https_proxy",
            "AWS_ENDPOINT_URL_IAM",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_PROFILE",
            "TFLEET_REDIS_URL",
            "TF_CLI_ARGS",
            "TF_WORKSPACE",
            "TF_LOG",
            "AWS_CONFIG_FILE",
        ];
        let environment =
            Environment::inherit(names.map(|name| (name.to_owned(), "outer".to_owned())));
        let kept: Vec<_> = environment
            .variables
            .iter()
            .filter(|(_, value)| *value == "outer")
            .map(|(name, _)| name)
            .collect();
        assert_eq!(kept, ["AWS_ENDPOINT_URL_IAM", "PATH", "https_proxy"]);
    }
}
