//! The changes that bring accounts in line with the standing selectors.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{Error, Known, Ledger};
use tfleet_schemas::{
    AccountId, AccountName, Accounts, ChangeRequest, Event, EventKey, Kind, Moment, Resource,
    ResourceId, ResourceKey, Selection, StackId, StackRef, ValidationContext, Version,
    parse_resources,
};

use super::sent::{keep_revision, removal};
use super::standing::{Difference, Placed, Proof, Standing, StandingSelector, kind_of};
use crate::access::AccessSettings;
use crate::former_names::FormerNames;

const STOPPED: &str = "this version was stopped, so send it again";
const FORGETS: &str = "it matches a deletion with --forget, so send it or forget it again";

/// What one [`Standing`] calls for.
#[derive(Debug, Default)]
pub(crate) struct Followed {
    /// Each has the version that is to be stored, with the stamp of the one that it replaces. Each is
    /// for one account, so a user may have several, and stays as it is elsewhere.
    pub(crate) requests: Vec<ChangeRequest>,
    /// Why an account that matches was left as it is.
    pub(crate) refusals: Vec<String>,
}

pub(super) struct Follower<'a> {
    pub(super) event: &'a Event,
    pub(super) accounts: &'a Accounts,
    pub(super) access: &'a AccessSettings,
    pub(super) now: Moment,
    /// Also looks at the accounts whose copies Redis may have lost.
    pub(super) doubts: bool,
}

/// One account's new copies, and the names of those that it is to lose.
struct Step<'a> {
    account: &'a AccountName,
    account_id: &'a AccountId,
    copies: Vec<(ChangeRequest, Resource)>,
    dropped: BTreeSet<String>,
    sent_at: u64,
    /// The account was given these copies before.
    is_repeat: bool,
}

/// What the ledger has of the resources of some steps.
struct Stored {
    known: Known,
    /// The stamps of the versions that people have rejected or cancelled.
    stops: BTreeMap<(ResourceKey, AccountName), u64>,
    /// Of the copies that are dropped or stopped, those whose stack has no tombstone for them.
    in_stacks: BTreeSet<(ResourceKey, AccountName)>,
}

/// Brings `standing` up to date, and gives what has to be sent for that. `name` is its kind and name.
pub(crate) async fn follow(
    ledger: &Ledger,
    (name, standing): (&str, &mut Standing),
    (event, doubts): (&Event, bool),
    (accounts, access): (&Accounts, &AccessSettings),
) -> Result<Followed, Error> {
    let follower = Follower { event, accounts, access, now: crate::clock::now(), doubts };
    let (kind, mut followed) = (kind_of(name)?, Followed::default());
    if doubts {
        standing.doubt_removals();
    }
    let before = standing.clone();
    let steps = follower.steps((kind, name), &before, standing, &mut followed.refusals);
    if steps.is_empty() {
        return Ok(followed);
    }
    let stored = Stored::read(ledger, kind, &steps, &before.deletions).await?;
    let former = FormerNames::of(accounts);
    for step in steps {
        let is_stopped =
            |(it, _): &(ChangeRequest, _)| step.has_stopped_put(&it.id, step.sent_at, &stored);
        if !step.is_repeat && step.copies.iter().any(is_stopped) {
            standing.take_back(step.account_id, &before);
            followed.refusals.push(format!("{}: {STOPPED}", step.account));
            continue;
        }
        let placed_at = before.placed.get(step.account_id).map(|it| it.basis.stamp);
        if let Some(left) = standing.selectors.iter_mut().find(|it| Some(it.stamp) == placed_at)
            && step.taken_from(left, kind).any(|it| step.has_stopped_put(&it, left.stamp, &stored))
        {
            left.stopped_in.insert(step.account_id.clone());
        }
        match kind {
            Kind::IamUser => followed.requests.extend(step.of_user(&stored)),
            _ => step.of_copies(kind, &stored, &former, &mut followed.requests),
        }
    }
    Ok(followed)
}

