//! Which of an event's resources go to which stacks, and which of them need which.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{AcceptedEvent, Contents};
use tfleet_schemas::{Entry, Kind, Permissions, PolicyRef, Resource, StackRef};

/// `None` if the event has only one resource, in however many accounts.
pub(crate) fn contents(accepted: &AcceptedEvent) -> Option<Contents> {
    let all = BTreeSet::from_iter(accepted.versions.keys().map(|key| key.in_any_account()));
    if all.len() < 2 {
        return None;
    }
    let mut stacks = BTreeMap::<BTreeSet<_>, Vec<_>>::new();
    let mut needs = BTreeMap::<_, BTreeSet<_>>::new();
    for (stack, entries) in &accepted.stacks {
        let names = entries.keys().map(|key| key.in_any_account());
        stacks.entry(names.collect()).or_default().push(stack.clone());
        for (key, entry) in entries {
            for needed in needed_by(stack, entry).filter(|it| all.contains(it)) {
                needs.entry(key.in_any_account()).or_default().insert(needed);
            }
        }
    }
    Some(Contents { stacks: stacks.into_iter().collect(), needs })
}

/// What the resource declares that it depends on, and the groups, policies or zone that it names.
fn needed_by(stack: &StackRef, entry: &Entry) -> impl Iterator<Item = String> {
    let name = |kind: Kind, name: &str| format!("{kind}/{}", name.to_ascii_lowercase());
    let policies = |permissions: &Permissions, boundary: &Option<PolicyRef>| {
        let all = permissions.managed_policies.iter().map(|it| &it.name).chain(boundary);
        Vec::from_iter(all.map(|policy| match policy {
            PolicyRef::Managed(managed) => name(Kind::IamPolicy, managed.name()),
            PolicyRef::Own { iam_policy } => name(Kind::IamPolicy, iam_policy.as_str()),
        }))
    };
    let named = match entry.resource.as_ref().map(Resource::with_placeholders) {
        Some(Resource::IamUser(user)) => Vec::from_iter(user.spec.access.iter().flat_map(|it| {
            let groups = it.groups.iter().map(|group| name(Kind::IamGroup, group.name.as_str()));
            groups.chain(policies(&it.permissions, &it.permissions_boundary))
        })),
        Some(Resource::IamGroup(it)) => policies(&it.spec.permissions, &None),
        Some(Resource::IamRole(it)) => {
            policies(&it.spec.permissions, &it.spec.permissions_boundary)
        }
        Some(Resource::Route53Record(it)) => vec![name(Kind::Route53Zone, it.spec.zone.as_str())],
        _ => Vec::new(),
    };
    let declared = entry.version.controls.needs.resources(&stack.account);
    declared.into_iter().map(|it| it.key.in_any_account()).chain(named)
}
