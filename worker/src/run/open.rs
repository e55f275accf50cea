//! Open: lock the stack, and find out how far its manifest can be trusted.

use std::time::Instant;

use tfleet_bucket::Manifest;
use tfleet_schemas::Digest;
use tfleet_terraform::State;

use crate::context::RunContext;
use crate::error::RunError;
use crate::request::RunRequest;
use crate::store::LockedStack;

#[derive(Debug, Clone, Copy)]
pub(super) struct Opened {
    /// The last apply did not end with its state saved.
    pub(super) was_cut_short: bool,
    /// The state is the very one that the last run left, and the manifest accounts for all of it.
    pub(super) is_trusted: bool,
}

pub(super) async fn open<'a>(cx: &RunContext<'a>) -> Result<(LockedStack<'a>, Opened), RunError> {
    let (started, RunRequest { stack, run, mode, interrupt, operation, state_version, .. }) =
        (Instant::now(), cx.request);
    let newest = stack.module().and_then(|key| cx.request.desired.get(&key)?.resource.as_ref());
    let files = cx.workspace.locate(stack, newest, operation.is_dry_run()).await?;
    let lock = cx.workspace.lock_request((stack, files), run, *mode, interrupt);
    let mut stack = match operation.is_dry_run() {
        true => LockedStack::read_only(lock).await?,
        false => LockedStack::lock(lock).await?,
    };
    cx.time("open", started);

    let is_state_missing = stack.is_state_missing();
    let (manifest, state) = stack.parts();
    let is_remembered = *state_version == Some(&state.version_digest());
    if is_changed_elsewhere(manifest, state, is_remembered, is_state_missing) {
        tracing::warn!("the state was changed outside tfleet");
        manifest.suspect = true;
    }
    let target = Digest::of(&(&cx.account().id, &cx.region()));
    let earlier = manifest.target.replace(target.clone());
    if earlier.as_ref().is_some_and(|earlier| *earlier != target) {
        manifest.objects.values_mut().for_each(|tracked| tracked.applied = None);
    }
    let is_trusted = is_remembered
        && !(manifest.applying || manifest.suspect || operation.is_dry_run())
        && earlier == Some(target)
        && state.addresses().all(|address| manifest.objects.contains_key(address));
    let opened = Opened { was_cut_short: manifest.applying, is_trusted };
    Ok((stack, opened))
}

/// Whether someone other than tfleet has added, removed or exchanged objects in the state.
fn is_changed_elsewhere(
    manifest: &Manifest,
    state: &State,
    is_remembered: bool,
    is_missing: bool,
) -> bool {
    let Some(left) = &manifest.state else { return false };
    // An apply that was cut short has changed the state itself, but it cannot have removed the file.
    if manifest.applying && !is_missing {
        return false;
    }
    let has_several_instances = || state.instances().iter().any(|it| it.as_str().ends_with(']'));
    left != state.fingerprint()
        || match &manifest.instances {
            Some(left) => left != state.instances_digest(),
            // Such a manifest says nothing of any instance but the first, so only the ledger can vouch.
            None => !is_remembered && has_several_instances(),
        }
}