impl Stored {
    /// A tombstone from one of `deletions` is read as a selector's, which a selector may replace.
    /// One that forgets is not, since the objects are no longer tfleet's.
    async fn read(
        ledger: &Ledger,
        kind: Kind,
        steps: &[Step<'_>],
        deletions: &BTreeSet<EventKey>,
    ) -> Result<Self, Error> {
        let keys = BTreeSet::from_iter(steps.iter().flat_map(|it| it.ids(kind)).map(|it| it.key()));
        let mut known = ledger.look_up(&Vec::from_iter(keys)).await?;
        for version in known.resources.values_mut().filter_map(|it| it.version.as_mut()) {
            let is_by_selector = deletions.iter().any(|it| version.is_from(it));
            if version.content.is_none() && !version.forget && is_by_selector {
                version.selection.get_or_insert(Selection::Sent);
            }
        }
        let (mut sent, mut wanted) = (Vec::new(), Vec::new());
        for step in steps {
            for (copy, _) in &step.copies {
                sent.extend(copy.placements.keys().map(|stack| (copy.id.key(), stack.clone())));
            }
            for key in step.dropped_ids(kind).map(|it| it.key()) {
                let own = known.resources[&key].stacks.iter();
                let own = own.filter(|it| it.account == *step.account);
                wanted.extend(own.map(|stack| (key.clone(), stack.clone())));
            }
        }
        let stacks = sent.iter().chain(&wanted).map(|(_, stack)| stack.clone()).collect();
        let stops = ledger.stops_in(&stacks).await?;
        wanted.extend(sent.into_iter().filter(|it| stops.contains_key(it)));
        let pairs = Vec::from_iter(wanted.iter().map(|it| (&it.0, &it.1)));
        let placements = ledger.placements(&pairs).await?;
        let stops = stops.into_iter().map(|((key, stack), stamp)| ((key, stack.account), stamp));
        let live = wanted.into_iter().zip(placements).filter_map(|((key, stack), placement)| {
            placement?.desired.resource.map(|_| (key, stack.account))
        });
        Ok(Self { known, stops: stops.collect(), in_stacks: live.collect() })
    }

    fn version(&self, id: &ResourceId) -> Option<&Version> {
        self.known.resources[&id.key()].version.as_ref()
    }
}

impl<'a> Follower<'a> {
    /// Notes them in `standing`, which starts as a copy of `before`.
    fn steps(
        &self,
        subject: (Kind, &str),
        before: &Standing,
        standing: &mut Standing,
        refusals: &mut Vec<String>,
    ) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for (name, account, difference) in before.differences(self.accounts, self.doubts) {
            let earlier = before.placed.get(&account.id);
            let (copies, sent_at, placed) = match difference {
                Difference::Matches(it, _) | Difference::MatchesDeletion(it)
                    if it.proof == Proof::Pending =>
                {
                    continue;
                }
                Difference::MatchesDeletion(deletion)
                    if let Some(why) = self.why_not_deleted(deletion, subject, name) =>
                {
                    refusals.push(format!("{name}: {why}"));
                    continue;
                }
                Difference::MatchesDeletion(deletion) if deletion.forgets && earlier.is_some() => {
                    refusals.push(format!("{name}: {FORGETS}"));
                    continue;
                }
                Difference::NoLongerMatches | Difference::MatchesDeletion(_) => {
                    if earlier.is_none() || before.delays_removal(&account.id) {
                        continue;
                    }
                    (Vec::new(), 0, None)
                }
                Difference::Matches(selector, _)
                    if selector.proof == Proof::Stopped
                        || selector.stopped_in.contains(&account.id) =>
                {
                    refusals.push(format!("{name}: {STOPPED}"));
                    continue;
                }
                Difference::Matches(selector, basis) => {
                    let mut copies = match self.copies(selector, basis.entry, name) {
                        Ok(copies) => copies,
                        Err(why) => {
                            let was_given = earlier.is_some_and(|it| it.basis == basis);
                            let unless =
                                if was_given { ", if Redis has lost its copy" } else { "" };
                            refusals.push(format!("{name}{unless}: {why}"));
                            continue;
                        }
                    };
                    copies.retain(|(it, _)| !selector.has_deleted(&it.id.name, &account.labels));
                    let names = copies.iter().map(|(it, _)| it.id.name.to_ascii_lowercase());
                    let placed =
                        Placed { names: names.collect(), was_unasked: true, ..Placed::new(basis) };
                    (copies, selector.stamp, Some(placed))
                }
            };
            let kept = placed.as_ref().map(|it| it.names.clone()).unwrap_or_default();
            let dropped = earlier.map(|it| &it.all_names() - &kept).unwrap_or_default();
            let is_repeat = earlier.zip(placed.as_ref()).is_some_and(|(a, b)| a.basis == b.basis);
            if let Some(earlier) = earlier.filter(|_| !dropped.is_empty()) {
                let removed = standing.removed.entry(account.id.clone());
                let removed = removed.or_insert(Placed::new(earlier.basis.clone()));
                removed.leaving.extend(dropped.iter().cloned());
            }
            standing.placed.remove(&account.id);
            standing.placed.extend(placed.map(|it| (account.id.clone(), it)));
            let Some((account, own)) = self.accounts.get_key_value(name) else { continue };
            steps.push(Step { account, account_id: &own.id, copies, dropped, sent_at, is_repeat });
        }
        steps
    }

