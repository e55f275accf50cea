//! Decides which version of a module or a cluster a run is about.

use tfleet_bucket::{Manifest, Release};
use tfleet_schemas::{Entry, Resource, ResourceKey};
use tfleet_terraform::PlanMode;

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
        let is_declined = manifest.cancelled.contains(key)
            || manifest.rejected.iter().any(|plan| plan.resources.get(key) == Some(&version.stamp));
        match (resource, latest_release(manifest).cloned().map(Box::new)) {
            (_, latest) if is_declined || request.operation.uses_last_release() => {
                latest.map_or(Self::Nothing, Self::Keep)
            }
            (None, _) if version.forget => Self::Forget,
            (None, latest) => latest.map_or(Self::Forget, Self::Destroy),
            (Some(_), Some(latest)) if latest.stamp == version.stamp && !request.is_sent(key) => {
                Self::Keep(latest)
            }
            (Some(part), _) => {
                let whole = part.clone().with_controls(version.controls.clone());
                Self::Install(whole.into(), version.stamp)
            }
        }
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
