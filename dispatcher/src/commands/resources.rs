//! One resource: what is active, what is pending, its state in each stack, and its versions.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_ledger::{
    PastVersion, Phase, Placement, RawEntry, StackStatus, StopKind, VersionDecision,
};
use tfleet_schemas::{
    Digest, EventKey, Kind, MarkedLine, Moment, PlanId, ResourceId, ResourceKey, ResourceQuery,
    Scope, StackRef,
};

use super::{CommandError, Commands, Result};
use crate::access::Principal;
use crate::document;

const MAX_LINES: usize = 400;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResourceDetail {
    #[serde(flatten)]
    pub id: ResourceId,
    /// The set that it is in.
    pub set: Option<String>,
    /// The version that is applied, with secrets masked. It is null if none is.
    pub active: Option<Value>,
    /// Present if the newest version is not applied everywhere.
    pub pending: Option<Pending>,
    pub stacks: Vec<StackState>,
    /// Newest first.
    pub versions: Vec<VersionDetail>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    /// It is null if the resource is to be deleted.
    pub resource: Option<Value>,
    /// How it differs from the active version.
    pub lines: Vec<MarkedLine>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StackState {
    #[serde(flatten)]
    pub stack: StackRef,
    pub state: ResourceState,
    /// The error, or what the resource waits for.
    pub message: Option<String>,
    pub plan_id: Option<PlanId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ResourceState {
    Applied,
    Queued,
    Running,
    AwaitingApproval,
    Waiting,
    Blocked,
    Failed,
    Rejected,
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VersionDetail {
    pub change_id: EventKey,
    pub event_id: String,
    pub source: String,
    pub at: Moment,
    pub actor: String,
    pub action: VersionAction,
    pub revision: Option<u64>,
    /// The change that this one has undone.
    pub undoes: Option<EventKey>,
    pub reason: Option<String>,
    pub decisions: Vec<VersionDecision>,
    /// The values before and after. It is empty if only masked values have changed.
    pub lines: Vec<MarkedLine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VersionAction {
    Create,
    Update,
    Delete,
    Forget,
}

/// A document as it is stored, with its variables that are known not to be sensitive.
pub(super) type Stored = (Value, Vec<String>);

impl Commands {
    /// A resource that the caller may not see is not found, as if it did not exist.
    pub(crate) async fn resource_for(
        &self,
        query: &ResourceQuery,
        who: &Principal,
    ) -> Result<ResourceDetail> {
        let mut id = self.identify(query, who).await?;
        let key = id.key();
        let known = self.ledger.look_up(std::slice::from_ref(&key)).await?.resources.remove(&key);
        let known = known.unwrap_or_default();
        let pairs =
            Vec::from_iter(known.stacks.iter().filter(|it| who.sees(it)).map(|it| (&key, it)));
        let placements =
            Vec::from_iter(self.ledger.placements(&pairs).await?.into_iter().flatten());
        let versions = self.versions_for(&key, who).await?;
        if placements.is_empty() && versions.is_empty() {
            return Err(unknown(&id));
        }
        id.name = known.version.map_or(id.name, |version| version.name);

        let active = self.shown(&placements, |it| it.active.as_ref()).await?;
        let desired = self.shown(&placements, |it| Some(&it.desired)).await?;
        let differs = |it: &Placement| {
            it.is_pending
                && it.active.as_ref().map(|it| &it.version.content)
                    != Some(&it.desired.version.content)
        };
        let pending = placements.iter().any(differs).then(|| Pending {
            lines: difference(active.clone(), desired.clone()),
            resource: desired.map(|(it, plain)| document::masked(it, &plain)),
        });
        let active = active.map(|(it, plain)| document::masked(it, &plain));
        Ok(ResourceDetail {
            id,
            set: self.ledger.sets_of(std::slice::from_ref(&key)).await?.remove(&key),
            active,
            pending,
            stacks: self.states(&key, &placements).await?,
            versions,
        })
    }

    /// Finds the account, if the query names none.
    async fn identify(&self, query: &ResourceQuery, who: &Principal) -> Result<ResourceId> {
        let name = match query.kind {
            Kind::Route53Zone => query.name.trim_end_matches('.'),
            _ => &query.name,
        };
        let id = ResourceId { name: name.to_owned(), ..query.id() };
        if id.account.is_some() || !id.kind.has_account() {
            return Ok(id);
        }
        let stacks = self.ledger.stacks(&Scope::Fleet).await?.into_iter();
        let accounts = BTreeSet::from_iter(stacks.map(|it| it.account));
        let accounts =
            accounts.into_iter().filter(|it| document::sees_kind(who, it.clone(), id.kind));
        let ids = accounts.map(|account| ResourceId { account: Some(account), ..id.clone() });
        let mut ids = BTreeMap::from_iter(ids.map(|id| (id.key(), id)));
        match &self.ledger.existing(ids.keys().cloned().collect()).await?[..] {
            [] => Err(unknown(&id)),
            [only] => Ok(ids.remove(only).unwrap_or(id)),
            several => {
                let names = several.iter().take(5).filter_map(|key| ids[key].account.as_ref());
                let names = Vec::from_iter(names.map(|it| it.as_str())).join(", ");
                let count = several.len();
                Err(CommandError::Refused(format!(
                    "{count} accounts have {id}, such as {names}: name the account"
                )))
            }
        }
    }

    async fn shown(
        &self,
        placements: &[Placement],
        entry: fn(&Placement) -> Option<&RawEntry>,
    ) -> Result<Option<Stored>> {
        let module = placements.iter().filter(|it| it.stack.module().is_some());
        let plain = match module.filter_map(|it| Some((&it.stack, entry(it)?))).next() {
            Some((stack, entry)) => self.ledger.plain_variables(stack, entry.version.stamp).await?,
            None => Vec::new(),
        };
        Ok(document::assemble(placements.iter().filter_map(entry)).map(|it| (it, plain)))
    }

    async fn states(&self, key: &ResourceKey, placements: &[Placement]) -> Result<Vec<StackState>> {
        let stacks = Vec::from_iter(placements.iter().map(|it| it.stack.clone()));
        let mut states = Vec::new();
        for (placement, status) in placements.iter().zip(self.ledger.statuses_of(&stacks).await?) {
            let mut plan_id = None;
            for id in &status.plans {
                if self.ledger.plan(id).await?.is_some_and(|it| it.requested_by.contains(key)) {
                    plan_id = Some(id.clone());
                }
            }
            let (state, message) = state(key, placement, &status, plan_id.is_some());
            states.push(StackState { stack: status.stack, state, message, plan_id });
        }
        Ok(states)
    }

    async fn versions_for(&self, key: &ResourceKey, who: &Principal) -> Result<Vec<VersionDetail>> {
        let versions = self.ledger.versions(std::slice::from_ref(key)).await?.concat();
        let documents = self.documents_of(versions.iter().map(|it| (key, it))).await?;
        let mut decisions = self.ledger.decisions(key).await?;
        let mut details = Vec::new();
        for version in versions {
            let own = Vec::from_iter(decisions.extract_if(.., |it| it.sent >= version.at));
            let [whole_before, whole_after] = [&version.before, &version.after]
                .map(|it| documents.get(&(key.clone(), it.clone()?)));
            let [before, after] = [whole_before, whole_after].map(|it| visible(it?, who));
            // A user's version may concern only accounts that the caller may not see.
            if before.as_ref().map(|it| &it.0) == after.as_ref().map(|it| &it.0) {
                continue;
            }
            let action = VersionAction::of(&version);
            let PastVersion {
                change_id,
                event_id,
                source,
                at,
                actor,
                revision,
                undoes,
                reason,
                ..
            } = version;
            let (decisions, lines) = (own, difference(before, after));
            details.push(VersionDetail {
                change_id,
                event_id,
                source,
                at,
                actor,
                action,
                revision,
                undoes,
                reason,
                decisions,
                lines,
            });
        }
        Ok(details)
    }

    /// Those documents of the versions that are still kept.
    pub(super) async fn documents_of<'a>(
        &self,
        versions: impl Iterator<Item = (&'a ResourceKey, &'a PastVersion)>,
    ) -> Result<BTreeMap<(ResourceKey, Digest), Stored>> {
        let mut wanted = BTreeSet::new();
        for (key, version) in versions {
            wanted.extend(version.before.iter().chain(&version.after).map(|digest| (key, digest)));
        }
        let wanted = Vec::from_iter(wanted);
        let found = wanted.iter().zip(self.ledger.documents(&wanted).await?);
        Ok(found
            .filter_map(|(&(key, digest), it)| Some(((key.clone(), digest.clone()), it?)))
            .collect())
    }
}

impl VersionAction {
    pub(super) fn of(version: &PastVersion) -> Self {
        match (&version.before, &version.after) {
            (_, None) if version.forget => Self::Forget,
            (_, None) => Self::Delete,
            (None, _) => Self::Create,
            _ => Self::Update,
        }
    }
}

pub(super) fn visible((whole, plain): &Stored, who: &Principal) -> Option<Stored> {
    Some((document::visible(whole.clone(), who)?, plain.clone()))
}

/// A variable that one side may show is shown on the other too, if its value is the same there.
pub(super) fn difference(before: Option<Stored>, after: Option<Stored>) -> Vec<MarkedLine> {
    let [(old, mut old_plain), (new, mut new_plain)] =
        [before, after].map(Option::unwrap_or_default);
    let is_same = |name: &&String| old["spec"]["variables"][name] == new["spec"]["variables"][name];
    let shared = Vec::from_iter(old_plain.iter().chain(&new_plain).filter(is_same).cloned());
    old_plain.extend(shared.iter().cloned());
    new_plain.extend(shared);
    let [old, new] = [(old, old_plain), (new, new_plain)].map(|(whole, plain)| {
        let mut whole = document::masked(whole, &plain);
        if let Some(key) = whole.pointer_mut("/spec/pgp_key") {
            *key = format!("(digest {:.8})", Digest::of(key).as_str()).into();
        }
        whole
    });
    MarkedLine::at_most(MarkedLine::between(&old, &new), MAX_LINES)
}

fn state(
    key: &ResourceKey,
    placement: &Placement,
    status: &StackStatus,
    is_held: bool,
) -> (ResourceState, Option<String>) {
    let mut failures = status.health.failures.iter().rev();
    let failure = failures.find(|it| it.resources.is_empty() || it.resources.contains(key));
    let verdict = status.result.as_ref().map(|it| &it.verdict);
    match (placement.stop, status.phase) {
        (Some(StopKind::Rejected), _) => (ResourceState::Rejected, None),
        (Some(StopKind::Cancelled), _) => (ResourceState::Cancelled, None),
        (_, Phase::Running) if placement.is_pending => (ResourceState::Running, None),
        (_, Phase::Due | Phase::Queued) if placement.is_pending => {
            (ResourceState::Queued, status.note.clone())
        }
        _ if is_held => (ResourceState::AwaitingApproval, None),
        _ if let Some(failure) = failure => (ResourceState::Failed, Some(failure.message.clone())),
        _ if !placement.is_pending => (ResourceState::Applied, None),
        _ if let Some(pause) = &status.paused => {
            (ResourceState::Waiting, Some(format!("paused by {}", pause.actor)))
        }
        _ if let Some(it) = verdict.filter(|it| it.status == tfleet_schemas::Status::Blocked) => {
            (ResourceState::Blocked, Some(it.message.clone()))
        }
        _ => (
            ResourceState::Waiting,
            verdict.filter(|it| !it.status.is_final()).map(|it| it.message.clone()),
        ),
    }
}

fn unknown(id: &ResourceId) -> CommandError {
    CommandError::NotFound(format!("there is no {id}: `tfleet find` searches for a name"))
}
