//! Scope: decide how much to compare with AWS, and whose drift to put right.
//!
//! An event checks and repairs only its own resources. Any doubt about the state means a look at the
//! whole stack, but what that finds in other resources is only reported.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_schemas::Coverage;

use super::open::Opened;
use super::resolve::Accepted;
use crate::drivers::{PlanScope, RunScope};
use crate::request::{Operation, RunRequest};
use crate::store::manifest;

pub(super) fn scope(
    request: &RunRequest<'_>,
    manifest: &Manifest,
    opened: Opened,
    Accepted { sent, repeated, .. }: &Accepted,
) -> RunScope {
    // To send what is applied already is to ask for a check of it.
    let pending: BTreeSet<_> = manifest::pending(manifest).map(|(_, owner)| owner).collect();
    let applied = repeated.iter().filter(|event| event.iter().all(|key| !pending.contains(key)));
    let retried = manifest.failed.iter().filter(|_| request.operation == Operation::Retry);
    let checked = Coverage::Only(applied.flatten().chain(retried).cloned().collect());
    let checked = request.operation.check().into_iter().fold(checked, Coverage::union);

    // A check of some resources keeps to them, unless it has to finish what a dead run began.
    let keeps_to_them = request.operation.check().is_some()
        && (request.operation.is_dry_run() || !opened.was_cut_short);
    let plan = match &checked {
        _ if checked == Coverage::ALL || !(opened.is_trusted || keeps_to_them) => PlanScope::Whole,
        Coverage::Only(resources) if resources.is_empty() => PlanScope::Changed,
        _ => PlanScope::Resources(checked.clone()),
    };
    let sent = Coverage::Only(sent.clone());
    RunScope { plan, repaired: checked.union(&sent), is_trusted: opened.is_trusted }
}
