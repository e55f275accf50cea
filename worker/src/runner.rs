//! What all the runs of one process share.

use std::sync::Arc;
use std::time::Instant;

use tfleet_ledger::Ledger;
use tfleet_render::{PROVIDER_SOURCE, PROVIDER_VERSION};
use tfleet_schemas::{Accounts, Redactor};
use tfleet_terraform::{Policy, ProviderRequirement, Terraform};

use crate::aws::{Aws, CredentialServer};
use crate::clock::now;
use crate::context::{RunContext, Timings, millis_since};
use crate::drivers::{GeneratedDriver, ModuleDriver};
use crate::error::{Failure, RunError};
use crate::families;
use crate::request::{RunProgress, RunRequest};
use crate::run::{self, RunOutcome};
use crate::settings::Settings;
use crate::workspace::{Workspace, unknown_account};

pub const PROVIDER: ProviderRequirement =
    ProviderRequirement { source: PROVIDER_SOURCE, version: PROVIDER_VERSION };

#[derive(Debug)]
pub struct Runner {
    pub(crate) workspace: Workspace,
    pub(crate) terraform_settings: tfleet_terraform::Settings,
    pub(crate) terraform: Arc<Terraform>,
    pub(crate) policy: Policy,
    pub(crate) credential_server: CredentialServer,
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
        let credential_server = CredentialServer::open(
            aws,
            &workspace.accounts,
            &workspace.settings,
            &workspace.data,
            ledger,
        )
        .await?;
        Ok(Self {
            workspace,
            terraform_settings,
            terraform: terraform.into(),
            policy,
            credential_server,
        })
    }

    /// A runner that shares this one's terraform. Of `settings` it takes what modules may use.
    pub(crate) async fn reconfigured(
        &self,
        (accounts, settings, policy): (Accounts, &Settings, Policy),
        aws: &Aws,
        ledger: &Ledger,
    ) -> Result<Self, Failure> {
        let (modules, stores) = (settings.modules.clone(), settings.stores.clone());
        let settings = Settings { modules, stores, ..self.workspace.settings.clone() };
        let workspace = Workspace { accounts, settings, ..self.workspace.clone() };
        let credential_server = CredentialServer::open(
            aws,
            &workspace.accounts,
            &workspace.settings,
            &workspace.data,
            Some(ledger),
        )
        .await?;
        let (terraform_settings, terraform) =
            (self.terraform_settings.clone(), self.terraform.clone());
        Ok(Self { workspace, terraform_settings, terraform, policy, credential_server })
    }

    /// Runs one stack once.
    pub(crate) async fn run(&self, request: &RunRequest<'_>) -> RunOutcome {
        let (started, redactor) = (Instant::now(), Redactor::default());
        tracing::info!("run started");
        (request.observe)(RunProgress::Opening);
        let mut outcome =
            Box::pin(self.try_run(request, &redactor)).await.unwrap_or_else(|error| {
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
        let cx = RunContext {
            request,
            workspace: &self.workspace,
            credentials: &self.credential_server,
            terraform_settings: &self.terraform_settings,
            policy: &self.policy,
            aws: self.credential_server.client(account).ok_or_else(|| unknown_account(account))?,
            now: now(),
            redactor: redactor.clone(),
            timings: Timings::default(),
        };
        cx.cancellable(cx.aws.credentials()).await?;

        let mut options = cx.session_options();
        let (mut outcome, session) = match request.stack.module() {
            Some(key) => {
                let mut session = self.terraform.module_session(options).await?;
                cx.time("open", started);
                (Box::pin(run::run(&cx, ModuleDriver::new(&cx, &mut session, key))).await, session)
            }
            None => {
                let family = families::of(&request.stack.stack)?;
                family.configure(&cx, &mut options);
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
