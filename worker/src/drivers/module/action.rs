//! Decides which version of a module or a cluster a run is about.

use tfleet_bucket::{Manifest, Release};
use tfleet_schemas::{
    Entry, ModuleSpec, Reason, Resource, ResourceKey, StateAddress, StateOperation,
};
use tfleet_terraform::{PlanMode, State};

use crate::error::Failure;
use crate::request::{Operation, RunRequest};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum ModuleAction {
    Nothing,
    /// A version whose source is fetched anew, with the stamp of that version.
    Install(Box<Resource>, u64),
    /// What was applied, from the files that were kept. A branch that has moved since changes nothing.
    Keep(Box<Release>),
    Destroy(Box<Release>),
    Forget,
}

/// The release that the state is nearest to.
pub(super) fn latest_release(manifest: &Manifest) -> Option<&Release> {
    manifest.releases.as_ref()?.latest()
}

impl ModuleAction {
    /// `entry` is the newest version.
    pub(super) fn choose(
        request: &RunRequest<'_>,
        manifest: &Manifest,
        key: &ResourceKey,
        Entry { version, resource }: &Entry,
    ) -> Self {
        let is_declined = manifest.is_declined(key, version.stamp);
        match (resource, latest_release(manifest).cloned().map(Box::new)) {
            (_, latest) if is_declined || request.operation.uses_last_release() => {
                latest.map_or(Self::Nothing, Self::Keep)
            }
            (None, _) if version.forget => Self::Forget,
            (None, latest) => latest.map_or(Self::Forget, Self::Destroy),
            (Some(sent), latest) if sent.state_operation().is_some() => {
                latest.map_or(Self::Nothing, Self::Keep)
            }
            (Some(_), Some(latest)) if latest.stamp == version.stamp && !request.is_sent(key) => {
                Self::Keep(latest)
            }
            (Some(part), _) => {
                let whole = part.clone().with_controls(*version.controls.clone());
                Self::Install(whole.into(), version.stamp)
            }
        }
    }

    /// The operation that an event asks for, unless it has been begun. Its version then stands for the
    /// release.
    pub(super) fn take_operation(
        &mut self,
        request: &RunRequest<'_>,
        manifest: &Manifest,
        key: &ResourceKey,
        Entry { version, resource }: &Entry,
    ) -> Result<Option<StateOperation>, Failure> {
        let is_due = request.open.contains(key)
            && !request.operation.uses_last_release()
            && !manifest.is_declined(key, version.stamp);
        let (Some(Resource::Module(sent)), true) = (resource, is_due) else { return Ok(None) };
        let Some(operation) = &sent.spec.operation else { return Ok(None) };
        let spec = ModuleSpec { operation: None, ..sent.spec.clone() };
        match self {
            // `tfleet run` has no stamps.
            Self::Keep(release) if release.stamp == version.stamp && request.mode.is_fleet() => {
                let is_replacement = matches!(operation, StateOperation::Replace { .. });
                match is_replacement
                    && manifest.releases.as_ref().is_some_and(|it| it.partial.is_some())
                {
                    true => Err(Failure::permanent(
                        Reason::Interrupted,
                        "the replacement was cut short: see `tfleet show`, and then retry or replace again",
                    )),
                    false => Ok(None),
                }
            }
            Self::Keep(release) if matches!(&release.resource, Resource::Module(it) if it.spec == spec && it.controls == *version.controls) =>
            {
                release.stamp = version.stamp;
                Ok(Some(operation.clone()))
            }
            _ => Err(Failure::permanent(
                Reason::Conflict,
                "an operation has to be sent in the version that is applied, and this is another",
            )),
        }
    }

    /// Whether the files come from the source as it is now.
    pub(super) fn fetches(&self) -> bool {
        matches!(self, Self::Install(it, _) if !matches!(&**it, Resource::Module(it) if it.spec.package.is_some()))
    }

    /// The version whose code runs, with its stamp.
    pub(super) fn resource(&self) -> Option<(&Resource, u64)> {
        match self {
            Self::Install(resource, stamp) => Some((resource, *stamp)),
            Self::Keep(release) | Self::Destroy(release) => {
                Some((&release.resource, release.stamp))
            }
            Self::Nothing | Self::Forget => None,
        }
    }

    pub(super) fn plan_mode(&self, operation: &Operation) -> PlanMode {
        match (self, operation) {
            (Self::Destroy(_), _) => PlanMode::Destroy,
            (_, Operation::Refresh) => PlanMode::Refresh,
            _ => PlanMode::Apply,
        }
    }
}

/// Fails unless the state has what the operation is about, or lacks what it imports.
pub(super) fn check_operation(operation: &StateOperation, state: &State) -> Result<(), Failure> {
    use StateOperation::{Import, Move, Remove, Replace};
    let has = |address: &StateAddress| state.instances().contains(&address.to_string().into());
    let (reason, why) = match operation {
        Import { address, .. } if has(address) => {
            (Reason::AlreadyExists, format!("the state has {address} already"))
        }
        Replace { address } if !has(address) => {
            (Reason::NotFound, format!("the state has no instance {address}"))
        }
        Remove { address } | Move { from: address, .. }
            if state.instances_at(address).next().is_none() =>
        {
            (Reason::NotFound, format!("the state has nothing at {address}"))
        }
        _ => return Ok(()),
    };
    Err(Failure::permanent(reason, why))
}
