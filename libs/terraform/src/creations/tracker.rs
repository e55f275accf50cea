//! Joins what terraform prints to what passes the provider proxy. Only terraform knows a
//! creation's address, and only the provider's answer has the object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::Deserialize;
use tfleet_schemas::Address;
use tokio::sync::{Mutex, watch};

use super::Creations;
use super::planned::{self, Planned};
use super::wire::{self, Object};
use crate::{Error, ExitKind, PlanDetail, State};

/// Terraform prints that a creation starts before it makes the call.
const LINE_PATIENCE: Duration = Duration::from_secs(30);

/// Stores the record where the next run finds it, and tells whether that worked.
pub type SaveCreations = Arc<dyn Fn(Creations) -> BoxFuture<'static, bool> + Send + Sync>;

/// It does nothing until a session is told to track its apply. Clones share it.
#[derive(Clone, Default)]
pub struct CreationTracker {
    progress: watch::Sender<Option<Progress>>,
    /// The edition of the record that was saved last.
    saved: Arc<Mutex<u64>>,
}

struct Progress {
    planned: BTreeMap<Address, Planned>,
    record: Creations,
    /// Counts the changes to `record`.
    edition: u64,
    save: SaveCreations,
    started: BTreeSet<Address>,
    by_type: BTreeMap<String, Calls>,
    /// The providers have been told to abandon their calls, or one has died, so an error proves nothing.
    is_stopping: bool,
}

/// The creations of one type of a proxied provider.
#[derive(Default)]
struct Calls {
    announced: usize,
    made: usize,
    unanswered: usize,
    /// Answers that terraform has not yet given an address.
    unmatched: Vec<Object>,
}

#[derive(Deserialize)]
struct Line {
    r#type: String,
    hook: Hook,
}

#[derive(Deserialize)]
struct Problem {
    diagnostic: Diagnostic,
}

#[derive(Deserialize)]
struct Diagnostic {
    summary: String,
}

impl Problem {
    fn is_of_lost_provider(&self) -> bool {
        ["Plugin did not respond", "Plugin error", "Request cancelled"]
            .contains(&&*self.diagnostic.summary)
    }
}

#[derive(Deserialize)]
struct Hook {
    resource: Subject,
    /// A provisioner's line has none.
    action: Option<String>,
    id_key: Option<String>,
    id_value: Option<String>,
}

#[derive(Deserialize)]
struct Subject {
    addr: Address,
}

impl CreationTracker {
    /// No call to a provider that is not among `proxied` is seen, so all of that provider's
    /// creations count as begun from the start.
    pub(crate) async fn begin(
        &self,
        (plan, state): (&PlanDetail, &State),
        proxied: &BTreeSet<&str>,
        save: SaveCreations,
    ) -> Result<bool, Error> {
        let planned = planned::read(plan.document(), state)?;
        let (mut record, mut by_type) = (Creations::default(), BTreeMap::new());
        for (address, Planned { creation, provider, .. }) in &planned {
            match provider.as_deref() {
                Some(provider) if proxied.contains(provider) => {
                    by_type.insert(creation.resource_type().to_owned(), Calls::default());
                }
                Some(_) => _ = record.0.insert(address.clone(), creation.clone()),
                None => {}
            }
        }
        let (edition, started) = (u64::from(!record.is_empty()), BTreeSet::new());
        let progress =
            Progress { planned, record, edition, save, started, by_type, is_stopping: false };
        self.progress.send_replace(Some(progress));
        Ok(self.flush().await)
    }

    pub(crate) fn is_tracking(&self) -> bool {
        self.progress.borrow().is_some()
    }

    /// Reads a line of `apply -json`.
    pub(crate) fn read(&self, line: &[u8]) {
        if self.is_tracking()
            && serde_json::from_slice(line).is_ok_and(|it: Problem| it.is_of_lost_provider())
        {
            self.stopping();
        }
        let line = self.is_tracking().then(|| serde_json::from_slice::<Line>(line).ok()).flatten();
        let is_of_creation = |it: &Line| it.hook.action.as_ref().is_none_or(|it| it == "create");
        let Some(Line { r#type, hook }) = line.filter(is_of_creation) else {
            return;
        };
        self.update(|progress| match r#type.as_str() {
            "apply_start" => progress.start(hook.resource.addr),
            "provision_start" => progress.provision(&hook.resource.addr),
            "apply_complete" => progress.complete(&hook),
            _ => None,
        });
        let tracker = self.clone();
        tokio::spawn(async move { tracker.flush().await });
    }

    /// Waits until the record of a creation is saved. Gives `false` if it could not be.
    pub(crate) async fn announce(&self, kind: &str) -> bool {
        let number = self.update_calls(kind, |calls| {
            calls.made += 1;
            calls.made
        });
        let is_announced = |progress: &Option<Progress>| {
            progress.as_ref().and_then(|it| it.by_type.get(kind)).map(|it| it.announced) >= number
        };
        let mut progress = self.progress.subscribe();
        let announced = async { progress.wait_for(is_announced).await.is_ok() };
        tokio::time::timeout(LINE_PATIENCE, announced).await == Ok(true) && self.flush().await
    }

    pub(crate) fn sent(&self, kind: &str) {
        self.update_calls(kind, |calls| calls.unanswered += 1);
    }

    pub(crate) fn answered(&self, kind: &str, response: Bytes) {
        self.update(|Progress { by_type, is_stopping, .. }| {
            let object = wire::created(response).filter(|it| it.is_some() || !*is_stopping)?;
            let calls = by_type.get_mut(kind)?;
            calls.unanswered -= 1;
            calls.unmatched.extend(object);
            Some(())
        });
    }

