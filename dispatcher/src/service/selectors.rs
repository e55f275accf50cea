//! Compares the standing selectors with the accounts, whenever either has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;
use std::time::Duration;

use tfleet_ledger::{AcceptedEvent, Debounce, Durable, EventOrigin, SingletonTask};
use tfleet_schemas::{
    AccountId, Accounts, AuditAction, AuditEntry, ChangeRequest, Event, EventKey, Kind, Request,
    Scope, Selection, Version,
};

use super::{Dispatcher, Error, Rules};
use crate::conflicts;
use crate::selectors::{Evidence, FOLDER, Followed, Standing, follow};

const SOURCE: &str = "tfleet";
const NAMES_AT_ONCE: usize = 50;
/// Once an event has so many entries, the rest go in another.
const ENTRIES_IN_AN_EVENT: usize = 20_000;
const CHECK_PATIENCE: Duration = Duration::from_mins(1);

/// The selectors that wait for changes.
#[derive(Default)]
struct Waiting {
    /// How each change stood when it was last read, and the names of its selectors.
    changes: BTreeMap<EventKey, (Progress, BTreeSet<String>)>,
    cursor: u64,
}

/// Whether a change is under way, the size of its record, and how many results it awaits.
type Progress = (bool, usize, Option<i64>);

/// One event, as it is being put together.
struct Draft {
    event: Event,
    requests: Vec<ChangeRequest>,
    standing: Vec<(Durable<Standing>, Standing)>,
    /// For each selector that was looked at, why accounts that match it are left as they are.
    refusals: BTreeMap<String, Vec<String>>,
}

