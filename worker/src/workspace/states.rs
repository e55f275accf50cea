//! Finds a module's state, which may be in the bucket of the backend that it had before tfleet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tfleet_bucket::{ExistingState, Manifest, StackFiles, StateOwner, Tagged};
use tfleet_schemas::{
    Digest, Kind, Reason, Resource, RunId, StackRef, StateCredentials, StateSpec, StateUrl,
};
use tfleet_terraform::State;

use super::Workspace;
use crate::error::Failure;

/// The connections to each backend, by all its settings but the key.
#[derive(Debug, Clone, Default)]
pub(crate) struct Backends(Arc<Mutex<BTreeMap<Digest, ExistingState>>>);

impl Workspace {
    /// The stack's files, for reading its state.
    pub async fn files_with_state(&self, stack: &StackRef) -> Result<StackFiles, Failure> {
        self.locate(stack, None, true).await
    }

    /// `newest` is a version that the manifest may not have yet.
    pub(crate) async fn locate(
        &self,
        stack: &StackRef,
        newest: Option<&Resource>,
        is_read_only: bool,
    ) -> Result<StackFiles, Failure> {
        let files = self.files(stack)?;
        let Some(key) = stack.module().filter(|it| it.kind() == Kind::Module) else {
            return Ok(files);
        };
        let manifest = self.manifest(stack).await?.unwrap_or_default();
        let newest = newest.or_else(|| manifest.resources.get(&key)?.resource.as_ref());
        let wanted = newest.and_then(Resource::existing_state);
        let spec = match manifest.releases.as_ref().and_then(|it| it.latest()) {
            Some(release) => {
                let in_place = release.resource.existing_state().filter(|it| it.url.is_some());
                in_place.map(|own| with_newer_access(own, wanted))
            }
            // A forgotten module has left its state here, and that is newer than what it was copied from.
            None if wanted.is_some_and(|it| it.url.is_none()) && has_objects(&files).await? => None,
            None => wanted.cloned(),
        };
        Ok(match spec {
            Some(spec) => files.with_state(self.allowed_state(stack, &spec, is_read_only).await?),
            None => files,
        })
    }

    /// It is asked at every run, so taking a prefix off the list stops its stacks at once.
    pub(crate) async fn allowed_state(
        &self,
        stack: &StackRef,
        spec: &StateSpec,
        is_read_only: bool,
    ) -> Result<ExistingState, Failure> {
        let (account, name) = (self.account(&stack.account)?, stack.account.as_str());
        let prefixes = || {
            account
                .allowed_states
                .iter()
                .map(|it| it.replace("{id}", account.id.as_str()).replace("{name}", name))
        };
        let why = match spec.existing() {
            Some(url) if self.bucket.has(url) => format!("{url} is one of tfleet's own files"),
            Some(url) if !prefixes().any(|it| url.is_under(&it)) => {
                format!("the state {url} is not under any of accounts.{name}.allowed_states")
            }
            _ => return self.open_state(stack, spec, is_read_only).await,
        };
        Err(Failure::permanent(Reason::PathNotAllowed, why))
    }

    pub(crate) async fn open_state(
        &self,
        stack: &StackRef,
        spec: &StateSpec,
        is_read_only: bool,
    ) -> Result<ExistingState, Failure> {
        let Some(url) = spec.existing() else {
            unreachable!("only a state that is named is opened")
        };
        let mut account = self.account(&stack.account)?.clone();
        account.assume_role =
            account.plan_role.clone().filter(|_| is_read_only).or(account.assume_role);
        let account = (spec.credentials == StateCredentials::Account).then_some(account);

        let settings = StateSpec { url: None, copy_from: None, ..spec.clone() };
        let key = Digest::of(&(
            url.bucket_and_key().0,
            spec.url.is_some(),
            settings,
            format!("{account:?}"),
        ));
        let known = || self.backends.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(backend) = known().get(&key) {
            return Ok(backend.at(url));
        }
        let access = account.map_or_else(
            || self.aws.for_bucket(),
            |it| self.aws.for_bucket_as(&it, &self.settings),
        );
        let state = ExistingState::connect(spec, access).await?;
        // A region that S3 was asked for may be only a guess, if S3 was away.
        if spec.region.is_some() || state.exists().await.unwrap_or_default() {
            known().insert(key, state.clone());
        }
        Ok(state)
    }

