//! The environment of a cluster's provider. Anyone who may publish a cluster sets it, with no
//! `allowed_sources` to pass. So it may bring credentials, and nothing that names a file, a command
//! or an endpoint.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_schemas::{Cloud, Reason};

use crate::error::Failure;

const GOOGLE_KEYS: &str = "GOOGLE_CREDENTIALS";
const GOOGLE_TOKEN: &str = "GOOGLE_OAUTH_ACCESS_TOKEN";
const GOOGLE_TOKEN_URIS: [&str; 2] =
    ["https://oauth2.googleapis.com/token", "https://accounts.google.com/o/oauth2/token"];

#[rustfmt::skip]
fn allowed(cloud: Cloud) -> &'static [&'static str] {
    match cloud {
        Cloud::Aws => &["AWS_REGION"],
        Cloud::Metal => &[],
        Cloud::Gce => &[GOOGLE_KEYS, GOOGLE_TOKEN, "GOOGLE_PROJECT", "GOOGLE_REGION", "GOOGLE_ZONE"],
        Cloud::Openstack => &[
            "OS_APPLICATION_CREDENTIAL_ID", "OS_APPLICATION_CREDENTIAL_NAME", "OS_APPLICATION_CREDENTIAL_SECRET",
            "OS_AUTH_TOKEN", "OS_DEFAULT_DOMAIN", "OS_DOMAIN_ID", "OS_DOMAIN_NAME", "OS_ENDPOINT_TYPE",
            "OS_IDENTITY_API_VERSION", "OS_INTERFACE", "OS_PASSWORD", "OS_PROJECT_DOMAIN_ID",
            "OS_PROJECT_DOMAIN_NAME", "OS_PROJECT_ID", "OS_PROJECT_NAME", "OS_REGION_NAME", "OS_TENANT_ID",
            "OS_TENANT_NAME", "OS_TOKEN", "OS_USERNAME", "OS_USER_DOMAIN_ID", "OS_USER_DOMAIN_NAME", "OS_USER_ID",
        ],
    }
}

/// The cluster's own variables on top of the configured ones, which it may repeat.
pub(super) fn combine(
    cloud: Cloud,
    own: BTreeMap<String, String>,
    configured: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, Failure> {
    let refuse = |why: String| Err(Failure::permanent(Reason::EnvironmentNotAllowed, why));
    for (name, value) in own.iter().filter(|(name, value)| configured.get(*name) != Some(value)) {
        if !allowed(cloud).contains(&name.as_str()) {
            return refuse(format!(
                "a cluster in this cloud cannot set {name}: only modules.cluster_environment can"
            ));
        } else if name == GOOGLE_KEYS && !is_service_account_key(value) {
            return refuse(format!(
                "{name} has to be the JSON of a service account's key, as Google issued it"
            ));
        }
    }
    let all = BTreeMap::from_iter(configured.clone().into_iter().chain(own));
    let is_set = |name: &&str| all.get(*name).is_some_and(|value| !value.is_empty());
    if cloud == Cloud::Gce && ![GOOGLE_KEYS, GOOGLE_TOKEN].iter().any(is_set) {
        return refuse(format!(
            "the cluster needs {GOOGLE_KEYS} or {GOOGLE_TOKEN}, and is not lent the worker's own identity"
        ));
    }
    Ok(all)
}

/// Google's other kinds of credentials can name a file, a command or an address to get a token from.
/// Go matches a field's name in any letter case.
fn is_service_account_key(text: &str) -> bool {
    let Ok(Value::Object(key)) = serde_json::from_str(text) else { return false };
    let is_safe = |(name, value): (&String, &Value)| match name.as_str() {
        "type" => value == "service_account",
        "token_uri" => GOOGLE_TOKEN_URIS.iter().any(|it| value == it),
        "universe_domain" => value == "googleapis.com",
        _ => {
            value.is_string()
                && name
                    .bytes()
                    .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_')
        }
    };
    key.contains_key("type") && key.iter().all(is_safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(cloud: Cloud, name: &str, value: &str) -> bool {
        let configured = [("OS_AUTH_URL".to_owned(), "https://keystone".to_owned())].into();
        combine(cloud, [(name.to_owned(), value.to_owned())].into(), &configured).is_ok()
    }

    #[test]
    fn an_endpoint_comes_only_from_the_configuration() {
        assert!(is_allowed(Cloud::Openstack, "OS_PASSWORD", "any"));
        assert!(is_allowed(Cloud::Openstack, "OS_AUTH_URL", "https://keystone"));
        for name in ["OS_AUTH_URL", "OS_CACERT", "OS_CLOUD", GOOGLE_TOKEN] {
            assert!(!is_allowed(Cloud::Openstack, name, "other"), "{name}");
        }
    }

    #[test]
    fn google_s_credentials_are_a_key_and_never_a_file_a_command_or_the_worker_s_own() {
        assert!(is_allowed(
            Cloud::Gce,
            GOOGLE_KEYS,
            r#"{"type": "service_account", "private_key": "k"}"#
        ));
        for keys in [
            "/etc/tfleet/key.json",
            r#"{"type": "external_account", "credential_source": {"executable": {}}}"#,
            r#"{"type": "service_account", "token_uri": "https://example.org"}"#,
            r#"{"type": "service_account", "Token_URI": "https://example.org"}"#,
        ] {
            assert!(!is_allowed(Cloud::Gce, GOOGLE_KEYS, keys), "{keys}");
        }
        assert!(
            !is_allowed(Cloud::Gce, "GOOGLE_PROJECT", "lab")
                && !is_allowed(Cloud::Gce, GOOGLE_TOKEN, "")
        );
    }
}
