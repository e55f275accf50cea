//! The run: one attempt to bring one stack to its desired state.
//!
//! [`Run::converge`] is the whole story. The decisions that it asks for are plain functions of
//! values, in the modules beside this one; the steps with side effects are in `steps`.

mod book;
mod check;
mod expiry;
mod guard;
mod merge;
mod program;
mod readiness;
mod record;
mod scope;
mod screen;
mod steps;
mod swap;
#[cfg(test)]
pub(crate) mod testing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::{Configuration, Target};
use tfleet_schemas::{
    Address, Desired, Digest, DnsName, Entry, Lookups, Resource, ResourceKey, RunId, StackRef,
    Status,
};
use tfleet_terraform::{Controls, Log, Session};
use tokio_util::sync::CancellationToken;

pub(crate) use self::check::Checks;
pub(crate) use self::expiry::{expiries, render_at};
#[cfg(test)]
pub(crate) use self::guard::Held;
pub(crate) use self::guard::{Consent, Hold};
pub(crate) use self::record::Record;
use self::steps::Plan;
use crate::aws::Access;
use crate::custody::Custody;
use crate::halt::Halt;
use crate::site::unknown_account;
use crate::tenure::Tenure;
use crate::{Runner, sealed};

/// What a run is asked to do.
pub(crate) struct Assignment<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) run: &'a RunId,
    pub(crate) tenure: Tenure<'a>,
    /// Laid over the manifest, never in place of it.
    pub(crate) desired: &'a Desired,
    /// The resources of each event that has had no answer yet.
    pub(crate) asked: Vec<BTreeSet<ResourceKey>>,
    /// There is news of a zone that the stack follows, or of a resource that it needs.
    pub(crate) nudged: bool,
    /// In `tfleet run`, what has become of the stacks that ran before this one.
    pub(crate) earlier: Option<&'a BTreeMap<StackRef, Status>>,
    /// The edition of the state that the ledger remembers.
    pub(crate) remembered: Option<&'a Digest>,
    pub(crate) consent: Consent,
    /// Empty unless the run is a drift check. One that only reports is also a dry run.
    pub(crate) checks: Checks<'a>,
    pub(crate) dry_run: bool,
    /// Describe every plan, and not only one that is held or dry.
    pub(crate) describe: bool,
    pub(crate) interrupt: &'a CancellationToken,
    /// Set before the interrupt, if that is because someone has cancelled the run.
    pub(crate) cancelled: &'a CancellationToken,
    pub(crate) log: Log,
    pub(crate) observe: &'a (dyn Fn(RunProgress<'_>) + Sync),
}

/// What a run is doing, for a progress display.
#[derive(Debug, Clone, Copy)]
pub enum RunProgress<'a> {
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
    runner: &'a Runner,
    assignment: &'a Assignment<'a>,
    access: &'a Access,
    session: Session<'a>,
    custody: Custody<'a>,
    /// The events that bring nothing new, by their resources.
    repeats: Vec<&'a BTreeSet<ResourceKey>>,
    /// Objects that this run leaves as they are. Each one's owner has a setback that says why.
    frozen: BTreeSet<Address>,
    /// The last apply was cut short.
    resuming: bool,
    /// Present in a check: the objects that had changes outstanding before it.
    outstanding: Option<BTreeSet<Address>>,
    /// Look at no more than the checks cover.
    confined: bool,
    /// The state is in doubt and this run does not check all of it, so the next has to.
    leaves_doubt: bool,
    /// The templates that the run has met, by the digest of their version.
    templates: BTreeMap<Option<Digest>, Resource>,
    /// The name and the type of each record set that the run has put a secret in.
    secret_sets: BTreeSet<(DnsName, String)>,
    record: &'a mut Record,
}

impl Runner {
    /// A run that fails is a record like any other.
    pub(crate) async fn run(&self, assignment: &Assignment<'_>) -> Record {
        let started = Instant::now();
        let mut record = Record::new(assignment.run.clone(), assignment.dry_run);
        tracing::info!("run started");
        record.halt = Box::pin(self.attempt(assignment, &mut record)).await.err();
        if record.halt == Some(Halt::Interrupted) && assignment.cancelled.is_cancelled() {
            record.halt = Some(Halt::Cancelled);
        }
        record.close(started);
        record
    }

