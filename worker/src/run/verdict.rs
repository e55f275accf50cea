//! What a run's outcome means for each event's own resources, and for the stack.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Action, Change, Changes, Frozen, Reason, ResourceKey, Status, Verdict};
use tfleet_terraform::Diagnostic;

use super::outcome::{ReviewedChange, RunOutcome};
use crate::error::{Failure, RunError};
use crate::guard::{Held, Hold, STEP};

const CHANGES_NAMED: usize = 10;

impl RunOutcome {
    /// The verdict on some resources: the worst that happened to any of them.
    pub(crate) fn verdict_on(&self, resources: &BTreeSet<&ResourceKey>) -> Verdict {
        let changes = resources.iter().flat_map(|key| self.changes_of(key)).collect();
        let warnings = self.warnings_on(|key| resources.contains(key));
        Verdict { warnings, ..self.verdict(resources, changes) }
    }

    /// The verdict on the whole stack.
    pub(crate) fn overall(&self) -> Verdict {
        let resources = self.errors.keys().chain(&self.never_managed).collect();
        let verdict = self
            .error
            .as_ref()
            .map_or_else(|| self.verdict(&resources, self.changes().collect()), RunError::verdict);
        Verdict { warnings: self.warnings_on(|_| true), ..verdict }
    }

    fn warnings_on(&self, is_own: impl Fn(&ResourceKey) -> bool) -> Vec<String> {
        let mut by_hold = BTreeMap::<Hold, Vec<String>>::new();
        for (owner, hold, Change { address, action }) in &self.warnings {
            if owner.as_ref().is_some_and(&is_own) {
                by_hold.entry(*hold).or_default().push(format!("{action} {address}"));
            }
        }
        let warning = |(hold, changes): (Hold, Vec<String>)| {
            let (status, _, why) = hold.meaning();
            let start = if status == Status::Blocked { "an apply will be blocked: " } else { "" };
            format!("{start}{why}: {}", name_some(changes.into_iter()))
        };
        by_hold.into_iter().map(warning).collect()
    }

    /// The verdict of a check that only reports.
    pub(crate) fn finding(&self) -> Verdict {
        let mut verdict = self.comparison();
        if let Some(at) = self.report.credentials_as_of {
            let minutes = self.started_at.0.duration_since(at.0).as_mins().max(0);
            verdict.message += &format!(
                "\nkeys and passwords are as in the credential report, which is {minutes} min old"
            );
        }
        verdict
    }

    fn comparison(&self) -> Verdict {
        let overall = self.overall();
        let objects = self.changes().filter(|it| !it.planned.is_state_only());
        match (overall.status, Changes::from_iter(objects.map(|it| &it.planned.change))) {
            _ if let (Some(drifted), None) =
                (Verdict::of_drift(&self.report.drift), &self.error) =>
            {
                drifted
            }
            (Status::Failed, _) => overall,
            (Status::Blocked, _) if !self.is_judged => overall,
            _ if let Some(Verdict { reason, message, .. }) =
                self.errors.worst(self.errors.keys()) =>
            {
                Verdict::new(
                    Status::Planned,
                    *reason,
                    format!("not all was compared with AWS: {message}"),
                )
            }
            (_, none) if none == Changes::default() => {
                Verdict::new(Status::Unchanged, Reason::NoChanges, "no drift")
            }
            (_, outstanding) => {
                let message =
                    format!("no drift, but earlier changes are outstanding: {outstanding}");
                Verdict::new(Status::Planned, Reason::DryRun, message)
            }
        }
    }

