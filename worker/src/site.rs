//! The accounts and where their state is kept: all that is needed short of running terraform.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_bucket::{Bucket, Manifest, Owner, StackFiles};
use tfleet_render::{Configuration, Target};
use tfleet_schemas::{
    Account, AccountId, AccountName, Accounts, Credential, Entry, Lookups, ModuleView, Reason,
    ResourceKey, ResourceRef, RunId, StackId, StackRef,
};
use tfleet_terraform::{DataDir, State};
use tokio_util::sync::CancellationToken;

use crate::custody::{Spool, Warrant};
use crate::run::render_at;
use crate::tenure::Tenure;
use crate::{Failure, Settings, now, sealed};

pub(crate) const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Debug, Clone)]
pub struct Workspace {
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) bucket: Bucket,
    pub(crate) data: Arc<DataDir>,
    pub(crate) spool: Spool,
}

impl Workspace {
    pub fn open(settings: Settings, accounts: Accounts, bucket: Bucket) -> Result<Self, Failure> {
        let data = Arc::new(DataDir::open(&settings.data_folder())?);
        let spool = Spool(data.lasting("unsaved")?);
        Ok(Self { settings, accounts, bucket, data, spool })
    }

    pub fn files(&self, stack: &StackRef) -> Result<StackFiles, Failure> {
        Ok(self.bucket.stack(&self.account(&stack.account)?.id, &stack.stack))
    }

    /// What the stack's state is meant to match, with the ids and spellings that it was applied with.
    pub async fn configuration(
        &self,
        stack: &StackRef,
        settings: &tfleet_terraform::Settings,
    ) -> Result<Option<Configuration>, Failure> {
        let Some(manifest) = self.manifest(stack).await? else { return Ok(None) };
        if let Some(release) = manifest.releases.as_ref().and_then(|it| it.latest()) {
            let place = self.files(stack)?.package_url(&release.package);
            return Err(Failure::permanent(
                Reason::NotFound,
                format!("{stack} has files of its own, which are kept in {place}"),
            ));
        }
        let (mut configuration, state) = self.render(stack, &manifest, settings).await?;
        configuration.respell(|address| state.attribute(address, "records").unwrap_or_default());
        configuration.conceal(&manifest.concealed);
        Ok(Some(configuration))
    }

    /// A user's password and keys in each account, or in one.
    pub async fn credentials(
        &self,
        user: &ResourceKey,
        only: Option<&AccountName>,
    ) -> Result<Vec<(AccountName, Credential)>, Failure> {
        let names = self.accounts.keys().filter(|name| only.is_none_or(|only| only == *name));
        let stacks =
            names.map(|account| StackRef { account: account.clone(), stack: StackId::iam() });
        let mut credentials = Vec::new();
        for (stack, manifest) in self.manifests(stacks.collect()).await? {
            if manifest.resources.contains_key(user) {
                let (configuration, state) =
                    self.render(&stack, &manifest, &Default::default()).await?;
                let own =
                    sealed::credentials(&configuration, &state, self.account(&stack.account)?)
                        .remove(user);
                credentials.extend(
                    own.into_iter().flatten().map(|credential| (stack.account.clone(), credential)),
                );
            }
        }
        Ok(credentials)
    }

    /// A module or a cluster, as its last apply left it.
    pub async fn view(&self, stack: &StackRef) -> Result<ModuleView, Failure> {
        let absent = || {
            Failure::permanent(
                Reason::NotFound,
                format!("{stack} is no module or cluster that has been applied in full"),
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
        Ok(self.manifest(stack).await?.is_some_and(|manifest| manifest.owner == Owner::Local))
    }

    /// The outputs that a stack gives to others, each with whether it is secret.
    pub(crate) async fn outputs(
        &self,
        stack: &StackRef,
        manifest: &Manifest,
    ) -> Result<BTreeMap<String, (serde_json::Value, bool)>, Failure> {
        let all = self.state(stack).await?.all_outputs();
        Ok(manifest.releases.as_ref().and_then(|it| Some(it.latest()?.chosen(&all))).unwrap_or(all))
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

    async fn state(&self, stack: &StackRef) -> Result<State, Failure> {
        let stored = self.files(stack)?.read_state().await?;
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

    /// What a stack is rendered for. An account that it has left needs its provider until its
    /// objects there are deleted.
    pub(crate) fn target(
        &self,
        stack: &StackRef,
        findings: &Lookups,
        state: &State,
        settings: &tfleet_terraform::Settings,
    ) -> Result<Target, Failure> {
        let account = self.account(&stack.account)?.clone();
        let is_guest = |id: &AccountId| {
            let is_attached =
                findings.network.as_ref().is_some_and(|network| network.vpc_account == *id);
            *id != account.id && (is_attached || state.uses_provider(&Target::provider_alias(id)))
        };
        let guests =
            self.accounts.iter().filter(|(_, it)| findings.network.is_some() && is_guest(&it.id));
        let guests = guests.map(|(name, it)| (it.id.clone(), name.clone())).collect();
        Ok(Target { account, guests, max_retries: settings.aws_max_retries })
    }

    pub(crate) fn warrant<'a>(
        &'a self,
        stack: &'a StackRef,
        run: &'a RunId,
        tenure: Tenure<'a>,
        interrupt: &'a CancellationToken,
    ) -> Result<Warrant<'a>, Failure> {
        let Self { spool, settings, .. } = self;
        Ok(Warrant {
            stack,
            files: self.files(stack)?,
            run,
            tenure,
            spool,
            settings,
            interrupt,
            spare: None,
        })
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

    /// Of those of `stacks` that have one.
    pub(crate) async fn manifests(
        &self,
        stacks: Vec<StackRef>,
    ) -> Result<Vec<(StackRef, Manifest)>, Failure> {
        let read = |stack| async {
            Ok::<_, Failure>(self.manifest(&stack).await?.map(|manifest| (stack, manifest)))
        };
        let found: Vec<_> =
            stream::iter(stacks).map(read).buffered(MANIFESTS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn render(
        &self,
        stack: &StackRef,
        manifest: &Manifest,
        settings: &tfleet_terraform::Settings,
    ) -> Result<(Configuration, State), Failure> {
        let state = self.state(stack).await?;
        let target = self.target(stack, &manifest.findings, &state, settings)?;
        Ok((render_at(now(), &target, &manifest.findings, &manifest.resources), state))
    }
}

pub(crate) fn unknown_account(name: &AccountName) -> Failure {
    Failure::permanent(
        Reason::UnknownAccount,
        format!("this worker's configuration has no [accounts.{name}]"),
    )
}
