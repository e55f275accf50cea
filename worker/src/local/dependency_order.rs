//! The order in which `tfleet run` takes its stacks.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Desired, Entry, Resource, ResourceKey, ResourceRef, StackRef};

type Stacks = BTreeMap<StackRef, Desired>;

/// Puts stacks in groups that can run side by side: each resource before those that depend on it,
/// and each zone before those that delegate to it.
///
/// A stack comes more than once if its own resources have to be applied apart, as with a zone, a
/// module that needs its id, and a record that needs the module. Only its last has all of them.
pub fn dependency_order(mut stacks: Stacks) -> Vec<Stacks> {
    let mut coming: BTreeSet<_> =
        stacks.iter().flat_map(|(stack, it)| located(stack, it)).collect();
    let mut groups = Vec::new();
    while !stacks.is_empty() {
        let zones: BTreeSet<_> =
            stacks.values().flat_map(resources).filter_map(Resource::delegation_target).collect();
        let has_needs = |stack: &StackRef, entry: &Entry| {
            entry.resource.is_some()
                && !entry.version.controls.needs.resources(&stack.account).is_disjoint(&coming)
        };
        let is_whole =
            |stack: &StackRef, desired: &Desired| !desired.values().any(|it| has_needs(stack, it));
        let follows = |desired: &Desired| {
            resources(desired).flat_map(Resource::delegation_sources).any(|it| zones.contains(&it))
        };

        let mut group = Stacks::from_iter(
            stacks.extract_if(.., |stack, it| is_whole(stack, it) && !follows(it)),
        );
        // Zones that follow each other in a circle have no right order.
        if group.is_empty() {
            group.extend(stacks.extract_if(.., |stack, it| is_whole(stack, it)));
        }
        if group.is_empty() {
            let ready = |(stack, desired): (&StackRef, &Desired)| {
                let mut part = desired.clone();
                part.retain(|_, entry| !has_needs(stack, entry));
                let is_progress = located(stack, &part).any(|it| coming.contains(&it));
                is_progress.then(|| (stack.clone(), part))
            };
            group.extend(stacks.iter().filter_map(ready));
        }
        // A cycle, which the caller has refused already.
        if group.is_empty() {
            group = std::mem::take(&mut stacks);
        }
        group
            .iter()
            .flat_map(|(stack, it)| located(stack, it))
            .for_each(|it| _ = coming.remove(&it));
        groups.push(group);
    }
    groups
}

fn resources(desired: &Desired) -> impl Iterator<Item = &Resource> {
    desired.values().filter_map(|entry| entry.resource.as_ref())
}

fn located<'a>(stack: &'a StackRef, desired: &'a Desired) -> impl Iterator<Item = ResourceRef> {
    desired
        .keys()
        .map(|key: &ResourceKey| ResourceRef { key: key.clone(), account: stack.account.clone() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_schemas::{ChangeRequest, ValidationContext, parse_resources};

    use super::*;

    #[test]
    fn a_stack_is_split_only_where_its_own_resources_have_another_between_them() {
        let record = json!({
            "zone": "example.org", "name": "www", "type": "A", "values": [{"variable": "ip"}],
            "variables_from": {"ip": {"module": "app", "output": "ip"}},
        });
        let app =
            json!({"source": "/m", "depends_on": ["network", {"route53_zone": "example.org"}]});
        let documents = json!([
            {"kind": "route53_record", "name": "www", "account": "prod", "spec": record},
            {"kind": "module", "name": "app", "account": "prod", "spec": app},
            {"kind": "module", "name": "network", "account": "prod", "spec": {"source": "/m"}},
            {"kind": "route53_zone", "name": "example.org", "account": "prod"},
        ]);
        let mut stacks = Stacks::new();
        for request in parse_resources(&documents, ValidationContext::default())
            .unwrap()
            .iter()
            .map(ChangeRequest::from)
        {
            for stack in request.placements.keys() {
                let entry = request.entry(stack, &request.version);
                stacks.entry(stack.clone()).or_default().insert(request.id.key(), entry);
            }
        }
        let names = |group: &Stacks| {
            Vec::from_iter(group.values().flat_map(Desired::keys).map(|it| it.name())).join(" ")
        };
        assert_eq!(
            Vec::from_iter(dependency_order(stacks).iter().map(names)),
            ["network", "example.org", "app", "www example.org"]
        );
    }
}
