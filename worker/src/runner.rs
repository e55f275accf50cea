//! What all the runs of one process share.

use std::sync::Arc;

use tfleet_ledger::Ledger;
use tfleet_render::{PROVIDER_SOURCE, PROVIDER_VERSION};
use tfleet_schemas::Accounts;
use tfleet_terraform::{Policy, ProviderRequirement, Terraform};

use crate::aws::Vending;
use crate::{Aws, Failure, Settings, Workspace};

pub const PROVIDER: ProviderRequirement =
    ProviderRequirement { source: PROVIDER_SOURCE, version: PROVIDER_VERSION };

#[derive(Debug)]
pub struct Runner {
    pub(crate) site: Workspace,
    pub(crate) terraform_settings: tfleet_terraform::Settings,
    pub(crate) terraform: Arc<Terraform>,
    pub(crate) policy: Policy,
    pub(crate) vending: Vending,
}

impl Runner {
    /// Makes terraform ready, which on a cold cache means installing the provider. With a ledger,
    /// each account's budget of calls is the whole fleet's.
    pub async fn start(
        site: Workspace,
        terraform_settings: tfleet_terraform::Settings,
        policy: Policy,
        aws: &Aws,
        ledger: Option<&Ledger>,
    ) -> Result<Self, Failure> {
        let terraform =
            Terraform::prepare(&terraform_settings, PROVIDER, site.data.clone()).await?;
        let vending = Vending::open(aws, &site, ledger).await?;
        Ok(Self { site, terraform_settings, terraform: terraform.into(), policy, vending })
    }

    /// A runner that shares this one's terraform. Of `settings` it takes what modules may use.
    pub(crate) async fn reconfigured(
        &self,
        (accounts, settings, policy): (Accounts, &Settings, Policy),
        aws: &Aws,
        ledger: &Ledger,
    ) -> Result<Self, Failure> {
        let (modules, stores) = (settings.modules.clone(), settings.stores.clone());
        let settings = Settings { modules, stores, ..self.site.settings.clone() };
        let site = Workspace { accounts, settings, ..self.site.clone() };
        let vending = Vending::open(aws, &site, Some(ledger)).await?;
        let (terraform_settings, terraform) =
            (self.terraform_settings.clone(), self.terraform.clone());
        Ok(Self { site, terraform_settings, terraform, policy, vending })
    }
}
