//! Labels, by which accounts are selected.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An account's labels, or a selector: the labels that an account must have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Labels(pub BTreeMap<String, String>);

impl Labels {
    /// Whether an account with the labels `actual` matches this selector. An empty selector matches
    /// all.
    pub fn select(&self, actual: &Self) -> bool {
        self.0.iter().all(|(name, value)| actual.0.get(name) == Some(value))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&pairs.join(", "))
    }
}
