//! Decides whether a resource can be depended on, and which resources keep it from being deleted.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_ledger::{DependencyStatus, EventProgress};
use tfleet_schemas::{AccountName, Kind, Reason, ResourceKey, ResourceRef};

use crate::error::Unmet;

/// The manifest has the last word, since it outlives the ledger and `tfleet run` has nothing else.
/// The ledger adds whether a newer version is to come.
pub(super) fn readiness(
    needed: &ResourceRef,
    ledger: DependencyStatus,
    manifest: &Manifest,
) -> Result<(), Unmet> {
    let ResourceRef { key, .. } = needed;
    let (entry, has_failed) = (manifest.resources.get(key), manifest.failed.contains(key));
    let mut objects = manifest.objects.values().filter(|it| it.resource == *key).peekable();
    // A retired key has no objects.
    let exists = objects.clone().any(|it| it.ours)
        || (key.kind() == Kind::IamRetiredKey && entry.is_some_and(|it| it.resource.is_some()));
    let is_newest =
        entry.is_some_and(|it| it.resource.is_some() && Some(it.version.stamp) == ledger.stamp);
    let is_settled =
        is_newest && objects.peek().is_some() && objects.all(|it| it.applied.is_some());
    let releases = manifest.releases.as_ref();
    let has_steps_left = releases.is_some_and(|it| it.has_steps_left());
    let is_cut_short = releases.map_or(manifest.cancelled.contains(key), |it| it.partial.is_some());

    let says = |state: &str| format!("it needs the {needed}, which {state}");
    let state = match ledger.progress {
        _ if is_settled && !(has_failed || has_steps_left) => return Ok(()),
        EventProgress::Underway => return Err(Unmet::Underway(says("is being changed"))),
        EventProgress::AwaitingApproval => "awaits approval",
        EventProgress::Waiting => "is waiting too",
        EventProgress::Failed => "has failed",
        EventProgress::Done if has_failed => "has failed",
        EventProgress::Done if is_cut_short => "has not been applied in full",
        EventProgress::Done if has_steps_left => "has steps left",
        EventProgress::Done if exists => return Ok(()),
        EventProgress::Done if ledger.stamp.is_some() => "has not been applied",
        EventProgress::Done => "does not exist yet",
    };
    Err(Unmet::Waiting(Reason::MissingDependency, says(state)))
}

/// The resources of a stack that have objects, and were made from `needed` or after it.
pub(super) fn dependants<'a>(
    needed: &ResourceRef,
    account: &AccountName,
    manifest: &'a Manifest,
) -> BTreeSet<&'a ResourceKey> {
    let releases = manifest.releases.iter().flat_map(|it| it.latest());
    let was_needed = releases.into_iter().any(|it| it.needs().resources(account).contains(needed));
    let made = manifest.objects.values().filter(|it| it.ours).map(|it| &it.resource);
    let needs_it = |key: &&ResourceKey| {
        let entry = manifest.resources.get(key);
        was_needed
            || entry.is_some_and(|it| it.version.controls.needs.resources(account).contains(needed))
    };
    BTreeSet::from_iter(made).into_iter().filter(needs_it).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_bucket::Tracked;
    use tfleet_schemas::{
        Address, ChangeRequest, Digest, ValidationContext, Version, parse_resources,
    };

    use super::*;

    const STAMP: u64 = 7;

    /// A group's manifest, whose one object is `applied` and `ours` or not.
    fn state(
        object: Option<(bool, bool)>,
        failed: bool,
        stamp: Option<u64>,
        progress: EventProgress,
    ) -> String {
        let group = json!({"kind": "iam_group", "name": "g", "account": "prod"});
        let request =
            ChangeRequest::from(&parse_resources(&group, ValidationContext::default()).unwrap()[0]);
        let (key, stack) = (request.id.key(), request.id.stack().unwrap());
        let mut manifest = Manifest::default();
        if let Some((applied, ours)) = object {
            let version = Version { stamp: STAMP, ..request.version.clone() };
            manifest.resources.insert(key.clone(), request.entry(&stack, &version));
            let applied = applied.then(|| Digest::of(""));
            let tracked =
                Tracked { resource: key.clone(), applied, ours, pending_credential: None };
            manifest.objects.insert(Address::new("aws_iam_group", "g"), tracked);
        }
        manifest.failed.extend(failed.then(|| key.clone()));
        match readiness(
            &ResourceRef { key, account: stack.account },
            DependencyStatus { stamp, progress },
            &manifest,
        ) {
            Ok(()) => "ready".to_owned(),
            Err(Unmet::Underway(_)) => "underway".to_owned(),
            Err(unmet) => {
                unmet.verdict().message.replace("it needs the iam_group g in prod, which ", "")
            }
        }
    }

    #[test]
    fn what_is_applied_is_ready_although_its_event_waits_for_another_resource() {
        assert_eq!(state(Some((true, true)), false, Some(STAMP), EventProgress::Underway), "ready");
    }

    #[test]
    fn a_newer_version_is_waited_for_until_it_is_declined() {
        let newer = |progress| state(Some((true, true)), false, Some(STAMP + 1), progress);
        assert_eq!(newer(EventProgress::Underway), "underway");
        assert_eq!(newer(EventProgress::AwaitingApproval), "awaits approval");
        assert_eq!(newer(EventProgress::Done), "ready");
    }

    #[test]
    fn what_is_absent_failed_or_never_made_is_named_as_such() {
        assert_eq!(state(None, false, None, EventProgress::Done), "does not exist yet");
        assert_eq!(state(Some((true, true)), true, Some(STAMP), EventProgress::Done), "has failed");
        assert_eq!(
            state(Some((false, false)), false, Some(STAMP), EventProgress::Done),
            "has not been applied"
        );
    }

    #[test]
    fn an_emptied_ledger_leaves_the_manifest_to_judge() {
        assert_eq!(state(Some((true, true)), false, None, EventProgress::Done), "ready");
    }
}
