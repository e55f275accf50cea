//! What all the runs of one process share.

use std::sync::Arc;
use std::time::Instant;

use tfleet_ledger::Ledger;
use tfleet_render::{PROVIDER_SOURCE, PROVIDER_VERSION};
use tfleet_schemas::{Accounts, Redactor};
use tfleet_terraform::{Policy, ProviderRequirement, Terraform};

use crate::aws::{Aws, CredentialServer, RunLabel};
use crate::clock::now;
use crate::context::{RunContext, Timings, millis_since};
use crate::drivers::{GeneratedDriver, ModuleDriver};
use crate::error::{Failure, RunError};
use crate::families;
use crate::request::{RunProgress, RunRequest};
use crate::run::{self, RunOutcome};
use crate::settings::Settings;
use crate::workspace::{Workspace, unknown_account};

pub const PROVIDER: ProviderRequirement = ProviderRequirement {
    source: PROVIDER_SOURCE,
    version: PROVIDER_VERSION,
    types: families::DIRECT_TYPES,
};

#[derive(Debug)]
pub struct Runner {
    pub(crate) workspace: Workspace,
    pub(crate) terraform_settings: tfleet_terraform::Settings,
    pub(crate) terraform: Arc<Terraform>,
    pub(crate) policy: Policy,
    credential_servers: CredentialServers,
}

#[derive(Debug)]
struct CredentialServers {
    full: CredentialServer,
    /// For runs that write nothing. It has an account's `plan_role` in place of its `assume_role`.
    planning: Option<CredentialServer>,
}

impl Runner {
    /// Makes terraform ready, which on a cold cache means installing the provider. With a ledger,
    /// each account's rate limit holds for the whole fleet.
    pub async fn start(
        workspace: Workspace,
        terraform_settings: tfleet_terraform::Settings,
        policy: Policy,
        aws: &Aws,
        ledger: Option<&Ledger>,
    ) -> Result<Self, Failure> {
        let terraform =
            Terraform::prepare(&terraform_settings, PROVIDER, workspace.data.clone()).await?;
        let Workspace { accounts, settings, data, .. } = &workspace;
        let full = CredentialServer::open(aws, accounts, settings, data, ledger).await?;
        let credential_servers =
            CredentialServers { full, planning: None }.serving(aws, &workspace, ledger)?;
        Ok(Self {
            workspace,
            terraform_settings,
            terraform: terraform.into(),
            policy,
            credential_servers,
        })
    }

    /// A runner that shares this one's terraform and sessions. Of `settings` it takes what modules may use.
    pub(crate) async fn reconfigured(
        &self,
        (accounts, settings, policy): (Accounts, &Settings, Policy),
        aws: &Aws,
        ledger: &Ledger,
    ) -> Result<Self, Failure> {
        let (modules, stores) = (settings.modules.clone(), settings.stores.clone());
        let settings = Settings { modules, stores, ..self.workspace.settings.clone() };
        let names = tfleet_bucket::AccountNames::of(&accounts);
        let workspace = Workspace { accounts, names, settings, ..self.workspace.clone() };
        let credential_servers = self.credential_servers.serving(aws, &workspace, Some(ledger))?;
        let (terraform_settings, terraform) =
            (self.terraform_settings.clone(), self.terraform.clone());
        Ok(Self { workspace, terraform_settings, terraform, policy, credential_servers })
    }

    /// Runs one stack once.
    pub(crate) async fn run(&self, request: &RunRequest<'_>) -> RunOutcome {
        let (started, redactor) = (Instant::now(), Redactor::default());
        tracing::info!("run started");
        (request.observe)(RunProgress::Opening);
        let label = RunLabel::new(request.run, &request.stack.stack, &request.senders);
        let mut outcome = label
            .around(Box::pin(self.try_run(request, &redactor)))
            .await
            .unwrap_or_else(|error| {
                RunOutcome::stopped(request.run.clone(), request.operation.is_dry_run(), error)
            });
        if outcome.error == Some(RunError::Interrupted) && request.cancelled.is_cancelled() {
            outcome.error = Some(RunError::Cancelled);
        }
        outcome.finish(&redactor);
        outcome.report.duration_ms = millis_since(started);
        outcome
    }

    /// Starts a terraform session, and hands the run its stack's driver.
    async fn try_run(
        &self,
        request: &RunRequest<'_>,
        redactor: &Redactor,
    ) -> Result<RunOutcome, RunError> {
        let (started, account) = (Instant::now(), &request.stack.account);
        let CredentialServers { full, planning } = &self.credential_servers;
        let credentials =
            planning.as_ref().filter(|_| request.operation.is_dry_run()).unwrap_or(full);
        let cx = RunContext {
            request,
            workspace: &self.workspace,
            credentials,
            terraform_settings: &self.terraform_settings,
            policy: &self.policy,
            aws: credentials.client(account).ok_or_else(|| unknown_account(account))?,
            now: now(),
            redactor: redactor.clone(),
            timings: Timings::default(),
            stored: Default::default(),
        };
        cx.cancellable(cx.aws.credentials()).await?;

        let mut options = cx.session_options();
        let (mut outcome, session) = match request.stack.module() {
            Some(key) => {
                let grant = credentials.grant();
                let user_agent = std::mem::take(&mut options.user_agent);
                options.credentials = grant.environment().with_user_agent(&user_agent);
                let mut session = self.terraform.module_session(options).await?;
                cx.time("open", started);
                (
                    Box::pin(run::run(&cx, ModuleDriver::new(&cx, &mut session, grant, key))).await,
                    session,
                )
            }
            None => {
                let mut family = families::of(&request.stack.stack)?;
                family.configure(&cx, &self.terraform, &mut options);
                let session = self.terraform.session(options).await?;
                cx.time("open", started);
                (
                    Box::pin(run::run(&cx, GeneratedDriver::new(&cx, &session, family))).await,
                    session,
                )
            }
        };
        session.close().await;
        outcome.report.timings = cx.timings.into_totals();
        Ok(outcome)
    }
}

impl CredentialServers {
    fn serving(
        &self,
        aws: &Aws,
        workspace: &Workspace,
        ledger: Option<&Ledger>,
    ) -> Result<Self, Failure> {
        let Workspace { accounts, settings, data, .. } = workspace;
        let mut for_plans = accounts.clone();
        for account in for_plans.values_mut() {
            account.assume_role = account.plan_role.clone().or(account.assume_role.take());
        }
        let full = self.full.with_accounts(aws, accounts, settings, data, ledger)?;
        let before = self.planning.as_ref().unwrap_or(&full);
        let planning = match for_plans == *accounts {
            true => None,
            false => Some(before.with_accounts(aws, &for_plans, settings, data, ledger)?),
        };
        Ok(Self { full, planning })
    }
}
