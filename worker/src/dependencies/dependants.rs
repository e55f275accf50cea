//! The resources that depend on a stack's own.

use std::collections::BTreeMap;

use tfleet_bucket::Manifest;
use tfleet_schemas::{
    AccountName, Dependencies, Desired, Graph, Reason, ResourceKey, ResourceRef, StackRef,
};

use super::readiness::dependants;
use crate::context::RunContext;
use crate::error::{Failure, Unmet};

const DEPENDANTS_NAMED: usize = 10;

/// The resources that are to be deleted, and that others still depend on.
pub(crate) async fn blocked_deletions(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    desired: &Desired,
) -> Result<BTreeMap<ResourceKey, Unmet>, Failure> {
    let (own, workspace, ledger) = (cx.request.stack, cx.workspace, cx.request.mode.ledger());
    let is_live = |desired: &Desired, key: &ResourceKey| {
        desired.get(key).is_some_and(|it| it.resource.is_some())
    };
    // A resource whose deletion is held or was rejected has a tombstone, and still exists.
    let has_objects = manifest.with_objects();
    let exists = |key| is_live(&manifest.resources, key) || has_objects.contains(key);
    let deletions = desired.iter().filter(|(_, it)| it.resource.is_none() && !it.version.forget);
    let leaving: Vec<_> = deletions.map(|(key, _)| key).filter(|key| exists(*key)).collect();
    if leaving.is_empty() {
        return Ok(BTreeMap::new());
    }

    let within = |key: &ResourceKey, account: &AccountName| ResourceRef {
        key: key.clone(),
        account: account.clone(),
    };
    let leaving = Vec::from_iter(leaving.into_iter().map(|key| within(key, &own.account)));
    loop {
        let stacks = match ledger {
            Some(ledger) => ledger.dependants(&leaving).await?.into_iter().collect(),
            None => workspace.stacks(None).await?,
        };
        let others =
            stacks.into_iter().filter(|it| it != own && workspace.account(&it.account).is_ok());
        let others = workspace.manifests(others.collect()).await?;
        let (mut blocked, mut blockers) = (BTreeMap::new(), Vec::new());
        for needed in &leaving {
            // Within one plan, terraform orders the deletions.
            let still_needs_it = |it: &&ResourceKey| {
                is_live(desired, it)
                    && desired[*it].version.controls.needs.resources(&own.account).contains(needed)
            };
            let staying =
                dependants(needed, &own.account, manifest).into_iter().filter(still_needs_it);
            let found = others.iter().flat_map(|(StackRef { account, .. }, it)| {
                dependants(needed, account, it).into_iter().map(move |key| within(key, account))
            });
            let found: Vec<_> = staying.map(|key| within(key, &own.account)).chain(found).collect();
            if !found.is_empty() {
                let keys = Vec::from_iter(found.iter().map(|it| &it.key));
                blocked.insert(needed.key.clone(), has_dependants(&keys));
                blockers.extend(found);
            }
        }
        // Subscribe, then check again: a dependant that was deleted before this stack subscribed
        // would never wake it.
        match ledger {
            Some(ledger) if ledger.follow(own, &blockers).await? => {}
            _ => return Ok(blocked),
        }
    }
}

pub(crate) fn has_dependants(dependants: &[&ResourceKey]) -> Unmet {
    let names: Vec<_> = dependants.iter().take(DEPENDANTS_NAMED).map(|it| it.as_str()).collect();
    let why = format!("it is deleted after what depends on it: {}", names.join(", "));
    Unmet::Waiting(Reason::HasDependants, why)
}

/// The cycle that a module's new dependencies would close, in which outputs could go round for ever.
/// Intake sees only the newest versions, and where one was rejected an older one is still applied.
pub(crate) async fn cycle_among_applied(
    cx: &RunContext<'_>,
    key: &ResourceKey,
    dependencies: &Dependencies,
) -> Result<Option<String>, Failure> {
    let (workspace, account) = (cx.workspace, cx.request.stack.account.clone());
    let mut graph = Graph::of(ResourceRef { key: key.clone(), account }, dependencies);
    while let Some(node) = graph.unexplored().pop() {
        let stack = node.stack().filter(|it| it.module().is_some());
        let releases = match stack.filter(|it| workspace.account(&it.account).is_ok()) {
            Some(stack) => workspace.manifest(&stack).await?.and_then(|it| it.releases),
            None => None,
        };
        graph.learn(node, releases.as_ref().and_then(|it| it.latest()).map(|it| it.needs()));
    }
    Ok(graph.cycle().map(|(_, path)| format!("among the versions that are applied, {path}")))
}