    /// Fails if another stack has the state. With a `run`, it becomes this stack's.
    pub(crate) async fn own_state(
        &self,
        stack: &StackRef,
        url: &StateUrl,
        run: Option<&RunId>,
    ) -> Result<(), Failure> {
        let own = StateOwner {
            account: self.account(&stack.account)?.id.clone(),
            stack: stack.stack.clone(),
        };
        let found = self.bucket.state_owner(url).await?;
        if let Some(Tagged { value: other, .. }) = &found {
            if *other == own {
                return Ok(());
            }
            // The lock is read first: a run writes its manifest before it gives that back.
            let files = self.bucket.stack(&other.account, &other.stack);
            if files.is_locked().await?
                || files.read_manifest().await?.is_some_and(|it| names(&it.value, url))
            {
                let account =
                    self.name_of(&other.account).map_or(other.account.as_str(), |it| it.as_str());
                let why = format!("the state {url} belongs to {account}/{}", other.stack);
                return Err(Failure::permanent(Reason::Conflict, why));
            }
        }
        match run {
            Some(run) => Ok(self
                .bucket
                .set_state_owner(url, &own, found.as_ref().map(|it| &it.tag), run)
                .await?),
            None => Ok(()),
        }
    }

    /// Whether this stack is the last to have taken the state on.
    pub(crate) async fn has_taken_on(
        &self,
        stack: &StackRef,
        url: &StateUrl,
    ) -> Result<bool, Failure> {
        let (owner, id) = (self.bucket.state_owner(url).await?, &self.account(&stack.account)?.id);
        Ok(owner.is_some_and(|it| it.value.account == *id && it.value.stack == stack.stack))
    }

    /// Whether tfleet's own bucket has objects for the stack.
    pub(crate) async fn has_own_objects(&self, stack: &StackRef) -> Result<bool, Failure> {
        has_objects(&self.files(stack)?).await
    }
}

/// A newer version can change how a state is reached. Until it is applied, it cannot take away the
/// state's lock or its encryption.
fn with_newer_access(applied: &StateSpec, newer: Option<&StateSpec>) -> StateSpec {
    let newer = newer.filter(|it| it.url == applied.url).unwrap_or(applied).clone();
    StateSpec {
        lock_table: applied.lock_table.clone().or(newer.lock_table.clone()),
        kms_key_id: applied.kms_key_id.clone().or(newer.kms_key_id.clone()),
        encrypt: applied.encrypt || newer.encrypt,
        ..newer
    }
}

async fn has_objects(files: &StackFiles) -> Result<bool, Failure> {
    let state = files.read_state().await?.map(|it| State::parse(it.value)).transpose()?;
    Ok(state.is_some_and(|it| !it.instances().is_empty()))
}

/// Whether the stack that took the state on still has it, or a copy of it, or is about to.
fn names(manifest: &Manifest, url: &StateUrl) -> bool {
    let sent =
        manifest.resources.iter().filter(|(key, it)| !manifest.is_declined(key, it.version.stamp));
    let mut sent = sent.filter_map(|(_, it)| it.resource.as_ref()?.existing_state()?.existing());
    manifest.releases.is_some() || sent.any(|it| it == url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_is_not_applied_can_add_a_lock_and_take_none_away() {
        let at = |url: &str| StateSpec { url: url.parse().ok(), ..StateSpec::default() };
        let plain = at("s3://team/net.tfstate");
        let (lock_table, kms_key_id) = (Some("locks".into()), Some("key".into()));
        let guarded = StateSpec { lock_table, kms_key_id, encrypt: true, ..plain.clone() };
        let credentials = StateCredentials::Account;

        let newer = StateSpec { credentials, ..plain.clone() };
        assert_eq!(
            with_newer_access(&guarded, Some(&newer)),
            StateSpec { credentials, ..guarded.clone() }
        );
        assert_eq!(with_newer_access(&plain, Some(&guarded)), guarded);
        assert_eq!(with_newer_access(&plain, Some(&at("s3://team/other.tfstate"))), plain);
    }
}
