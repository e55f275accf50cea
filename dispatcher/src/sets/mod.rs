//! Sets: a put with `sync` has the whole of a set, and stands for the puts and deletions by which the
//! set differs from it. Those then take the same way as any others.

mod decide;
mod ownership;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tfleet_ledger::{
    AcceptedEvent, DurableWrite, Error, Known, Ledger, Removed, Set, SetDocuments, SingletonTask,
    Unapplied,
};
use tfleet_schemas::{
    Accounts, AuditAction, AuditEntry, ChangeRequest, Deletion, Digest, Event, EventKey, Problem,
    Refusal, Resource, ResourceId, ResourceKey, Scope, StackRef, SyncSummary,
};

use self::decide::{Difference, Sent};
use self::progress::Progress;
use crate::access::{Principal, Right};
use crate::former_names::FormerNames;
use crate::selectors::{self, Withdrawn};

pub(crate) type Refused = (Refusal, Vec<Problem>);

/// What an event does to its set. For an event with no `sync`, that is nothing.
#[derive(Debug, Default)]
pub(crate) struct SetChange {
    summary: Option<SyncSummary>,
    puts: BTreeSet<ResourceKey>,
    unchanged: BTreeSet<ResourceKey>,
    /// The kinds and names whose documents with selectors are to be stored again.
    selecting: BTreeSet<String>,
    deletions: Vec<Removed>,
    /// The copies of the documents that are left as they stand.
    kept: BTreeSet<ResourceKey>,
    pub(crate) withdrawn: Withdrawn,
    writes: Vec<DurableWrite>,
}

pub(crate) fn require_right(event: &Event, who: &Principal) -> Result<(), Refused> {
    let right = if event.dryrun { Right::Plan } else { Right::Publish };
    who.require_any(right).map_err(|why| refused(Refusal::Forbidden, why.to_string()))
}

fn refused(refusal: Refusal, why: String) -> Refused {
    (refusal, vec![Problem::new("", why)])
}

impl SetChange {
    pub(crate) async fn of(
        ledger: &Ledger,
        (event, who): (&Event, &Principal),
        accounts: &Accounts,
    ) -> Result<Result<Self, Refused>, Error> {
        let Some(name) = &event.set.sync else { return Ok(Ok(Self::default())) };
        if let Err(refusal) = require_right(event, who) {
            return Ok(Err(refusal));
        } else if !ledger.is_singleton_task_done(SingletonTask::Rebuild).await? {
            let why = "the fleet does not know its sets until a worker has rebuilt the ledger: send it again";
            return Ok(Err(refused(Refusal::Unavailable, why.into())));
        }
        let stored = ledger.set(name.as_str()).await?;
        let mut before = match ownership::open(stored.value.clone(), event, who) {
            Ok(set) => set,
            Err(why) => return Ok(Err(refused(Refusal::Forbidden, why))),
        };
        let git = event.set.git.as_deref().filter(|_| !event.dryrun);
        let mut summary =
            SyncSummary { commit: before.commits.first().cloned(), ..Default::default() };
        if git.is_some_and(|it| decide::is_superseded(&before, it)) {
            let (known, unapplied) = &look_up(ledger, &before, &[], accounts).await?;
            summary.outstanding = Progress { set: &before, known, unapplied }.outstanding();
            summary.superseded_by = summary.commit.clone();
            return Ok(Ok(Self { summary: Some(summary), ..Self::default() }));
        }

        let documents = documents_with_selectors(event.resources());
        follow_selectors(ledger, &mut before, &documents, (event, accounts)).await?;
        let names = Vec::from_iter(documents.keys().cloned());
        let standing = selectors::standing_documents(ledger, names).await?;
        let mut sent = list_of(event.resources(), accounts);
        let (known, unapplied) = look_up(ledger, &before, &sent, accounts).await?;
        let progress = Progress { set: &before, known: &known, unapplied: &unapplied };
        let former = FormerNames::of(accounts);
        for (sent, resource) in sent.iter_mut().zip(event.resources()) {
            let stored = progress.version(&sent.id.key()).and_then(|it| it.content.as_ref());
            if stored != Some(&sent.content) {
                sent.former = former.digests(resource);
            }
        }
        let Difference { puts, deletions, had, outstanding, kept, mut set } =
            decide::compare(progress, &sent, &standing, &event.key());

        let mut writes = match ownership::claim(ledger, (event, who), &before, &known).await? {
            Ok(writes) => writes,
            Err(problems) => return Ok(Err((Refusal::Forbidden, problems))),
        };
        let mut selecting = BTreeSet::from_iter(puts.iter().map(ResourceKey::in_any_account));
        selecting.extend(deletions.iter().map(|it| it.id.key().in_any_account()));
        let changes = replace_documents(&mut set, documents, &mut selecting, event);
        let withdrawn = Withdrawn { changes, kept };
        let is_kept =
            |it: &&Sent| it.document.as_ref().is_some_and(|it| withdrawn.kept.contains(it));
        let kept = sent.iter().filter(is_kept).map(|it| it.id.key()).collect();
        git.into_iter().for_each(|git| decide::advance(&mut set, git));
        writes.extend((stored.value.as_ref() != Some(&set)).then(|| stored.replace(Some(&set))));
        writes.retain(|_| !event.dryrun);

        let unchanged = &BTreeSet::from_iter(sent.iter().map(|it| it.id.key())) - &puts;
        let summary = Some(SyncSummary {
            had,
            put: puts.len(),
            deleted: deletions.len(),
            unchanged: unchanged.len(),
            outstanding,
            is_large_loss: deletions.iter().any(|it| it.is_large_loss),
            ..summary
        });
        Ok(Ok(Self { summary, puts, unchanged, selecting, deletions, kept, withdrawn, writes }))
    }

