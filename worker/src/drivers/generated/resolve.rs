//! From the newest versions to a configuration, and into the manifest.
//!
//! A version that cannot have what it depends on yet is not accepted, and the version before it
//! stays active. So does a resource that is to be deleted while others still need it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, Target, render_at};
use tfleet_schemas::{
    Address, Change, Desired, Digest, Entry, Lookups, Reason, Resource, ResourceKey, Status,
    Verdict,
};
use tfleet_terraform::State;

use super::conflicts::{claim_on_protected, revert, revert_conflicts};
use super::expiry::{self, expired};
use super::skip::Skipped;
use super::subset::{Tools, view};
use crate::context::RunContext;
use crate::dependencies::{blocked_deletions, fill, has_dependants, load_dependencies};
use crate::drivers::driver::RunScope;
use crate::error::{Failure, ResourceErrors, RunError, Unmet};
use crate::families::disabled_kind;
use crate::store::LockedStack;
use crate::store::manifest::{self, is_same_version};

pub(crate) struct Rendered {
    pub(super) configuration: Configuration,
    /// The new desired state until [`Self::set_desired`], and from then on the manifest's old one.
    desired: Desired,
    lookups: Lookups,
    /// The templates that the run has met, by the digests of their versions.
    templates: BTreeMap<Option<Digest>, Resource>,
    /// Deleted resources that others still need.
    undeletable: BTreeSet<ResourceKey>,
    /// The objects whose `expires` has passed, having been accepted before it did.
    pub(super) expired: BTreeSet<Address>,
    pub(super) skipped: BTreeSet<Address>,
    /// The changes that the run's earlier phases have made.
    pub(super) made: BTreeSet<Change>,
    /// A retirement has failed, and is to be tried again by itself.
    pub(super) is_retirement_left: bool,
    /// The scope of a further plan, now that the first has made the rest readable.
    pub(super) rest: Option<RunScope>,
}

pub(super) async fn resolve(
    tools: &Tools<'_>,
    stack: &LockedStack<'_>,
    mut desired: Desired,
    is_trusted: bool,
) -> Result<(Rendered, ResourceErrors), RunError> {
    let (Tools { cx, family, .. }, manifest, state) = (tools, &stack.manifest, stack.state());
    let saved = &manifest.resources;
    let Filled { mut unmet, templates } = fill_templates(cx, manifest, &mut desired).await?;

    let mut blocked = blocked_deletions(cx, manifest, &desired).await?;
    let has_objects = manifest.with_objects();
    for (key, entry) in desired.iter().filter(|(key, _)| has_objects.contains(key)) {
        if entry.resource.is_none() && !entry.version.forget {
            let dependants = family.dependants(cx, key, &desired);
            blocked.extend(
                (!dependants.is_empty()).then(|| (key.clone(), has_dependants(&dependants))),
            );
        }
    }
    blocked.keys().for_each(|key| revert(&mut desired, saved, key));
    let undeletable =
        blocked.keys().filter(|key| saved.get(key).is_some_and(|it| it.resource.is_none()));
    let undeletable = undeletable.cloned().collect();
    unmet.extend(blocked);

    let mut errors = ResourceErrors::default();
    unmet.into_iter().for_each(|(key, why)| errors.defer(&key, why));
    for (key, why) in revert_conflicts(&**family, saved, &mut desired) {
        errors.add(&key, Failure::permanent(Reason::Conflict, why).verdict());
    }

    let (started, mut lookups, request) = (Instant::now(), manifest.lookups.clone(), cx.request);
    let is_unchanged = |key| {
        saved.get(key).map(|it| &it.version.content)
            == desired.get(key).map(|it| &it.version.content)
    };
    let is_thorough = !is_trusted
        || request.has_changed_dependency
        || request.operation.check().is_some()
        || request.events.iter().any(|event| event.iter().all(is_unchanged));
    let enabled = desired.iter().filter(|(key, _)| disabled_kind(key, cx.account()).is_none());
    let resources: Vec<_> =
        enabled.filter_map(|(key, it)| Some((key, it.resource.as_ref()?))).collect();
    errors.extend(
        cx.cancellable(family.look_up(cx, &resources, state, is_thorough, &mut lookups)).await?,
    );
    cx.time("look_up", started);

    let target = target(cx, &lookups, state)?;
    let mut configuration = render_at(cx.now, &target, &lookups, &desired);
    while let Some((key, why)) = claim_on_protected(manifest, state, &desired, &configuration) {
        revert(&mut desired, saved, &key);
        errors.add(&key, Verdict::new(Status::Blocked, Reason::Protected, why));
        configuration = render_at(cx.now, &target, &lookups, &desired);
    }
    let rendered = Rendered {
        configuration,
        expired: expiry::due(&**family, cx.now, &target, manifest),
        desired,
        lookups,
        templates,
        undeletable,
        skipped: BTreeSet::new(),
        made: BTreeSet::new(),
        is_retirement_left: false,
        rest: None,
    };
    Ok((rendered, errors))
}

pub(super) fn target(
    cx: &RunContext<'_>,
    lookups: &Lookups,
    state: &State,
) -> Result<Target, Failure> {
    cx.workspace.target(cx.request.stack, lookups, state, cx.terraform_settings)
}

