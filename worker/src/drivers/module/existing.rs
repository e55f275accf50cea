//! The rules for a state that a module had before tfleet.

use tfleet_bucket::{Manifest, Release};
use tfleet_schemas::{
    ModuleSpec, Reason, Resource, StackRef, StateCredentials, StateSpec, StateUrl,
};
use tfleet_terraform::{Package, State};

use super::action::{ModuleAction, latest_release};
use crate::context::RunContext;
use crate::error::Failure;
use crate::store::LockedStack;

/// Fails unless the run has opened the state that its version names, and may use it.
pub(super) async fn check(
    cx: &RunContext<'_>,
    stack: &LockedStack<'_>,
    action: &ModuleAction,
) -> Result<(), Failure> {
    let (own, latest) = (cx.request.stack, latest_release(&stack.manifest));
    let opened = stack.existing_state().map(|it| it.url());
    let conflict = |why: String| Err(Failure::permanent(Reason::Conflict, why));
    if latest.is_some_and(|it| in_place(it) != opened) {
        return Err(Failure::transient(Reason::StateLocked, "another run has moved the state"));
    }
    let Some((resource, _)) = action.resource() else { return Ok(()) };
    let wanted = resource.existing_state();
    match (opened, wanted) {
        (None, None) => return Ok(()),
        (Some(url), _) if wanted.and_then(StateSpec::existing) != Some(url) => {
            return conflict(format!(
                "the module's state is {url}: keep that as state.url, or move it with state.copy_from"
            ));
        }
        (Some(_), _) => {}
        (None, Some(spec)) => {
            let is_copied = match &spec.copy_from {
                Some(url) => {
                    cx.workspace.has_taken_on(own, url).await?
                        || latest.and_then(|it| it.resource.existing_state()) == Some(spec)
                }
                None => false,
            };
            return if is_copied { Ok(()) } else { conflict(HAS_OWN_STATE.to_owned()) };
        }
    }
    let Some(url) = opened else { return Ok(()) };
    if stack.is_state_missing() {
        return Err(Failure::permanent(
            Reason::NotFound,
            format!("there is no state at {url}, and tfleet makes none there"),
        ));
    }
    if latest.is_none() && cx.workspace.has_own_objects(own).await? {
        return conflict(HAS_OWN_STATE.to_owned());
    }
    if wanted.is_some_and(|it| it.url.is_some()) {
        stack.state().require_compatible_writer()?;
    }
    cx.workspace
        .own_state(own, url, Some(cx.request.run).filter(|_| !cx.request.operation.is_dry_run()))
        .await
}

const HAS_OWN_STATE: &str = "the module has a state in tfleet's bucket already, so it cannot take on another: give the other a module of its own";

/// The state that a release uses where it is.
pub(super) fn in_place(release: &Release) -> Option<&StateUrl> {
    release.resource.existing_state()?.url.as_ref()
}

/// Whether applying this version starts with a copy of its state.
pub(super) fn is_to_be_copied(stack: &LockedStack<'_>, resource: &Resource) -> bool {
    stack.existing_state().is_some() && resource.existing_state().is_some_and(|it| it.url.is_none())
}

/// Notes in the manifest that another tool has applied, if one has.
pub(super) fn note_other_applies(stack: &mut LockedStack<'_>) {
    let was_open = stack.existing_state().is_some() && !stack.has_stayed_locked();
    let (manifest, state) = stack.parts();
    let Some(releases) = &mut manifest.releases else { return };
    match &releases.state_content {
        Some(content) => releases.has_old_files |= *content != state.content_digest(),
        // A run has died in its apply, and only its lock can have kept the others out.
        None => {
            releases.has_old_files |= was_open && manifest.applying;
            mark_content(manifest, state);
        }
    }
}

/// Notes what a state that is used in place has in it, as tfleet leaves it.
pub(super) fn mark_content(manifest: &mut Manifest, state: &State) {
    if let Some(releases) = &mut manifest.releases {
        releases.state_content =
            releases.latest().and_then(in_place).map(|_| state.content_digest());
    }
}

/// Fails if a new module is applied in its region already, with `regions` or without.
pub(super) async fn check_other_copy(
    cx: &RunContext<'_>,
    stack: &LockedStack<'_>,
    spec: &ModuleSpec,
) -> Result<(), Failure> {
    let (own, home) = (cx.request.stack, &cx.account().region);
    let Some(other) = own.stack.in_same_place(home).filter(|_| is_new(stack, spec)) else {
        return Ok(());
    };
    let other = StackRef { account: own.account.clone(), stack: other };
    if cx.workspace.manifest(&other).await?.is_none_or(|it| latest_release(&it).is_none()) {
        return Ok(());
    }
    let why = format!(
        "{other} is this module in {home} already, and its objects would be made twice. Keep it, and give the other regions a module of another name, or delete it first. To make everything anew, set spec.state.new"
    );
    Err(Failure::permanent(Reason::AlreadyExists, why))
}

/// Whether a module would start with an empty state, and has not asked for one.
fn is_new(stack: &LockedStack<'_>, spec: &ModuleSpec) -> bool {
    spec.state.is_none()
        && latest_release(&stack.manifest).is_none()
        && stack.state().instances().is_empty()
}

/// Fails if a new module's own backend may have a state, since the plan would make everything again.
pub(super) async fn check_backend(
    cx: &RunContext<'_>,
    stack: &LockedStack<'_>,
    spec: &ModuleSpec,
    package: &Package,
) -> Result<(), Failure> {
    if !is_new(stack, spec) {
        return Ok(());
    }
    let Some((kind, settings)) = package.backend().filter(|(kind, _)| kind != "local") else {
        return Ok(());
    };
    let url = settings.get("bucket").zip(settings.get("key")).and_then(|(bucket, key)| {
        let prefix = settings.get("workspace_key_prefix").map_or("env:", String::as_str);
        let folder =
            spec.workspace.as_ref().map(|it| format!("{prefix}/{it}/")).unwrap_or_default();
        format!("s3://{bucket}/{folder}{key}").parse::<StateUrl>().ok()
    });
    let Some(url) = url.filter(|_| kind == "s3") else {
        let why = format!(
            "the module's own backend ({kind}) may have a state, and tfleet cannot look there. Once that state is in S3, use it where it is with spec.state.url, or move it into tfleet's bucket with spec.state.copy_from. To make everything anew, set spec.state.new"
        );
        return Err(Failure::permanent(Reason::AlreadyExists, why));
    };

    let mut finding = "may have a state, and tfleet is not allowed to look,";
    for credentials in [StateCredentials::Worker, StateCredentials::Account] {
        let spec = StateSpec { copy_from: Some(url.clone()), credentials, ..StateSpec::default() };
        match cx.workspace.open_state(cx.request.stack, &spec, true).await?.exists().await {
            Ok(false) => return Ok(()),
            Ok(true) => {
                finding = "has a state";
                break;
            }
            Err(error) if error.is_denial() => {}
            Err(error) => return Err(error.into()),
        }
    }
    let why = format!(
        "the module's own backend {finding} at {url}. Use it where it is with spec.state.url, or move it into tfleet's bucket with spec.state.copy_from. To make everything anew, set spec.state.new"
    );
    Err(Failure::permanent(Reason::AlreadyExists, why))
}
