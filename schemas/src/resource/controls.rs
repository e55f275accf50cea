//! The fields, common to all kinds, that control how a resource is applied.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::reader::{Fields, Node};
use crate::{Approval, Dependencies, Drift, Kind, Original};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Controls {
    /// Refuse to delete or replace the resource, whatever the account's policy.
    #[serde(skip_serializing_if = "is_default")]
    pub protect: bool,
    /// Which changes to the resource need approval. The account's setting applies if it is
    /// stricter.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<Approval>,
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Drift,
    #[serde(flatten)]
    pub needs: Dependencies,
    /// The document that this is a copy of, from when it is read until it is sent. It is never stored.
    #[serde(skip)]
    pub original: Option<Arc<Original>>,
}

impl Controls {
    pub(super) const FIELDS: [&str; 3] = ["protect", "approval", "drift"];

    pub(crate) fn is_default(&self) -> bool {
        is_default(self)
    }

    pub(super) fn read(fields: &Fields, kind: Option<Kind>) -> Self {
        let approval = fields.optional("approval").and_then(|node| node.choice("approval"));
        let drift = fields.optional("drift").and_then(|node| read_drift(&node));
        let (drift, needs) = (drift.unwrap_or_default(), Dependencies::read(fields, kind));
        Self { protect: fields.flag("protect"), approval, drift, needs, original: None }
    }
}

fn read_drift(node: &Node) -> Option<Drift> {
    let fields = node.fields(&["report", "repair", "time_zone", "spread"])?;
    Some(Drift {
        report: fields.parse("report"),
        repair: fields.parse("repair"),
        time_zone: fields.parse("time_zone"),
        spread: fields.parse("spread"),
    })
}