    /// The event with only the documents that have to be stored. One with a selector is stored with all
    /// of its copies, until [`Self::leave_unchanged`].
    pub(crate) fn narrow(&self, event: &Event) -> Option<Event> {
        let is_needed = |resource: &Resource| {
            let key = resource.id().key();
            self.puts.contains(&key)
                || (resource.selects()
                    && !self.kept.contains(&key)
                    && self.selecting.contains(&key.in_any_account()))
        };
        self.summary.as_ref().map(|_| event.with_only(is_needed))
    }

    pub(crate) fn deletions(&self) -> impl Iterator<Item = ChangeRequest> {
        self.deletions.iter().map(|Removed { id, is_large_loss, .. }| {
            let mut request = ChangeRequest::deleting(id.clone(), &Deletion::of(id.clone()));
            request.version.conditions.is_large_loss = *is_large_loss;
            request
        })
    }

    /// Takes the copies that have not changed out of the narrowed event and its requests.
    pub(crate) fn leave_unchanged(
        &self,
        event: Option<&Event>,
        requests: &mut Vec<ChangeRequest>,
    ) -> Option<Event> {
        let event = event?.with_only(|it| !self.unchanged.contains(&it.id().key()));
        requests.retain(|it| !self.unchanged.contains(&it.id.key()));
        Some(event)
    }

    /// Has the event store the set too, and the history tell its deletions from its puts.
    pub(crate) fn add_to(self, accepted: &mut AcceptedEvent, event: &Event) {
        let (Some(summary), Some(name)) = (self.summary, &event.set.sync) else { return };
        accepted.answer.insert("set".into(), json!(summary));
        accepted.durable.extend(self.writes);
        accepted.never_managed.clear();
        if accepted.audit.is_empty() {
            return;
        }
        let whole = accepted.audit.remove(0);
        let entry = |(action, is_put)| {
            let keys = accepted.versions.iter().filter(|(_, it)| it.content.is_some() == is_put);
            let keys = BTreeSet::from_iter(keys.map(|(key, _)| key));
            let stacks =
                accepted.stacks.iter().filter(|(_, it)| it.keys().any(|key| keys.contains(key)));
            let scopes = stacks.map(|(stack, _)| Scope::Stack(stack.clone())).collect();
            let entry =
                AuditEntry { action, scopes, detail: Some(format!("set {name}")), ..whole.clone() };
            entry.about(keys.into_iter().cloned())
        };
        let entries = [(AuditAction::Put, true), (AuditAction::Delete, false)].map(entry);
        accepted.audit.splice(..0, entries.into_iter().filter(|it| !it.scopes.is_empty()));
    }
}

fn is_active(stack: &StackRef, accounts: &Accounts) -> bool {
    accounts.get(&stack.account).is_some_and(|it| it.set_aside.is_none())
}

fn list_of(resources: &[Resource], accounts: &Accounts) -> Vec<Sent> {
    let mut digests = BTreeMap::<usize, Digest>::new();
    let sent = resources.iter().map(|resource| {
        let original = resource.controls().original.as_deref().filter(|it| it.selects());
        let document = original.map(|it| {
            digests.entry(std::ptr::from_ref(it).addr()).or_insert_with(|| Digest::of(it)).clone()
        });
        let stacks = resource.placements().into_iter().map(|(stack, _)| stack);
        Sent {
            id: resource.id(),
            content: resource.digest(),
            former: Vec::new(),
            revision: resource.revision(),
            stacks: stacks.filter(|it| is_active(it, accounts)).collect(),
            document,
        }
    });
    sent.collect()
}