    /// Why a deletion does not count in an account that has come to match it.
    fn why_not_deleted(
        &self,
        deletion: &StandingSelector,
        (kind, name): (Kind, &str),
        account: &AccountName,
    ) -> Option<&'static str> {
        let name = name.split_once('/').map_or(name, |(_, name)| name);
        if deletion.proof == Proof::Stopped {
            Some("its deletion was stopped, so send it or delete it again")
        } else if !self
            .access
            .principal_of(&deletion.sender, self.now)
            .may_send(kind, name, account)
        {
            Some(
                "the sender of its deletion may not publish it there, so send it or delete it again",
            )
        } else {
            None
        }
    }

    /// An account's copies, if the selector's sender could send them there today.
    fn copies(
        &self,
        selector: &StandingSelector,
        entry: usize,
        account: &AccountName,
    ) -> Result<Vec<(ChangeRequest, Resource)>, String> {
        let first = |problems: Vec<tfleet_schemas::Problem>| {
            problems.into_iter().next().map(|it| it.message)
        };
        let document = selector.original.as_ref().and_then(|it| it.for_account(entry, account));
        let context = ValidationContext { accounts: Some(self.accounts), now: None };
        let resources = parse_resources(&document.unwrap_or_default(), context);
        let resources = resources.map_err(|it| first(it).unwrap_or_default())?;
        let mut copies = Vec::from_iter(resources.iter().map(ChangeRequest::from));

        let who = self.access.principal_of(&selector.sender, self.now);
        if let Some(why) = first(who.authorize_event(self.event, &copies, &Known::default())) {
            return Err(why);
        }
        for copy in &mut copies {
            copy.version.set_event(&self.event.key());
            copy.version.without_secrets = who.without_secrets(copy);
            copy.version.conditions = who.conditions(copy);
            (copy.version.sent_by, copy.version.selection) =
                (who.authors(), Some(Selection::Matched));
        }
        Ok(copies.into_iter().zip(resources).collect())
    }
}

