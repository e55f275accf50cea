//! Undoing a change puts back the selectors from before it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_ledger::{Durable, DurableWrite, Error, Known, Ledger};
use tfleet_schemas::{Accounts, ChangeId, ChangeRequest, Event, Kind, Selection, StackRef};

use super::standing::{FOLDER, Proof, Standing, StandingSelector, kind_of};
use crate::access::{Forbidden, Principal};

/// The selectors of one kind and name, around a change.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Replaced {
    before: Standing,
    after: Standing,
}

/// What a change has replaced, each with what is stored now.
pub(crate) type Earlier = Vec<(Durable<Standing>, Replaced)>;

/// Reads what `writes` are about to replace.
pub(crate) async fn replaced_by(
    ledger: &Ledger,
    writes: &BTreeMap<String, DurableWrite>,
) -> Result<BTreeMap<String, Replaced>, Error> {
    if writes.is_empty() {
        return Ok(BTreeMap::new());
    }
    let stored = ledger.durable::<Standing>(FOLDER, writes.keys().cloned().collect()).await?;
    let replaced = stored.into_iter().zip(writes.values()).map(|(stored, write)| {
        let (before, after) =
            (stored.value.unwrap_or_default(), write.value()?.unwrap_or_default());
        Ok((before != after).then_some((stored.name, Replaced { before, after })))
    });
    replaced.filter_map(Result::transpose).collect()
}

/// It is a refusal if the selectors have changed since.
pub(crate) async fn earlier(
    ledger: &Ledger,
    change: &ChangeId,
) -> Result<Result<Earlier, String>, Error> {
    let replaced: BTreeMap<String, Replaced> =
        ledger.selectors_replaced_by(change).await?.unwrap_or_default();
    let stored = ledger.durable::<Standing>(FOLDER, replaced.keys().cloned().collect()).await?;
    let check = |(stored, replaced): (Durable<Standing>, Replaced)| {
        let now = stored.value.iter().flat_map(|it| &it.selectors);
        let [now, then] = [Vec::from_iter(now), Vec::from_iter(&replaced.after.selectors)]
            .map(|all| Vec::from_iter(all.into_iter().map(|it| (&it.selectors, &it.original))));
        // A user is one resource, so its earlier version names the accounts of that time.
        let placed = stored.value.iter().flat_map(|it| it.placed.keys());
        let has_moved = matches!(kind_of(&stored.name), Ok(Kind::IamUser))
            && !placed.eq(replaced.after.placed.keys());
        if has_moved {
            return Err(format!(
                "other accounts have come to match {} since: send the version that you want",
                stored.name
            ));
        } else if now != then {
            return Err(format!(
                "the selectors of {} have changed since: undo the later changes first",
                stored.name
            ));
        }
        Ok((stored, replaced))
    };
    Ok(stored.into_iter().zip(replaced.into_values()).map(check).collect())
}

/// Requires the right to publish each selector's resource wherever that selector has put it, since
/// its copies may all be unchanged.
pub(crate) fn authorize(
    earlier: &Earlier,
    who: &Principal,
    accounts: &Accounts,
) -> Result<(), Forbidden> {
    for (stored, Replaced { before, after }) in earlier {
        let Ok(kind) = kind_of(&stored.name) else { continue };
        for (name, account) in accounts {
            let [before, after] = [before, after].map(|it| it.placed.get(&account.id));
            let mut copies = before
                .into_iter()
                .chain(after)
                .filter(|_| before != after)
                .flat_map(|it| &it.names);
            if !copies.all(|copy| who.may_send(kind, copy, name)) {
                return Err(Forbidden(
                    "the change concerns selectors that you may not publish".into(),
                ));
            }
        }
    }
    Ok(())
}

/// The selectors that would come back although a person has stopped them.
pub(crate) fn stopped(earlier: &Earlier) -> impl Iterator<Item = &str> {
    let has_stopped = |it: &Standing| it.selectors.iter().any(is_stopped);
    earlier.iter().filter(move |(_, it)| has_stopped(&it.before)).map(|(stored, _)| &*stored.name)
}

/// One that was replaced in mid-rollout has never been let through.
fn is_stopped(selector: &StandingSelector) -> bool {
    selector.proof == Proof::Stopped || (selector.proof == Proof::Pending && selector.had_waves)
}

/// The writes that put the earlier selectors back, under the rights of whoever undoes the change.
pub(crate) fn restore(
    earlier: Earlier,
    (event, who): (&Event, &Principal),
    accounts: &Accounts,
    (requests, known): (&mut [ChangeRequest], &Known),
) -> BTreeMap<String, DurableWrite> {
    let mut restored = BTreeMap::new();
    for (stored, Replaced { mut before, after }) in earlier {
        let is_new = |stamp| before.selectors.iter().all(|it| it.stamp != stamp);
        let undone = after.selectors.iter().rfind(|it| it.original.is_some() && is_new(it.stamp));
        let is_back = |stamp| after.selectors.iter().all(|it| it.stamp != stamp);
        for selector in before.selectors.iter_mut().filter(|it| is_back(it.stamp)) {
            undone.into_iter().for_each(|it| selector.change = it.change.clone());
            // An undo can be rejected or abandoned, so it has to be applied somewhere first too.
            selector.proof = match selector.proof {
                _ if is_stopped(selector) => Proof::Stopped,
                Proof::InForce if selector.original.is_some() => Proof::Pending,
                proof => proof,
            };
            selector.sender = who.sender();
            (selector.first_change, selector.had_waves) = (Some(event.key()), false);
        }
        // An account that has come to match since is then compared with the earlier selectors.
        let placed = stored.value.iter().flat_map(|it| it.placed.clone());
        before.placed.extend(placed.filter(|(id, _)| !after.placed.contains_key(id)));
        restored.insert(stored.name.clone(), (stored, before, after));
    }
    for request in requests {
        let Some((_, standing, undone)) = restored.get(&request.id.key().in_any_account()) else {
            continue;
        };
        let mut ids =
            request.placements.keys().filter_map(|it| Some(&accounts.get(&it.account)?.id));
        if request.version.content.is_some() && ids.any(|id| standing.placed.contains_key(id)) {
            request.version.selection = Some(Selection::Sent);
            // A user's removal from an account that had stopped matching still awaits a person.
            let was_leaving = |stack: &&StackRef| {
                let account = accounts.get(&stack.account).filter(|_| !undone.selectors.is_empty());
                !request.placements.contains_key(stack) && account.is_some_and(|it| !undone.has(it))
            };
            let stacks = known.resources[&request.id.key()].stacks.iter();
            request.unmatched = stacks.filter(was_leaving).cloned().collect();
        }
    }
    let writes = restored.into_iter().filter(|_| !event.dryrun);
    let writes = writes.map(|(name, (stored, it, _))| (name, stored.replace(it.to_store())));
    writes.collect()
}
