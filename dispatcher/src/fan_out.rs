//! Decides what an event changes, and in which stacks.

use std::collections::BTreeMap;

use tfleet_ledger::{AcceptedEvent, Known, KnownResource};
use tfleet_schemas::{
    Accounts, AuditAction, AuditEntry, ChangeRequest, Conflict, Desired, Event, Request, Scope,
    StackRef, Version,
};

/// Compares an event's change requests with the stored versions. Any conflict rejects the whole
/// event, and is returned with the index of its request.
pub(crate) fn fan_out(
    event: &Event,
    requests: &[ChangeRequest],
    known: &Known,
    sent_by: &[String],
    accounts: &Accounts,
) -> Result<AcceptedEvent, Vec<(usize, Conflict)>> {
    let unknown = KnownResource::default();
    let mut versions = BTreeMap::new();
    let mut stacks = BTreeMap::<StackRef, Desired>::new();
    let (mut conflicts, mut never_managed) = (Vec::new(), Vec::new());

    for (index, request) in requests.iter().enumerate() {
        let resource = request.id.key();
        let before = known.resources.get(&resource).unwrap_or(&unknown);
        let newer = match request.version.admit(before.version.as_ref()) {
            Ok(newer) => newer.filter(|_| !request.is_outdated),
            Err(conflict) => {
                conflicts.push((index, conflict));
                continue;
            }
        };
        // A resource's acceptance times increase even if Redis's clock steps back.
        let stamp = known.now.max(before.version.as_ref().map_or(0, |known| known.stamp + 1));
        let sent_by = senders(sent_by, &request.version, before.version.as_ref());
        let version = newer.map(|version| Version { stamp, sent_by, ..version });

        // If the resource has a home stack, that stack's run finds out whether it was ever managed.
        let is_deletion = request.version.content.is_none();
        if is_deletion && request.placements.is_empty() && before.was_never_managed() {
            never_managed.push(resource.clone());
        }
        let earlier = before.stacks.iter();
        let earlier = earlier.filter(|it| is_deletion || is_left_out(request, it, accounts));

        // A lower revision stores nothing, but its stacks are listed so that each replies
        // `superseded`.
        for stack in request.placements.keys().chain(earlier) {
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
    Ok(AcceptedEvent { versions, stacks, never_managed, ..AcceptedEvent::of(event) })
}

/// Whether a put that does not list the stack removes the resource from it. A put cannot name an
/// account that has left the configuration, perhaps only by being renamed. An account that is set
/// aside is left to the selectors until it is back, if they have reached it or match it now.
fn is_left_out(request: &ChangeRequest, stack: &StackRef, accounts: &Accounts) -> bool {
    let Some(account) = accounts.get(&stack.account) else { return false };
    let Some(original) = request.original.as_ref().filter(|_| account.set_aside.is_some()) else {
        return true;
    };
    let matches = original.selectors().iter().any(|it| it.matches(&account.labels));
    !(matches || request.unmatched.contains(stack))
}

/// Sending the same again adds to a version's senders, none of whom may approve it under `four_eyes`.
fn senders(sent_by: &[String], sent: &Version, before: Option<&Version>) -> Vec<String> {
    let same = before.filter(|it| (&it.content, it.forget) == (&sent.content, sent.forget));
    let earlier = same.into_iter().flat_map(|it| &it.sent_by).filter(|it| !sent_by.contains(it));
    earlier.chain(sent_by).cloned().collect()
}

/// The audit entries for an event. `skips_rollout` is whether `immediate` bypassed a rollout.
pub(crate) fn audit_entries(
    event: &Event,
    actor: &str,
    accepted: &AcceptedEvent,
    skips_rollout: bool,
) -> Vec<AuditEntry> {
    let entry = |action, detail: Option<&String>| {
        let scopes = accepted.stacks.keys().cloned().map(Scope::Stack);
        let audit = AuditEntry::new(actor, action, scopes).about(accepted.versions.keys().cloned());
        AuditEntry {
            event_id: Some(event.id.clone()),
            change_id: Some(event.key()),
            detail: detail.cloned(),
            ..audit
        }
    };
    let sent = if matches!(event.request, Request::Delete(_)) {
        AuditAction::Delete
    } else {
        AuditAction::Put
    };
    let resources = if let Request::Put(resources) = &event.request { &resources[..] } else { &[] };
    let operation = resources.iter().find_map(|it| Some(it.state_operation()?.to_string()));
    let audit = [
        Some(entry(sent, operation.as_ref())),
        event
            .overridefreeze
            .as_ref()
            .map(|reason| entry(AuditAction::OverrideFreeze, Some(reason))),
        skips_rollout.then(|| entry(AuditAction::SkipRollout, None)),
    ];
    audit.into_iter().flatten().filter(|_| !event.dryrun).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tfleet_schemas::{Account, Original, Received, SetAside, ValidationContext};

    use super::*;

    type Conflicts = Vec<(usize, Conflict)>;

    fn event(action: &str, data: Value) -> Event {
        let body = json!({"specversion": "1.0", "id": "1", "source": "s", "type": format!("tfleet.resource.{action}"), "data": data});
        Received::read(body.to_string().as_bytes())
            .unwrap()
            .validate(ValidationContext::default())
            .unwrap()
    }

    fn ann_in(account: &str, revision: u64) -> Event {
        let spec = json!({"access": [{"account": account}]});
        event("put", json!({"kind": "iam_user", "name": "ann", "revision": revision, "spec": spec}))
    }

    fn deletion(name: &str) -> Event {
        event("delete", json!({"kind": "iam_user", "name": name}))
    }

    /// Fans an event from `ci` out, when `pat` has sent revision 5 of ann to `dev`.
    fn sent(event: &Event, configured: &[&str]) -> Result<AcceptedEvent, Conflicts> {
        let earlier = ann_in("dev", 5).request.requests().remove(0);
        let mut before = KnownResource::default();
        before.version = Some(Version { sent_by: vec!["pat".into()], ..earlier.version });
        before.stacks.insert("dev/iam".parse().unwrap());
        let known = Known {
            now: 1,
            resources: [(earlier.id.key(), before)].into(),
            other_accounts: Default::default(),
        };

        let account = Account::new(&"111111111111".parse().unwrap(), &"eu-west-2".parse().unwrap());
        let accounts = configured.iter().map(|name| (name.parse().unwrap(), account.clone()));
        fan_out(event, &event.request.requests(), &known, &["ci".into()], &accounts.collect())
    }

    /// Each stack, and whether it gets the user, a tombstone or nothing.
    fn parts(event: &Event, configured: &[&str]) -> Vec<(String, Option<bool>)> {
        let stacks = sent(event, configured).unwrap().stacks.into_iter();
        let is_live = |entries: Desired| entries.values().next().map(|it| it.resource.is_some());
        stacks.map(|(stack, entries)| (stack.to_string(), is_live(entries))).collect()
    }

    #[test]
    fn a_stack_that_a_user_has_left_gets_a_tombstone() {
        assert_eq!(
            parts(&ann_in("prod", 6), &["dev", "prod"]),
            [("dev/iam".into(), Some(false)), ("prod/iam".into(), Some(true))]
        );
    }

    #[test]
    fn only_a_deletion_gives_a_tombstone_to_an_account_that_has_left_the_configuration() {
        assert_eq!(parts(&ann_in("prod", 6), &["prod"]), [("prod/iam".into(), Some(true))]);
        assert_eq!(parts(&deletion("ann"), &["prod"]), [("dev/iam".into(), Some(false))]);
    }

    #[test]
    fn a_user_leaves_an_account_that_is_set_aside_if_only_its_name_had_put_it_there() {
        let mut dev = Account::new(&"111111111111".parse().unwrap(), &"eu-west-2".parse().unwrap());
        dev.set_aside = Some(SetAside::Suspended);
        let accounts = Accounts::from_iter([("dev".parse().unwrap(), dev)]);
        let stack: StackRef = "dev/iam".parse().unwrap();
        let selecting = |labels: Value| {
            let user = json!({"kind": "iam_user", "spec": {"access": [{"accounts": labels}]}});
            let original = Some(Original(user).into());
            ChangeRequest { original, ..ann_in("prod", 6).request.requests().remove(0) }
        };
        assert!(!is_left_out(&selecting(json!({})), &stack, &accounts));
        let mut request = selecting(json!({"env": "prod"}));
        assert!(is_left_out(&request, &stack, &accounts));
        request.unmatched.insert(stack.clone());
        assert!(!is_left_out(&request, &stack, &accounts));
    }

    #[test]
    fn a_lower_revision_is_answered_by_every_stack_and_stored_in_none() {
        let parts = parts(&ann_in("prod", 4), &["dev", "prod"]);
        assert_eq!(parts, [("dev/iam".into(), None), ("prod/iam".into(), None)]);
    }

    #[test]
    fn an_equal_revision_with_other_content_refuses_the_event() {
        assert_eq!(sent(&ann_in("prod", 5), &["prod"]), Err(vec![(0, Conflict::Revision(5))]));
    }

    #[test]
    fn sending_the_same_again_keeps_the_earlier_senders() {
        let senders =
            |event| sent(&event, &["dev"]).unwrap().versions.pop_first().unwrap().1.sent_by;
        assert_eq!(senders(ann_in("dev", 5)), ["pat", "ci"]);
        assert_eq!(senders(deletion("ann")), ["ci"]);
    }

    #[test]
    fn deleting_an_unknown_name_says_so_and_stores_its_tombstone() {
        let accepted = sent(&deletion("typo"), &["dev"]).unwrap();
        assert_eq!(accepted.accepted().answer, Some(json!({"never_managed": ["iam_user/typo"]})));
        assert_eq!(accepted.versions.len(), 1);
        assert_eq!(sent(&deletion("ann"), &["dev"]).unwrap().accepted().answer, None);
    }
}
