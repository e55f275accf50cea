//! The changes that bring accounts in line with the standing selectors.

use std::collections::BTreeSet;

use tfleet_ledger::{Error, Known, Ledger};
use tfleet_schemas::{
    AccountName, Accounts, ChangeRequest, Event, Kind, Moment, ResourceId, Selection, StackId,
    StackRef, ValidationContext, Version, parse_resources,
};

use super::sent::{keep_revision, removal};
use super::standing::{Difference, Placed, Proof, Standing, StandingSelector};
use crate::access::AccessSettings;

/// What one [`Standing`] calls for.
#[derive(Debug, Default)]
pub(crate) struct Followed {
    /// Each has the version that is to be stored, with the stamp of the one that it replaces. A user
    /// goes only to its `placements`, and stays as it is elsewhere.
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
    copies: Vec<ChangeRequest>,
    dropped: BTreeSet<String>,
    sent_at: u64,
}

/// Brings `standing` up to date, and gives what has to be sent for that. `name` is its kind and name.
pub(crate) async fn follow(
    ledger: &Ledger,
    (name, standing): (&str, &mut Standing),
    (event, doubts): (&Event, bool),
    (accounts, access): (&Accounts, &AccessSettings),
) -> Result<Followed, Error> {
    let follower = Follower { event, accounts, access, now: crate::clock::now(), doubts };
    let kind = name.split('/').next().and_then(|kind| kind.parse().ok());
    let kind = kind.ok_or_else(|| Error::Unreadable(format!("{name} names no kind")))?;
    let mut followed = Followed::default();
    let steps = follower.steps(standing, &mut followed.refusals);
    let ids = steps.iter().flat_map(|step| step.ids(kind));
    let known =
        ledger.look_up(&Vec::from_iter(BTreeSet::from_iter(ids.map(|it| it.key())))).await?;
    for step in steps {
        match kind {
            Kind::IamUser => step.of_user(&known, &mut followed.requests),
            _ => step.of_copies(kind, &known, &mut followed.requests),
        }
    }
    Ok(followed)
}

impl<'a> Follower<'a> {
    fn steps(&self, standing: &mut Standing, refusals: &mut Vec<String>) -> Vec<Step<'a>> {
        let (before, mut steps) = (standing.clone(), Vec::new());
        for (name, account, difference) in before.differences(self.accounts, self.doubts) {
            let (copies, sent_at, placed) = match difference {
                // The selector that an account has left may have been stopped, and its successor too.
                Difference::NoLongerMatches
                    if before.selectors.iter().any(|it| it.proof != Proof::InForce) =>
                {
                    continue;
                }
                Difference::NoLongerMatches => (Vec::new(), 0, None),
                Difference::Matches(selector, _) if selector.proof != Proof::InForce => continue,
                Difference::Matches(selector, basis) => {
                    match self.copies(selector, basis.entry, name) {
                        Ok(copies) => {
                            let names =
                                copies.iter().map(|it| it.id.name.to_ascii_lowercase()).collect();
                            (
                                copies,
                                selector.stamp,
                                Some(Placed { basis, names, was_unasked: true }),
                            )
                        }
                        Err(why) => {
                            refusals.push(format!("{name}: {why}"));
                            continue;
                        }
                    }
                }
            };
            let kept = placed.as_ref().map(|it| it.names.clone()).unwrap_or_default();
            let earlier = match placed {
                Some(placed) => standing.placed.insert(account.id.clone(), placed),
                None => standing.placed.remove(&account.id),
            };
            let dropped = earlier.map(|it| &it.names - &kept).unwrap_or_default();
            let Some((account, _)) = self.accounts.get_key_value(name) else { continue };
            steps.push(Step { account, copies, dropped, sent_at });
        }
        steps
    }

    /// An account's copies, if the selector's sender could send them there today.
    fn copies(
        &self,
        selector: &StandingSelector,
        entry: usize,
        account: &AccountName,
    ) -> Result<Vec<ChangeRequest>, String> {
        let first = |problems: Vec<tfleet_schemas::Problem>| {
            problems.into_iter().next().map(|it| it.message)
        };
        let document = selector.original.as_ref().and_then(|it| it.for_account(entry, account));
        let context = ValidationContext { accounts: Some(self.accounts), now: None };
        let resources = parse_resources(&document.unwrap_or_default(), context);
        let mut copies = Vec::from_iter(
            resources.map_err(|it| first(it).unwrap_or_default())?.iter().map(ChangeRequest::from),
        );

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
        Ok(copies)
    }
}

impl Step<'_> {
    fn ids(&self, kind: Kind) -> impl Iterator<Item = ResourceId> {
        self.copies.iter().map(|it| it.id.clone()).chain(self.dropped_ids(kind))
    }

    fn dropped_ids(&self, kind: Kind) -> impl Iterator<Item = ResourceId> {
        let account = kind.has_account().then(|| self.account.clone());
        self.dropped.iter().map(move |name| ResourceId {
            kind,
            account: account.clone(),
            name: name.clone(),
        })
    }

    fn of_copies(self, kind: Kind, known: &Known, requests: &mut Vec<ChangeRequest>) {
        let with_version = |mut request: ChangeRequest| {
            let before = known.resources[&request.id.key()].version.as_ref();
            keep_revision(&mut request.version, before);
            let version = request.version.admit(before).ok()??;
            let sent_by = before.filter(|_| version.content.is_none()).map(|it| it.sent_by.clone());
            let (stamp, sent_by) =
                (before.map_or(0, |it| it.stamp), sent_by.unwrap_or(version.sent_by.clone()));
            Some(ChangeRequest { version: Version { stamp, sent_by, ..version }, ..request })
        };
        requests.extend(
            self.dropped_ids(kind).filter_map(|id| removal(id, known)).filter_map(with_version),
        );
        let is_needed = |copy: &ChangeRequest| {
            known.resources[&copy.id.key()].version.as_ref().is_none_or(|it| {
                let was_sent_later = it.selection.is_none() && it.stamp > self.sent_at;
                !was_sent_later && it.content != copy.version.content
            })
        };
        requests.extend(
            self.copies.iter().filter(|it| is_needed(it)).cloned().filter_map(with_version),
        );
    }

    /// A user keeps its version, and gets one request for all of the accounts that change.
    fn of_user(self, known: &Known, requests: &mut Vec<ChangeRequest>) {
        let Some(id) = self.ids(Kind::IamUser).next() else { return };
        let head = known.resources[&id.key()].version.as_ref();
        let Some(version) = head.filter(|it| it.selection.is_some() && it.content.is_some()) else {
            return;
        };
        if requests.is_empty() {
            let version = Version {
                selection: Some(Selection::Matched),
                conditions: Default::default(),
                ..version.clone()
            };
            let id = ResourceId { name: version.name.clone(), ..id };
            requests.push(ChangeRequest {
                id,
                version,
                placements: [].into(),
                unmatched: [].into(),
                original: None,
            });
        }
        let (request, stack) =
            (&mut requests[0], StackRef { account: self.account.clone(), stack: StackId::iam() });
        match self.copies.into_iter().next() {
            Some(copy) => {
                request.version.without_secrets.extend(copy.version.without_secrets);
                request.placements.extend(copy.placements);
            }
            None => {
                request.unmatched.insert(stack.clone());
                request.placements.insert(stack, None);
            }
        }
    }
}
