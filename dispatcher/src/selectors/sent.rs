//! What an event does to the standing selectors, and what they add to the event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tfleet_bucket::Bucket;
use tfleet_ledger::{DurableWrite, Error, Known, Ledger, SingletonTask};
use tfleet_schemas::{
    AccountId, Accounts, ChangeRequest, Deletion, Digest, Event, Kind, Original, Request, Resource,
    ResourceId, Scope, Selection, Version,
};
use tokio::time::timeout;

use super::sets::Withdrawn;
use super::standing::{FOLDER, Placed, Proof, Standing, StandingSelector};
use crate::access::Principal;

/// Every other event waits meanwhile.
const BUCKET_PATIENCE: Duration = Duration::from_secs(10);

/// An event at intake.
pub(super) struct Sent<'a> {
    pub(super) event: &'a Event,
    pub(super) who: &'a Principal,
    pub(super) accounts: &'a Accounts,
    pub(super) known: &'a Known,
}

/// Until a worker has rebuilt the ledger, it may lack selectors and copies. So this reads the event's
/// selectors from the bucket, and gives `false` if it cannot, or for a deletion that could miss copies.
pub(crate) async fn catch_up(
    ledger: &Ledger,
    bucket: Option<&Bucket>,
    event: &Event,
) -> Result<bool, Error> {
    let deletes = deletes_by_selector(event);
    let selecting = Resource::documents(event.resources()).filter(|it| it.selects());
    let names = BTreeSet::from_iter(selecting.map(|it| it.id().key().in_any_account()));
    if (names.is_empty() && !deletes)
        || ledger.is_singleton_task_done(SingletonTask::Rebuild).await?
    {
        return Ok(true);
    }
    if let Some(bucket) = bucket {
        match timeout(BUCKET_PATIENCE, ledger.restore_durable_named(bucket, FOLDER, names)).await {
            Ok(Err(Error::Bucket(_))) | Err(_) => return Ok(false),
            Ok(restored) => restored?,
        }
    }
    Ok(!deletes)
}

/// Completes an event's requests, and gives the writes that store its selectors, each with its name.
pub(crate) async fn prepare(
    ledger: &Ledger,
    (event, who): (&Event, &Principal),
    accounts: &Accounts,
    requests: &mut Vec<ChangeRequest>,
    withdrawn: &Withdrawn,
) -> Result<BTreeMap<String, DurableWrite>, Error> {
    if let Request::Delete(deletion) = &event.request {
        find_copies(ledger, deletion, requests).await?;
    }
    let mut concerned =
        BTreeMap::from_iter(withdrawn.changes.keys().map(|it| (it.clone(), Vec::new())));
    for (index, request) in
        requests.iter().enumerate().filter(|(_, it)| concerns_selectors(event, it))
    {
        concerned.entry(request.id.key().in_any_account()).or_default().push(index);
    }
    let stored = ledger.durable::<Standing>(FOLDER, concerned.keys().cloned().collect()).await?;

    let mut writes = BTreeMap::new();
    for (stored, indexes) in stored.into_iter().zip(concerned.into_values()) {
        let mut standing = stored.value.clone().unwrap_or_default();
        let selects = indexes.iter().any(|index| requests[*index].original.is_some());
        if stored.value.is_none() && !selects {
            continue;
        }
        let mut has_changed = false;
        if let Some(first) = indexes.first() {
            let earlier = standing.copies(&requests[*first].id, accounts);
            let ids = indexes.iter().map(|index| &requests[*index].id).chain(&earlier);
            let known = &ledger
                .look_up(&Vec::from_iter(BTreeSet::from_iter(ids.map(ResourceId::key))))
                .await?;
            has_changed =
                Sent { event, who, accounts, known }.update(&mut standing, requests, &indexes);
        }
        if let Some(change) = withdrawn.changes.get(&stored.name) {
            // A selector that still counts where a document was sent has won by its revision.
            let sent = indexes.iter().map(|it| &requests[*it]).filter(|it| it.original.is_some());
            let sent_to = sent.flat_map(|it| it.placements.keys());
            let winners =
                sent_to.filter_map(|it| standing.winner(&accounts.get(&it.account)?.labels));
            let winners = BTreeMap::from_iter(winners.map(|it| (it.stamp, &it.original)));
            let winners = BTreeSet::from_iter(winners.into_values().flatten().map(Digest::of));
            let is_kept = |it: &Digest| withdrawn.kept.contains(it) || winners.contains(it);
            has_changed |= standing.withdraw(change, is_kept, &event.key(), accounts);
        }
        if has_changed {
            writes.insert(stored.name.clone(), stored.replace(standing.to_store()));
        }
    }
    Ok(writes.into_iter().filter(|_| !event.dryrun).collect())
}