impl Rendered {
    pub(super) fn set_desired(
        &mut self,
        tools: &Tools<'_>,
        stack: &mut LockedStack<'_>,
    ) -> Result<ResourceErrors, Failure> {
        stack.manifest.lookups = self.lookups.clone();
        let desired = std::mem::take(&mut self.desired);
        self.desired = self.store(tools.cx, stack, desired)?;

        let view = view(tools.cx, stack, &self.configuration);
        let Skipped { addresses, errors } =
            Skipped::by_account_rules(&*tools.family, view, &self.undeletable);
        stack.manifest.masked = tools.family.mask(view);
        self.skipped = addresses;
        Ok(errors)
    }

    pub(super) fn revert_desired(
        &mut self,
        cx: &RunContext<'_>,
        stack: &mut LockedStack<'_>,
        resources: &BTreeSet<ResourceKey>,
    ) -> Result<(), Failure> {
        let mut desired = stack.manifest.resources.clone();
        resources.iter().for_each(|key| revert(&mut desired, &self.desired, key));
        let target = target(cx, &self.lookups, stack.state())?;
        self.configuration = render_at(cx.now, &target, &self.lookups, &desired);
        self.store(cx, stack, desired).map(drop)
    }

    /// Puts desired state in the manifest, and gives what was there.
    fn store(
        &self,
        cx: &RunContext<'_>,
        stack: &mut LockedStack<'_>,
        desired: Desired,
    ) -> Result<Desired, Failure> {
        let (manifest, state) = stack.parts();
        let template = |(key, entry): (&ResourceKey, &Entry)| {
            let template =
                self.templates.get(&entry.version.content).filter(|_| entry.resource.is_some());
            Some((key.clone(), template?.clone()))
        };
        manifest.templates = desired.iter().filter_map(template).collect();
        let target = target(cx, &self.lookups, state)?;
        expiry::keep_for_undeclared(
            cx.now,
            &target,
            manifest,
            &desired,
            &self.configuration,
            state,
        );
        let earlier = manifest::set_desired(manifest, desired, &self.configuration, state);
        let next = expiry::times(manifest).filter(|at| cx.now < *at).min();
        manifest.wake_at = manifest.wake_at.filter(|overdue| *overdue <= cx.now).or(next);

        manifest.backdated = expired(cx.now, &target, manifest, |_| true);
        manifest.backdated.retain(|it| state.contains(it) && !self.expired.contains(it));
        Ok(earlier)
    }
}

#[derive(Default)]
struct Filled {
    unmet: BTreeMap<ResourceKey, Unmet>,
    templates: BTreeMap<Option<Digest>, Resource>,
}

/// Fills in the templates of `desired`, and takes out the new versions that have to wait.
async fn fill_templates(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    desired: &mut Desired,
) -> Result<Filled, Failure> {
    let (started, saved, request) = (Instant::now(), &manifest.resources, cx.request);
    let (mut result, mut filled, sent) = (Filled::default(), BTreeMap::new(), request.sent());
    let content = |key| saved.get(key).and_then(|it| it.version.content.clone());
    result.templates.extend(manifest.templates.iter().map(|(key, it)| (content(key), it.clone())));

    let is_new = |key, entry: &Entry| {
        sent.contains(key)
            || !saved.get(key).is_some_and(|it| is_same_version(&it.version, &entry.version))
    };
    let reads_all = request.has_changed_dependency || request.operation.check().is_some();
    let dependent = desired.iter().filter(|(key, entry)| {
        entry.resource.is_some()
            && !entry.version.controls.needs.is_empty()
            && (reads_all || manifest.failed.contains(key) || is_new(*key, entry))
    });
    let dependent: Vec<_> = dependent.collect();
    let all: Vec<_> = dependent.iter().map(|(_, entry)| &entry.version.controls.needs).collect();
    let loaded = load_dependencies(cx, &all).await?;
    for (&(key, entry), dependencies) in dependent.iter().zip(&all) {
        let outcome = async {
            loaded.check_ready(dependencies)?;
            let inputs = loaded
                .read_inputs(dependencies, &entry.version.without_secrets)
                .await
                .map_err(Unmet::Failed)?;
            let Some(Resource::Template(template)) = &entry.resource else { return Ok(None) };
            fill(template, &inputs.variables).map(Some).map_err(Unmet::Failed)
        };
        match outcome.await {
            Ok(resource) => filled.extend(resource.map(|it| (key.clone(), it))),
            // An active version that nobody has sent again keeps its last values, and does not wait.
            Err(Unmet::Underway(_) | Unmet::Waiting(..)) if !is_new(key, entry) => {}
            Err(why) => drop(result.unmet.insert(key.clone(), why)),
        }
    }
    if !all.is_empty() {
        cx.time("needs", started);
    }

    result.unmet.keys().for_each(|key| revert(desired, saved, key));
    for (key, Entry { version, resource }) in desired {
        let Some(Resource::Template(template)) =
            resource.take_if(|it| matches!(it, Resource::Template(_)))
        else {
            continue;
        };
        *resource = filled.remove(key).or_else(|| saved.get(key)?.resource.clone());
        result.templates.insert(version.content.clone(), Resource::Template(template));
    }
    Ok(result)
}