    pub(crate) fn stopping(&self) {
        self.progress.send_modify(|all| all.iter_mut().for_each(|it| it.is_stopping = true));
    }

    /// Notes a state that terraform has written. If the bucket does not have it, its new objects
    /// are copied to the record.
    pub fn saw_state(&self, state: &State, is_stored: bool) {
        self.update(|Progress { record, edition, by_type, .. }| {
            let arrived = record.0.iter().filter(|(address, it)| it.is_in(address, state));
            let arrived = BTreeSet::from_iter(arrived.map(|(address, _)| address.clone()));
            let ids = BTreeSet::from_iter(arrived.iter().map(|it| state.current_id(it)));
            for calls in by_type.values_mut() {
                calls
                    .unmatched
                    .retain(|it| !ids.contains(&it.attributes["id"].as_str().or(Some(""))));
            }
            if is_stored {
                record.0.retain(|address, _| !arrived.contains(address));
            } else {
                for (address, resource) in state.objects_at(&arrived) {
                    record.0.get_mut(&address)?.resource = resource;
                }
            }
            *edition += u64::from(!is_stored && !arrived.is_empty());
            Some(())
        });
    }

    /// Drops the creations that are known to have made nothing, and saves what is left.
    pub(crate) async fn end(&self, exit: ExitKind) {
        let has_ended_itself = matches!(exit, ExitKind::Succeeded | ExitKind::Failed);
        self.update(|Progress { record, edition, started, by_type, is_stopping, .. }| {
            let before = record.0.len();
            record.0.retain(|address, creation| {
                let may_exist = match by_type.get(creation.resource_type()) {
                    Some(calls) => {
                        calls.unanswered > 0 || !(has_ended_itself || calls.unmatched.is_empty())
                    }
                    None => !has_ended_itself || *is_stopping,
                };
                creation.is_answered() || (may_exist && started.contains(address))
            });
            *edition += u64::from(record.0.len() < before);
            Some(())
        });
        self.flush().await;
    }

    /// The creations that no stored state has.
    pub fn unsaved(&self) -> Creations {
        self.progress.borrow().as_ref().map(|it| it.record.clone()).unwrap_or_default()
    }

    /// Callers that wait together share one write.
    async fn flush(&self) -> bool {
        let wanted = self.progress.borrow().as_ref().map_or(0, |it| it.edition);
        let mut saved = self.saved.lock().await;
        let saving = self
            .progress
            .borrow()
            .as_ref()
            .filter(|_| *saved < wanted)
            .map(|it| (it.edition, (it.save)(it.record.clone())));
        if let Some((edition, saving)) = saving
            && saving.await
        {
            *saved = edition;
        }
        *saved >= wanted
    }

    fn update<T>(&self, change: impl FnOnce(&mut Progress) -> Option<T>) -> Option<T> {
        let mut outcome = None;
        self.progress.send_modify(|progress| outcome = progress.as_mut().and_then(change));
        outcome
    }

    fn update_calls<T>(&self, kind: &str, change: impl FnOnce(&mut Calls) -> T) -> Option<T> {
        self.update(|progress| progress.by_type.get_mut(kind).map(change))
    }
}

impl Progress {
    /// A `terraform_data` asks no cloud for anything, so it is never in doubt. As in terraform, a
    /// provisioner that did not finish runs again.
    fn start(&mut self, address: Address) -> Option<()> {
        let creation =
            self.planned.get(&address).filter(|it| it.provider.is_some())?.creation.clone();
        if let Some(calls) = self.by_type.get_mut(creation.resource_type()) {
            calls.announced += 1;
        }
        self.started.insert(address.clone());
        self.record.0.insert(address, creation);
        self.edition += 1;
        Some(())
    }

    /// The provider has answered by now. The object is tainted until its provisioners have ended.
    fn provision(&mut self, address: &Address) -> Option<()> {
        let creation = self.record.0.get_mut(address).filter(|it| !it.is_answered())?;
        let unmatched = &mut self.by_type.get_mut(creation.resource_type())?.unmatched;
        // This line has no id by which to choose among several answers.
        let is_only = unmatched.len() == 1;
        creation.answer(unmatched.pop_if(|_| is_only)?);
        creation.instance()["status"] = "tainted".into();
        self.edition += 1;
        Some(())
    }

    fn complete(&mut self, Hook { resource, id_key, id_value, .. }: &Hook) -> Option<()> {
        let Planned { creation, provider, arguments } = self.planned.get(&resource.addr)?;
        if provider.is_none() {
            let mut creation = creation.clone();
            creation.identify(id_value.as_deref()?);
            creation.instance()["attributes"].as_object_mut()?.extend(arguments.clone());
            self.record.0.insert(resource.addr.clone(), creation);
            self.edition += 1;
            return Some(());
        }
        let creation = self.record.0.get_mut(&resource.addr)?;
        if creation.instance().as_object_mut()?.remove("status").is_none() {
            let unmatched = &mut self.by_type.get_mut(creation.resource_type())?.unmatched;
            let is_it = |it: &Object| {
                id_key
                    .as_ref()
                    .is_some_and(|key| it.attributes[key].as_str() == id_value.as_deref())
            };
            let index = unmatched.iter().position(is_it).or((unmatched.len() == 1).then_some(0))?;
            creation.answer(unmatched.remove(index));
        }
        self.edition += 1;
        Some(())
    }
}

impl std::fmt::Debug for CreationTracker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("CreationTracker").field(&self.unsaved()).finish()
    }
}
