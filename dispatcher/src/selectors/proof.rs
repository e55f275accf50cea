//! Whether a selector's version may go to further accounts, by what has become of its own copies.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{DurableWrite, Error, Ledger, StoredChange};
use tfleet_schemas::{
    Accounts, EventKey, Kind, ResourceId, ResourceKey, Scope, StackId, StackRef, Status, Verdict,
};

use super::standing::{Proof, Standing, StandingSelector, kind_of};

/// What the ledger says of a change.
#[derive(Debug)]
pub(crate) enum Evidence {
    Underway,
    Abandoned,
    Results(Box<StoredChange>),
    /// Redis has lost it, or it has expired.
    Forgotten,
}

impl Evidence {
    pub(crate) async fn of(ledger: &Ledger, change: &EventKey) -> Result<Self, Error> {
        Ok(if ledger.is_underway(change).await? {
            Self::Underway
        } else if ledger.halt_of(change).await?.is_some() {
            Self::Abandoned
        } else {
            ledger.change(change).await?.map_or(Self::Forgotten, |it| Self::Results(Box::new(it)))
        })
    }
}

/// Notes in a change's selectors that it has a rollout, which only Redis would know otherwise.
pub(crate) fn note_waves(
    writes: &mut BTreeMap<String, DurableWrite>,
    change: &EventKey,
) -> Result<(), Error> {
    for write in writes.values_mut() {
        let Some(mut standing) = write.value::<Standing>()? else { continue };
        for selector in standing.selectors.iter_mut().filter(|it| it.judged_by() == change) {
            selector.had_waves = true;
        }
        write.set_value(&standing);
    }
    Ok(())
}

impl Standing {
    /// The changes for which its selectors wait.
    pub(crate) fn awaited(&self) -> Vec<EventKey> {
        let pending = self.selectors.iter().filter(|it| it.proof == Proof::Pending);
        pending.map(|it| it.judged_by().clone()).collect()
    }

    /// `name` is its kind and name. `evidence` has each of [`Self::awaited`].
    pub(crate) async fn judge(
        &mut self,
        ledger: &Ledger,
        name: &str,
        evidence: &BTreeMap<EventKey, Evidence>,
        accounts: &Accounts,
    ) -> Result<(), Error> {
        let (before, kind) = (self.clone(), kind_of(name)?);
        for selector in &mut self.selectors {
            if selector.proof != Proof::Pending {
                continue;
            }
            let results = match &evidence[selector.judged_by()] {
                Evidence::Underway => continue,
                Evidence::Results(change) => Some(&**change),
                Evidence::Forgotten if !selector.had_waves => None,
                Evidence::Abandoned | Evidence::Forgotten => {
                    selector.proof = Proof::Stopped;
                    continue;
                }
            };
            selector.proof = match (&selector.original, results) {
                (Some(_), _) => {
                    let copies = before.copies_of(selector, (kind, name), accounts);
                    by_copies(ledger, copies, results).await?
                }
                (None, Some(change)) => of_deletion(change),
                (None, None) => of_forgotten_deletion(ledger, selector, name, accounts).await?,
            };
        }
        Ok(())
    }

    /// Each copy in an account that is not set aside, with its stack if its name says which that is.
    fn copies_of(
        &self,
        selector: &StandingSelector,
        (kind, name): (Kind, &str),
        accounts: &Accounts,
    ) -> Vec<(ResourceKey, Option<StackRef>)> {
        let mut copies = Vec::new();
        for (own, account) in accounts.iter().filter(|(_, it)| it.set_aside.is_none()) {
            let placed = self.placed.get(&account.id).filter(|it| it.basis.stamp == selector.stamp);
            if kind.has_account() {
                for name in placed.into_iter().flat_map(|it| &it.names) {
                    let id = ResourceId { kind, account: Some(own.clone()), name: name.clone() };
                    copies.push((id.key(), id.stack()));
                }
            } else if placed.is_some() || selector.named.contains(&account.id) {
                let stack = StackRef { account: own.clone(), stack: StackId::iam() };
                copies.extend(name.parse::<ResourceKey>().ok().map(|key| (key, Some(stack))));
            }
        }
        copies
    }
}

