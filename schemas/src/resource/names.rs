//! Reads the names of resources, terraform variables and environment variables.

use super::reader::Node;
use crate::{AccessKeyId, DnsName, GroupName, Kind, Label, PolicyName, Region, RoleName, UserName};

pub(super) const MAX_NAME_BYTES: usize = 128;

/// These variables would let a sender run its own code, or send the account's credentials
/// elsewhere.
const RESERVED_PREFIXES: [&str; 19] = [
    "AWS_", "BASH", "CURL_", "DYLD_", "GCONV", "GIT_", "GODEBUG", "LD_", "NODE_", "OPENSSL",
    "OTEL_", "PERL", "PLUGIN_", "PYTHON", "RUBY", "SSH_", "SSL_", "TF_", "TOFU_",
];
const RESERVED: [&str; 10] =
    ["CDPATH", "ENV", "HOME", "IFS", "PATH", "PS4", "PWD", "SHELL", "SHELLOPTS", "TMPDIR"];
const ALLOWED_PREFIXES: [&str; 2] = ["AWS_REGION", "TF_VAR_"];

impl Kind {
    /// The name of a resource of this kind, as it is stored.
    pub(super) fn read_name(self, name: &Node) -> Option<String> {
        Some(match self {
            Self::Route53Zone => read_zone_name(name)?.to_string(),
            Self::IamGroup => name.parse::<GroupName>()?.to_string(),
            Self::IamUser => name.parse::<UserName>()?.to_string(),
            Self::IamRole => name.parse::<RoleName>()?.to_string(),
            Self::IamPolicy => name.parse::<PolicyName>()?.to_string(),
            Self::IamRetiredKey => name.parse::<AccessKeyId>()?.to_string(),
            Self::Module if let Some((module, region)) = name.text()?.split_once('/') => {
                let module: Label = name.with(&module.into()).parse()?;
                format!("{module}/{}", name.with(&region.into()).parse::<Region>()?)
            }
            _ => name.parse::<Label>()?.to_string(),
        })
    }
}

pub(super) fn read_zone_name(node: &Node) -> Option<DnsName> {
    let name = node.parse_with(DnsName::host)?;
    if name.is_wildcard() { node.refuse("a zone's name cannot be a wildcard") } else { Some(name) }
}

/// The name of a variable or an output.
pub(super) fn read_identifier(text: &str) -> Result<String, String> {
    if is_name(text, "_-") {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "{text:?} is not a name for terraform: use letters, digits, _ and -, and no digit first"
        ))
    }
}

pub(super) fn read_environment_name(text: &str) -> Result<String, String> {
    let name = text.to_ascii_uppercase();
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_reserved =
        starts(&RESERVED_PREFIXES) || RESERVED.contains(&name.as_str()) || name.ends_with("_PROXY");
    if !is_name(text, "_") {
        Err(format!("{text:?} is not the name of an environment variable"))
    } else if is_reserved && !starts(&ALLOWED_PREFIXES) {
        Err(format!("{text} is reserved: it changes what terraform runs or where it connects"))
    } else {
        Ok(text.to_owned())
    }
}

pub(super) fn is_name(text: &str, others: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_control_terraform_are_reserved() {
        for reserved in ["TF_CLI_ARGS", "LD_PRELOAD", "https_proxy", "PATH", "AWS_ENDPOINT_URL"] {
            assert!(read_environment_name(reserved).is_err(), "{reserved}");
        }
        for free in ["GOOGLE_CREDENTIALS", "OS_PASSWORD", "TF_VAR_size", "ENVIRONMENT"] {
            assert!(read_environment_name(free).is_ok(), "{free}");
        }
    }
}
