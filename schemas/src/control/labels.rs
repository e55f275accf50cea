//! Labels, by which accounts are selected.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An account's labels, or a selector: the labels that an account must have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Labels(pub BTreeMap<String, String>);

impl Labels {
    /// The label that has the path of an account's organizational unit.
    pub const UNIT: &str = "ou";

    /// Whether `path` is that of `unit`, or of a unit beneath it.
    pub fn unit_covers(unit: &str, path: &str) -> bool {
        let rest = path.strip_prefix(unit.trim_end_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Each label that differs, as in `env: prod → dev, team: shop → none`.
    pub fn difference_to(&self, new: &Self) -> String {
        let names = BTreeSet::from_iter(self.0.keys().chain(new.0.keys()));
        let changes = names.into_iter().filter_map(|name| {
            let [old, new] = [self, new].map(|it| it.0.get(name).map(String::as_str));
            (old != new)
                .then(|| format!("{name}: {} → {}", old.unwrap_or("none"), new.unwrap_or("none")))
        });
        Vec::from_iter(changes).join(", ")
    }

    /// Whether an account with the labels `actual` matches this selector. An empty selector matches
    /// all.
    pub fn select(&self, actual: &Self) -> bool {
        self.0.iter().all(|(name, value)| actual.has(name, value))
    }

    /// An account has each unit that it is in or beneath.
    pub fn has(&self, name: &str, value: &str) -> bool {
        let is_beneath = |own: &str| name == Self::UNIT && Self::unit_covers(value, own);
        self.0.get(name).is_some_and(|own| own == value || is_beneath(own))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&pairs.join(", "))
    }
}
