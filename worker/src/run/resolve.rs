//! Resolve: choose the version of each resource that the run is about, and read its inputs.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::{ManagedBy, Manifest, RejectedPlan};
use tfleet_schemas::{Desired, Entry, Reason, ResourceKey, Version};

use super::merge::{self, Merged};
use super::open::Opened;
use super::safeguards;
use crate::context::RunContext;
use crate::drivers::{Driver, Resolution};
use crate::error::{Failure, ResourceErrors, RunError};
use crate::guard::PlannedChange;
use crate::request::{Operation, RunRequest};
use crate::store::LockedStack;
use crate::store::manifest::is_same_version;

pub(super) struct Resolved<D: Driver> {
    pub(super) inputs: D::Resolved,
    pub(super) opened: Opened,
    /// The manifest's versions from before this run.
    pub(super) saved: BTreeMap<ResourceKey, Version>,
    /// The resources that the run's events and flags name.
    pub(super) named: BTreeSet<ResourceKey>,
    pub(super) active_version: Option<Version>,
    /// The changes by which the accepted versions weaken their resources' safeguards.
    pub(super) safeguards: Vec<PlannedChange>,
    /// The resources whose new versions are left for a later run.
    deferred: BTreeSet<ResourceKey>,
}

/// What resolving has found out, whether or not there is anything to plan.
pub(super) struct Findings {
    pub(super) outdated: BTreeSet<ResourceKey>,
    pub(super) never_managed: BTreeSet<ResourceKey>,
    pub(super) errors: ResourceErrors,
    pub(super) active_version: Option<Version>,
}

/// What has become of the manifest's desired state.
pub(super) struct Accepted {
    /// The resources that have a new version.
    pub(super) new: BTreeSet<ResourceKey>,
    /// The resources that were sent, and whose versions the manifest has taken.
    pub(super) sent: BTreeSet<ResourceKey>,
    /// The resources of each event that brings nothing new.
    pub(super) repeated: Vec<BTreeSet<ResourceKey>>,
    pub(super) errors: ResourceErrors,
}

pub(super) async fn resolve<D: Driver>(
    cx: &RunContext<'_>,
    driver: &mut D,
    stack: &mut LockedStack<'_>,
    opened: Opened,
) -> Result<(Option<Resolved<D>>, Findings), RunError> {
    let (request, manifest) = (cx.request, &mut stack.manifest);
    store_rejections(request, manifest);
    let mut unfinished = driver.unfinished(manifest);
    unfinished.extend(manifest.safeguards.keys().cloned());
    let void = store_cancellations(request, &unfinished, manifest);
    let Merged { desired, outdated, pruned } = match request.mode.is_fleet() {
        true => {
            let versions = request.desired.iter().filter(|(key, _)| !void.contains(key));
            merge::from_ledger(&manifest.declared(), versions)
        }
        false => merge::from_files(&manifest.declared(), request.desired, request.approvals.prune)?,
    };
    let never_managed = store_never_managed(request, manifest, &desired);
    manifest.failed_files.retain(|key| !request.is_sent(key));
    let failed_files = manifest.failed_files.clone();
    let saved =
        manifest.resources.iter().map(|(key, it)| (key.clone(), it.version.clone())).collect();

    let Resolution { resolved, mut errors, active_version } =
        cx.cancellable(driver.resolve(stack, desired, opened.is_trusted)).await?;
    for key in failed_files
        .iter()
        .filter(|_| request.operation == Operation::Retry && !request.mode.is_fleet())
    {
        let why = format!(
            "the last file of {key} failed before it was applied, and was not kept: give it to `tfleet run` again"
        );
        errors.add(key, Failure::permanent(Reason::NotFound, why).verdict());
    }
    let resolved = resolved.map(|inputs| Resolved {
        inputs,
        opened,
        saved,
        named: request.sent().into_iter().cloned().chain(pruned).collect(),
        active_version: active_version.clone(),
        safeguards: Vec::new(),
        deferred: errors.keys().filter(|key| errors.is_deferred(key)).cloned().collect(),
    });
    Ok((resolved, Findings { outdated, never_managed, errors, active_version }))
}