/// Any version of a user replaces its selectors, since a user is one resource in all of its accounts.
fn concerns_selectors(event: &Event, request: &ChangeRequest) -> bool {
    request.original.is_some() || request.id.kind == Kind::IamUser || deletes_by_selector(event)
}

fn deletes_by_selector(event: &Event) -> bool {
    matches!(&event.request, Request::Delete(it) if it.selector.is_some())
}

/// Has a deletion take a module's copies in all regions, and leave out the accounts that have none.
async fn find_copies(
    ledger: &Ledger,
    deletion: &Deletion,
    requests: &mut Vec<ChangeRequest>,
) -> Result<(), Error> {
    if deletion.id.kind == Kind::Module && deletion.regions.is_empty() {
        let named = BTreeMap::from_iter(requests.iter().map(|it| (it.id.key(), it.id.clone())));
        for stack in ledger.stacks(&Scope::Fleet).await? {
            let Some((key, region)) = stack.module().zip(stack.stack.region()) else { continue };
            if let Some(id) = named.get(&key.in_any_region()) {
                requests
                    .push(ChangeRequest::deleting(id.clone().in_region(Some(&region)), deletion));
            }
        }
    }
    if requests.len() > 1 {
        let known = ledger.look_up(&Vec::from_iter(requests.iter().map(|it| it.id.key()))).await?;
        let has_it = |it: &ChangeRequest| !known.resources[&it.id.key()].stacks.is_empty();
        // If no account has it, the first one says so.
        match requests.iter().any(has_it) {
            true => requests.retain(has_it),
            false => requests.truncate(1),
        }
    }
    Ok(())
}

impl Standing {
    /// Every copy that the selectors have placed in an account that the fleet still has.
    fn copies(&self, like: &ResourceId, accounts: &Accounts) -> Vec<ResourceId> {
        let placed =
            accounts.iter().filter_map(|(name, it)| Some((name, self.placed.get(&it.id)?)));
        let placed = placed.filter(|_| like.kind.has_account());
        let ids = placed.flat_map(|(account, it)| {
            let account = Some(account.clone());
            it.all_names().into_iter().map(move |name| ResourceId {
                kind: like.kind,
                account: account.clone(),
                name,
            })
        });
        ids.collect()
    }
}

