//! What a family may read.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_render::Configuration;
use tfleet_schemas::Address;
use tfleet_terraform::State;

use crate::context::RunContext;

/// A stack as a run has it, for reading.
#[derive(Clone, Copy)]
pub(crate) struct StackView<'a> {
    pub(crate) cx: &'a RunContext<'a>,
    pub(crate) manifest: &'a Manifest,
    pub(crate) state: &'a State,
    pub(crate) configuration: &'a Configuration,
}

impl<'a> StackView<'a> {
    /// The undeclared objects whose deletion an earlier run has planned, or put to a person.
    pub(super) fn asked_deletions(self) -> BTreeSet<&'a Address> {
        let approvals = &self.cx.request.approvals;
        let shown =
            approvals.pending.iter().chain(&approvals.approved).flat_map(|it| it.changes.keys());
        let untracked = shown.filter(|address| !self.manifest.objects.contains_key(address));
        untracked.chain(&self.manifest.undeclared).collect()
    }
}
