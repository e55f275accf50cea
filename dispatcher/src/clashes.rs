//! Refuses what is sound by itself, but cannot exist beside what the ledger has.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{AcceptedEvent, Error, Known, Ledger};
use tfleet_schemas::{ChangeRequest, Claims, Graph, Kind, Resource, StackRef, User};

/// Searching text for more names than this costs as much as parsing it.
const FEW_NAMES: usize = 32;

/// Each fault comes with the index of its proposal.
pub(crate) type Clashes = Vec<(usize, String)>;

/// A dispatcher stores one event at a time, so nothing of its own comes between this and the
/// admission. Should two dispatchers overlap, the worker's own check still catches it.
pub(crate) async fn find(
    ledger: &Ledger,
    requests: &[ChangeRequest],
    known: &Known,
    admission: &AcceptedEvent,
) -> Result<Clashes, Error> {
    let admitted: Vec<_> = requests
        .iter()
        .enumerate()
        .filter(|(_, it)| admission.versions.contains_key(&it.id.key()))
        .collect();

    let zones = admission
        .stacks
        .keys()
        .filter(|stack| stack.stack.family() == "route53")
        .cloned()
        .collect();
    let arenas: BTreeSet<_> =
        admitted.iter().flat_map(|(_, it)| parts(it)).filter_map(Resource::conflict_key).collect();
    let names: Vec<_> = admitted
        .iter()
        .flat_map(|(_, it)| parts(it))
        .flat_map(Resource::records)
        .map(|set| &set.name)
        .collect();
    let is_few_records =
        names.len() <= FEW_NAMES && requests.iter().all(|it| it.id.kind == Kind::Route53Record);
    let is_other = |key: &_| !admission.versions.contains_key(key);
    let neighbours =
        ledger.neighbours(zones, &arenas, is_other, is_few_records.then_some(&names)).await?;
    let mut clashes = rival_claims(&admitted, &neighbours);

    clashes.extend(cycle(ledger, &admitted).await?);

    let newcomers = newcomers(&admitted, known);
    let more = newcomers.iter().map(|(stack, indexes)| (stack.clone(), indexes.len())).collect();
    for (stack, users) in ledger.crowded(&more, Kind::IamUser, User::MAX_IN_ACCOUNT).await? {
        let first_too_many = newcomers[&stack].get(User::MAX_IN_ACCOUNT.saturating_sub(users));
        let message =
            format!("{} would have more than IAM's {} users", stack.account, User::MAX_IN_ACCOUNT);
        clashes.extend(first_too_many.map(|index| (*index, message)));
    }
    Ok(clashes)
}

async fn cycle(
    ledger: &Ledger,
    admitted: &[(usize, &ChangeRequest)],
) -> Result<Option<(usize, String)>, Error> {
    let mut graph = Graph::new(admitted.iter().copied());
    loop {
        let needed = graph.unexplored();
        if needed.is_empty() {
            return Ok(graph.cycle());
        }
        let known = ledger.look_up(&Vec::from_iter(needed.iter().map(|it| it.key.clone()))).await?;
        for located in needed {
            let version = known.resources.get(&located.key).and_then(|it| it.version.as_ref());
            graph.learn(
                located,
                version.filter(|it| it.content.is_some()).map(|it| &it.controls.needs),
            );
        }
    }
}

fn parts(request: &ChangeRequest) -> impl Iterator<Item = &Resource> {
    request.placements.values().flatten()
}

fn rival_claims(admitted: &[(usize, &ChangeRequest)], neighbours: &[Resource]) -> Clashes {
    let mut claims = Claims::default();
    claims.extend(neighbours);
    let mut clashes = Clashes::new();
    for (index, request) in admitted {
        let outcome = match request.version.content {
            Some(_) => parts(request).try_for_each(|part| claims.admit(part)),
            None => claims.release(&request.id),
        };
        clashes.extend(outcome.err().map(|message| (*index, message)));
    }
    clashes
}

/// The users that each stack does not hold yet.
fn newcomers(
    admitted: &[(usize, &ChangeRequest)],
    known: &Known,
) -> BTreeMap<StackRef, Vec<usize>> {
    let mut newcomers = BTreeMap::<_, Vec<_>>::new();
    for (index, request) in admitted.iter().filter(|(_, it)| it.id.kind == Kind::IamUser) {
        let before = known.resources.get(&request.id.key());
        for stack in request
            .placements
            .keys()
            .filter(|stack| before.is_none_or(|it| !it.holders.contains(stack)))
        {
            newcomers.entry(stack.clone()).or_default().push(*index);
        }
    }
    newcomers
}
