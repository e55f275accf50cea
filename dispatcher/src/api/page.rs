//! Pagination. A cursor is the last item's key, so adding or removing items between pages never
//! skips or repeats another item.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// What to pass as `after` for the next page. It is null on the last.
    pub next: Option<String>,
}

/// The most items in a page.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(inline, extend("minimum" = 1, "maximum" = Limit::MAX))]
pub(super) struct Limit(pub(super) usize);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    #[serde(default)]
    pub(super) limit: Limit,
    pub(super) after: Option<String>,
}

impl Limit {
    const MAX: usize = 1000;
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        (1..=Self::MAX)
            .contains(&limit)
            .then_some(Self(limit))
            .ok_or_else(|| format!("`limit` is from 1 to {}", Self::MAX))
    }
}

impl Paging {
    /// One page, in the order of `key`. Keys must be unique.
    pub(super) fn page<T>(
        &self,
        all: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Page<T> {
        let keyed = all.into_iter().map(|item| (key(&item), item));
        let mut rest: Vec<_> = keyed.filter(|(key, _)| Some(key) > self.after.as_ref()).collect();
        rest.sort_by(|one, other| one.0.cmp(&other.0));
        let has_more = rest.len() > self.limit.0;
        rest.truncate(self.limit.0);
        let next = rest.last().filter(|_| has_more).map(|(key, _)| key.clone());
        Page { items: rest.into_iter().map(|(_, item)| item).collect(), next }
    }
}