/// Puts the resolved versions in the manifest.
pub(super) fn accept<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    stack: &mut LockedStack<'_>,
    resolved: &mut Resolved<D>,
) -> Result<Accepted, RunError> {
    if cx.request.mode.is_fleet() {
        stack.manifest.owner = ManagedBy::Fleet;
    }
    safeguards::note(cx, driver, stack)?;
    let errors = driver.set_desired(stack, &mut resolved.inputs)?;
    resolved.safeguards = safeguards::plan(cx, driver, stack)?;

    let (saved, desired) = (&resolved.saved, &stack.manifest.resources);
    let is_new = |(key, entry): &(&ResourceKey, &Entry)| {
        !saved.get(key).is_some_and(|version| is_same_version(version, &entry.version))
    };
    let content = |desired: &Desired, key: &ResourceKey| {
        desired.get(key).map(|it| it.version.content.clone())
    };
    let mut sent: BTreeSet<_> = cx.request.sent().into_iter().cloned().collect();
    sent.retain(|key| {
        content(desired, key) == content(cx.request.desired, key)
            && !resolved.deferred.contains(key)
    });
    let is_repeat = |key: &ResourceKey| {
        sent.contains(key) && saved.get(key).map(|it| it.content.clone()) == content(desired, key)
    };
    Ok(Accepted {
        new: desired.iter().filter(is_new).map(|(key, _)| key.clone()).collect(),
        repeated: cx
            .request
            .events
            .iter()
            .filter(|event| event.iter().all(is_repeat))
            .cloned()
            .collect(),
        sent,
        errors,
    })
}

/// Copies the ledger's rejections to the manifest, and ends those of what has been sent again. For
/// objects that no resource declares, to ask for a repair is to send them again.
fn store_rejections(request: &RunRequest<'_>, manifest: &mut Manifest) {
    let new = request.approvals.rejected.iter().map(|plan| RejectedPlan {
        addresses: plan.changes.keys().cloned().collect(),
        resources: plan.resources.clone(),
    });
    let sent = request.sent();
    let still_binding = |mut plan: RejectedPlan| {
        let has_strays = || plan.addresses.iter().any(|it| !manifest.objects.contains_key(it));
        let is_binding =
            plan.resources.is_empty() && has_strays() && !request.operation.is_manual_repair();
        plan.resources.retain(|key, _| !sent.contains(key));
        (is_binding || !plan.resources.is_empty()).then_some(plan)
    };
    manifest.rejected = std::mem::take(&mut manifest.rejected)
        .into_iter()
        .chain(new)
        .filter_map(still_binding)
        .collect();
}

/// The same for cancellations. A cancelled version that a run has accepted is held by the guard.
/// Gives those that no run has accepted, in whose place the version before stays active.
fn store_cancellations<'a>(
    request: &'a RunRequest<'_>,
    unfinished: &BTreeSet<ResourceKey>,
    manifest: &mut Manifest,
) -> BTreeSet<&'a ResourceKey> {
    let (sent, Manifest { cancelled, repairs, objects, resources, .. }) =
        (request.sent(), manifest);
    cancelled.retain(|key| !sent.contains(key));
    repairs.retain(|address, _| {
        !request.operation.is_manual_repair()
            && objects.get(address).is_none_or(|it| !sent.contains(&it.resource))
    });

    let stamp = |desired: &Desired, key| desired.get(key).map(|entry| entry.version.stamp);
    let new = request.approvals.cancelled.iter().filter(|key| !sent.contains(key));
    let (accepted, void): (BTreeSet<_>, _) =
        new.partition(|key| stamp(resources, *key) == stamp(request.desired, *key));
    let is_newest = |(key, own): &(&'a ResourceKey, &u64)| {
        stamp(resources, *key) == Some(**own)
            && stamp(request.desired, *key).is_none_or(|it| it == **own)
    };
    let by_stamp = request.approvals.cancelled_stamps.iter().filter(is_newest).map(|(key, _)| key);
    let accepted = accepted.into_iter().chain(by_stamp.filter(|key| !sent.contains(key)));
    cancelled.extend(accepted.filter(|key| unfinished.contains(key)).cloned());
    void
}

/// The resources that an event deletes, and of which the stack has never had an object.
fn store_never_managed(
    request: &RunRequest<'_>,
    manifest: &mut Manifest,
    desired: &Desired,
) -> BTreeSet<ResourceKey> {
    let is_deleted =
        |key: &ResourceKey| desired.get(key).is_some_and(|it| it.version.content.is_none());
    let is_unknown = |key: &ResourceKey| match manifest.resources.contains_key(key) {
        // A tombstone has the dependencies of the version before it, which may have been waiting for them.
        false => desired[key].version.controls.needs.is_empty(),
        // Its put has failed, as it does if somebody else has an object of that name.
        true if manifest.failed.contains(key) && !key.kind().is_module() => {
            let mut objects = manifest.objects.values().filter(|it| it.resource == *key).peekable();
            objects.peek().is_some() && objects.all(|it| !it.ours)
        }
        true => manifest.never_managed.contains(key),
    };
    let sent = request.sent().into_iter().filter(|key| is_deleted(key) && is_unknown(key));
    let sent: BTreeSet<_> = sent.cloned().collect();
    manifest.never_managed.retain(is_deleted);
    manifest.never_managed.extend(sent.iter().cloned());
    sent
}
