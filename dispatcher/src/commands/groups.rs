//! Approving or rejecting many plans of a change at once. Each takes the rights that it would alone.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{EarlyDecision, Member, OtherAccounts, PlanState, StoredChange, StoredPlan};
use tfleet_schemas::{
    AuditAction, AuditEntry, ChangeId, GroupId, Reason, ResourceId, ResourceKey, Scope, StackRef,
    Status,
};

use super::changes::PLANS_AT_ONCE;
use super::{Actor, CommandError, Commands, Result, refuse};
use crate::access::{Forbidden, Principal, Right};
use crate::synthetic::synthetic_result;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub change_id: ChangeId,
    /// Absent for a whole change.
    pub group_id: Option<GroupId>,
    pub state: PlanState,
    /// The stacks whose plans were pending, and are now in that state.
    pub stacks: Vec<StackRef>,
    /// How many stacks have no plan yet. The decision covers each one's, if that is of the group.
    pub in_advance: usize,
    /// The stacks that the caller may not decide for. Their plans stay held, and a rejected change
    /// goes on in those that have no plan.
    pub refused: Vec<Refused>,
    /// The caller may not abandon the rejected change's rollout, and has halted it.
    #[serde(default)]
    pub halted_rollout: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Refused {
    #[serde(flatten)]
    pub stack: StackRef,
    pub message: String,
}

struct Decider<'a> {
    commands: &'a Commands,
    who: &'a Principal,
    actor: Actor<'a>,
    state: PlanState,
    other_accounts: OtherAccounts,
    change: &'a StoredChange,
    group: Option<&'a GroupId>,
}

impl Commands {
    /// `id` is a group's or, for a rejection, a change's.
    pub(super) async fn decide_all(
        &self,
        id: &GroupId,
        state: PlanState,
        (who, actor): (&Principal, Actor<'_>),
    ) -> Result<Decided> {
        let (change, group) = &self.change_or_group(id, who).await?;
        if group.is_none() && state == PlanState::Approved {
            return refuse(format!(
                "{id} is a change: approve the groups that `tfleet plan {id}` shows"
            ));
        }
        let other_accounts = self.ledger.other_accounts().await?;
        let decider = Decider {
            commands: self,
            who,
            actor,
            state,
            other_accounts,
            change,
            group: group.as_ref(),
        };
        let plans = decider.plans(&change.members).await?;
        if group.is_some() && plans.is_empty() {
            return refuse(format!("the group {id} has no held plan: a dry run needs no approval"));
        }
        let mut verdicts = plans.iter().map(|plan| decider.require(plan));
        let example = plans.iter().find(|plan| decider.require(plan).is_ok());
        if let (None, Some(Err(forbidden))) = (example, verdicts.next()) {
            return Err(forbidden.into());
        }

        let mut in_advance = decider.decide_in_advance(example).await?;
        // A plan that was held meanwhile has not found the decision.
        let now = self.ledger.change(&change.id).await?.map(|it| it.members).unwrap_or_default();
        let known = BTreeSet::from_iter(plans.iter().map(|it| &it.plan_id));
        let is_new = |(_, it): &(StackRef, Member)| {
            it.plan_id.as_ref().is_some_and(|id| !known.contains(id))
        };
        let late = decider.plans(&Vec::from_iter(now.into_iter().filter(is_new))).await?;

        let mut decided = Decided {
            change_id: change.id.clone(),
            group_id: group.clone(),
            state,
            stacks: Vec::new(),
            in_advance: 0,
            refused: Vec::new(),
            halted_rollout: false,
        };
        let pending = plans.into_iter().chain(late).filter(|it| it.state == PlanState::Pending);
        let mut outcomes = stream::iter(Vec::from_iter(pending))
            .map(|plan| decider.decide(plan))
            .buffered(PLANS_AT_ONCE);
        while let Some((stack, outcome)) = outcomes.try_next().await? {
            match outcome {
                Ok(was_pending) => decided.stacks.extend(was_pending.then_some(stack)),
                Err(why) => decided.refused.push(Refused { stack, message: why.to_string() }),
            }
        }
        let mut has_stopped = false;
        if group.is_none() {
            has_stopped = decider.stop_rollout(&mut decided).await?;
            in_advance.retain(|stack| decider.may_operate(stack).is_ok());
            in_advance.extend(decider.withdraw(&mut decided).await?);
        }
        decided.in_advance = in_advance.len();
        match decided.refused.first() {
            _ if !decided.stacks.is_empty() || decided.in_advance > 0 || has_stopped => Ok(decided),
            Some(Refused { message, .. }) => Err(Forbidden(message.clone()).into()),
            None => refuse(format!("no plan of {id} awaits approval: see `tfleet plan {id}`")),
        }
    }
}

impl Decider<'_> {
    async fn plans(&self, members: &[(StackRef, Member)]) -> Result<Vec<StoredPlan>> {
        let own = members.iter().filter(|(stack, it)| self.has(it) && self.who.sees(stack));
        let ids = Vec::from_iter(own.filter_map(|(_, it)| it.plan_id.clone()));
        let plans = stream::iter(ids).map(|id| async move { self.commands.ledger.plan(&id).await });
        let plans: Vec<_> = plans.buffered(PLANS_AT_ONCE).try_collect().await?;
        Ok(plans.into_iter().flatten().collect())
    }

    fn has(&self, member: &Member) -> bool {
        self.group.is_none_or(|group| *group == member.group_id)
    }

