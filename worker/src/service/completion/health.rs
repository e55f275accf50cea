//! Updates a stack's health with the evidence that one run has.
//!
//! A failure or a drifted object stays on record until a run has looked at that resource or object
//! again and found it in order. A run that never got that far changes nothing.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_ledger::{Claim, FailedResources, Health, HealthStatus};
use tfleet_schemas::{Address, Drifted, Mode, Moment, Reason, ResourceKey, Status, Verdict};

use crate::error::RunError;
use crate::run::RunOutcome;
use crate::service::request;

pub(super) struct Evidence<'a> {
    claim: &'a Claim,
    run: &'a RunOutcome,
    mode: Option<Mode>,
    is_last_try: bool,
    /// The resources of the events that this run is the first to handle.
    sent: BTreeSet<ResourceKey>,
}

impl<'a> Evidence<'a> {
    pub(super) fn of(claim: &'a Claim, run: &'a RunOutcome, is_last_try: bool) -> Self {
        let (mode, sent) = (request::check_mode(claim), request::new_events(claim));
        Self { claim, run, mode, is_last_try, sent: sent.into_iter().flatten().collect() }
    }

    pub(super) fn health(&self, now: Moment) -> Health {
        let earlier = &self.claim.health;
        let (failures, drift) = (self.failures(), self.drift());
        let status = match earlier.status {
            _ if !failures.is_empty() => HealthStatus::Failed,
            _ if !drift.is_empty() => HealthStatus::Drifted,
            HealthStatus::Healthy | HealthStatus::Drifted => HealthStatus::Healthy,
            HealthStatus::Unknown | HealthStatus::Failed if self.shows_health() => {
                HealthStatus::Healthy
            }
            HealthStatus::Unknown | HealthStatus::Failed => HealthStatus::Unknown,
        };
        let since = if status == earlier.status { earlier.since } else { Some(now) };
        Health { status, since, failures, drift }
    }

    fn shows_health(&self) -> bool {
        let run = self.run;
        let is_in_order = match self.mode {
            Some(Mode::Report) => !run.has_changes() && run.errors.is_empty(),
            _ => matches!(run.overall().status, Status::Applied | Status::Unchanged),
        };
        let has_looked = !(self.sent.is_empty() && run.done.is_empty() && run.summary.is_none())
            || run.examined.as_ref().is_none_or(|examined| !examined.is_empty());
        run.error.is_none() && self.has_compared() && is_in_order && has_looked
    }

    /// Whether the run got to the end of a plan that compares the desired state with AWS. A refresh
    /// compares only the state with AWS.
    fn has_compared(&self) -> bool {
        self.mode != Some(Mode::Refresh)
            && (self.run.error.is_none() || self.run.diagnostics.is_some())
    }

    /// A resource that was left out of the plan has not been examined, even by a full plan.
    fn has_examined(&self, address: &Address) -> bool {
        let RunOutcome { examined, errors, manifest, .. } = self.run;
        let object = manifest.as_ref().and_then(|manifest| manifest.objects.get(address));
        examined.as_ref().is_none_or(|examined| examined.contains(address))
            && object.map_or(errors.is_empty(), |it| !errors.contains(&it.resource))
    }

    fn drift(&self) -> Vec<Drifted> {
        let run = self.run;
        let done: BTreeSet<_> = run.done.iter().map(|change| &change.address).collect();
        let planned: BTreeSet<_> = run.changes().map(|it| it.planned.address()).collect();
        let found: BTreeSet<_> = run.report.drift.iter().map(|it| &it.repair.address).collect();
        let managed = self.manifest().map(Manifest::with_objects);
        let is_managed = |key: &ResourceKey| managed.as_ref().is_none_or(|it| it.contains(key));
        let is_still_known = |drifted: &&Drifted| {
            let address = &drifted.repair.address;
            let has_looked = match &drifted.undeclared_in {
                Some(owner) => run.searched.contains(owner) || !is_managed(owner),
                None => self.has_examined(address),
            };
            let matches = self.has_compared() && has_looked && !planned.contains(address);
            !(matches || found.contains(address))
        };
        let known = self.claim.health.drift.iter().filter(is_still_known).chain(&run.report.drift);
        known.filter(|drifted| !done.contains(&drifted.repair.address)).cloned().collect()
    }

