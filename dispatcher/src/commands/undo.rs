//! What it takes to undo a change, why it cannot be undone, and what cannot come back.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_ledger::{Known, PastVersion};
use tfleet_schemas::{
    Accounts, ChangeId, ChangeRequest, Deletion, Digest, Event, Kind, MarkedLine, Moment, Request,
    Resource, ResourceId, ResourceKey, Scope,
};

use super::resources::{Stored, VersionAction, difference, visible};
use super::{CommandError, Commands, Result, refuse};
use crate::access::{Forbidden, Principal};
use crate::{caveats, document, selectors};

const RESOURCES_SHOWN: usize = 100;
const WARNINGS_SHOWN: usize = 20;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UndoPreview {
    /// The change that would be undone, with who sent it and when.
    pub change_id: ChangeId,
    pub actor: String,
    pub at: Moment,
    /// The first 100 of `total`.
    pub resources: Vec<UndoneResource>,
    pub total: usize,
    /// How many stacks would be run.
    pub stacks: usize,
    /// What cannot come back, and what else has to be done.
    pub warnings: Vec<String>,
    /// Why the caller cannot undo the change now.
    pub refusal: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UndoneResource {
    #[serde(flatten)]
    pub id: ResourceId,
    /// What the undo would do.
    pub action: VersionAction,
    pub lines: Vec<MarkedLine>,
}

#[derive(Debug)]
pub(crate) struct Undo {
    /// What the caller may see of the change. It is never empty.
    steps: Vec<Step>,
    /// Why the change cannot be undone, whatever the resources are now.
    obstacle: Option<Obstacle>,
    /// The selectors from before the change, or why they cannot come back.
    selectors: std::result::Result<selectors::Earlier, String>,
}

#[derive(Debug)]
enum Obstacle {
    Hidden,
    NotKept(ResourceKey),
}

/// One resource, as the change found it and as it left it.
#[derive(Debug)]
struct Step {
    id: ResourceId,
    version: PastVersion,
    /// The digest of the newest version, if the resource has not changed since.
    content: Option<Digest>,
    before: Option<Stored>,
    after: Option<Stored>,
}

impl Commands {
    pub(crate) async fn undo_of(&self, change_id: &ChangeId, who: &Principal) -> Result<Undo> {
        let keys = self.ledger.changed_by(change_id).await?;
        let (mut own, mut obstacle) = (BTreeMap::new(), None);
        let not_kept = |key: &ResourceKey| {
            let account = key.account().and_then(|it| it.parse().ok());
            let is_seen = who.sees_all_of(&Scope::Fleet)
                || account.is_some_and(|it| document::sees_kind(who, it, key.kind()));
            Some(if is_seen { Obstacle::NotKept(key.clone()) } else { Obstacle::Hidden })
        };
        for (key, versions) in keys.iter().zip(self.ledger.versions(&keys).await?) {
            match versions.iter().find(|it| it.change_id == *change_id) {
                Some(version) => _ = own.insert(key, [version.clone(), versions[0].clone()]),
                None => obstacle = not_kept(key),
            }
        }
        let wanted = own.iter().flat_map(|(key, both)| both.iter().map(move |it| (*key, it)));
        let documents = self.documents_of(Vec::from_iter(wanted).into_iter()).await?;
        let (mut steps, mut is_hidden) = (Vec::new(), false);
        for (key, [version, newest]) in own {
            let [before, after, now] = [&version.before, &version.after, &newest.after]
                .map(|digest| digest.clone().map(|digest| documents.get(&(key.clone(), digest))));
            if [before, after].iter().any(|it| matches!(it, Some(None))) {
                obstacle = not_kept(key);
                continue;
            }
            let [before, after, now] = [before, after, now].map(Option::flatten);
            // An operation on a module's state leaves the same document under another digest.
            let is_same = now.zip(after).is_some_and(|(now, after)| now.0 == after.0);
            let content = if is_same { newest.after } else { version.after.clone() };
            let whole = [before, after];
            let [before, after] = whole.map(|it| visible(it?, who));
            is_hidden |= [before.as_ref(), after.as_ref()] != whole;
            let id = before
                .as_ref()
                .or(after.as_ref())
                .and_then(|(it, _)| ResourceId::deserialize(it).ok());
            let is_altered = before.as_ref().map(|it| &it.0) != after.as_ref().map(|it| &it.0);
            steps.extend(id.filter(|_| is_altered).map(|id| Step {
                id,
                version,
                content,
                before,
                after,
            }));
        }
        if steps.is_empty() {
            return Err(CommandError::NotFound(format!(
                "no change {change_id} is known to have altered a resource: `tfleet get KIND NAME --versions` lists those that can be undone"
            )));
        }
        let obstacle = is_hidden.then_some(Obstacle::Hidden).or(obstacle);
        Ok(Undo { steps, obstacle, selectors: selectors::earlier(&self.ledger, change_id).await? })
    }

    pub(crate) async fn undo_preview(
        &self,
        change_id: &ChangeId,
        who: &Principal,
    ) -> Result<UndoPreview> {
        let undo = self.undo_of(change_id, who).await?;
        let keys = Vec::from_iter(undo.steps.iter().map(|it| it.id.key()));
        let known = self.ledger.look_up(&keys).await?;
        let mut stacks =
            BTreeSet::from_iter(known.resources.values().flat_map(|it| it.stacks.clone()));
        let listed = self.ledger.accounts().await?;
        let listed = listed.list().into_iter().flat_map(|it| &it.accounts);
        let accounts = listed.filter_map(|it| Some((it.name.clone(), it.account()?))).collect();
        let mut check = || {
            let event = Event::new(String::new(), String::new(), Request::Put(undo.resources()?));
            let mut requests = event.request.requests();
            requests.extend(undo.deletions());
            stacks.extend(requests.iter().flat_map(|it| it.placements.keys().cloned()));
            if let Some(problem) = who.authorize_event(&event, &requests, &known).pop() {
                return Err(Forbidden(problem.message).into());
            }
            undo.check((&requests, &known), (&event, who), &accounts)
        };
        let refusal = check().err().map(|it| it.to_string());
        let stopped =
            undo.selectors.iter().flat_map(selectors::stopped).map(caveats::of_stopped_selector);
        let PastVersion { actor, at, .. } = undo.steps[0].version.clone();
        let warnings = BTreeSet::from_iter(undo.steps.iter().flat_map(|it| {
            let [before, after] = [&it.before, &it.after].map(|it| it.as_ref().map(|(it, _)| it));
            caveats::of(&it.id, before, after, it.version.forget)
        }));
        let sets = BTreeSet::from_iter(self.ledger.sets_of(&keys).await?.into_values());
        let mut warnings = Vec::from_iter(
            sets.iter().map(|it| caveats::of_set(it)).chain(stopped).chain(warnings),
        );
        if warnings.len() > WARNINGS_SHOWN {
            let more = warnings.split_off(WARNINGS_SHOWN).len();
            warnings.push(format!("There are {more} more warnings like these."));
        }
        Ok(UndoPreview {
            change_id: change_id.clone(),
            actor,
            at,
            total: undo.steps.len(),
            stacks: stacks.iter().filter(|it| who.sees(it)).count(),
            resources: undo.steps.into_iter().take(RESOURCES_SHOWN).map(Step::shown).collect(),
            warnings,
            refusal,
        })
    }
}

impl Undo {
    /// The versions from before the change. They have no revision, so none that is known supersedes them.
    pub(crate) fn resources(&self) -> Result<Vec<Resource>> {
        match &self.obstacle {
            Some(Obstacle::Hidden) => {
                return Err(
                    Forbidden("the change concerns stacks that you may not see".into()).into()
                );
            }
            Some(Obstacle::NotKept(key)) => {
                return Err(CommandError::Refused(format!(
                    "the version of {} {} from before that change is no longer kept",
                    key.kind(),
                    key.name()
                )));
            }
            None => {}
        }
        let read = |step: &Step| {
            let mut document = step.before.as_ref()?.0.clone();
            // What was forgotten is still in AWS.
            if step.version.forget && can_adopt(step.id.kind) {
                document["spec"]["adopt"] = true.into();
            }
            let unreadable = |why| {
                CommandError::Refused(format!("the earlier {} cannot be read: {why}", step.id))
            };
            Some(serde_json::from_value(document).map_err(unreadable))
        };
        self.steps.iter().filter_map(read).collect()
    }

    /// The requests for what the change has created.
    pub(crate) fn deletions(&self) -> impl Iterator<Item = ChangeRequest> {
        self.steps.iter().filter(|it| it.before.is_none()).map(|step| {
            let mut deletion = Deletion::of(step.id.clone());
            deletion.forget = step.action() == VersionAction::Forget;
            ChangeRequest::deleting(step.id.clone(), &deletion)
        })
    }

    /// Refuses if the fleet is no longer as the change left it, or `who` may not send its selectors.
    pub(crate) fn check(
        &self,
        (requests, known): (&[ChangeRequest], &Known),
        (event, who): (&Event, &Principal),
        accounts: &Accounts,
    ) -> Result<()> {
        let mut stacks = requests.iter().flat_map(|it| it.placements.keys());
        if let Some(gone) = stacks.find(|it| !accounts.contains_key(&it.account)) {
            return refuse(format!(
                "the fleet no longer has the account {}: send the version that you want",
                gone.account
            ));
        }
        self.steps.iter().try_for_each(|step| step.check(known))?;
        let earlier = self.selectors.as_ref().or_else(|why| refuse(why.clone()))?;
        if !event.dryrun {
            selectors::authorize(earlier, who, accounts)?;
        }
        Ok(())
    }

    pub(crate) fn into_selectors(self) -> selectors::Earlier {
        self.selectors.unwrap_or_default()
    }
}

impl Step {
    fn check(&self, known: &Known) -> Result<()> {
        let Self { id, version, content, before, .. } = self;
        let newest = known.resources.get(&id.key()).and_then(|it| it.version.as_ref());
        if newest.map_or((&None, false), |it| (&it.content, it.forget)) != (content, version.forget)
        {
            refuse(format!(
                "{id} has changed since: undo the later changes first, or send the version that you want"
            ))
        } else if before.is_some() && version.forget && id.kind.is_module() {
            refuse(format!(
                "{id} was forgotten, so sending it again would make its objects twice: send it with `import` blocks"
            ))
        } else {
            Ok(())
        }
    }

    fn action(&self) -> VersionAction {
        // What the change only adopted was there before it, and stays.
        let was_adopted = |spec: &Value| {
            spec["adopt"] == true
                || ["url", "copy_from"].iter().any(|it| spec["state"][it].is_string())
        };
        match (&self.before, &self.after) {
            (Some(_), Some(_)) => VersionAction::Update,
            (Some(_), None) => VersionAction::Create,
            (None, Some((after, _))) if was_adopted(&after["spec"]) => VersionAction::Forget,
            (None, _) => VersionAction::Delete,
        }
    }

    fn shown(self) -> UndoneResource {
        UndoneResource {
            action: self.action(),
            id: self.id,
            lines: difference(self.after, self.before),
        }
    }
}

fn can_adopt(kind: Kind) -> bool {
    !kind.is_module() && kind != Kind::IamRetiredKey
}