    fn require(&self, plan: &StoredPlan) -> std::result::Result<(), Forbidden> {
        self.who.require_over(Right::Operate, plan)?;
        if self.state == PlanState::Approved {
            self.who.require_other_approver(plan)?;
            for account in self.other_accounts.get(&plan.stack).into_iter().flatten().cloned() {
                let there = StackRef { account, stack: plan.stack.stack.clone() };
                self.who.require(Right::Operate, &Scope::Stack(there))?;
            }
        }
        Ok(())
    }

    /// Gives whether the plan was still pending.
    async fn decide(
        &self,
        plan: StoredPlan,
    ) -> Result<(StackRef, std::result::Result<bool, Forbidden>)> {
        let ledger = &self.commands.ledger;
        if let Some(group) = self.group {
            ledger.forget_decision(&self.change.id, group, &plan.stack).await?;
        }
        if let Err(forbidden) = self.require(&plan) {
            return Ok((plan.stack, Err(forbidden)));
        }
        let audit = self.audit(plan.audit_entry(self.actor.name, self.action()));
        let before = ledger.decide_plan(&plan.plan_id, self.state, &audit).await?;
        Ok((plan.stack, Ok(before == Some(PlanState::Pending))))
    }

    fn may_operate(&self, stack: &StackRef) -> std::result::Result<(), Forbidden> {
        self.who.require(Right::Operate, &Scope::Stack(stack.clone()))
    }

    /// Abandons a rejected change's rollout, or halts it as far as `cancel` could. Gives whether it has.
    async fn stop_rollout(&self, decided: &mut Decided) -> Result<bool> {
        let (commands, id) = (self.commands, &self.change.id);
        let is_own = |stack: &StackRef| self.may_operate(stack).is_ok();
        if !self.change.stacks.iter().all(is_own) {
            decided.halted_rollout =
                commands.halt_rollout(id, &is_own, "a rejection", self.actor).await?;
            return Ok(decided.halted_rollout);
        }
        match commands.abandon_rollout(id, self.actor).await {
            Err(CommandError::NotFound(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Takes a rejected change back from the stacks where it still waits, since they may need no
    /// approval. Gives those stacks.
    async fn withdraw(&self, decided: &mut Decided) -> Result<Vec<StackRef>> {
        for stack in self.unplanned().into_iter().filter(|stack| self.who.sees(stack)) {
            let is_listed = decided.stacks.contains(stack)
                || decided.refused.iter().any(|it| it.stack == *stack);
            if !is_listed && let Err(why) = self.may_operate(stack) {
                decided.refused.push(Refused { stack: stack.clone(), message: why.to_string() });
            }
        }
        let mut stacks = Vec::from_iter(self.change.stacks.iter().cloned());
        stacks.retain(|stack| self.may_operate(stack).is_ok() && !decided.stacks.contains(stack));
        let message = self.actor.describe("the change was rejected");
        let result = synthetic_result(Status::Cancelled, Reason::PlanRejected, message);
        let audit = self.audit(AuditEntry::new(self.actor.name, self.action(), []));
        Ok(self.commands.ledger.withdraw_change(&self.change.id, &stacks, &result, &audit).await?)
    }

    /// The stacks that have yet to make a plan.
    fn unplanned(&self) -> Vec<&StackRef> {
        let StoredChange { stacks, verdicts, members, .. } = self.change;
        let planned = BTreeSet::from_iter(
            members
                .iter()
                .filter(|(_, it)| self.group.is_none() || self.has(it))
                .map(|(stack, _)| stack),
        );
        let is_held = |stack| verdicts.get(stack).is_some_and(|it| it.plan_id.is_some());
        let open = stacks.iter().filter(|stack| {
            !(planned.contains(stack)
                || is_held(*stack)
                || verdicts.get(stack).is_some_and(|it| it.status.is_final()))
        });
        open.collect()
    }

    /// Covers each of those stacks, as far as the caller has the rights there. `example` is a plan
    /// that the caller may decide.
    async fn decide_in_advance(&self, example: Option<&StoredPlan>) -> Result<BTreeSet<StackRef>> {
        let covered = |stack: &StackRef| {
            if self.may_operate(stack).is_ok() {
                return Some((stack.clone(), None));
            }
            let requested_by =
                Vec::from_iter(example?.requested_by.iter().map(|key| copy_in(stack, key)));
            let plan = StoredPlan { stack: stack.clone(), requested_by, ..example?.clone() };
            self.who.require_over(Right::Operate, &plan).ok()?;
            Some((plan.stack, Some(plan.requested_by)))
        };
        let early = EarlyDecision {
            group: self.group,
            state: self.state,
            audit: &self.audit(AuditEntry::new(self.actor.name, self.action(), [])),
            barred: if self.state == PlanState::Approved {
                self.who.barred_senders()
            } else {
                Vec::new()
            },
            stacks: self.unplanned().into_iter().filter_map(covered).collect(),
        };
        self.commands.ledger.decide_in_advance(&self.change.id, &early).await?;
        Ok(early.stacks.into_iter().map(|(stack, _)| stack).collect())
    }

    fn action(&self) -> AuditAction {
        if self.state == PlanState::Approved { AuditAction::Approve } else { AuditAction::Reject }
    }

    fn audit(&self, entry: AuditEntry) -> AuditEntry {
        AuditEntry { change_id: Some(self.change.id.clone()), ..self.actor.with_reason(entry) }
    }
}

/// The key that a resource's copy has in another stack.
fn copy_in(stack: &StackRef, key: &ResourceKey) -> ResourceKey {
    let account = key.kind().has_account().then(|| stack.account.clone());
    stack
        .module()
        .unwrap_or_else(|| ResourceId { kind: key.kind(), account, name: key.name().into() }.key())
}
