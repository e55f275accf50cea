//! Keeps track of everyone who has asked for a change that is not applied yet.
//!
//! With `four_eyes`, none of them may approve it. A newer version replaces the one before it, so it
//! has to inherit that one's senders. They go into the manifest with it, and so outlive Redis.

use tfleet_bucket::Manifest;
use tfleet_ledger::{Claim, PlanState};
use tfleet_schemas::{Desired, ResourceKey};

/// Adds the senders of the events and the plans that are still open.
pub(super) fn inherit_from_ledger(claim: &mut Claim) {
    for waiter in claim.waiters.values() {
        for key in &waiter.resources {
            add(&mut claim.desired, key, &waiter.sent_by);
        }
    }
    for (state, plan) in claim.plans.values() {
        if matches!(state, PlanState::Pending | PlanState::Approved) {
            for key in plan.resources.keys() {
                add(&mut claim.desired, key, &plan.sent_by);
            }
        }
    }
}

/// Whether the ledger may have lost such events and plans: it remembers no run of the stack.
pub(super) fn need_manifest(claim: &Claim) -> bool {
    claim.state.is_none() && claim.desired.values().any(|it| !it.version.sent_by.is_empty())
}

/// Adds the senders of the manifest's versions that have changes outstanding.
pub(super) fn inherit_from_manifest(claim: &mut Claim, manifest: &Manifest) {
    for object in manifest.objects.values().filter(|object| object.applied.is_none()) {
        if let Some(saved) = manifest.resources.get(&object.resource) {
            add(&mut claim.desired, &object.resource, &saved.version.sent_by);
        }
    }
}

fn add<'a>(desired: &mut Desired, key: &ResourceKey, names: impl IntoIterator<Item = &'a String>) {
    let Some(entry) = desired.get_mut(key) else { return };
    for name in names {
        if !entry.version.sent_by.contains(name) {
            entry.version.sent_by.push(name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_ledger::{HeldPlan, Waiter};
    use tfleet_schemas::Digest;

    use super::*;
    use crate::testing::{applied, desired, key, user};

    /// The newest version of ann is from `ci`.
    fn claim() -> Claim {
        let mut desired = desired(&[user("ann", json!({}))], 2);
        desired.values_mut().for_each(|entry| entry.version.sent_by = vec!["ci".into()]);
        Claim { desired, ..Claim::default() }
    }

    fn senders(claim: &Claim) -> &[String] {
        &claim.desired[&key("iam_user/ann")].version.sent_by
    }

    #[test]
    fn a_version_inherits_the_senders_of_open_events_and_plans_but_not_of_rejected_plans() {
        let mut claim = claim();
        let (resources, sent_by) = ([key("iam_user/ann")].into(), ["pat".to_owned()].into());
        claim.waiters.insert(Digest::of("e"), Waiter { resources, sent_by, ..Waiter::default() });
        for (name, state) in [("kim", PlanState::Pending), ("lee", PlanState::Rejected)] {
            let (resources, sent_by) = ([(key("iam_user/ann"), 1)].into(), [name.into()].into());
            let plan = HeldPlan { resources, sent_by, ..HeldPlan::default() };
            claim.plans.insert(Digest::of(name), (state, plan));
        }
        inherit_from_ledger(&mut claim);
        assert_eq!(senders(&claim), ["ci", "pat", "kim"]);
    }

    #[test]
    fn an_emptied_ledger_inherits_the_manifests_senders_only_while_their_change_is_outstanding() {
        let (mut claim, mut manifest) = (claim(), applied(&[user("ann", json!({}))]));
        manifest.resources.values_mut().for_each(|it| it.version.sent_by = vec!["pat".into()]);
        assert!(need_manifest(&claim));
        inherit_from_manifest(&mut claim, &manifest);
        assert_eq!(senders(&claim), ["ci"]);

        manifest.objects.values_mut().for_each(|object| object.applied = None);
        inherit_from_manifest(&mut claim, &manifest);
        assert_eq!(senders(&claim), ["ci", "pat"]);
    }
}
