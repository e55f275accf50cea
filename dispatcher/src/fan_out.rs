//! Decides what an event changes, and in which stacks.

use std::collections::BTreeMap;

use tfleet_ledger::{AcceptedEvent, Known, KnownResource};
use tfleet_schemas::{
    AuditAction, AuditEntry, ChangeRequest, Conflict, Desired, Event, Request, Scope, StackRef,
};

/// Compares an event's change requests with the stored versions. Any conflict rejects the whole
/// event, and is returned with the index of its request.
pub(crate) fn fan_out(
    event: &Event,
    requests: &[ChangeRequest],
    known: &Known,
    sent_by: &[String],
) -> Result<AcceptedEvent, Vec<(usize, Conflict)>> {
    let unknown = KnownResource::default();
    let mut versions = BTreeMap::new();
    let mut stacks = BTreeMap::<StackRef, Desired>::new();
    let mut conflicts = Vec::new();

    for (index, request) in requests.iter().enumerate() {
        let resource = request.id.key();
        let before = known.resources.get(&resource).unwrap_or(&unknown);
        let newer = match request.version.admit(before.version.as_ref()) {
            Ok(newer) => newer,
            Err(conflict) => {
                conflicts.push((index, conflict));
                continue;
            }
        };
        // A resource's acceptance times increase even if Redis's clock steps back.
        let stamp = known.now.max(before.version.as_ref().map_or(0, |known| known.stamp + 1));
        let sent_by = sent_by.to_vec();
        let version = newer.map(|version| tfleet_schemas::Version { stamp, sent_by, ..version });

        // A lower revision stores nothing, but its stacks are listed so that each replies
        // `superseded`.
        for stack in request.placements.keys().chain(&before.holders) {
            let entries = stacks.entry(stack.clone()).or_default();
            if let Some(version) = &version {
                entries.insert(resource.clone(), request.entry(stack, version));
            }
        }
        versions.extend(version.map(|version| (resource, version)));
    }

    if !conflicts.is_empty() {
        return Err(conflicts);
    }
    Ok(AcceptedEvent {
        event: event.key(),
        event_id: event.id.clone(),
        dry_run: event.dryrun,
        overrides_freeze: event.overridefreeze.is_some(),
        versions,
        stacks,
        rollout: None,
        deeds: Vec::new(),
    })
}

/// The audit entries for an event. `skips_rollout` is whether `immediate` bypassed a rollout.
pub(crate) fn audit_entries(
    event: &Event,
    actor: &str,
    accepted: &AcceptedEvent,
    skips_rollout: bool,
) -> Vec<AuditEntry> {
    let deed = |action, detail: Option<&String>| {
        let scopes = accepted.stacks.keys().cloned().map(Scope::Stack);
        let deed = AuditEntry::new(actor, action, scopes).about(accepted.versions.keys().cloned());
        AuditEntry { event_id: Some(event.id.clone()), detail: detail.cloned(), ..deed }
    };
    let sent = if matches!(event.request, Request::Delete(_)) {
        AuditAction::Delete
    } else {
        AuditAction::Put
    };
    let deeds = [
        Some(deed(sent, None)),
        event.overridefreeze.as_ref().map(|reason| deed(AuditAction::OverrideFreeze, Some(reason))),
        skips_rollout.then(|| deed(AuditAction::SkipRollout, None)),
    ];
    deeds.into_iter().flatten().filter(|_| !event.dryrun).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_schemas::{Received, ValidationContext};

    use super::*;

    /// A stack, and whether it gets the user, a tombstone or nothing.
    type Share = (String, Option<bool>);

    /// Fans a user out when revision 5 is known in `dev`.
    fn sent_to_prod(revision: u64) -> Result<Vec<Share>, Vec<(usize, Conflict)>> {
        let data = json!({"kind": "iam_user", "name": "ann", "revision": revision, "spec": {"access": [{"account": "prod"}]}});
        let body = json!({"specversion": "1.0", "id": "1", "source": "s", "type": "tfleet.resource.put", "data": data}).to_string();
        let received = Received::read(body.as_bytes()).unwrap();
        let event = received.validate(ValidationContext::default()).unwrap();
        let requests = event.request.requests();

        let mut before = KnownResource::default();
        before.version = Some(tfleet_schemas::Version {
            revision: Some(5),
            content: Some(received.key()),
            ..requests[0].version.clone()
        });
        before.holders.insert("dev/iam".parse().unwrap());
        let known = Known { now: 1, resources: [(requests[0].id.key(), before)].into() };

        let stacks = fan_out(&event, &requests, &known, &[])?.stacks.into_iter();
        Ok(stacks
            .map(|(stack, entries)| {
                (stack.to_string(), entries.values().next().map(|it| it.resource.is_some()))
            })
            .collect())
    }

    #[test]
    fn a_stack_that_a_user_has_left_gets_a_tombstone() {
        assert_eq!(
            sent_to_prod(6).unwrap(),
            [("dev/iam".into(), Some(false)), ("prod/iam".into(), Some(true))]
        );
    }

    #[test]
    fn a_lower_revision_is_answered_by_every_stack_and_stored_in_none() {
        assert_eq!(sent_to_prod(4).unwrap(), [("dev/iam".into(), None), ("prod/iam".into(), None)]);
    }

    #[test]
    fn an_equal_revision_with_other_content_refuses_the_event() {
        assert_eq!(sent_to_prod(5), Err(vec![(0, Conflict::Revision(5))]));
    }
}