async fn by_copies(
    ledger: &Ledger,
    copies: Vec<(ResourceKey, Option<StackRef>)>,
    results: Option<&StoredChange>,
) -> Result<Proof, Error> {
    if copies.is_empty() {
        return Ok(Proof::Pending);
    }
    let keys = Vec::from_iter(BTreeSet::from_iter(copies.iter().map(|(key, _)| key.clone())));
    let known = ledger.look_up(&keys).await?;
    let mut placed = Vec::<(ResourceKey, StackRef)>::new();
    for (key, stack) in copies {
        let stacks = match stack {
            Some(stack) => BTreeSet::from([stack]),
            None => known.resources[&key].stacks.clone(),
        };
        placed.extend(stacks.into_iter().map(|stack| (key.clone(), stack)));
    }

    let Some(change) = results else {
        let stacks = BTreeSet::from_iter(placed.iter().map(|(_, stack)| stack.clone()));
        let stops = ledger.stops_in(&stacks).await?;
        // Nothing says any more whether a version that had to match a review did so.
        let mut versions = known.resources.values().filter_map(|it| it.version.as_ref());
        let is_stopped = placed.iter().any(|it| stops.contains_key(it))
            || versions.any(|it| it.conditions.review.is_some());
        return Ok(if is_stopped { Proof::Stopped } else { Proof::InForce });
    };
    // A set leaves out of its change the copies that are applied already.
    placed.retain(|(key, stack)| {
        let version = known.resources[key].version.as_ref();
        change.stacks.contains(stack) && version.is_none_or(|it| it.has_had(&change.id))
    });
    Ok(by_results(&Vec::from_iter(placed.iter().map(|(key, it)| (key, change.verdicts.get(it))))))
}

/// Each is a copy, with the latest result of its stack.
pub(super) fn by_results(results: &[(&ResourceKey, Option<&Verdict>)]) -> Proof {
    let status = |(key, verdict): &(&ResourceKey, Option<&Verdict>)| match verdict {
        Some(verdict) if verdict.is_about(key) => verdict.status,
        Some(_) => Status::Applied,
        None => Status::Waiting,
    };
    match results {
        [] => Proof::InForce,
        _ => by_statuses(results.iter().map(status)).unwrap_or(Proof::Pending),
    }
}

fn of_deletion(change: &StoredChange) -> Proof {
    let status = |stack| change.verdicts.get(stack).map_or(Status::Waiting, |it| it.status);
    by_statuses(change.stacks.iter().map(status)).unwrap_or(Proof::InForce)
}

/// With no results left, only the stops say whether a person has rejected or cancelled it.
async fn of_forgotten_deletion(
    ledger: &Ledger,
    deletion: &StandingSelector,
    name: &str,
    accounts: &Accounts,
) -> Result<Proof, Error> {
    let was_reached = |stack: &StackRef| {
        accounts.get(&stack.account).is_some_and(|it| deletion.reached.contains(&it.id))
    };
    let stacks = ledger.stacks(&Scope::Fleet).await?.into_iter().filter(was_reached).collect();
    let mut stops = ledger.stops_in(&stacks).await?.into_iter();
    let is_stopped =
        stops.any(|((key, _), stamp)| stamp >= deletion.stamp && key.in_any_account() == name);
    Ok(if is_stopped { Proof::Stopped } else { Proof::InForce })
}

/// `None` if nothing has been tried: a change is superseded in an account that is set aside.
fn by_statuses(all: impl Iterator<Item = Status>) -> Option<Proof> {
    let tried = Vec::from_iter(all.filter(|it| *it != Status::Superseded));
    if tried.is_empty() {
        return None;
    }
    Some(if tried.contains(&Status::Applied) || tried.contains(&Status::Unchanged) {
        Proof::InForce
    } else if tried.iter().any(|it| !it.is_final()) {
        Proof::Pending
    } else if tried.contains(&Status::Cancelled) {
        Proof::Stopped
    } else {
        Proof::InForce
    })
}
