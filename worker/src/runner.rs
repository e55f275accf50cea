//! What all the runs of one process share.

use std::sync::Arc;

use tfleet_bucket::Bucket;
use tfleet_render::{PROVIDER_SOURCE, PROVIDER_VERSION, Target};
use tfleet_schemas::{Account, Accounts, Reason, StackRef};
use tfleet_terraform::{DataDir, ProviderRequirement, Terraform};

use crate::aws::Vending;
use crate::custody::Spool;
use crate::{Aws, Failure, Settings};

pub const PROVIDER: ProviderRequirement =
    ProviderRequirement { source: PROVIDER_SOURCE, version: PROVIDER_VERSION };

#[derive(Debug)]
pub struct Runner {
    pub(crate) site: Site,
    pub(crate) terraform_settings: tfleet_terraform::Settings,
    pub(crate) terraform: Terraform,
    pub(crate) vending: Vending,
}

/// The accounts and where their state is kept: all that is needed short of running terraform.
#[derive(Debug, Clone)]
pub struct Site {
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) bucket: Bucket,
    pub(crate) data: Arc<DataDir>,
    pub(crate) spool: Spool,
}

impl Site {
    pub fn open(settings: Settings, accounts: Accounts, bucket: Bucket) -> Result<Self, Failure> {
        let data = Arc::new(DataDir::open(&settings.data_folder())?);
        let spool = Spool(data.lasting("unsaved")?);
        Ok(Self { settings, accounts, bucket, data, spool })
    }

    pub(crate) fn account(&self, stack: &StackRef) -> Result<&Account, Failure> {
        self.accounts.get(&stack.account).ok_or_else(|| unknown_account(stack))
    }

    pub fn files(&self, stack: &StackRef) -> Result<tfleet_bucket::StackFiles, Failure> {
        Ok(self.bucket.stack(&self.account(stack)?.id, &stack.stack))
    }

    /// Every stack of a configured account that has a manifest.
    pub(crate) async fn stacks(&self) -> Result<Vec<StackRef>, Failure> {
        let names: std::collections::BTreeMap<_, _> =
            self.accounts.iter().map(|(name, account)| (&account.id, name)).collect();
        let named = |(id, stack)| Some(StackRef { account: (*names.get(&id)?).clone(), stack });
        Ok(self.bucket.stacks().await?.into_iter().filter_map(named).collect())
    }
}

impl Runner {
    /// Makes terraform ready, which on a cold cache means installing the provider.
    pub async fn start(
        site: Site,
        terraform_settings: tfleet_terraform::Settings,
        aws: &Aws,
    ) -> Result<Self, Failure> {
        let terraform =
            Terraform::prepare(&terraform_settings, PROVIDER, site.data.clone()).await?;
        let vending = Vending::open(aws, &site.accounts, &site.settings).await?;
        Ok(Self { site, terraform_settings, terraform, vending })
    }
}

/// What an account's stacks are rendered for.
pub fn target(account: &Account, settings: &tfleet_terraform::Settings) -> Target {
    Target {
        account_id: account.id.clone(),
        region: account.region.clone(),
        max_retries: settings.aws_max_retries,
    }
}

pub(crate) fn unknown_account(stack: &StackRef) -> Failure {
    let message = format!("this worker's configuration has no [accounts.{}]", stack.account);
    Failure::permanent(Reason::UnknownAccount, message)
}
