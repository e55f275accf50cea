//! What a run is asked to do.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Coverage, Desired, Digest, ResourceKey, RunId, StackRef, Status};
use tfleet_terraform::Log;
use tokio_util::sync::CancellationToken;

use crate::guard::Approvals;
use crate::mode::RunMode;

pub(crate) struct RunRequest<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) run: &'a RunId,
    pub(crate) mode: RunMode<'a>,
    pub(crate) operation: Operation,
    /// Laid over the manifest's desired state, never in place of it.
    pub(crate) desired: &'a Desired,
    /// The resources of each event that has had no result yet.
    pub(crate) events: Vec<BTreeSet<ResourceKey>>,
    /// The resources of the events that have had no final result yet.
    pub(crate) open: BTreeSet<ResourceKey>,
    /// Who sent the events that the run may act on.
    pub(crate) senders: BTreeSet<String>,
    /// A zone that the stack delegates to, or a resource that it depends on, has changed.
    pub(crate) has_changed_dependency: bool,
    /// A repair that someone has asked for is held, or waits.
    pub(crate) awaits_repair: bool,
    /// The resources in which an earlier run has found something undeclared.
    pub(crate) has_undeclared: BTreeSet<ResourceKey>,
    /// In `tfleet run`, more of the stack's resources follow in a later run.
    pub(crate) is_partial: bool,
    /// In `tfleet run`, the results of the stacks that ran before this one.
    pub(crate) earlier_results: Option<&'a BTreeMap<StackRef, Status>>,
    /// The version of the state that the last run left, if the ledger remembers it.
    pub(crate) state_version: Option<&'a Digest>,
    pub(crate) approvals: Approvals,
    /// Describe every plan, and not only one that is held or dry.
    pub(crate) describe: bool,
    pub(crate) interrupt: &'a CancellationToken,
    /// Set before the interrupt, if that is because someone has cancelled the run.
    pub(crate) cancelled: &'a CancellationToken,
    pub(crate) log: Log,
    pub(crate) observe: &'a (dyn Fn(RunProgress<'_>) + Sync),
}

/// What a run is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Operation {
    /// Make the changes that events, expiries and changed dependencies call for.
    Apply,
    /// Plan those changes, and write nothing.
    DryRun,
    /// Compare some resources with AWS, and write nothing.
    Report(Coverage),
    /// Compare some resources with AWS, and put right what differs.
    Repair { coverage: Coverage, is_scheduled: bool },
    /// Apply, and try again whatever has failed.
    Retry,
    /// Bring a module's state up to date, and change nothing in the cloud.
    Refresh,
    /// Run the steps that a module's last apply has left, and leave its newer version waiting.
    RetrySteps,
}

/// What a run is doing, for a progress display.
#[derive(Debug, Clone, Copy)]
pub enum RunProgress<'a> {
    Opening,
    Planning,
    Applying {
        done: usize,
        total: usize,
    },
    /// The changes are made, and the run only waits until AWS has them in force. It needs no slot.
    Propagating,
    /// The run will be tried again, for this reason.
    Waiting(&'a str),
}

impl RunRequest<'_> {
    /// Whether an event that has had no result yet brought the resource.
    pub(crate) fn is_sent(&self, key: &ResourceKey) -> bool {
        self.events.iter().any(|event| event.contains(key))
    }

    pub(crate) fn sent(&self) -> BTreeSet<&ResourceKey> {
        self.events.iter().flatten().collect()
    }
}

impl Operation {
    pub(crate) fn is_dry_run(&self) -> bool {
        matches!(self, Self::DryRun | Self::Report(_))
    }

    /// The resources that it compares with AWS, if it is a drift check.
    pub(crate) fn check(&self) -> Option<&Coverage> {
        match self {
            Self::Report(coverage) | Self::Repair { coverage, .. } => Some(coverage),
            _ => None,
        }
    }

    /// Whether it is about what was last applied, and accepts no newer version of a module.
    pub(crate) fn uses_last_release(&self) -> bool {
        matches!(self, Self::Report(_) | Self::Refresh | Self::RetrySteps)
    }

    /// A person who asks for a repair gets one, however often it has been tried or rejected.
    pub(crate) fn is_manual_repair(&self) -> bool {
        matches!(self, Self::Repair { is_scheduled: false, .. })
    }
}
