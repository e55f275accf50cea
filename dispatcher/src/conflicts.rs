//! Finds changes that are valid alone, but conflict with the desired state in the ledger.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{AcceptedEvent, Error, Known, Ledger};
use tfleet_schemas::{ChangeRequest, ConflictIndex, Graph, Kind, Resource, StackRef, User};

/// With more record names than this, searching the stored text costs as much as parsing it.
const FEW_NAMES: usize = 32;

/// Each conflict's message, with the index of its change request in the event.
pub(crate) type Conflicts = Vec<(usize, String)>;

/// A dispatcher stores one event at a time, so it writes nothing between this check and storing the
/// event. If two dispatchers overlap, the worker's own check catches the conflict.
pub(crate) async fn find(
    ledger: &Ledger,
    requests: &[ChangeRequest],
    known: &Known,
    accepted: &AcceptedEvent,
) -> Result<Conflicts, Error> {
    let changes: Vec<_> = requests
        .iter()
        .enumerate()
        .filter(|(_, it)| accepted.versions.contains_key(&it.id.key()))
        .collect();

    let zones =
        accepted.stacks.keys().filter(|stack| stack.stack.family() == "route53").cloned().collect();
    let conflict_keys: BTreeSet<_> =
        changes.iter().flat_map(|(_, it)| parts(it)).filter_map(Resource::conflict_key).collect();
    let names: Vec<_> = changes
        .iter()
        .flat_map(|(_, it)| parts(it))
        .flat_map(Resource::records)
        .map(|set| &set.name)
        .collect();
    let is_few_records =
        names.len() <= FEW_NAMES && requests.iter().all(|it| it.id.kind == Kind::Route53Record);
    let is_other = |key: &_| !accepted.versions.contains_key(key);
    let related = ledger
        .related_resources(zones, &conflict_keys, is_other, is_few_records.then_some(&names))
        .await?;
    let mut conflicts = ownership_conflicts(&changes, &related);

    conflicts.extend(cycle(ledger, &changes).await?);

    let new_users = new_users(&changes, known);
    let more = new_users.iter().map(|(stack, indexes)| (stack.clone(), indexes.len())).collect();
    for (stack, users) in
        ledger.counts_near_limit(&more, Kind::IamUser, User::MAX_IN_ACCOUNT).await?
    {
        let first_too_many = new_users[&stack].get(User::MAX_IN_ACCOUNT.saturating_sub(users));
        let message =
            format!("{} would have more than IAM's {} users", stack.account, User::MAX_IN_ACCOUNT);
        conflicts.extend(first_too_many.map(|index| (*index, message)));
    }
    Ok(conflicts)
}

async fn cycle(
    ledger: &Ledger,
    changes: &[(usize, &ChangeRequest)],
) -> Result<Option<(usize, String)>, Error> {
    let mut graph = Graph::new(changes.iter().copied());
    loop {
        let needed = graph.unexplored();
        if needed.is_empty() {
            return Ok(graph.cycle());
        }
        let known = ledger.look_up(&Vec::from_iter(needed.iter().map(|it| it.key.clone()))).await?;
        for dependency in needed {
            let version = known.resources.get(&dependency.key).and_then(|it| it.version.as_ref());
            graph.learn(
                dependency,
                version.filter(|it| it.content.is_some()).map(|it| &it.controls.needs),
            );
        }
    }
}

fn parts(request: &ChangeRequest) -> impl Iterator<Item = &Resource> {
    request.placements.values().flatten()
}

fn ownership_conflicts(changes: &[(usize, &ChangeRequest)], related: &[Resource]) -> Conflicts {
    let mut known = ConflictIndex::default();
    known.extend(related);
    let mut conflicts = Conflicts::new();
    for (index, request) in changes {
        let outcome = match request.version.content {
            Some(_) => parts(request).try_for_each(|part| known.admit(part)),
            None => known.release(&request.id),
        };
        conflicts.extend(outcome.err().map(|message| (*index, message)));
    }
    conflicts
}

/// For each stack, the indexes of the requests that add a user to it.
fn new_users(changes: &[(usize, &ChangeRequest)], known: &Known) -> BTreeMap<StackRef, Vec<usize>> {
    let mut new_users = BTreeMap::<_, Vec<_>>::new();
    for (index, request) in changes.iter().filter(|(_, it)| it.id.kind == Kind::IamUser) {
        let before = known.resources.get(&request.id.key());
        for stack in request
            .placements
            .keys()
            .filter(|stack| before.is_none_or(|it| !it.stacks.contains(stack)))
        {
            new_users.entry(stack.clone()).or_default().push(*index);
        }
    }
    new_users
}
