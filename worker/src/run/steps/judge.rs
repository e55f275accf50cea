//! Cutting the plan down to what the guard lets through.

use std::collections::BTreeSet;
use std::time::Instant;

use tfleet_render::Configuration;
use tfleet_schemas::{Action, Address, Change, DeletionPolicy, Digest, Drifted, Kind};

use super::Plan;
use crate::halt::Halt;
use crate::run::guard::{Company, Guard, Held, Holds, Planned, is_record};
use crate::run::{Hold, Run, RunProgress, expiry};

impl Run<'_> {
    /// Gives a plan that has only the changes which may go ahead.
    pub(in crate::run) async fn guard(
        &mut self,
        configuration: &Configuration,
        mut plan: Plan,
    ) -> Result<Plan, Halt> {
        self.record.holds = Some(self.judge(configuration, &plan).await?);
        plan.later = self.record.held().map(|(change, _)| change.address.clone()).collect();
        plan.strays.retain(|address| !plan.later.contains(address));
        let is_whole = plan.changes.iter().all(|change| !plan.later.contains(&change.address));
        if is_whole || self.assignment.dry_run {
            return Ok(plan);
        }

        let permitted: BTreeSet<_> =
            plan.changes.drain(..).filter(|change| !plan.later.contains(&change.address)).collect();
        let going = plan.targets.iter().filter(|address| !plan.later.contains(address));
        let stale = going.filter(|address| self.is_misrecorded(address));
        plan.targets =
            permitted.iter().map(|change| &change.address).chain(stale).cloned().collect();
        self.narrow(configuration, &mut plan, &permitted).await?;
        Ok(plan)
    }

    /// Judges the plan of a module or a cluster, which goes ahead in full or not at all.
    pub(in crate::run) async fn guard_whole(&mut self, plan: &Plan) -> Result<(), Halt> {
        self.record.holds = Some(self.judge(&self.no_objects()?, plan).await?);
        Ok(())
    }

    /// Asks in turn the account's rules, the policy, the approvals and the calendar.
    async fn judge(&mut self, configuration: &Configuration, plan: &Plan) -> Result<Holds, Halt> {
        let (dry_run, is_check) =
            (self.assignment.dry_run, self.assignment.checks.mode().is_some());
        let judged = &self.without_expiries(configuration)?;
        let mut own = if dry_run { Holds::new() } else { self.rules(plan).holds(judged) };
        self.record.freeze = self.access.account.frozen(self.record.began).filter(|_| !dry_run);

        let has_policy = !(self.runner.policy.command.is_empty() || (dry_run && is_check));
        if self.assignment.describe
            || plan.is_upgrade
            || dry_run
            || is_check
            || has_policy
            || !own.is_empty()
        {
            self.describe(plan).await?;
        }
        if has_policy {
            self.vet(judged, &mut own).await?;
        }

        let state = self.custody.state();
        let exists = &|address: &Address| state.contains(address);
        // `tfleet run` takes back a file that is held, so it applies no part of one.
        let whole = !self.assignment.tenure.is_fleet() || plan.package.is_some();
        let company = Company { planned: judged, configuration, exists, whole };
        let approved =
            self.rules(plan).approved(&company.around(own.clone()), &self.record.digests);
        own.retain(|_, held| !(held.hold.can_be_approved() && approved.contains(&held.cause)));
        let mut holds = company.around(own);
        if self.record.freeze.is_some() {
            self.hold_for_freeze(judged, &mut holds);
            holds = company.around(holds);
        }

        // With a held file goes any expiry that it brought.
        if whole {
            holds = Company { planned: &self.record.planned, ..company }.around(holds);
            self.record.expired.retain(|address| !holds.contains_key(address));
        }
        self.record
            .report
            .diff
            .take_if(|_| !(dry_run || is_check || plan.is_upgrade) && holds.is_empty());
        Ok(holds)
    }

    fn rules(&self, plan: &Plan) -> Guard<'_> {
        let known = self.custody.state().addresses().chain(plan.imports.keys()).chain(&plan.strays);
        Guard {
            account: &self.access.account,
            consent: &self.assignment.consent,
            manifest: &self.custody.manifest,
            record_sets: known.filter(|address| is_record(address)).count(),
            max_repairs: self.runner.site.settings.max_repairs.get(),
            resuming: self.resuming,
            is_upgrade: plan.is_upgrade,
            in_force: self.record.in_force.as_ref(),
            now: self.record.began,
        }
    }

    /// The changes to be judged. Expiries and retirements are their own approval, and wait for no
    /// policy and no freeze: access that is meant to end has to end.
    fn without_expiries(&mut self, configuration: &Configuration) -> Result<Planned, Halt> {
        let manifest = &self.custody.manifest;
        if self.access.account.deletion != DeletionPolicy::Deny {
            let target = self.target(&manifest.findings)?;
            self.record.expired =
                expiry::expired(self.record.began, &target, manifest, configuration);
        }
        let mut judged = self.record.planned.clone();
        judged.retain(|owner, changes| {
            changes.retain(|change| !self.record.expired.contains(&change.address));
            !changes.is_empty()
                && owner.as_ref().is_none_or(|key| key.kind() != Kind::IamRetiredKey)
        });
        Ok(judged)
    }

    fn hold_for_freeze(&self, judged: &Planned, holds: &mut Holds) {
        let consent = &self.assignment.consent;
        for (owner, changes) in judged {
            if consent.thawed || owner.as_ref().is_some_and(|key| consent.urgent.contains(key)) {
                continue;
            }
            for change in changes {
                let frozen = Held { hold: Hold::Frozen, cause: owner.clone() };
                holds.entry(change.address.clone()).or_insert(frozen);
            }
        }
    }

    /// Reads the plan's values into the record.
    async fn describe(&mut self, plan: &Plan) -> Result<(), Halt> {
        let (started, mut changes) = (Instant::now(), plan.changes.clone());
        if !changes.is_empty() && plan.package.is_none() {
            self.record.detail = self.session.show().await?;
        }
        let detail = &mut self.record.detail;
        for address in &plan.strays {
            detail.add_deletion(address.clone(), serde_json::json!(plan.live[address].set));
            changes.push(Change { address: address.clone(), action: Action::Delete });
        }
        if let Some(outstanding) = &self.outstanding {
            let all = self.record.planned.values().flatten();
            let repairs = all.filter(|change| !outstanding.contains(&change.address));
            let drifted = |repair: &Change| Drifted {
                attributes: detail.altered(&repair.address),
                repair: repair.clone(),
            };
            self.record.report.drift = repairs.map(drifted).collect();
        }
        if !(changes.is_empty() && self.record.notes.is_empty()) {
            let digest = |Change { address, .. }: &Change| {
                let values = detail.digest(address);
                (
                    address.clone(),
                    plan.package.as_ref().map_or(values.clone(), |it| Digest::of(&(values, it))),
                )
            };
            self.record.digests = changes.iter().map(digest).collect();
            let diff = self.record.describe(&changes);
            let diff = self.record.report.diff.insert(diff);
            (self.assignment.observe)(RunProgress::Planned(diff));
            self.record.time("show", started);
        }
        Ok(())
    }
}