impl Sent<'_> {
    /// `own` are the indexes of the requests with this kind and name. Gives whether anything is to be stored.
    pub(super) fn update(
        &self,
        standing: &mut Standing,
        requests: &mut Vec<ChangeRequest>,
        own: &[usize],
    ) -> bool {
        let mut documents = BTreeMap::<_, Vec<_>>::new();
        for index in own {
            let request = &mut requests[*index];
            self.allow_repeat(standing, request);
            let address = request.original.as_ref().map(|it| Arc::as_ptr(it).addr());
            documents.entry(address).or_default().push(*index);
        }
        let (mut has_effect, mut replaced) = (false, BTreeMap::new());
        // An event's selectors need stamps of their own.
        for (stamp, mut copies) in (self.known.now..).zip(documents.into_values()) {
            let known = self.standing_revision(standing, copies.iter().map(|it| &requests[*it]));
            copies.retain(|it| self.is_stored(&requests[*it]));
            let Some(original) = copies.first().map(|it| requests[*it].original.clone()) else {
                continue;
            };
            let sent = original
                .as_deref()
                .map_or(requests[copies[0]].version.revision, Original::revision);
            if original.is_some() && sent.is_some() && sent < known {
                copies.iter().for_each(|it| requests[*it].is_outdated = true);
                continue;
            }
            has_effect = true;
            let selector = StandingSelector {
                revision: sent.max(known),
                ..self.selector(original.as_deref(), stamp)
            };
            match (original, &self.event.request) {
                (Some(_), _) => replaced.extend(self.put(standing, selector, requests, &copies)),
                (None, Request::Delete(deletion @ Deletion { selector: Some(from), .. })) => {
                    let (selectors, forgets) = (vec![from.clone()], deletion.forget);
                    let selector = StandingSelector { selectors, forgets, ..selector };
                    self.delete(standing, selector, deletion)
                }
                (None, _) => *standing = Standing::default(),
            }
        }
        self.remove_replaced(standing, replaced, requests, own[0]);
        has_effect
    }

    /// The highest revision among the selectors that count in the accounts of these copies.
    fn standing_revision<'r>(
        &self,
        standing: &Standing,
        copies: impl Iterator<Item = &'r ChangeRequest>,
    ) -> Option<u64> {
        let revision = |copy: &ChangeRequest| {
            let Some(account) = &copy.id.account else {
                return standing.selectors.iter().filter_map(|it| it.revision).max();
            };
            let winner = standing.winner(&self.accounts.get(account)?.labels)?;
            // A deletion has the highest of all its accounts, and a tombstone that of its own.
            let own = self.known.resources[&copy.id.key()].version.as_ref();
            own.filter(|_| winner.original.is_none()).map_or(winner.revision, |it| it.revision)
        };
        copies.filter_map(revision).max()
    }

    fn delete(&self, standing: &mut Standing, selector: StandingSelector, deletion: &Deletion) {
        let Deletion { id, regions, .. } = deletion;
        if regions.is_empty() {
            let all = self.accounts.values().filter(|it| it.set_aside.is_none());
            let from = all.filter(|it| selector.matches(&it.labels)).map(|it| &it.id).collect();
            standing.delete(selector, &from);
        } else {
            let copies = regions.iter().map(|it| id.clone().in_region(Some(it)));
            let names = copies.map(|it| it.name.to_ascii_lowercase()).collect();
            standing.delete_copies(&selector, &names, self.accounts);
        }
        standing.deletions.insert(self.event.key());
    }

    fn put(
        &self,
        standing: &mut Standing,
        mut selector: StandingSelector,
        requests: &mut [ChangeRequest],
        copies: &[usize],
    ) -> BTreeMap<AccountId, Placed> {
        let mut placed = BTreeMap::new();
        let is_same =
            |it: &&StandingSelector| it.original.is_some() && it.selectors == selector.selectors;
        let earlier =
            standing.selectors.iter().find(is_same).filter(|_| self.event.set.sync.is_none());
        if let Some(earlier) = earlier {
            selector.first_change =
                Some(std::mem::replace(&mut selector.change, earlier.change.clone()));
        }
        for index in copies {
            let request = &mut requests[*index];
            request.version.selection = Some(Selection::Sent);
            request.unmatched = self.unmatched(standing, request);
            for name in request.placements.keys().map(|stack| &stack.account) {
                let account = self.accounts.get(name).filter(|it| !selector.named.contains(&it.id));
                let Some((account, basis)) =
                    account.and_then(|it| Some((it, selector.basis(name, it)?)))
                else {
                    continue;
                };
                placed
                    .entry(account.id.clone())
                    .or_insert(Placed::new(basis))
                    .names
                    .insert(request.id.name.to_ascii_lowercase());
            }
        }
        standing.put(selector, placed, requests[copies[0]].id.kind == Kind::IamUser)
    }

    /// The stacks that a user leaves because its selectors no longer match their accounts.
    fn unmatched(
        &self,
        before: &Standing,
        request: &ChangeRequest,
    ) -> BTreeSet<tfleet_schemas::StackRef> {
        let was_selected = |stack: &&tfleet_schemas::StackRef| {
            let id = self.accounts.get(&stack.account).map(|it| &it.id);
            before.selectors.iter().any(|it| id.is_some_and(|id| !it.named.contains(id)))
        };
        let stacks = self.known.resources[&request.id.key()].stacks.iter();
        stacks
            .filter(|it| !request.placements.contains_key(it))
            .filter(was_selected)
            .cloned()
            .collect()
    }

    /// Asks to remove the copies that replaced selectors had placed, and that the event does not have.
    /// They stay on record, since the removal may never reach an account: the account may be set
    /// aside, or the rollout may not finish.
    fn remove_replaced(
        &self,
        standing: &mut Standing,
        mut replaced: BTreeMap<AccountId, Placed>,
        requests: &mut Vec<ChangeRequest>,
        like: usize,
    ) {
        let (kind, sent) =
            (requests[like].id.kind, BTreeSet::from_iter(requests.iter().map(|it| it.id.key())));
        for (name, account) in self.accounts.iter() {
            let Some(before) = replaced.remove(&account.id) else { continue };
            let id =
                |copy: &str| ResourceId { kind, account: Some(name.clone()), name: copy.into() };
            let mut leaving = before.all_names();
            match kind.has_account() {
                true => leaving.retain(|copy| !sent.contains(&id(copy).key())),
                false => leaving.retain(|_| !standing.placed.contains_key(&account.id)),
            }
            if kind.has_account() && account.set_aside.is_none() {
                requests.extend(leaving.iter().filter_map(|it| removal(id(it), self.known, false)));
            }
            if !leaving.is_empty() {
                let placed = standing.placed.entry(account.id.clone());
                placed.or_insert(Placed::new(before.basis)).leaving = leaving;
            }
        }
        // The fleet no longer has these accounts, and may get them back.
        standing.placed.extend(replaced);
    }

    /// A document that is sent again is the same revision, although the accounts have changed its copies.
    fn allow_repeat(&self, standing: &Standing, request: &mut ChangeRequest) {
        let is_same = |it: &StandingSelector| it.original.as_ref() == request.original.as_deref();
        if request.original.is_some() && standing.selectors.iter().any(is_same) {
            keep_revision(
                &mut request.version,
                self.known.resources[&request.id.key()].version.as_ref(),
            );
        }
    }

    /// Whether the request wins over the known version.
    fn is_stored(&self, request: &ChangeRequest) -> bool {
        let known = self.known.resources[&request.id.key()].version.as_ref();
        matches!(request.version.admit(known), Ok(Some(_)))
    }

    fn selector(&self, original: Option<&Original>, stamp: u64) -> StandingSelector {
        let named = original.into_iter().flat_map(Original::named_accounts);
        StandingSelector {
            selectors: original.map(Original::selectors).unwrap_or_default(),
            original: original.cloned(),
            named: named.filter_map(|name| Some(self.accounts.get(&name)?.id.clone())).collect(),
            sender: self.who.sender(),
            change: self.event.key(),
            stamp,
            revision: None,
            forgets: false,
            proof: Proof::Pending,
            first_change: None,
            had_waves: false,
            deleted: Vec::new(),
            reached: BTreeSet::new(),
            stopped_in: BTreeSet::new(),
        }
    }
}

/// The removal of a copy, unless someone has deleted it or sent it by its account's name since.
/// `is_in_stack` is whether its stack still has it, which may be so despite an earlier removal.
pub(super) fn removal(id: ResourceId, known: &Known, is_in_stack: bool) -> Option<ChangeRequest> {
    let version = known.resources.get(&id.key())?.version.as_ref()?;
    let id = ResourceId { name: version.name.clone(), ..id };
    let mut request = ChangeRequest::deleting(id.clone(), &Deletion::of(id));
    request.version.selection = Some(Selection::Unmatched);
    (version.selection.is_some() && (version.content.is_some() || is_in_stack)).then_some(request)
}

/// Lets a copy take the place of one that a selector has made from the same revision.
pub(super) fn keep_revision(new: &mut Version, known: Option<&Version>) {
    if known.is_some_and(|it| it.selection.is_some() && it.revision == new.revision) {
        (new.revision, new.explicit) = (None, false);
    }
}
