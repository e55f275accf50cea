//! What every stage of a run may read. None of it changes during the run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use tfleet_schemas::{Account, AccountName, Moment, Redactor, Region};
use tfleet_terraform::{Policy, SessionOptions};

use crate::aws::{AccountClient, CredentialServer, RunLabel};
use crate::error::{Failure, RunError};
use crate::request::RunRequest;
use crate::secret_stores::SecretCache;
use crate::workspace::{Workspace, unknown_account};

pub(crate) struct RunContext<'a> {
    pub(crate) request: &'a RunRequest<'a>,
    pub(crate) workspace: &'a Workspace,
    pub(crate) credentials: &'a CredentialServer,
    pub(crate) terraform_settings: &'a tfleet_terraform::Settings,
    pub(crate) policy: &'a Policy,
    /// The client of the stack's own account.
    pub(crate) aws: &'a AccountClient,
    /// The one time by which the whole run judges expiries and freezes.
    pub(crate) now: Moment,
    /// Learns each secret that the run reads, and masks it in all that the run says.
    pub(crate) redactor: Redactor,
    pub(crate) timings: Timings,
    pub(crate) stored: SecretCache,
}

/// Milliseconds in each step.
#[derive(Default)]
pub(crate) struct Timings(Mutex<BTreeMap<String, u64>>);

impl<'a> RunContext<'a> {
    pub(crate) fn account(&self) -> &'a Account {
        &self.aws.account
    }

    /// The account's region, unless the stack is a module's copy for another.
    pub(crate) fn region(&self) -> Region {
        self.request.stack.stack.region().unwrap_or_else(|| self.account().region.clone())
    }

    pub(crate) fn aws_of(&self, account: &AccountName) -> Result<&'a AccountClient, Failure> {
        self.credentials.client(account).ok_or_else(|| unknown_account(account))
    }

    /// What a terraform session needs of the run.
    pub(crate) fn session_options(&self) -> SessionOptions {
        let request = self.request;
        SessionOptions {
            credentials: self.credentials.pooled_environment(&request.stack.account),
            user_agent: RunLabel::current().products().to_vec(),
            has_lease: request.mode.lease_check(),
            rate_limit: self.aws.rate_limit(),
            log: request.log.clone(),
            redactor: self.redactor.clone(),
            interrupt: request.interrupt.clone(),
            parallelism: self.terraform_settings.parallelism,
            creations: Default::default(),
            accounts: None,
        }
    }

    /// Gives up on `work` if the run is interrupted.
    // The SDK's futures are large, so they are boxed before they can become part of the run's own.
    pub(crate) fn cancellable<T, E: Into<RunError>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, RunError>> {
        let work = self.request.interrupt.run_until_cancelled(Box::pin(work));
        async { work.await.ok_or(RunError::Interrupted)?.map_err(Into::into) }
    }

    /// The same for work that changes something, which a run with a lapsed lease must not start.
    pub(crate) fn fenced<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> impl Future<Output = Result<T, RunError>> {
        let work = self.cancellable(work);
        async {
            self.request.mode.check_lease()?;
            work.await
        }
    }

    /// Adds the time since `started` to a step's total.
    pub(crate) fn time(&self, step: &str, started: Instant) {
        tfleet_telemetry::step(step, started);
        let mut timings = self.timings.0.lock().unwrap_or_else(PoisonError::into_inner);
        *timings.entry(step.to_owned()).or_default() += millis_since(started);
    }
}

impl Timings {
    pub(crate) fn into_totals(self) -> BTreeMap<String, u64> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn millis_since(started: Instant) -> u64 {
    started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
