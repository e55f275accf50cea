//! The accounts, the bucket and the data folder: all that it takes to read any stack.

mod states;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_bucket::{AccountNames, Bucket, ManagedBy, Manifest, StackFiles};
use tfleet_render::Target;
use tfleet_schemas::{
    Account, AccountId, AccountName, Accounts, Entry, Lookups, ModuleView, Reason, ResourceRef,
    RunId, StackRef,
};
use tfleet_terraform::{DataDir, State};
use tokio_util::sync::CancellationToken;

use self::states::Backends;
use crate::aws::Aws;
use crate::error::Failure;
use crate::mode::RunMode;
use crate::settings::Settings;
use crate::store::{LockRequest, UnsavedStates};

pub(crate) const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Debug, Clone)]
pub struct Workspace {
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) names: Arc<AccountNames>,
    pub(crate) bucket: Bucket,
    pub(crate) data: Arc<DataDir>,
    pub(crate) unsaved_states: UnsavedStates,
    pub(crate) aws: Aws,
    pub(crate) backends: Backends,
}

impl Workspace {
    pub fn open(
        settings: Settings,
        accounts: Accounts,
        bucket: Bucket,
        aws: &Aws,
    ) -> Result<Self, Failure> {
        let data = Arc::new(DataDir::open(&settings.data_folder())?);
        let unsaved_states = UnsavedStates(data.persistent_dir("unsaved")?);
        Ok(Self {
            settings,
            names: AccountNames::of(&accounts),
            accounts,
            bucket,
            data,
            unsaved_states,
            aws: aws.clone(),
            backends: Backends::default(),
        })
    }

    pub fn files(&self, stack: &StackRef) -> Result<StackFiles, Failure> {
        let files = self.bucket.stack(&self.account(&stack.account)?.id, &stack.stack);
        Ok(files.named(&stack.account, &self.names))
    }

    /// A module or a cluster, as its last apply left it.
    pub async fn view(&self, stack: &StackRef) -> Result<ModuleView, Failure> {
        let absent = || {
            Failure::permanent(
                Reason::NotFound,
                format!("{stack} is no module or cluster that has been applied"),
            )
        };
        self.files(stack)?.read_view().await?.ok_or_else(absent)
    }

    /// Those of `stacks` in which a module or a cluster has been applied.
    pub async fn having_releases(&self, stacks: Vec<StackRef>) -> Result<Vec<StackRef>, Failure> {
        let found = self.manifests(stacks).await?.into_iter();
        Ok(found
            .filter(|(_, manifest)| manifest.releases.is_some())
            .map(|(stack, _)| stack)
            .collect())
    }

    /// Whether `tfleet run` is what has applied the stack, and not a fleet.
    pub async fn is_local(&self, stack: &StackRef) -> Result<bool, Failure> {
        Ok(self.manifest(stack).await?.is_some_and(|manifest| manifest.owner == ManagedBy::Local))
    }

    /// The stack whose manifest has a resource, and that resource's entry.
    pub(crate) async fn find(
        &self,
        located: &ResourceRef,
    ) -> Result<Option<(StackRef, Entry)>, Failure> {
        let stacks = match located.stack() {
            _ if !self.accounts.contains_key(&located.account) => Vec::new(),
            Some(home) => vec![home],
            None => self.stacks(Some(&located.account)).await?,
        };
        Ok(self.manifests(stacks).await?.into_iter().find_map(|(stack, mut manifest)| {
            Some((
                stack,
                manifest.resources.remove(&located.key).filter(|it| it.resource.is_some())?,
            ))
        }))
    }

    pub(crate) async fn state(&self, stack: &StackRef) -> Result<State, Failure> {
        let stored = self.files_with_state(stack).await?.read_state().await?;
        Ok(stored.map_or_else(|| Ok(State::empty()), |stored| State::parse(stored.value))?)
    }

    pub(crate) fn account(&self, name: &AccountName) -> Result<&Account, Failure> {
        self.accounts.get(name).ok_or_else(|| unknown_account(name))
    }

