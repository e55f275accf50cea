//! What a run does to an object, and the counts of that.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub address: Address,
    pub action: Action,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Import,
    /// The object leaves the state, and stays in the cloud.
    Forget,
    /// The object gets this address in the state.
    Move,
    /// One of terraform's `action` blocks is run.
    Invoke,
}

impl Action {
    pub fn destroys(self) -> bool {
        matches!(self, Self::Replace | Self::Delete)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub create: u32,
    pub update: u32,
    pub replace: u32,
    pub delete: u32,
    pub import: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub forget: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub r#move: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub invoke: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl<'a> FromIterator<&'a Change> for Changes {
    fn from_iter<I: IntoIterator<Item = &'a Change>>(changes: I) -> Self {
        let mut counts = Self::default();
        for change in changes {
            *match change.action {
                Action::Create => &mut counts.create,
                Action::Update => &mut counts.update,
                Action::Replace => &mut counts.replace,
                Action::Delete => &mut counts.delete,
                Action::Import => &mut counts.import,
                Action::Forget => &mut counts.forget,
                Action::Move => &mut counts.r#move,
                Action::Invoke => &mut counts.invoke,
            } += 1;
        }
        counts
    }
}

/// The counts that are not zero, as in `2 create, 1 delete`.
impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.import, Action::Import),
            (self.create, Action::Create),
            (self.update, Action::Update),
            (self.replace, Action::Replace),
            (self.delete, Action::Delete),
            (self.forget, Action::Forget),
            (self.r#move, Action::Move),
            (self.invoke, Action::Invoke),
        ];
        let parts: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, action)| format!("{count} {action}"))
            .collect();
        if parts.is_empty() { f.pad("no changes") } else { f.pad(&parts.join(", ")) }
    }
}
