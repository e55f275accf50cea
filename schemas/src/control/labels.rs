//! Labels, by which accounts are selected.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an account carries, or what an account must carry in order to be selected.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Labels(pub BTreeMap<String, String>);

impl Labels {
    /// No labels select every account.
    pub fn select(&self, carried: &Self) -> bool {
        self.0.iter().all(|(name, value)| carried.0.get(name) == Some(value))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&pairs.join(", "))
    }
}