/// What the ledger has of the set's resources and of the list's.
async fn look_up(
    ledger: &Ledger,
    set: &Set,
    sent: &[Sent],
    accounts: &Accounts,
) -> Result<(Known, Unapplied), Error> {
    let mut keys = BTreeSet::from_iter(set.members.iter().map(ResourceId::key));
    keys.extend(set.removed.iter().map(|it| it.id.key()));
    keys.extend(sent.iter().map(|it| it.id.key()));
    let known = ledger.look_up(&Vec::from_iter(keys)).await?;
    let mut stacks = BTreeSet::<&StackRef>::new();
    stacks.extend(known.resources.values().flat_map(|it| &it.stacks));
    stacks.extend(sent.iter().flat_map(|it| &it.stacks));
    let stacks =
        BTreeSet::from_iter(stacks.into_iter().filter(|it| is_active(it, accounts)).cloned());
    let unapplied = ledger.unapplied(&known, &stacks).await?;
    Ok((known, unapplied))
}

/// For each kind and name, the digest of its documents that have a selector.
fn documents_with_selectors(resources: &[Resource]) -> BTreeMap<String, Digest> {
    let mut documents = BTreeMap::<_, BTreeSet<_>>::new();
    for resource in Resource::documents(resources).filter(|it| it.selects()) {
        let digest = Digest::of(&resource.controls().original.as_deref());
        documents.entry(resource.id().key().in_any_account()).or_default().insert(digest);
    }
    documents.into_iter().map(|(name, digests)| (name, Digest::of(&digests))).collect()
}

/// The set also has the copies that its selectors have placed since it was last sent. It leaves to those
/// selectors an account that has stopped matching or is set aside, and lets go of one that the fleet
/// no longer has.
async fn follow_selectors(
    ledger: &Ledger,
    set: &mut Set,
    documents: &BTreeMap<String, Digest>,
    (event, accounts): (&Event, &Accounts),
) -> Result<(), Error> {
    let changes = set.documents.iter().map(|(name, it)| (name.clone(), it.change.clone()));
    let mut placed = selectors::placed_by(ledger, &changes.collect(), accounts).await?;
    // A selector has passed over whatever someone had sent there by the account's name.
    let own = BTreeSet::from_iter(set.members.iter().map(ResourceId::key));
    let new = Vec::from_iter(placed.keys().filter(|it| !own.contains(*it)).cloned());
    for (key, resource) in ledger.look_up(&new).await?.resources {
        if resource.version.is_some_and(|it| it.selection.is_none()) {
            placed.remove(&key);
        }
    }
    let listed = BTreeSet::from_iter(event.resources().iter().map(|it| it.id().key()));
    let is_left_to_selector = |id: &ResourceId| {
        let (key, name) = (id.key(), id.key().in_any_account());
        let (Some(copy), Some(old), Some(new)) =
            (placed.get(&key), set.documents.get(&name), documents.get(&name))
        else {
            return false;
        };
        !listed.contains(&key) && (old.digest == *new || copy.is_left_behind)
    };
    let is_configured =
        |id: &ResourceId| id.account.as_ref().is_none_or(|it| accounts.contains_key(it));
    let own = set.members.iter().map(|id| (id.key(), id.clone()));
    let copies = placed.iter().map(|(key, it)| (key.clone(), it.id.clone()));
    let members = BTreeMap::from_iter(copies.chain(own)).into_values();
    set.members = members.filter(|id| is_configured(id) && !is_left_to_selector(id)).collect();
    set.removed.retain(|it| is_configured(&it.id));
    Ok(())
}

/// Notes the documents that the event stores, which are those of `names` and those that have changed.
/// Returns the changes whose selectors they replace.
fn replace_documents(
    set: &mut Set,
    documents: BTreeMap<String, Digest>,
    names: &mut BTreeSet<String>,
    event: &Event,
) -> BTreeMap<String, EventKey> {
    let mut earlier = std::mem::take(&mut set.documents);
    for (name, digest) in documents {
        let is_kept =
            !names.contains(&name) && earlier.get(&name).is_some_and(|it| it.digest == digest);
        let kept = if is_kept { earlier.remove(&name) } else { None };
        names.extend(kept.is_none().then(|| name.clone()));
        set.documents
            .insert(name, kept.unwrap_or_else(|| SetDocuments { digest, change: event.key() }));
    }
    earlier.into_iter().map(|(name, it)| (name, it.change)).collect()
}