    fn failures(&self) -> Vec<FailedResources> {
        let new = self.new_failure();
        let has_failed_again = |key: &_| new.as_ref().is_some_and(|it| it.resources.contains(key));
        let mut failures = self.claim.health.failures.clone();
        failures.retain_mut(|failure| {
            if failure.resources.is_empty() {
                return new.is_none() && !self.clears_stack_failure();
            }
            failure.resources.retain(|key| !(has_failed_again(key) || self.clears_failure_of(key)));
            !failure.resources.is_empty()
        });
        failures.extend(new);
        failures
    }

    /// The manifest as the run left it in the bucket.
    fn manifest(&self) -> Option<&Manifest> {
        self.run.manifest.as_ref().filter(|_| !self.run.is_dry_run)
    }

    fn new_failure(&self) -> Option<FailedResources> {
        let run = self.run;
        if run.is_dry_run || !self.is_last_try || self.mode == Some(Mode::Refresh) {
            return None;
        }
        let has_failed = matches!(run.error, Some(RunError::Failed(_)));
        let not_made = run.changes().filter(|it| {
            has_failed
                && run.is_judged
                && it.held.is_none()
                && !run.done.contains(&it.planned.change)
        });
        let not_made: BTreeSet<_> = not_made.map(|it| &it.planned.owner).collect();
        let tried =
            not_made.iter().copied().flatten().chain(self.sent.iter().filter(|_| has_failed));
        let tried = tried.filter(|key| run.verdict_on(&[*key].into()).status == Status::Failed);
        let left_out = run.errors.keys().filter(|key| run.errors.has_failed(key));
        // The manifest knows of failures from before Redis lost its data.
        let is_known = |key: &&ResourceKey| {
            self.claim.health.failures.iter().any(|it| it.resources.contains(*key))
        };
        let marked =
            self.manifest().into_iter().flat_map(|it| &it.failed).filter(|key| !is_known(key));
        let resources: BTreeSet<_> = tried.chain(left_out).chain(marked).collect();

        // A check that fails before it tries to change anything says nothing of the stack.
        let overall = run.overall();
        let stack_has_failed = has_failed
            && overall.status == Status::Failed
            && (self.mode.is_none() || !not_made.is_empty());
        if resources.is_empty() && !stack_has_failed {
            return None;
        }
        let verdict = [run.verdict_on(&resources), overall]
            .into_iter()
            .find(|verdict| verdict.status == Status::Failed)
            .or_else(|| self.claim.health.failure());
        let Verdict { reason, message, .. } = verdict.unwrap_or_else(|| {
            Verdict::new(Status::Failed, Reason::TerraformFailed, "an earlier apply failed")
        });
        let (resources, run_id) =
            (resources.into_iter().cloned().collect(), run.report.run_id.clone());
        Some(FailedResources { resources, run_id, reason, message })
    }

    fn clears_failure_of(&self, key: &ResourceKey) -> bool {
        let run = self.run;
        let Some(manifest) = self.manifest().filter(|_| self.has_compared()) else { return false };
        let saved = manifest.resources.get(key).map(|entry| entry.version.stamp);
        let is_accepted = self.claim.desired.get(key).map(|entry| entry.version.stamp) <= saved;
        let mut objects = manifest.objects.iter().filter(|(_, it)| it.resource == *key).peekable();
        let has_looked = self.sent.contains(key)
            || run.changes_of(key).next().is_some()
            || run.changed.contains(key)
            || objects.peek().is_none()
            || objects.any(|(address, _)| self.has_examined(address));
        let status = run.verdict_on(&[key].into()).status;
        is_accepted
            && has_looked
            && !(manifest.failed.contains(key) || run.errors.contains(key))
            && !matches!(status, Status::Failed | Status::Cancelled)
    }

    fn clears_stack_failure(&self) -> bool {
        let run = self.run;
        let has_examined_all = run.examined.is_none() && run.errors.is_empty();
        let is_settled = self.manifest().is_some_and(Manifest::is_settled);
        let has_evidence = match self.mode {
            Some(Mode::Report) => has_examined_all && !run.has_changes(),
            Some(_) => has_examined_all || !run.done.is_empty(),
            None => is_settled || run.has_changes(),
        };
        run.error.is_none() && self.has_compared() && has_evidence
    }
}