impl Dispatcher {
    /// Runs until the rules change.
    pub(super) async fn follow_selectors(&self, rules: &Rules) {
        let (mut has_looked_at_all, mut waiting) = (false, Waiting::default());
        loop {
            let followed = self.follow_once(rules, !has_looked_at_all, &mut waiting).await;
            has_looked_at_all = followed.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot follow the selectors; trying again");
                false
            });
            tokio::time::sleep(self.settings.sweep).await;
        }
    }

    /// Has the next sweep look at these.
    pub(super) fn note_selectors(&self, names: impl IntoIterator<Item = String>) {
        self.new_selectors.lock().unwrap_or_else(PoisonError::into_inner).extend(names);
    }

    /// Gives `false` while the ledger is being rebuilt, since it may then have old selectors.
    async fn follow_once(
        &self,
        rules: &Rules,
        all: bool,
        waiting: &mut Waiting,
    ) -> Result<bool, Error> {
        if !self.ledger.is_singleton_task_done(SingletonTask::Rebuild).await? {
            return Ok(false);
        }
        let doubts =
            self.ledger.take_singleton_task(SingletonTask::CheckSelectors, CHECK_PATIENCE).await?;
        let mut names =
            std::mem::take(&mut *self.new_selectors.lock().unwrap_or_else(PoisonError::into_inner));
        if all || doubts {
            names.extend(self.ledger.durable_names(FOLDER).await?);
        }
        names.extend(self.take_ready(waiting).await?);

        // A user may need a group that another selector brings, so users come last.
        let mut names = Vec::from_iter(names);
        names.sort_by_key(|name| name.starts_with(Kind::IamUser.as_str()));
        let mut rest = &names[..];
        while !rest.is_empty() {
            let (draft, used) = self.draft(rules, rest, doubts, waiting).await?;
            if self.store_draft(draft, &rules.accounts).await? {
                rest = &rest[used..];
            }
        }
        if doubts {
            self.ledger.keep_singleton_task(SingletonTask::CheckSelectors, None).await?;
        }
        Ok(true)
    }

    /// The selectors whose changes have no waves to go, and have moved since they were last read.
    async fn take_ready(&self, waiting: &mut Waiting) -> Result<BTreeSet<String>, Error> {
        let progressed = self.ledger.progressed(&mut waiting.cursor).await?;
        let mut ready = BTreeSet::new();
        for change in progressed.unwrap_or_else(|| waiting.changes.keys().cloned().collect()) {
            let Some((before, _)) = waiting.changes.get(&change) else { continue };
            let now @ (is_underway, ..) = self.progress_of(&change).await?;
            if now != *before && !is_underway {
                ready.extend(waiting.changes.remove(&change).into_iter().flat_map(|it| it.1));
            }
        }
        Ok(ready)
    }

    /// Gives an event for the first of `names`, and how many those are.
    async fn draft(
        &self,
        rules: &Rules,
        names: &[String],
        doubts: bool,
        waiting: &mut Waiting,
    ) -> Result<(Draft, usize), Error> {
        let id = format!("{}{}", Selection::EVENT_PREFIX, uuid::Uuid::now_v7());
        let event = Event::new(SOURCE.to_owned(), id, Request::Put(Vec::new()));
        let (requests, standing, refusals) = Default::default();
        let mut draft = Draft { event, requests, standing, refusals };
        let mut used = 0;
        let mut progress = BTreeMap::<EventKey, Progress>::new();
        let mut evidence = BTreeMap::<EventKey, Evidence>::new();
        for batch in names.chunks(NAMES_AT_ONCE) {
            for stored in self.ledger.durable::<Standing>(FOLDER, batch.to_vec()).await? {
                draft.refusals.insert(stored.name.clone(), Vec::new());
                let Some(mut standing) = stored.value.clone() else { continue };
                for change in standing.awaited() {
                    if evidence.contains_key(&change) {
                        continue;
                    }
                    progress.insert(change.clone(), self.progress_of(&change).await?);
                    evidence.insert(change.clone(), Evidence::of(&self.ledger, &change).await?);
                }
                standing.judge(&self.ledger, &stored.name, &evidence, &rules.accounts).await?;
                for change in standing.awaited() {
                    let first = (progress[&change], BTreeSet::new());
                    waiting.changes.entry(change).or_insert(first).1.insert(stored.name.clone());
                }
                let (subject, fleet) =
                    ((&*stored.name, &mut standing), (&rules.accounts, &rules.access));
                let Followed { requests, refusals } =
                    follow(&self.ledger, subject, (&draft.event, doubts), fleet).await?;
                draft.refusals.insert(stored.name.clone(), refusals);
                if !requests.is_empty() || stored.value.as_ref() != Some(&standing) {
                    draft.requests.extend(requests);
                    draft.standing.push((stored, standing));
                }
            }
            used += batch.len();
            if draft.requests.iter().map(|it| it.placements.len()).sum::<usize>()
                > ENTRIES_IN_AN_EVENT
            {
                break;
            }
        }
        Ok((draft, used))
    }

    async fn progress_of(&self, change: &EventKey) -> Result<Progress, Error> {
        let (answers, open) = self.ledger.progress(change).await?;
        Ok((self.ledger.is_underway(change).await?, answers, open))
    }

    /// Gives `false` if an event has changed one of the selectors or their resources meanwhile.
    async fn store_draft(
        &self,
        Draft { event, mut requests, mut standing, mut refusals }: Draft,
        accounts: &Accounts,
    ) -> Result<bool, Error> {
        let _lock = self.intake_lock.lock().await;
        // A user gets a new stamp here, and a delivery leaves out a version that is not the newest.
        self.ledger.deliver_all().await?;
        let known =
            self.ledger.look_up(&Vec::from_iter(requests.iter().map(|it| it.id.key()))).await?;
        let stamp_of = |it: &ChangeRequest| {
            known.resources[&it.id.key()].version.as_ref().map_or(0, |it| it.stamp)
        };
        if requests.iter().any(|it| stamp_of(it) != it.version.stamp) {
            return Ok(false);
        }
        let accept = |requests: &[ChangeRequest]| {
            let mut accepted = AcceptedEvent { is_partial: true, ..AcceptedEvent::of(&event) };
            for request in requests {
                let version = Version {
                    stamp: known.now.max(stamp_of(request) + 1),
                    ..request.version.clone()
                };
                // A record's id does not name its stack.
                let earlier = known.resources[&request.id.key()].stacks.iter();
                for stack in request
                    .placements
                    .keys()
                    .chain(earlier.filter(|_| request.id.account.is_some()))
                {
                    let entries = accepted.stacks.entry(stack.clone()).or_default();
                    entries.insert(request.id.key(), request.entry(stack, &version));
                }
                accepted.versions.insert(request.id.key(), version);
            }
            accepted
        };
        let conflicts =
            conflicts::find(&self.ledger, &requests, &known, &accept(&requests)).await?;
        let mut refused = BTreeSet::new();
        for (index, cause) in conflicts {
            let (name, account) = name_and_account(&requests[index], accounts);
            let why = format!("{}: {cause}", requests[index].id);
            refusals.entry(name.clone()).or_default().push(why);
            refused.insert((name, account));
        }
        self.warn_of(refusals).await?;
        requests.retain(|it| !refused.contains(&name_and_account(it, accounts)));
        for (stored, new) in &mut standing {
            let own = refused.iter().filter(|(name, _)| *name == stored.name);
            for account in own.filter_map(|(_, account)| account.as_ref()) {
                stored.value.iter().for_each(|before| new.take_back(account, before));
            }
        }
        let durable =
            Vec::from_iter(standing.iter().map(|(stored, new)| stored.replace(new.to_store())));
        if requests.is_empty() {
            return Ok(durable.is_empty() || self.ledger.write_durable(&durable).await?);
        }

        let mut accepted = AcceptedEvent { durable, ..accept(&requests) };
        let scopes = accepted.stacks.keys().cloned().map(Scope::Stack);
        let audit = AuditEntry::new(AuditEntry::FLEET, AuditAction::FollowSelectors, scopes);
        let audit = audit.about(accepted.versions.keys().cloned());
        accepted.audit = vec![AuditEntry {
            event_id: Some(event.id.clone()),
            change_id: Some(event.key()),
            ..audit
        }];
        let settle = Debounce { quiet: self.settings.settle, limit: self.settings.settle_max };
        let is_stored =
            self.ledger.admit(&known, &accepted, &EventOrigin::default(), settle).await?;
        if is_stored {
            tracing::info!(event = event.id, stacks = accepted.stacks.len(), "selectors followed");
            self.stored.notify_one();
        }
        Ok(is_stored)
    }

    async fn warn_of(&self, refusals: BTreeMap<String, Vec<String>>) -> Result<(), Error> {
        let warning = |(resource, all): (String, Vec<String>)| {
            let text = all.first().map(|first| {
                let accounts = all.len();
                tracing::warn!(resource, accounts, first, "a selector is not followed");
                let others = match accounts - 1 {
                    0 => String::new(),
                    more => format!(", and {more} more"),
                };
                format!("the selector of {resource} is not followed in {first}{others}")
            });
            (resource, text)
        };
        Ok(self.ledger.set_selector_warnings(&refusals.into_iter().map(warning).collect()).await?)
    }
}

/// The selectors that a request follows, and the one account that it is for.
fn name_and_account(request: &ChangeRequest, accounts: &Accounts) -> (String, Option<AccountId>) {
    let first = request.placements.keys().next().map(|it| &it.account);
    let account = request.id.account.as_ref().or(first).and_then(|it| accounts.get(it));
    (request.id.key().in_any_account(), account.map(|it| it.id.clone()))
}
