//! What can be read from a stack's stored files by rendering it, with no run.

use tfleet_bucket::Manifest;
use tfleet_render::{Configuration, render_at};
use tfleet_schemas::{AccountName, Credential, Reason, ResourceKey, StackId, StackRef};
use tfleet_terraform::State;

use crate::clock::now;
use crate::error::Failure;
use crate::families;
use crate::workspace::Workspace;

impl Workspace {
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
        configuration
            .keep_spelling(|address| state.attribute(address, "records").unwrap_or_default());
        configuration.mask(&manifest.masked);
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
        let manifests = match only {
            Some(_) => self.try_manifests(stacks.collect()).await?,
            None => self
                .manifests(stacks.collect())
                .await?
                .into_iter()
                .map(|(stack, it)| (stack, Ok(it)))
                .collect(),
        };
        for (stack, manifest) in manifests {
            let manifest = manifest?;
            if manifest.resources.contains_key(user) {
                let (configuration, state) =
                    self.render(&stack, &manifest, &Default::default()).await?;
                let own = families::of(&stack.stack)?
                    .credentials(&configuration, &state, self.account(&stack.account)?)
                    .remove(user);
                credentials.extend(
                    own.into_iter().flatten().map(|credential| (stack.account.clone(), credential)),
                );
            }
        }
        Ok(credentials)
    }

    async fn render(
        &self,
        stack: &StackRef,
        manifest: &Manifest,
        settings: &tfleet_terraform::Settings,
    ) -> Result<(Configuration, State), Failure> {
        let state = self.state(stack).await?;
        let target = self.target(stack, &manifest.lookups, &state, settings)?;
        Ok((render_at(now(), &target, &manifest.lookups, &manifest.resources), state))
    }
}
