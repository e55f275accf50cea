//! Stores a change to desired state: all of it, or nothing.

use std::collections::BTreeMap;

use tfleet_ledger::{Debounce, DurableWrite, Error, EventOrigin, Known};
use tfleet_schemas::{
    AuditAction, ChangeId, ChangeRequest, Event, Problem, Received, Refusal, Reply, ReplyBody,
    Request,
};

use super::Dispatcher;
use super::refusals::{refuse, reject};
use crate::access::Principal;
use crate::commands::CommandError;
use crate::fan_out::{audit_entries, fan_out};
use crate::sets::SetChange;
use crate::{conflicts, reviews, rollout, selectors, versions};

/// An event, with all that it stands for.
struct Change<'a> {
    event: &'a Event,
    requests: Vec<ChangeRequest>,
    /// The stored versions of the requests' resources.
    known: Known,
    set: SetChange,
    selectors: BTreeMap<String, DurableWrite>,
    undoes: Option<&'a ChangeId>,
    reason: Option<&'a str>,
}

impl Dispatcher {
    /// Returns `None` if another writer changed the ledger between the read and the write.
    pub(super) async fn admit(
        &self,
        received: &Received<'_>,
        event: &Event,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, Error> {
        let accounts = &self.rules().accounts;
        let _lock = self.intake_lock.lock().await;
        let set = match SetChange::of(&self.ledger, (event, who), accounts).await? {
            Ok(set) => set,
            Err((reason, problems)) => return Ok(Some(reject(received, reason, problems))),
        };
        if !selectors::catch_up(&self.ledger, self.commands.bucket.as_ref(), event).await? {
            let why = "the fleet does not know its selectors and their copies until a worker has rebuilt the ledger: send it again";
            return Ok(Some(refuse(received, Refusal::Unavailable, why.into())));
        }
        let narrowed = set.narrow(event);
        let event = narrowed.as_ref().unwrap_or(event);
        let mut requests = requests_of(event, who);
        requests.extend(set.deletions());
        let selectors =
            selectors::prepare(&self.ledger, (event, who), accounts, &mut requests, &set.withdrawn)
                .await?;
        let narrowed = set.leave_unchanged(narrowed.as_ref(), &mut requests);
        let event = narrowed.as_ref().unwrap_or(event);
        let known = self.known_of(&requests).await?;
        let change = Change { event, requests, known, set, selectors, undoes: None, reason: None };
        self.accept(received, change, who, origin).await
    }

    /// An undo is a put of the earlier versions, with a deletion of whatever had none.
    pub(super) async fn admit_undo(
        &self,
        received: &Received<'_>,
        command: &Event,
        (change_id, reason): (&ChangeId, Option<&str>),
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, CommandError> {
        let accounts = &self.rules().accounts;
        let _lock = self.intake_lock.lock().await;
        let undo = self.commands.undo_of(change_id, who).await?;
        let event = &command.with_request(Request::Put(undo.resources()?));
        let mut requests = requests_of(event, who);
        requests.extend(undo.deletions());
        let known = self.known_of(&requests).await?;
        undo.check((&requests, &known), (event, who), accounts)?;
        let earlier = undo.into_selectors();
        let selectors =
            selectors::restore(earlier, (event, who), accounts, (&mut requests, &known));
        let (set, undoes) = (SetChange::default(), Some(change_id));
        let change = Change { event, requests, known, set, selectors, undoes, reason };
        Ok(self.accept(received, change, who, origin).await?)
    }

    async fn known_of(&self, requests: &[ChangeRequest]) -> Result<Known, Error> {
        self.ledger.look_up(&Vec::from_iter(requests.iter().map(|it| it.id.key()))).await
    }

    async fn accept(
        &self,
        received: &Received<'_>,
        Change { event, mut requests, known, set, mut selectors, undoes, reason }: Change<'_>,
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, Error> {
        let (rules, key) = (self.rules(), event.key());
        requests.iter_mut().for_each(|request| request.version.set_event(&key));
        let forbidden = who.authorize_event(event, &requests, &known);
        if !forbidden.is_empty() {
            return Ok(Some(reject(received, Refusal::Forbidden, forbidden)));
        }

        let mut accepted = match fan_out(event, &requests, &known, &who.authors(), &rules.accounts)
        {
            Ok(accepted) => accepted,
            Err(conflicts) => {
                let problems = conflicts.iter().map(|(index, conflict)| {
                    let path = format!("{}/{}", event.pointer(*index), conflict.field());
                    Problem::new(path, conflict.to_string())
                });
                return Ok(Some(reject(received, Refusal::Invalid, problems.collect())));
            }
        };

        let conflicts = conflicts::find(&self.ledger, &requests, &known, &accepted).await?;
        if !conflicts.is_empty() {
            let problems = conflicts
                .into_iter()
                .map(|(index, message)| Problem::new(event.pointer(index), message));
            return Ok(Some(reject(received, Refusal::Invalid, problems.collect())));
        }

        let actor = &who.actor();
        let rollout = rules.staging.stage(&accepted, actor, &rules.accounts);
        accepted.audit =
            audit_entries(event, actor, &accepted, event.immediate && rollout.is_some());
        if let (Some(undone), Some(entry)) = (undoes, accepted.audit.first_mut()) {
            let because = reason.map(|it| format!(": {it}")).unwrap_or_default();
            (entry.action, entry.detail) =
                (AuditAction::Undo, Some(format!("change {undone}{because}")));
        }
        set.add_to(&mut accepted, event);
        reviews::bind(&self.ledger, (event, who), (&requests, &known), &mut accepted).await?;
        accepted.rollout = rollout.filter(|_| !(event.immediate || event.dryrun));
        accepted.contents = accepted.rollout.as_ref().and_then(|_| rollout::contents(&accepted));
        if accepted.rollout.is_some() {
            selectors::note_waves(&mut selectors, &key)?;
        }
        accepted.durable.extend(selectors.values().cloned());

        let reason = reason.or(event.overridefreeze.as_deref());
        let sender = versions::Origin { event, actor, undoes, reason };
        let altered = versions::prepare(&self.ledger, sender, &known, &accepted).await?;
        let replaced = selectors::replaced_by(&self.ledger, &selectors).await?;

        let settle = Debounce { quiet: self.settings.settle, limit: self.settings.settle_max };
        if !self.ledger.admit(&known, &accepted, origin, settle).await? {
            return Ok(None);
        }
        self.stored.notify_one();
        // The selectors come first, so that no undo finds the versions without them.
        let noted = async {
            if !(replaced.is_empty() || altered.is_empty()) {
                self.ledger.note_replaced_selectors(&key, &replaced).await?;
            }
            versions::store(&self.ledger, altered).await
        };
        if let Err(error) = noted.await {
            tracing::warn!(%error, "this change is missing from its resources' versions");
        }
        self.note_selectors(selectors.into_keys());
        tracing::info!(stacks = accepted.stacks.len(), dry_run = event.dryrun, "event accepted");
        Ok(Some(Reply::new(&accepted.event, ReplyBody::Accepted(accepted.accepted()))))
    }
}

/// The event's own requests, each with what its sender's rights make of it.
fn requests_of(event: &Event, who: &Principal) -> Vec<ChangeRequest> {
    let mut requests =
        if event.dryrun { event.request.dry_run_requests() } else { event.request.requests() };
    let key = event.key();
    for request in &mut requests {
        request.version.set_event(&key);
        request.version.without_secrets = who.without_secrets(request);
        request.version.conditions = who.conditions(request);
    }
    requests
}
