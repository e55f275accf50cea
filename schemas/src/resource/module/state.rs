//! A state that a module has from before tfleet, and its workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Region;
use crate::resource::is_default;
use crate::resource::reader::Node;
use crate::text::text_type;

/// S3's limit, less the `.tflock` of the lock file.
const MAX_KEY_BYTES: usize = 1017;

text_type! {
    /// An object in S3, such as `s3://acme-state/live/network.tfstate`.
    StateUrl, |text| {
        let text = text.trim();
        let rest = text.get(..5).filter(|it| it.eq_ignore_ascii_case("s3://")).map(|_| &text[5..]);
        let (bucket, key) = rest.and_then(|it| it.split_once('/')).unwrap_or_default();
        let is_bucket = (3..=63).contains(&bucket.len())
            && bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
        let is_key = key.len() <= MAX_KEY_BYTES
            && !key.contains(char::is_control)
            && key.split('/').all(|it| !matches!(it, "" | "." | ".."));
        match is_bucket && is_key {
            true => Ok(format!("s3://{bucket}/{key}")),
            false => Err(format!("{text:?} is not s3://BUCKET/KEY, with no empty, . or .. part in the key")),
        }
    }
}

text_type! {
    /// The value of `terraform.workspace`.
    WorkspaceName, |text| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.~+@:=&".contains(c);
        match (1..=128).contains(&text.len()) && text.chars().all(allowed) {
            true => Ok(text.to_owned()),
            false => Err(format!("{text:?} is not the name of a workspace")),
        }
    }
}

/// What to do about the state that the module's own backend has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StateSpec {
    /// Use the state where it is.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<StateUrl>,
    /// Copy the state into tfleet's bucket, once.
    #[serde(skip_serializing_if = "is_default")]
    pub copy_from: Option<StateUrl>,
    /// Start with an empty state, whatever the backend has.
    #[serde(skip_serializing_if = "is_default")]
    pub new: bool,
    /// The region of the bucket and the table. Without it, S3 is asked.
    #[serde(skip_serializing_if = "is_default")]
    pub region: Option<Region>,
    /// The DynamoDB table that has the backend's locks.
    #[serde(skip_serializing_if = "is_default")]
    pub lock_table: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub credentials: StateCredentials,
    /// As in the backend.
    #[serde(skip_serializing_if = "is_default")]
    pub encrypt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub kms_key_id: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StateCredentials {
    #[default]
    Worker,
    Account,
}

impl StateUrl {
    pub fn bucket_and_key(&self) -> (&str, &str) {
        self.0["s3://".len()..].split_once('/').unwrap_or_default()
    }

    /// Whether the prefix is this URL, or a folder that has it.
    pub fn is_under(&self, prefix: &str) -> bool {
        let prefix = prefix.trim().trim_end_matches('/');
        let rest = self.0.strip_prefix(prefix).filter(|_| prefix.len() > "s3://".len());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl StateSpec {
    /// The state that is used in place or copied.
    pub fn existing(&self) -> Option<&StateUrl> {
        self.url.as_ref().or(self.copy_from.as_ref())
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&[
            "url",
            "copy_from",
            "new",
            "region",
            "lock_table",
            "credentials",
            "encrypt",
            "kms_key_id",
        ])?;
        fields.one_of(&["url", "copy_from", "new"])?;
        let name = |key| fields.optional(key)?.checked_text(read_name);
        Some(Self {
            url: fields.parse("url"),
            copy_from: fields.parse("copy_from"),
            new: fields.flag("new"),
            region: fields.parse("region"),
            lock_table: name("lock_table"),
            credentials: fields
                .optional("credentials")
                .and_then(|it| it.choice("credentials"))
                .unwrap_or_default(),
            encrypt: fields.flag("encrypt"),
            kms_key_id: name("kms_key_id"),
        })
        .filter(|it| *it != Self::default())
    }
}

fn read_name(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:/".contains(c);
    match (1..=2048).contains(&text.len()) && text.chars().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err(format!("{text:?} is neither a name nor an ARN")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_whole_segments() {
        let is_under =
            |url: &str, prefix| url.parse::<StateUrl>().is_ok_and(|it| it.is_under(prefix));
        for prefix in ["s3://acme", "s3://acme/live/", "s3://acme/live/a.tfstate"] {
            assert!(is_under("s3://acme/live/a.tfstate", prefix), "{prefix}");
            assert!(!is_under("s3://acme-2/live/a.tfstate", prefix), "{prefix}");
        }
        for url in ["s3://acme/live-2/a", "s3://acme/live/../a", "s3://acme/live//a"] {
            assert!(!is_under(url, "s3://acme/live"), "{url}");
        }
        assert!(!is_under("s3://acme/a", "s3://") && !is_under("s3://acme/a", ""));
    }
}
