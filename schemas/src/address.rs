//! Terraform resource addresses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A terraform resource address, such as `aws_iam_user.deploy-bot`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Address(String);

impl Address {
    pub fn new(resource_type: &str, local_name: &str) -> Self {
        Self(format!("{resource_type}.{local_name}"))
    }

    /// What precedes the first dot: the type, for a resource of the root module.
    pub fn resource_type(&self) -> &str {
        self.parts().0
    }

    pub fn local_name(&self) -> &str {
        self.parts().1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('.').unwrap_or((&self.0, ""))
    }
}

impl From<String> for Address {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