impl Step<'_> {
    fn ids(&self, kind: Kind) -> impl Iterator<Item = ResourceId> {
        self.copies.iter().map(|(it, _)| it.id.clone()).chain(self.dropped_ids(kind))
    }

    fn dropped_ids(&self, kind: Kind) -> impl Iterator<Item = ResourceId> {
        let account = kind.has_account().then(|| self.account.clone());
        self.dropped.iter().map(move |name| ResourceId {
            kind,
            account: account.clone(),
            name: name.clone(),
        })
    }

    /// The copies of that selector which the step removes, or replaces with another selector's.
    fn taken_from(
        &self,
        selector: &StandingSelector,
        kind: Kind,
    ) -> impl Iterator<Item = ResourceId> {
        let kept = if self.sent_at == selector.stamp { self.copies.len() } else { 0 };
        self.ids(kind).skip(kept)
    }

    /// Whether a person has stopped what this step would send: it was sent before, or Redis has lost it.
    fn is_stopped(&self, id: &ResourceId, stored: &Stored) -> bool {
        let newest = stored.version(id).map_or(0, |it| it.stamp).max(self.sent_at);
        let stop = stored.stops.get(&(id.key(), self.account.clone()));
        stop.is_some_and(|stamp| *stamp > if self.is_repeat { self.sent_at } else { newest })
    }

    /// Whether a person has rejected or cancelled a copy here, of a version that was sent `since`.
    fn has_stopped_put(&self, id: &ResourceId, since: u64, stored: &Stored) -> bool {
        let stop = stored.stops.get(&(id.key(), self.account.clone()));
        stop.is_some_and(|stamp| *stamp > since) && self.is_in_stack(id, stored)
    }

    fn is_in_stack(&self, id: &ResourceId, stored: &Stored) -> bool {
        stored.in_stacks.contains(&(id.key(), self.account.clone()))
    }

    fn of_copies(
        self,
        kind: Kind,
        stored: &Stored,
        former: &FormerNames,
        requests: &mut Vec<ChangeRequest>,
    ) {
        let with_version = |mut request: ChangeRequest| {
            let before = stored.version(&request.id);
            keep_revision(&mut request.version, before);
            let version = request.version.admit(before).ok()??;
            let sent_by = before.filter(|_| version.content.is_none()).map(|it| it.sent_by.clone());
            let (stamp, sent_by) =
                (before.map_or(0, |it| it.stamp), sent_by.unwrap_or(version.sent_by.clone()));
            Some(ChangeRequest { version: Version { stamp, sent_by, ..version }, ..request })
        };
        let removals = self.dropped_ids(kind).filter_map(|id| {
            let is_in_stack = self.is_in_stack(&id, stored);
            removal(id, &stored.known, is_in_stack)
        });
        let needed = self.copies.iter().filter(|(copy, resource)| {
            stored.version(&copy.id).is_none_or(|it| {
                let was_sent_later = it.selection.is_none() && it.stamp > self.sent_at;
                let is_renamed = |content| former.digests(resource).contains(content);
                !(was_sent_later
                    || it.content == copy.version.content
                    || it.content.as_ref().is_some_and(is_renamed))
            })
        });
        let all = removals.chain(needed.map(|(copy, _)| copy.clone()));
        requests.extend(all.filter(|it| !self.is_stopped(&it.id, stored)).filter_map(with_version));
    }

    /// A user keeps its version.
    fn of_user(self, stored: &Stored) -> Option<ChangeRequest> {
        let id = self.ids(Kind::IamUser).next().filter(|id| !self.is_stopped(id, stored))?;
        let head =
            stored.version(&id).filter(|it| it.selection.is_some() && it.content.is_some())?;
        let is_in_stack = self.is_in_stack(&id, stored);
        let mut request = ChangeRequest {
            id: ResourceId { name: head.name.clone(), ..id },
            version: Version {
                selection: Some(Selection::Matched),
                conditions: Default::default(),
                ..head.clone()
            },
            placements: [].into(),
            unmatched: [].into(),
            original: None,
            is_outdated: false,
        };
        let stack = StackRef { account: self.account.clone(), stack: StackId::iam() };
        match self.copies.into_iter().next() {
            Some((copy, _)) => {
                request.version.without_secrets.extend(copy.version.without_secrets);
                request.placements.extend(copy.placements);
            }
            None if is_in_stack => {
                request.unmatched.insert(stack.clone());
                request.placements.insert(stack, None);
            }
            None => return None,
        }
        Some(request)
    }
}