    fn verdict(
        &self,
        resources: &BTreeSet<&ResourceKey>,
        changes: Vec<&ReviewedChange>,
    ) -> Verdict {
        let going: Vec<_> = changes
            .iter()
            .copied()
            .filter(|it| it.held.is_none() && it.planned.is_shown())
            .collect();
        let error = self.errors.worst(resources.iter().copied()).cloned();
        if let Some(failed) =
            self.failure(&going).or(error.clone().filter(|it| it.status == Status::Failed))
        {
            return failed;
        }

        // A dry run asks nobody for approval, but it does say what the policy refuses.
        let counts = |held: &&Held| {
            !self.is_dry_run || matches!(held.hold, Hold::PolicyDenied | Hold::PolicyError)
        };
        let held = || changes.iter().filter_map(|it| Some((*it, it.held.as_ref().filter(counts)?)));
        if let Some((_, first)) = held().min_by_key(|(_, held)| held.hold) {
            let alike =
                held().filter(|(_, held)| held.hold == first.hold).map(|(change, _)| change);
            return self.held_verdict(first, alike.collect(), &going);
        }

        let summary = self.summarise(&going);
        let unknown: Vec<_> =
            resources.iter().filter(|key| self.never_managed.contains(key)).collect();
        match (error, summary) {
            // Nothing of a dry run is kept, so there is nothing for it to wait with.
            (Some(waits), summary) if self.is_dry_run && waits.status == Status::Waiting => {
                let summary = summary.unwrap_or_else(|| "not planned yet".to_owned());
                Verdict::new(
                    Status::Planned,
                    Reason::DryRun,
                    format!("{summary}; {}", waits.message),
                )
            }
            (Some(error), Some(rest)) if !(self.is_dry_run || going.is_empty()) => Verdict {
                message: format!("{}\nthe rest was applied: {rest}", error.message),
                ..error
            },
            (Some(error), _) => error,
            (None, Some(summary)) if self.is_dry_run => {
                Verdict::new(Status::Planned, Reason::DryRun, summary)
            }
            (None, Some(summary)) => Verdict::new(Status::Applied, Reason::Applied, summary),
            (None, None) if !unknown.is_empty() => {
                let names = name_some(unknown.iter().map(ToString::to_string));
                Verdict::new(
                    Status::Unchanged,
                    Reason::NotFound,
                    format!("tfleet has never managed {names}"),
                )
            }
            (None, None) if self.is_dry_run => {
                Verdict::new(Status::Planned, Reason::DryRun, Changes::default().to_string())
            }
            (None, None) => {
                Verdict::new(Status::Unchanged, Reason::NoChanges, Changes::default().to_string())
            }
        }
    }

    /// What was done, or `None` if that is nothing.
    fn summarise(&self, made: &[&ReviewedChange]) -> Option<String> {
        let objects: Vec<_> = made
            .iter()
            .filter(|it| !it.planned.is_state_only())
            .map(|it| &it.planned.change)
            .collect();
        let is_step = |it: &&ReviewedChange| it.planned.change.address.resource_type() == STEP;
        match objects[..] {
            [] if made.iter().all(is_step) => self.summary.clone(),
            [] => Some(name_some(made.iter().map(|it| it.headline()))),
            _ if objects.iter().all(|it| it.action == Action::Forget) => {
                Some("no longer managed, and left in AWS".to_owned())
            }
            _ => Some(Changes::from_iter(objects).to_string()),
        }
    }

    fn held_verdict(
        &self,
        held: &Held,
        mut changes: Vec<&ReviewedChange>,
        made: &[&ReviewedChange],
    ) -> Verdict {
        let (status, reason, why) = held.hold.meaning();
        changes.sort_by_key(|it| (!it.planned.is_destructive, it.planned.is_state_only()));
        let mut message = format!("{why}: {}", name_some(changes.iter().map(|it| it.headline())));
        match (held.hold, &self.freeze, self.policy.get(&held.because_of)) {
            (Hold::Frozen, Some(Frozen { name, until }), _) => {
                message = format!("the freeze {name:?} lasts until {until}, and {message}");
            }
            (Hold::InDoubt, ..) => self.notes.iter().for_each(|note| message.extend(["\n", note])),
            (Hold::PolicyDenied | Hold::PolicyError, _, Some(said)) => message.extend(["\n", said]),
            _ => {}
        }
        if let Some(rest) = self.summarise(made).filter(|_| !self.is_dry_run && !made.is_empty()) {
            message += &format!("\nthe rest was applied: {rest}");
        }
        Verdict::new(status, reason, message)
    }

    /// What the run's error means for some changes: nothing, if they were all made.
    fn failure(&self, changes: &[&ReviewedChange]) -> Option<Verdict> {
        let error = self.error.as_ref()?;
        let Some(diagnostics) = &self.diagnostics else { return Some(error.verdict()) };
        let undone = changes
            .iter()
            .map(|it| &it.planned.change)
            .filter(|change| !self.done.contains(change));
        let undone: BTreeSet<_> = undone.map(|change| &change.address).collect();
        let is_own =
            |it: &&Diagnostic| it.address.as_ref().is_some_and(|address| undone.contains(address));
        if matches!(error, RunError::Failed(_)) && diagnostics.iter().any(|it| is_own(&it)) {
            return Some(Failure::of_diagnostics(diagnostics.iter().filter(is_own)).verdict());
        }
        (!undone.is_empty()).then(|| error.verdict())
    }
}

fn name_some(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<_> = names.collect();
    if names.len() > CHANGES_NAMED {
        let more = names.split_off(CHANGES_NAMED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}
