//! Whose a set is, and whose a resource is.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{DurableWrite, Error, Known, Ledger, Set, SetOwner};
use tfleet_schemas::{Event, Problem, ResourceId, ResourceKey, Scope};

use crate::access::{Principal, Right};

/// The set with the owner that it has from now on, or why the sender may not send it.
pub(super) fn open(stored: Option<Set>, event: &Event, who: &Principal) -> Result<Set, String> {
    let sender = who.as_owner(event);
    let Some(mut set) = stored else { return Ok(Set { owner: sender, ..Set::default() }) };
    let Some(owner) = foreign_owner(&set.owner, &sender, event.dryrun) else {
        set.owner.named_repository = set.owner.named_repository.or(sender.named_repository);
        return Ok(set);
    };
    let may_take = event.dryrun
        || set.owner.id == sender.id
        || set.owner.sender.is_none()
        || who.require(Right::Administer, &Scope::Fleet).is_ok();
    match (may_take, event.set.takeover) {
        (true, true) => Ok(Set { owner: sender, commits: Vec::new(), commit_time: None, ..set }),
        _ => Err(format!("this set belongs to {owner}: give yours another name")),
    }
}

/// Checks the resources that are new to the set, and gives the writes that take them from other sets.
pub(super) async fn claim(
    ledger: &Ledger,
    (event, who): (&Event, &Principal),
    set: &Set,
    known: &Known,
) -> Result<Result<Vec<DurableWrite>, Vec<Problem>>, Error> {
    let members = BTreeSet::from_iter(set.members.iter().map(ResourceId::key));
    let new = event.with_only(|it| !members.contains(&it.id().key()));
    if new.resources().is_empty() {
        return Ok(Ok(Vec::new()));
    }
    // A set can delete what it has, so even a resource that does not change needs the right.
    let requests = new.request.requests();
    let forbidden = who.authorize_event(&new, &requests, known);
    if !forbidden.is_empty() {
        return Ok(Err(forbidden));
    }
    let mut others = ledger.sets().await?;
    others.retain(|it| event.set.sync.as_ref().is_none_or(|own| own.as_str() != it.name));
    let sets = others.iter().filter_map(|it| Some((&it.name, it.value.as_ref()?)));
    let sets = sets.flat_map(|(name, it)| it.members.iter().map(move |id| (id.key(), name)));
    let sets = BTreeMap::from_iter(sets);
    let own_names = [&set.owner.sender, &who.verified_name()].map(Clone::clone);
    let holder = |key: &ResourceKey| {
        let live = known.resources.get(key)?.version.as_ref().filter(|it| it.content.is_some());
        let senders = live
            .map(|it| &it.sent_by)
            .filter(|all| !own_names.iter().flatten().any(|it| all.contains(it)));
        let sender = senders.and_then(|it| it.first()).map(|it| format!("was sent by {it}"));
        sets.get(key).map(|it| format!("belongs to the set {it}")).or(sender)
    };
    if !event.set.takeover {
        let problems = Vec::from_iter(requests.iter().enumerate().filter_map(|(index, it)| {
            let why = format!("{} {}: to claim it, pass --take-over", it.id, holder(&it.id.key())?);
            Some(Problem::new(new.pointer(index), why))
        }));
        if !problems.is_empty() {
            return Ok(Err(problems));
        }
    }

    let taken = BTreeSet::from_iter(requests.iter().map(|it| it.id.key()));
    let names = BTreeSet::from_iter(
        taken.iter().filter(|it| sets.contains_key(it)).map(ResourceKey::in_any_account),
    );
    let without_taken = others.iter().filter_map(|stored| {
        let mut other = stored.value.clone()?;
        other.members.retain(|it| !taken.contains(&it.key()));
        other.removed.retain(|it| !taken.contains(&it.id.key()));
        other.documents.retain(|name, _| !names.contains(name));
        (stored.value.as_ref() != Some(&other)).then(|| stored.replace(Some(&other)))
    });
    Ok(Ok(without_taken.collect()))
}

/// Why `sender` may not send a set that `owner` has. Anyone may plan it, since a pull request's job
/// has another token than its merge, but not from another repository.
fn foreign_owner(owner: &SetOwner, sender: &SetOwner, is_dry_run: bool) -> Option<String> {
    let may_differ = is_dry_run && !(owner.is_repository && sender.is_repository);
    match (&owner.named_repository, &sender.named_repository) {
        _ if owner.id != sender.id && !may_differ => Some(owner.id.clone()),
        (Some(own), Some(other)) if !own.eq_ignore_ascii_case(other) => {
            Some(format!("the repository {own}"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_sender_may_plan_a_set_unless_it_is_of_another_repository() {
        let token = |id: &str, repository: &str| SetOwner {
            id: id.into(),
            named_repository: Some(repository.into()),
            ..SetOwner::default()
        };
        let job = |id: &str| SetOwner { id: id.into(), is_repository: true, ..SetOwner::default() };
        let may = |owner: &_, sender: &_| {
            [true, false].map(|dry| foreign_owner(owner, sender, dry).is_none())
        };
        assert_eq!(may(&token("a", "x/y"), &token("a", "X/y")), [true, true]);
        assert_eq!(may(&token("a", "x/y"), &token("b", "x/y")), [true, false]);
        assert_eq!(may(&token("a", "x/y"), &token("a", "x/z")), [false, false]);
        assert_eq!(may(&job("7"), &job("8")), [false, false]);
    }
}
