//! A change as a whole: how far it has come, and each group of its plans once.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Member, PlanState, StoredChange};
use tfleet_schemas::{
    AccountName, ChangeId, Changes, GroupId, PlanDetails, PlanId, Reason, StackRef, Status,
};

use super::{CommandError, Commands, Result, RolloutSummary};
use crate::access::Principal;

/// How many plans are read or decided at once.
pub(super) const PLANS_AT_ONCE: usize = 32;

/// It has only the stacks that the caller may see.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeSummary {
    pub change_id: ChangeId,
    pub event_id: String,
    pub stacks: Vec<ChangeInStack>,
    /// The smallest first, since those are the odd ones.
    pub groups: Vec<PlanGroup>,
    /// Present while it has waves to go.
    pub rollout: Option<RolloutSummary>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeInStack {
    #[serde(flatten)]
    pub stack: StackRef,
    /// Counted from 1. Absent if the change has had no rollout.
    pub wave: Option<usize>,
    /// These three are absent until the stack has a result.
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
}

/// Plans that differ only in their accounts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanGroup {
    pub group_id: GroupId,
    pub accounts: BTreeSet<AccountName>,
    /// These four are of the first of `plans` that is pending, or else of the first.
    pub message: String,
    pub changes: Changes,
    pub diff: String,
    pub details: Option<PlanDetails>,
    pub plans: Vec<PlanInGroup>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanInGroup {
    #[serde(flatten)]
    pub stack: StackRef,
    /// These two are absent for a dry run.
    pub plan_id: Option<PlanId>,
    pub state: Option<PlanState>,
}

impl PlanGroup {
    /// How many of its plans await a decision.
    pub fn pending(&self) -> usize {
        self.plans.iter().filter(|it| it.state == Some(PlanState::Pending)).count()
    }
}

impl Commands {
    /// `id` is a change's or, for only that group, a group's.
    pub(crate) async fn change_for(&self, id: &ChangeId, who: &Principal) -> Result<ChangeSummary> {
        let (change, only) = self.change_or_group(id, who).await?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (stack, member) in change.members.into_iter().filter(|(stack, _)| who.sees(stack)) {
            groups.entry(member.group_id.clone()).or_default().push((stack, member));
        }
        groups.retain(|group, _| only.as_ref().is_none_or(|only| only == group));
        let groups = stream::iter(groups.into_values()).map(|members| self.group(members));
        let mut groups: Vec<_> = groups.buffered(PLANS_AT_ONCE).try_collect().await?;
        groups.sort_by_cached_key(|it| (it.plans.len(), it.accounts.first().cloned()));

        let waves =
            (1..).zip(&change.waves).flat_map(|(wave, all)| all.iter().map(move |it| (it, wave)));
        let waves = BTreeMap::from_iter(waves);
        let stacks = change.stacks.iter().filter(|stack| who.sees(stack)).map(|stack| {
            let verdict = change.verdicts.get(stack);
            ChangeInStack {
                stack: stack.clone(),
                wave: waves.get(stack).copied(),
                status: verdict.map(|it| it.status),
                reason: verdict.map(|it| it.reason),
                message: verdict.map(|it| it.message.clone()),
            }
        });
        let rollout =
            self.ledger.rollout(&change.id).await?.map(|it| RolloutSummary::from(it.rollout));
        let rollout = rollout.and_then(|it| it.seen_by(who));
        Ok(ChangeSummary {
            stacks: stacks.collect(),
            change_id: change.id,
            event_id: change.event_id,
            groups,
            rollout,
        })
    }

    /// A change of which the caller may see something, and the group if `id` is a group's.
    pub(super) async fn change_or_group(
        &self,
        id: &ChangeId,
        who: &Principal,
    ) -> Result<(StoredChange, Option<GroupId>)> {
        let of_group = self.ledger.change_of_group(id).await?;
        let change = self.ledger.change(of_group.as_ref().unwrap_or(id)).await?;
        let change = change.filter(|it| it.stacks.iter().any(|stack| who.sees(stack)));
        let unknown = || {
            CommandError::NotFound(format!(
                "no plan {id} is known, and no such change or group: `tfleet status` lists the plans that await approval"
            ))
        };
        Ok((change.ok_or_else(unknown)?, of_group.map(|_| id.clone())))
    }

    async fn group(&self, members: Vec<(StackRef, Member)>) -> Result<PlanGroup> {
        let ids = Vec::from_iter(
            members.iter().filter_map(|(stack, it)| Some((stack, it.plan_id.as_ref()?))),
        );
        let states = self.ledger.plan_states(&ids).await?;
        let plans =
            Vec::from_iter(members.iter().map(|(stack, Member { plan_id, .. })| PlanInGroup {
                stack: stack.clone(),
                state: plan_id.as_ref().and_then(|id| states.get(id).copied()),
                plan_id: plan_id.clone(),
            }));
        let first = plans.iter().position(|it| it.state == Some(PlanState::Pending));
        let (_, shown) = &members[first.unwrap_or(0)];
        let content = match &shown.plan_id {
            Some(id) => self.ledger.plan(id).await?.map(|it| (it.resources, it.diff, it.details)),
            None => self
                .ledger
                .run(&shown.run_id)
                .await?
                .map(|it| it.report)
                .map(|it| (it.resources, it.diff.unwrap_or_default(), it.details)),
        };
        let (resources, diff, details) = content.unwrap_or_default();
        Ok(PlanGroup {
            group_id: shown.group_id.clone(),
            accounts: plans.iter().map(|it| it.stack.account.clone()).collect(),
            message: shown.message.clone(),
            changes: resources.iter().collect(),
            diff,
            details,
            plans,
        })
    }
}
