//! Lifting `protect`, and a new or earlier `expires`, change nothing in AWS, and lead to a deletion
//! later. So where a review is made or binds, each is a planned change, and the manifest has the
//! earlier safeguards until the guard permits that change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tfleet_bucket::{Manifest, Safeguards};
use tfleet_schemas::{
    Action, Address, AttributeChange, Change, Digest, ResourceKey, Version, to_json,
};

use crate::context::RunContext;
use crate::drivers::{Applied, Driver};
use crate::error::RunError;
use crate::guard::{Cause, ConflictKey, Decision, EXPIRES, PROTECT, PlannedChange};
use crate::request::Operation;
use crate::store::LockedStack;

/// Notes the safeguards of each resource that is about to get such a version.
pub(super) fn note<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    stack: &mut LockedStack<'_>,
) -> Result<(), RunError> {
    for (key, entry) in cx.request.desired {
        let Some(saved) = stack.manifest.resources.get(key) else { continue };
        if saved.version.content != entry.version.content && is_bound(cx, key, &entry.version) {
            let protect = saved.version.controls.protect;
            let own = Safeguards { protect, expiries: driver.expiries(stack, key)? };
            stack.manifest.safeguards.entry(key.clone()).or_insert(own);
        }
    }
    Ok(())
}

/// The changes by which the manifest's versions weaken the noted safeguards. Drops the other notes.
pub(super) fn plan<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    stack: &mut LockedStack<'_>,
) -> Result<Vec<PlannedChange>, RunError> {
    let (mut changes, mut kept) = (Vec::new(), BTreeMap::new());
    for (key, before) in stack.manifest.safeguards.clone() {
        let expiries = driver.expiries(stack, &key)?;
        let Some(entry) = stack.manifest.resources.get_mut(&key) else { continue };
        let version = &mut entry.version;
        if version.content.is_none() {
            // A deletion inherits the protection that is in force.
            version.controls.protect |= before.protect;
            continue;
        } else if !is_bound(cx, &key, version) {
            continue;
        }
        let lifted = (before.protect && !version.controls.protect)
            .then(|| AttributeChange::new(PROTECT, Some(to_json(&true)), Some(to_json(&false))));
        // A time that has passed is planned as the deletion itself.
        let earlier = expiries.iter().filter_map(|(address, at)| {
            let old = before.expiries.get(address);
            (cx.now < *at && old.is_none_or(|old| at < old)).then(|| {
                AttributeChange::new(address.as_str(), Some(to_json(&old)), Some(to_json(at)))
            })
        });
        let own = [(PROTECT, Vec::from_iter(lifted)), (EXPIRES, Vec::from_iter(earlier))];
        for (name, attributes) in own.into_iter().filter(|(_, it)| !it.is_empty()) {
            let address = Address::new(name, &key.in_any_account());
            let change = Change { address, action: Action::Update };
            changes.push(PlannedChange {
                inputs: Some(Digest::of(&attributes)),
                declared: Some(json!(attributes).into()),
                ..PlannedChange::new(change, Some(key.clone()), Cause::Event)
            });
            kept.insert(key.clone(), before.clone());
        }
    }
    stack.manifest.safeguards = kept;
    Ok(changes)
}

/// Adds those changes to a driver's. An expiry that `protect` has stopped waits for its lifting.
pub(super) fn add(changes: &mut Vec<PlannedChange>, own: &[PlannedChange]) {
    for lifting in own.iter().filter(|it| it.address().resource_type() == PROTECT) {
        for it in changes.iter_mut().filter(|it| it.cause == Cause::Expiry) {
            if it.owner == lifting.owner {
                it.waits_for.push(ConflictKey::Object(lifting.address().clone()));
            }
        }
    }
    changes.extend_from_slice(own);
}

/// Makes those that the guard has permitted, unless the rest of their plan is to be tried again.
pub(super) fn apply(manifest: &mut Manifest, decision: &Decision, applied: &mut Applied) {
    if applied.error.is_some() {
        return;
    }
    let held = decision.held().filter(|it| it.is_safeguard());
    let held = BTreeSet::from_iter(held.map(|it| &it.owner));
    for planned in decision.not_held().filter(|it| it.is_safeguard() && !held.contains(&it.owner)) {
        manifest.safeguards.retain(|key, _| planned.owner.as_ref() != Some(key));
        applied.done.insert(planned.change.clone());
    }
}

fn is_bound(cx: &RunContext<'_>, key: &ResourceKey, version: &Version) -> bool {
    version.conditions.review.is_some()
        || (cx.request.operation == Operation::DryRun && cx.request.is_sent(key))
}
