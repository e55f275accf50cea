//! The run: one attempt to bring one stack to its desired state.
//!
//! [`Run::converge`] is the whole story. The decisions that it asks for are plain functions of
//! values, in `merge`, `scope`, `guard` and `book`; the steps with side effects are in `steps`.

mod book;
mod guard;
mod merge;
mod record;
mod scope;
mod steps;

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_render::{Configuration, Target, render};
use tfleet_schemas::{Account, Desired, Digest, ResourceKey, RunId, StackRef};
use tfleet_terraform::{Controls, Session};
use tokio_util::sync::CancellationToken;

pub(crate) use self::guard::{Consent, Hold};
pub(crate) use self::record::Record;
use crate::aws::Access;
use crate::custody::{Custody, Warrant};
use crate::halt::Halt;
use crate::runner::unknown_account;
use crate::tenure::Tenure;
use crate::{Runner, target};

/// What a run is asked to do.
pub(crate) struct Assignment<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) run: &'a RunId,
    pub(crate) tenure: Tenure<'a>,
    /// Laid over the manifest, never in place of it.
    pub(crate) desired: &'a Desired,
    /// The resources of each event that has had no answer yet.
    pub(crate) asked: Vec<BTreeSet<ResourceKey>>,
    /// The edition of the state that the ledger remembers.
    pub(crate) remembered: Option<&'a Digest>,
    pub(crate) consent: Consent,
    pub(crate) dry_run: bool,
    /// Describe every plan, and not only one that is held or dry.
    pub(crate) describe: bool,
    pub(crate) interrupt: &'a CancellationToken,
    pub(crate) observe: &'a (dyn Fn(Step<'_>) + Sync),
}

/// What a run is doing, for a progress display.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    Opening,
    Planning,
    /// The readable plan.
    Planned(&'a str),
    Applying {
        done: usize,
        total: usize,
    },
    /// It will try again, after what this says.
    Waiting(&'a str),
}

struct Run<'a> {
    assignment: &'a Assignment<'a>,
    account: &'a Account,
    target: Target,
    access: &'a Access,
    session: &'a Session<'a>,
    custody: Custody<'a>,
    record: &'a mut Record,
}

impl Runner {
    /// A run that fails is a record like any other.
    pub(crate) async fn run(&self, assignment: &Assignment<'_>) -> Record {
        let started = Instant::now();
        let mut record = Record::new(assignment.run.clone(), assignment.dry_run);
        tracing::info!("run started");
        record.halt = self.attempt(assignment, &mut record).await.err();
        record.close(started);
        record
    }

    async fn attempt(&self, assignment: &Assignment<'_>, record: &mut Record) -> Result<(), Halt> {
        let Assignment { stack, run, tenure, interrupt, .. } = *assignment;
        let (site, started) = (&self.site, Instant::now());
        (assignment.observe)(Step::Opening);
        let account = site.account(stack)?;
        let (access, credentials) =
            self.vending.account(&stack.account).ok_or_else(|| unknown_account(stack))?;
        interrupt.run_until_cancelled(access.credentials()).await.ok_or(Halt::Interrupted)??;

        let parallelism = match stack.stack.family() {
            "route53" => self.terraform_settings.zone_parallelism,
            _ => self.terraform_settings.parallelism,
        };
        let controls = Controls {
            credentials,
            permit: tenure.permit(),
            interrupt: interrupt.clone(),
            parallelism,
        };
        let session = self.terraform.session(controls).await?;

        let (files, spool, settings) = (site.files(stack)?, &site.spool, &site.settings);
        let warrant = Warrant { stack, files, run, tenure, spool, settings, interrupt };
        let custody = if assignment.dry_run {
            Custody::inspect(warrant).await?
        } else {
            Custody::take(warrant).await?
        };
        record.time("open", started);

        let target = target(account, &self.terraform_settings);
        let mut run =
            Run { assignment, account, target, access, session: &session, custody, record };
        let converged = run.converge().await;
        run.finish().await;
        session.close().await;
        converged
    }
}

impl Run<'_> {
    async fn converge(&mut self) -> Result<(), Halt> {
        let desired = self.merge()?;
        let configuration = self.render(&desired);

        let trusted = self.examine();
        self.recover(&configuration).await?;
        let earlier = self.declare(desired, &configuration);

        let permitted = match self.plan(&configuration, trusted).await {
            Ok(plan) => self.guard(&configuration, plan).await,
            halted => halted,
        };
        let configuration = self.retract(earlier).unwrap_or(configuration);
        match permitted? {
            _ if self.assignment.dry_run => Ok(()),
            plan => self.apply(&configuration, &plan).await,
        }
    }

    fn render(&self, desired: &Desired) -> Configuration {
        render(&self.target, desired.values().filter_map(|entry| entry.resource.as_ref()))
    }

    async fn finish(mut self) {
        let started = Instant::now();
        // What was applied stays applied. A manifest that lags only makes the next run careful.
        if let Err(error) = self.custody.commit().await {
            tracing::warn!(%error, "the manifest is not up to date");
        }
        self.record.report.outputs = self.custody.state().outputs().clone();
        self.record.edition = Some(self.custody.state().edition());
        self.record.manifest = self.custody.release().await;
        self.record.time("close", started);
    }
}
