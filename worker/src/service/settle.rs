//! Tells the ledger what a run has found applied, for those who look a resource up.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_ledger::{Claim, Error, Lease, Ledger, PlanState, VersionDecision};
use tfleet_schemas::{Desired, Moment, ResourceKey, Status};

use crate::run::RunOutcome;
use crate::store::manifest;

pub(super) async fn settle(
    ledger: &Ledger,
    lease: &Lease,
    claim: &Claim,
    run: &RunOutcome,
) -> Result<(), Error> {
    let Some(manifest) = run.manifest.as_ref().filter(|_| !run.is_dry_run) else { return Ok(()) };
    let pending = ledger.pending_resources(&lease.work.stack).await?;
    note_decisions(ledger, claim, &pending).await?;
    let applied = applied(run, manifest, pending);
    if let Some(release) = manifest.releases.as_ref().and_then(|it| it.latest()) {
        for (key, entry) in applied.iter().filter(|(_, it)| it.version.stamp == release.stamp) {
            if let Some(content) = &entry.version.content {
                ledger.note_plain_variables(key, content, &release.plain_variables).await?;
            }
        }
    }
    if applied.is_empty() && run.objects.is_none() {
        return Ok(());
    }
    ledger.settle(lease, &applied, run.objects.as_deref()).await
}

/// The manifest's entries, of those in `pending`, that have no change left to make.
fn applied(run: &RunOutcome, manifest: &Manifest, pending: Vec<ResourceKey>) -> Desired {
    if pending.is_empty() || run.active_version.is_some() || (run.error.is_some() && !run.is_judged)
    {
        return Desired::new();
    }
    let unfinished: BTreeSet<_> = manifest::pending(manifest).map(|(_, owner)| owner).collect();
    let declared = manifest.declared();
    let entry = |key: ResourceKey| {
        let entry = declared.get(&key)?;
        let is_applied = !unfinished.contains(&key)
            && !manifest.failed.contains(&key)
            && !manifest.is_declined(&key, entry.version.stamp)
            && matches!(run.verdict_on(&[&key].into()).status, Status::Applied | Status::Unchanged);
        is_applied.then(|| (key, entry.clone()))
    };
    pending.into_iter().filter_map(entry).collect()
}

async fn note_decisions(
    ledger: &Ledger,
    claim: &Claim,
    pending: &[ResourceKey],
) -> Result<(), Error> {
    for (id, (state, held)) in &claim.plans {
        let versions =
            Vec::from_iter(held.resources.iter().filter(|(key, _)| pending.contains(key)));
        if *state == PlanState::Pending || versions.is_empty() {
            continue;
        }
        let Some(decided) = ledger.plan(id).await?.and_then(|it| it.approval.or(it.end)) else {
            continue;
        };
        for (key, stamp) in versions {
            let Some(sent) = Moment::of_stamp(*stamp) else { continue };
            let (actor, reason) = (decided.actor.clone(), decided.reason.clone());
            let decision = VersionDecision { state: decided.state, actor, reason, sent };
            ledger.note_decision(key, &decision, decided.at).await?;
        }
    }
    Ok(())
}