    async fn attempt(&self, assignment: &Assignment<'_>, record: &mut Record) -> Result<(), Halt> {
        let Assignment { stack, run, tenure, interrupt, .. } = *assignment;
        let started = Instant::now();
        (assignment.observe)(RunProgress::Opening);
        let access =
            self.vending.access(&stack.account).ok_or_else(|| unknown_account(&stack.account))?;
        interrupt.run_until_cancelled(access.credentials()).await.ok_or(Halt::Interrupted)??;

        let (settings, family) = (&self.terraform_settings, stack.stack.family());
        let controls = Controls {
            credentials: self.vending.environment(&stack.account, family == "tgw"),
            permit: tenure.permit(),
            pace: access.pace(),
            log: assignment.log.clone(),
            redactor: record.redactor.clone(),
            interrupt: interrupt.clone(),
            parallelism: if family == "route53" {
                settings.zone_parallelism
            } else {
                settings.parallelism
            },
        };
        let program = stack.module();
        let session = match program {
            Some(_) => self.terraform.bare_session(controls).await?,
            None => self.terraform.session(controls).await?,
        };

        let warrant = self.site.warrant(stack, run, tenure, interrupt)?;
        let custody = if assignment.dry_run {
            Custody::inspect(warrant).await?
        } else {
            Custody::take(warrant).await?
        };
        record.time("open", started);

        let mut run = Run {
            runner: self,
            assignment,
            access,
            session,
            resuming: custody.manifest.applying,
            outstanding: assignment.checks.mode().map(|_| check::outstanding(&custody.manifest)),
            custody,
            repeats: Vec::new(),
            frozen: BTreeSet::new(),
            confined: false,
            leaves_doubt: false,
            templates: BTreeMap::new(),
            secret_sets: BTreeSet::new(),
            record,
        };
        let converged = match &program {
            Some(key) => Box::pin(run.converge_program(key)).await,
            None => run.converge().await,
        };
        run.record.halt = converged.clone().err();
        run.finish().await;
        converged
    }
}

impl Run<'_> {
    async fn converge(&mut self) -> Result<(), Halt> {
        let desired = self.merge().await?;
        let trusted = self.examine();
        let findings = self.discover(&desired, trusted).await?;
        let configuration = self.render(&desired, &findings)?;

        self.recover(&configuration).await?;
        let earlier = self.declare(desired, findings, &configuration);
        self.conceal(&configuration);
        self.screen(&configuration);
        self.forget().await?;
        self.retire_keys(trusted).await?;

        // Even if planning fails, what was not let through has to leave the manifest again.
        let permitted = self.plan_and_guard(&configuration, trusted).await;
        let configuration = self.retract(earlier)?.unwrap_or(configuration);
        let plan = permitted?;
        if self.assignment.dry_run {
            return Ok(());
        }

        let applied = self.apply(&configuration, plan).await;
        self.record.credentials =
            sealed::credentials(&configuration, self.custody.state(), &self.access.account);
        self.set_timer();
        applied
    }

    async fn plan_and_guard(
        &mut self,
        configuration: &Configuration,
        trusted: bool,
    ) -> Result<Plan, Halt> {
        let plan = self.plan(configuration, trusted).await?;
        self.guard(configuration, plan).await
    }

    fn render(&self, desired: &Desired, findings: &Lookups) -> Result<Configuration, Halt> {
        Ok(render_at(self.record.began, &self.target(findings)?, findings, desired))
    }

    /// The configuration of a run whose objects terraform alone knows.
    fn no_objects(&self) -> Result<Configuration, Halt> {
        self.render(&Desired::new(), &Lookups::default())
    }

    fn target(&self, findings: &Lookups) -> Result<Target, Halt> {
        let Runner { site, terraform_settings, .. } = self.runner;
        Ok(site.target(
            self.assignment.stack,
            findings,
            self.custody.state(),
            terraform_settings,
        )?)
    }

    async fn finish(mut self) {
        let started = Instant::now();
        if self.assignment.cancelled.is_cancelled() {
            book::cancel(&mut self.custody.manifest, self.assignment.asked.iter().flatten());
        }
        self.note_failures();
        // What was applied stays applied. A manifest that lags only makes the next run careful.
        if let Err(error) = self.custody.commit().await {
            tracing::warn!(%error, "the manifest is not up to date");
        }
        let (state, redactor) = (self.custody.state(), &self.record.redactor);
        self.record.report.outputs = match self.latest_release() {
            Some(release) => {
                let open = release.chosen(&state.all_outputs()).into_iter().filter(
                    |(_, (value, secret))| {
                        !(*secret || (self.record.halt.is_some() && redactor.would_hide(value)))
                    },
                );
                open.map(|(name, (value, _))| (name, value)).collect()
            }
            None => state.outputs().clone(),
        };
        self.record.edition = (!self.leaves_doubt).then(|| self.custody.state().version_digest());
        self.record.manifest = self.custody.release().await;
        self.session.close().await;
        self.record.time("close", started);
    }

    /// Keeps the manifest's list of the resources that are not to be depended on.
    fn note_failures(&mut self) {
        let (manifest, record) = (&mut self.custody.manifest, &mut *self.record);
        if !matches!(record.halt, None | Some(Halt::Failed(_))) {
            return;
        }
        let pending = scope::changed(manifest).map(|address| &manifest.objects[address].resource);
        let tried: BTreeSet<_> =
            pending.chain(record.setbacks.keys()).chain(&manifest.failed).collect();
        let has_steps_left = manifest.releases.as_ref().is_some_and(|it| it.has_steps_left());
        let has_failed = |key: &&ResourceKey| {
            let has_failed = record.verdict_on(&[*key].into()).status == Status::Failed;
            manifest.resources.contains_key(key)
                && (has_failed || (has_steps_left && manifest.failed.contains(key)))
        };
        let failed: BTreeSet<_> = tried.into_iter().filter(has_failed).cloned().collect();
        record.news.extend(failed.symmetric_difference(&manifest.failed).cloned());
        manifest.failed = failed;
    }
}

fn is_same_version(one: &Entry, other: &Entry) -> bool {
    (one.version.stamp, &one.version.content) == (other.version.stamp, &other.version.content)
}
