//! Which right each command requires, and the reads that are filtered by the caller's grants.

use tfleet_ledger::{LogPage, Pause, RunDetail};
use tfleet_schemas::{
    AccountName, Command, LogQuery, LogSource, PlanId, RolloutId, RunId, Scope, SearchQuery,
    StackRef,
};

use super::{CommandError, Commands, RolloutSummary};
use crate::access::{Principal, Right};
use crate::search::Hits;

/// What a command is about.
enum Object<'a> {
    /// A list, from which the command leaves out what the caller has no right to.
    Listing(&'a Scope),
    Scope(&'a Scope),
    Account(&'a AccountName),
    Plan(&'a PlanId),
    Rollout(&'a RolloutId),
    /// A run or its log, whose stack is known only once it has been read.
    Run,
}

fn requirement(command: &Command) -> (Right, Object<'_>) {
    match command {
        Command::Status { scope } => (Right::View, Object::Listing(scope)),
        Command::History(query) => (Right::View, Object::Listing(&query.scope)),
        Command::Rollouts {} | Command::Find(_) | Command::ShowResource(_) => {
            (Right::View, Object::Listing(&Scope::Fleet))
        }
        Command::ShowChange { .. } | Command::ShowUndo { .. } => {
            (Right::View, Object::Listing(&Scope::Fleet))
        }
        // Intake then checks each resource, as it does for a put.
        Command::Undo { .. } => (Right::Plan, Object::Listing(&Scope::Fleet)),
        Command::ApproveGroup { .. }
        | Command::RejectGroup { .. }
        | Command::RejectChange { .. } => (Right::Operate, Object::Listing(&Scope::Fleet)),
        Command::ShowPlan { plan_id } => (Right::View, Object::Plan(plan_id)),
        Command::KeepReview(_) => (Right::Plan, Object::Listing(&Scope::Fleet)),
        Command::Log(_) | Command::ShowRun { .. } => (Right::View, Object::Run),
        Command::Reconcile { scope, repair: false } => (Right::Check, Object::Scope(scope)),
        Command::Reconcile { scope, repair: true }
        | Command::Refresh { scope }
        | Command::Retry { scope }
        | Command::Cancel { scope, .. }
        | Command::Pause { scope, .. }
        | Command::Resume { scope, .. } => (Right::Operate, Object::Scope(scope)),
        Command::Approve { plan_id, .. } | Command::Reject { plan_id, .. } => {
            (Right::Operate, Object::Plan(plan_id))
        }
        Command::ResumeRollout { rollout_id, .. } | Command::AbandonRollout { rollout_id, .. } => {
            (Right::Operate, Object::Rollout(rollout_id))
        }
        Command::OverrideFreeze { scope, .. } => (Right::Administer, Object::Scope(scope)),
        Command::Accounts {} => (Right::View, Object::Listing(&Scope::Fleet)),
        Command::RetireAccount { account, .. } | Command::ApproveLabels { account, .. } => {
            (Right::Administer, Object::Account(account))
        }
    }
}

fn starts_changes(command: &Command) -> bool {
    matches!(
        command,
        Command::Reconcile { repair: true, .. }
            | Command::Retry { .. }
            | Command::OverrideFreeze { .. }
    )
}

/// Whether the command changes nothing.
pub(crate) fn is_read_only(command: &Command) -> bool {
    requirement(command).0 == Right::View
}

impl Commands {
    pub(crate) async fn authorize(
        &self,
        command: &Command,
        who: &Principal,
    ) -> Result<(), CommandError> {
        let (right, object) = requirement(command);
        who.require_any(right)?;
        match object {
            Object::Listing(scope) => who.require_some_of(scope)?,
            Object::Scope(scope) => {
                who.require(right, scope)?;
                if starts_changes(command) {
                    self.require_other_accounts(who, right, scope).await?;
                }
            }
            Object::Account(name) => who.require(right, &Scope::Account(name.clone()))?,
            Object::Run => {}
            Object::Plan(id) => {
                let plan = self.plan(id).await?;
                who.require_over(right, &plan)?;
                if let Command::Approve { .. } = command {
                    who.require_other_approver(&plan)?;
                    self.require_other_accounts(who, right, &Scope::Stack(plan.stack)).await?;
                }
            }
            Object::Rollout(id) => {
                let rollout = self.ledger().rollout(id).await?.into_iter();
                let mut stacks = rollout.flat_map(|it| it.rollout.waves).flatten();
                stacks.try_for_each(|stack| who.require(right, &Scope::Stack(stack)))?;
            }
        }
        Ok(())
    }

    /// A module of `scope` may make changes in accounts outside it.
    async fn require_other_accounts(
        &self,
        who: &Principal,
        right: Right,
        scope: &Scope,
    ) -> Result<(), CommandError> {
        let all = self.ledger().other_accounts().await?.into_iter();
        for (StackRef { stack, .. }, accounts) in all.filter(|(stack, _)| scope.includes(stack)) {
            for account in accounts {
                who.require(right, &Scope::Stack(StackRef { account, stack: stack.clone() }))?;
            }
        }
        Ok(())
    }

    pub(crate) async fn search_for(
        &self,
        query: &SearchQuery,
        who: &Principal,
    ) -> Result<Hits, CommandError> {
        Ok(self.search.find(&self.ledger, query, |stack| who.sees(stack)).await?)
    }

    pub(crate) async fn pauses_for(&self, who: &Principal) -> Result<Vec<Pause>, CommandError> {
        let mut pauses = self.ledger().pauses().await?;
        pauses.retain(|pause| who.sees_some_of(&pause.scope));
        Ok(pauses)
    }

    /// A refusal may quote any part of the configuration, so only those who see everything get it.
    pub(crate) async fn warnings_for(&self, who: &Principal) -> Result<Vec<String>, CommandError> {
        let mut refusals = self.ledger().refusals().await?;
        if !refusals.is_empty() && !who.sees_all_of(&Scope::Fleet) {
            refusals = vec!["a service has refused its latest configuration".to_owned()];
        }
        Ok([refusals, self.account_warnings_for(who).await?].concat())
    }

    pub(crate) async fn rollouts_for(
        &self,
        who: &Principal,
    ) -> Result<Vec<RolloutSummary>, CommandError> {
        Ok(self.rollouts().await?.into_iter().filter_map(|it| it.seen_by(who)).collect())
    }

    pub(crate) async fn run_for(
        &self,
        id: &RunId,
        who: &Principal,
    ) -> Result<RunDetail, CommandError> {
        let run = self.run(id).await?;
        match &run.end {
            Some(end) => who.require(Right::View, &Scope::Stack(end.stack.clone()))?,
            None => self.require_run(id, who).await?,
        }
        Ok(run)
    }

    pub(crate) async fn log_for(
        &self,
        query: &LogQuery,
        who: &Principal,
    ) -> Result<LogPage, CommandError> {
        if let LogSource::Stack(stack) = &query.of {
            who.require(Right::View, &Scope::Stack(stack.clone()))?;
        }
        let page = self.log(query).await?;
        if !page.lines.is_empty() {
            self.require_run(&page.run_id, who).await?;
        }
        Ok(page)
    }

    /// Requires the right to view a run's stack. The log is the longest-lived record of which stack
    /// that is.
    async fn require_run(&self, run: &RunId, who: &Principal) -> Result<(), CommandError> {
        if who.sees_all_of(&Scope::Fleet) {
            return Ok(());
        }
        let log = self.log(&LogQuery { of: LogSource::Run(run.clone()), skip: 0 }).await?;
        let stack = log.lines.first().and_then(|line| line.subject(run));
        Ok(who.require(Right::View, &stack.map_or(Scope::Fleet, Scope::Stack))?)
    }
}
