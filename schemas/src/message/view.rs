//! What a module or a cluster looks like, as of its last apply.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Resource;

/// A module or a cluster, with no secret values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModuleView {
    /// Its objects, as `terraform show` prints them.
    pub objects: String,
    /// What `terraform graph` prints, in DOT.
    pub graph: String,
    pub outputs: BTreeMap<String, Value>,
    /// The names of the outputs that are left out.
    pub sensitive_outputs: Vec<String>,
    /// The resource to send in order to roll it back, if it has had an earlier version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub way_back: Option<Resource>,
    /// The applied version, unless a newer one is pending. An operation on the state is sent in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<Resource>,
}
