//! What each command and each change takes.

use std::collections::BTreeSet;

use tfleet_ledger::{Known, LogPage, Pause, StoredPlan};
use tfleet_schemas::{
    AccountName, ChangeRequest, Command, DnsName, Event, Kind, LogQuery, LogSource, Origin, PlanId,
    Problem, Resource, RolloutId, RunId, Scope, StackRef,
};

use super::{Principal, Right};
use crate::{Desk, DeskError, RolloutSummary};

/// What a command is about.
enum Object<'a> {
    /// The answer leaves out what the caller may not see.
    Listing(&'a Scope),
    Scope(&'a Scope),
    Plan(&'a PlanId),
    Rollout(&'a RolloutId),
    /// Whose it is shows only when it is read.
    Log,
}

fn requirement(command: &Command) -> (Right, Object<'_>) {
    match command {
        Command::Status { scope } => (Right::View, Object::Listing(scope)),
        Command::History(query) => (Right::View, Object::Listing(&query.scope)),
        Command::Rollouts {} => (Right::View, Object::Listing(&Scope::Fleet)),
        Command::ShowPlan { plan_id } => (Right::View, Object::Plan(plan_id)),
        Command::Log(_) => (Right::View, Object::Log),
        Command::Reconcile { scope, repair: false } => (Right::Check, Object::Scope(scope)),
        Command::Reconcile { scope, repair: true }
        | Command::Refresh { scope }
        | Command::RetrySteps { scope }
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
    }
}

/// Whether it changes nothing.
pub(crate) fn is_question(command: &Command) -> bool {
    requirement(command).0 == Right::View
}

impl Desk {
    pub(crate) async fn authorise(
        &self,
        command: &Command,
        who: &Principal,
    ) -> Result<(), DeskError> {
        let (right, object) = requirement(command);
        if who.with(right).next().is_none() {
            return Err(DeskError::Forbidden(who.lacks(right, "that")));
        }
        match object {
            Object::Listing(scope) => who.require_some_of(scope),
            Object::Scope(scope) => who.require(right, scope),
            Object::Log => Ok(()),
            Object::Plan(id) => {
                let plan = self.plan(id).await?;
                who.require_over(right, &plan)?;
                match command {
                    Command::Approve { .. } => who.require_other_eyes(&plan),
                    _ => Ok(()),
                }
            }
            Object::Rollout(id) => {
                let rollouts = self.rollouts().await?.into_iter().filter(|it| it.rollout_id == *id);
                let mut stacks = rollouts.flat_map(|it| it.waves).flatten();
                stacks.try_for_each(|stack| who.require(right, &Scope::Stack(stack)))
            }
        }
    }

    pub(crate) async fn pauses_for(&self, who: &Principal) -> Result<Vec<Pause>, DeskError> {
        let mut pauses = self.ledger().pauses().await?;
        pauses.retain(|pause| who.sees_some_of(&pause.scope));
        Ok(pauses)
    }

    /// Those that reach a stack that `who` sees, with only such stacks in their waves.
    pub(crate) async fn rollouts_for(
        &self,
        who: &Principal,
    ) -> Result<Vec<RolloutSummary>, DeskError> {
        let mut rollouts = self.rollouts().await?;
        for wave in rollouts.iter_mut().flat_map(|rollout| &mut rollout.waves) {
            wave.retain(|stack| who.sees(stack));
        }
        rollouts.retain(|rollout| rollout.waves.iter().any(|wave| !wave.is_empty()));
        Ok(rollouts)
    }

    pub(crate) async fn log_for(
        &self,
        query: &LogQuery,
        who: &Principal,
    ) -> Result<LogPage, DeskError> {
        if let LogSource::Stack(stack) = &query.of {
            who.require(Right::View, &Scope::Stack(stack.clone()))?;
        }
        let page = self.log(query).await?;
        if !page.lines.is_empty() {
            self.require_run(&page.run_id, who).await?;
        }
        Ok(page)
    }

    /// Only a run's log tells for good which stack it was of.
    pub(crate) async fn require_run(&self, run: &RunId, who: &Principal) -> Result<(), DeskError> {
        if who.sees_all_of(&Scope::Fleet) {
            return Ok(());
        }
        let log = self.log(&LogQuery { of: LogSource::Run(run.clone()), skip: 0 }).await?;
        let stack = log.lines.first().and_then(|line| line.subject(run));
        who.require(Right::View, &stack.map_or(Scope::Fleet, Scope::Stack))
    }
}

impl Principal {
    /// Why it may not send this change, if it may not.
    pub(crate) fn objections(
        &self,
        event: &Event,
        requests: &[ChangeRequest],
        known: &Known,
    ) -> Vec<Problem> {
        let skips_safeguard = event.overridefreeze.is_some() || event.immediate;
        let (right, manner) = match skips_safeguard {
            true => (Right::Administer, " past a freeze or a rollout"),
            false => (Right::Publish, ""),
        };
        let objection = |(index, request): (usize, &ChangeRequest)| {
            let why = match self.out_of_reach(right, request, known) {
                Some(what) => self.lacks(right, &format!("sending {what}{manner}")),
                None => self.lacks(Right::View, &self.out_of_sight(request)?),
            };
            Some(Problem::new(event.pointer(index), why))
        };
        requests.iter().enumerate().filter_map(objection).collect()
    }

    fn out_of_reach(&self, right: Right, request: &ChangeRequest, known: &Known) -> Option<String> {
        let (kind, name) = (request.id.kind, &request.id.name);
        let parts = || request.placements.values().flatten();
        let grants: Vec<_> = self.with(right).filter(|it| it.has_resource(kind, name)).collect();

        let Some(accounts) = accounts(request, known).or_else(|| {
            let is_unlimited = grants.iter().any(|grant| grant.has_every_account());
            is_unlimited.then(|| request.placements.keys().map(|it| it.account.clone()).collect())
        }) else {
            return Some(format!("{kind} {name} to every account"));
        };
        if grants.is_empty() && accounts.is_empty() {
            return Some(format!("{kind} {name}"));
        }
        accounts.iter().find_map(|account| {
            let grants: Vec<_> = grants.iter().filter(|grant| grant.has_account(account)).collect();
            let is_foreign = |domain: &&DnsName| !grants.iter().any(|it| it.has_domain(domain));
            // A variable can stand for any name.
            let is_open_ended = kind.family() == Kind::Route53Zone.family()
                && parts().any(|part| matches!(part, Resource::Template(_)));
            if grants.is_empty() {
                Some(format!("{kind} {name} to {account}"))
            } else if is_open_ended && !grants.iter().any(|grant| grant.has_every_domain()) {
                Some(format!("{kind} {name} with any domain"))
            } else {
                let domain = parts().flat_map(domains).find(is_foreign)?;
                Some(format!("{kind} {name} with the domain {domain}"))
            }
        })
    }

    /// What a resource takes values from or waits for, and its sender may not even look at.
    fn out_of_sight(&self, request: &ChangeRequest) -> Option<String> {
        let needs = &request.version.controls.needs;
        let sees = |account: &AccountName, kind| {
            self.with(Right::View).any(|it| it.has_account(account) && it.has_family_of(kind))
        };
        let reads_store = needs.origins().any(|origin| matches!(origin, Origin::Stored(_)));
        request.placements.keys().find_map(|StackRef { account, .. }| {
            // Whoever sees an account's modules is trusted with what they could read.
            if reads_store && !sees(account, Kind::Module) {
                return Some(format!("the modules of {account}, to read from Vault or Consul"));
            }
            let mut needed = needs.resources(account).into_iter();
            needed.find(|it| !sees(&it.account, it.key.kind())).map(|it| it.to_string())
        })
    }

    fn require_over(&self, right: Right, plan: &StoredPlan) -> Result<(), DeskError> {
        if right == Right::View || plan.requested_by.is_empty() {
            return self.require(right, &Scope::Stack(plan.stack.clone()));
        }
        let account = &plan.stack.account;
        let beyond = plan.requested_by.iter().find(|key| {
            !self
                .with(right)
                .any(|it| it.has_account(account) && it.has_resource(key.kind(), key.name()))
        });
        beyond.map_or(Ok(()), |key| {
            Err(DeskError::Forbidden(
                self.lacks(right, &format!("{} {} in {account}", key.kind(), key.name())),
            ))
        })
    }

    fn require_other_eyes(&self, plan: &StoredPlan) -> Result<(), DeskError> {
        let has_sent = |name: &String| plan.sent_by.iter().any(|it| it.eq_ignore_ascii_case(name));
        match self.signatories().into_iter().find(has_sent).filter(|_| self.four_eyes) {
            Some(name) => Err(DeskError::Forbidden(format!(
                "{name} sent this change, so someone else must approve it"
            ))),
            None => Ok(()),
        }
    }
}

/// The accounts that a proposal changes, or `None` if it could turn out to be any.
fn accounts(request: &ChangeRequest, known: &Known) -> Option<BTreeSet<AccountName>> {
    // To send a user without one of its accounts is to delete it there.
    let before = known.resources.get(&request.id.key());
    let stacks = request.placements.keys().chain(before.iter().flat_map(|it| &it.holders));
    let mut accounts: BTreeSet<_> = stacks.map(|stack| stack.account.clone()).collect();
    accounts.extend(request.id.account.clone());
    for part in request.placements.values().flatten() {
        accounts.extend(part.other_accounts()?);
    }
    // A user that the ledger has never heard of may yet be found in any account's manifest.
    let is_gone = before.and_then(|it| it.version.as_ref()).is_some_and(|it| it.content.is_none());
    (is_gone || !accounts.is_empty()).then_some(accounts)
}

fn domains(resource: &Resource) -> impl Iterator<Item = &DnsName> {
    let zone = if let Resource::Route53Zone(zone) = resource { Some(zone.domain()) } else { None };
    zone.into_iter().chain(resource.records().iter().map(|set| &set.name))
}