    pub(crate) fn name_of(&self, id: &AccountId) -> Result<&AccountName, Failure> {
        let found = self.accounts.iter().find(|(_, account)| account.id == *id);
        let unknown = || {
            Failure::permanent(
                Reason::UnknownAccount,
                format!("this worker's configuration has no account with the id {id}"),
            )
        };
        found.map(|(name, _)| name).ok_or_else(unknown)
    }

    /// The accounts that a stack is rendered for. An account that the stack has left keeps its
    /// provider until the stack's objects there are deleted.
    pub(crate) fn target(
        &self,
        stack: &StackRef,
        lookups: &Lookups,
        state: &State,
        settings: &tfleet_terraform::Settings,
    ) -> Result<Target, Failure> {
        let account = self.account(&stack.account)?.clone();
        let is_spoke = |id: &AccountId| {
            let is_attached =
                lookups.network.as_ref().is_some_and(|network| network.vpc_account == *id);
            *id != account.id && (is_attached || state.uses_provider(&Target::provider_alias(id)))
        };
        let spokes =
            self.accounts.iter().filter(|(_, it)| lookups.network.is_some() && is_spoke(&it.id));
        let spokes = spokes.map(|(name, it)| (it.id.clone(), name.clone())).collect();
        Ok(Target { account, spokes, max_retries: settings.aws_max_retries })
    }

    /// `files` are the stack's, as [`Self::locate`] gives them.
    pub(crate) fn lock_request<'a>(
        &'a self,
        (stack, files): (&'a StackRef, StackFiles),
        run: &'a RunId,
        mode: RunMode<'a>,
        interrupt: &'a CancellationToken,
    ) -> LockRequest<'a> {
        let Self { unsaved_states, settings, .. } = self;
        LockRequest {
            stack,
            files,
            run,
            mode,
            unsaved_states,
            settings,
            interrupt,
            replacement: None,
        }
    }

    /// Every stack that has a manifest, of the configured accounts or of one.
    pub(crate) async fn stacks(
        &self,
        only: Option<&AccountName>,
    ) -> Result<Vec<StackRef>, Failure> {
        let only = only.map(|name| self.account(name)).transpose()?.map(|account| &account.id);
        let names: BTreeMap<_, _> =
            self.accounts.iter().map(|(name, account)| (&account.id, name)).collect();
        let named = |(id, stack)| Some(StackRef { account: (*names.get(&id)?).clone(), stack });
        Ok(self.bucket.stacks(only).await?.into_iter().filter_map(named).collect())
    }

    pub(crate) async fn manifest(&self, stack: &StackRef) -> Result<Option<Manifest>, Failure> {
        Ok(self.files(stack)?.read_manifest().await?.map(|stored| stored.value))
    }

    /// Of those of `stacks` that have one which can be read.
    pub(crate) async fn manifests(
        &self,
        stacks: Vec<StackRef>,
    ) -> Result<Vec<(StackRef, Manifest)>, Failure> {
        let readable = |(stack, manifest): (StackRef, Result<_, Failure>)| {
            let manifest =
                manifest.inspect_err(|error| tracing::warn!(%error, "{stack} is left out"));
            Some((stack, manifest.ok()?))
        };
        Ok(self.try_manifests(stacks).await?.into_iter().filter_map(readable).collect())
    }

    /// Of those of `stacks` that have one. A corrupt manifest is its own stack's error.
    pub(crate) async fn try_manifests(
        &self,
        stacks: Vec<StackRef>,
    ) -> Result<Vec<(StackRef, Result<Manifest, Failure>)>, Failure> {
        let read = |stack| async {
            match self.manifest(&stack).await {
                Err(failure) if failure.transient => Err(failure),
                read => Ok(read.transpose().map(|manifest| (stack, manifest))),
            }
        };
        let found: Vec<_> =
            stream::iter(stacks).map(read).buffered(MANIFESTS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

pub(crate) fn unknown_account(name: &AccountName) -> Failure {
    Failure::permanent(
        Reason::UnknownAccount,
        format!("this worker's configuration has no [accounts.{name}]"),
    )
}
