//! Operator commands. The command line calls them directly, and the queue and the API call them
//! through the dispatcher, so all three behave alike.

mod accounts;
pub mod answers;
mod changes;
mod execute;
mod groups;
mod outages;
mod resources;
mod reviews;
mod rights;
mod rollouts;
mod stops;
mod undo;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_bucket::Bucket;
use tfleet_ledger::{Cancelled, Ledger, LogPage, Pause, PlanState, RunDetail, StoredPlan};
use tfleet_schemas::{
    AuditAction, AuditEntry, HistoryEntry, HistoryQuery, LogQuery, LogSource, PlanId, Reason,
    Refusal, RolloutId, RunId, Scope, StackRef, Status,
};

pub use self::accounts::AccountList;
pub use self::changes::{ChangeSummary, PlanGroup};
pub use self::groups::Decided;
use self::outages::BucketProbe;
pub(crate) use self::outages::{Outage, Part};
pub(crate) use self::resources::ResourceDetail;
pub(crate) use self::rights::is_read_only;
pub use self::rollouts::RolloutSummary;
use crate::access::Forbidden;
use crate::clock::now;
use crate::scope::scope_name;
use crate::search::Search;
use crate::synthetic::synthetic_result;

const LINES_IN_A_PAGE: usize = 5000;

#[derive(Debug)]
pub struct Commands {
    ledger: Ledger,
    pub(crate) bucket: Option<Bucket>,
    bucket_probe: BucketProbe,
    search: Search,
}

/// Who gives a command, and why.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Actor<'a> {
    pub(crate) name: &'a str,
    pub(crate) reason: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    /// The command does not apply in the current state, and has changed nothing.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error(transparent)]
    Ledger(#[from] tfleet_ledger::Error),
    #[error(transparent)]
    Bucket(#[from] tfleet_bucket::Error),
}

impl CommandError {
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Refused(_) => Refusal::Conflict,
            Self::NotFound(_) => Refusal::NotFound,
            Self::Forbidden(_) => Refusal::Forbidden,
            Self::Ledger(_) | Self::Bucket(_) => Refusal::Unavailable,
        }
    }
}

type Result<T> = std::result::Result<T, CommandError>;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cancellation {
    pub stacks: Vec<Cancelled>,
    /// The rollouts that were halted because they had yet to reach the scope.
    pub halted_rollouts: Vec<RolloutId>,
}

impl Commands {
    pub fn new(ledger: Ledger, bucket: Option<Bucket>) -> Self {
        Self { ledger, bucket, bucket_probe: BucketProbe::default(), search: Search::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub async fn plan(&self, id: &PlanId) -> Result<StoredPlan> {
        self.ledger.plan(id).await?.ok_or_else(|| unknown_plan(id))
    }

    async fn approve(&self, id: &PlanId, actor: Actor<'_>) -> Result<StoredPlan> {
        self.decide_plan(id, PlanState::Approved, AuditAction::Approve, actor).await
    }

    async fn reject(&self, id: &PlanId, actor: Actor<'_>) -> Result<StoredPlan> {
        self.decide_plan(id, PlanState::Rejected, AuditAction::Reject, actor).await
    }

    async fn cancel(&self, scope: &Scope, actor: Actor<'_>) -> Result<Cancellation> {
        // Halt rollouts first, so that no new wave starts while the stacks are being cancelled.
        let halted = self.halt_rollouts(scope, actor).await?;
        let stacks = match halted.is_empty() {
            true => self.stacks(scope).await?,
            false => self.ledger.stacks(scope).await?,
        };
        let result = synthetic_result(
            Status::Cancelled,
            Reason::CancelledOnRequest,
            actor.describe("cancelled"),
        );
        let stacks = self
            .ledger
            .cancel(&stacks, &result, &actor.audit_entry(AuditAction::Cancel, scope))
            .await?;
        if stacks.is_empty() && halted.is_empty() {
            return refuse(format!("nothing is queued or running in {}", scope_name(scope)));
        }
        Ok(Cancellation { stacks, halted_rollouts: halted })
    }

    async fn pause(&self, scope: &Scope, actor: Actor<'_>) -> Result<Pause> {
        // An account can be paused before it has a stack, but an unknown stack is probably a typo.
        if let Scope::Stack(_) = scope {
            self.stacks(scope).await?;
        }
        let (name, reason) = (actor.name.to_owned(), actor.reason.map(str::to_owned));
        let pause = Pause { scope: scope.clone(), actor: name, reason, since: now() };
        let message = actor.describe(&format!("{} is paused", scope_name(scope)));
        let result = synthetic_result(Status::Waiting, Reason::Paused, message);
        match self
            .ledger
            .pause(&pause, &result, &actor.audit_entry(AuditAction::Pause, scope))
            .await?
        {
            true => Ok(pause),
            false => refuse(format!("{} is already paused", scope_name(scope))),
        }
    }

    /// Returns the other pauses that still cover some of the scope.
    async fn resume(&self, scope: &Scope, actor: Actor<'_>) -> Result<Vec<Pause>> {
        let resumed =
            self.ledger.resume(scope, &actor.audit_entry(AuditAction::Resume, scope)).await?;
        let mut others = self.ledger.pauses().await?;
        others.retain(|pause| pause.scope.overlaps(scope));
        match others.first() {
            _ if resumed => Ok(others),
            Some(other) => {
                refuse(format!("it is {} that is paused: resume that", scope_name(&other.scope)))
            }
            None => refuse(format!("{} is not paused", scope_name(scope))),
        }
    }

    async fn override_freeze(&self, scope: &Scope, actor: Actor<'_>) -> Result<Vec<StackRef>> {
        let (stacks, audit) =
            (self.stacks(scope).await?, actor.audit_entry(AuditAction::OverrideFreeze, scope));
        let overridden = self.ledger.override_freeze(&stacks, &audit).await?;
        unless_empty(overridden, || {
            format!("no freeze is holding anything in {}", scope_name(scope))
        })
    }

    pub async fn run(&self, id: &RunId) -> Result<RunDetail> {
        match self.ledger.run(id).await? {
            Some(run) => Ok(run),
            None => not_found(format!("the run {id} has not ended, or is not known")),
        }
    }

    /// A deleted stack has left the ledger, but the history still has its last run.
    async fn latest_run(&self, stack: &StackRef) -> Result<Option<RunId>> {
        if let Some(run) = self.ledger.latest_run(stack).await? {
            return Ok(Some(run));
        }
        let (scope, limit) = (Scope::Stack(stack.clone()), HistoryQuery::default_limit());
        let entries =
            self.history(&HistoryQuery { scope, since: None, before: None, limit }).await?;
        Ok(entries.into_iter().rev().find_map(|entry| entry.audit.run_id))
    }

    pub async fn log(&self, LogQuery { of, skip }: &LogQuery) -> Result<LogPage> {
        let run_id = match of {
            LogSource::Run(run) => run.clone(),
            LogSource::Stack(stack) => match self.latest_run(stack).await? {
                Some(run) => run,
                None => {
                    return not_found(format!("no run of {stack} is known: see `tfleet history`"));
                }
            },
        };
        let mut page = match self.ledger.log(&run_id, *skip).await? {
            Some(page) => page,
            None => {
                let Some(lines) = self.bucket()?.read_log(&run_id).await? else {
                    return not_found(format!(
                        "there is no log of a run {run_id}: give its whole id. A run that found nothing to do keeps no log"
                    ));
                };
                LogPage { run_id, lines: lines.into_iter().skip(*skip).collect(), live: false }
            }
        };
        page.live |= page.lines.len() > LINES_IN_A_PAGE;
        page.lines.truncate(LINES_IN_A_PAGE);
        Ok(page)
    }

    pub async fn history(&self, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
        // Read Redis before the bucket: an entry that is being archived is then in at least one.
        let recent = self.ledger.unarchived(None).await?;
        Ok(self.bucket()?.history(query, recent).await?)
    }

    /// The stacks in the scope. It is an error if there are none.
    pub(crate) async fn stacks(&self, scope: &Scope) -> Result<Vec<StackRef>> {
        match (self.ledger.stacks(scope).await?, scope) {
            (stacks, Scope::Stack(stack)) if stacks.is_empty() => {
                not_found(format!("there is no stack {stack}: `tfleet status` lists them"))
            }
            (stacks, _) => unless_empty(stacks, || format!("{} has no stacks", scope_name(scope))),
        }
    }

    async fn decide_plan(
        &self,
        id: &PlanId,
        state: PlanState,
        action: AuditAction,
        actor: Actor<'_>,
    ) -> Result<StoredPlan> {
        let plan = self.plan(id).await?;
        let audit = actor.with_reason(plan.audit_entry(actor.name, action));
        match self.ledger.decide_plan(id, state, &audit).await? {
            Some(PlanState::Pending) => {
                let decided = self.ledger.plan(id).await?.unwrap_or(plan);
                // The run that acts on the decision may have ended already.
                Ok(StoredPlan { state, expires: None, ..decided })
            }
            Some(earlier) => {
                refuse(format!("no plan {id} awaits approval: it is already {earlier}"))
            }
            None => Err(unknown_plan(id)),
        }
    }

    fn bucket(&self) -> Result<&Bucket> {
        Ok(self.bucket.as_ref().ok_or(tfleet_bucket::Error::Url)?)
    }
}

impl Actor<'_> {
    pub(crate) fn audit_entry(self, action: AuditAction, scope: &Scope) -> AuditEntry {
        self.with_reason(AuditEntry::new(self.name, action, [scope.clone()]))
    }

    fn with_reason(self, audit: AuditEntry) -> AuditEntry {
        AuditEntry { detail: self.reason.map(str::to_owned), ..audit }
    }

    fn describe(self, what: &str) -> String {
        let reason = self.reason.map(|reason| format!(": {reason}"));
        format!("{what} by {}{}", self.name, reason.unwrap_or_default())
    }
}

fn refuse<T>(why: String) -> Result<T> {
    Err(CommandError::Refused(why))
}

fn not_found<T>(why: String) -> Result<T> {
    Err(CommandError::NotFound(why))
}

fn unless_empty<T>(found: Vec<T>, why: impl FnOnce() -> String) -> Result<Vec<T>> {
    if found.is_empty() { refuse(why()) } else { Ok(found) }
}

fn unknown_plan(id: &PlanId) -> CommandError {
    CommandError::NotFound(format!(
        "no plan {id} is known: `tfleet status` lists the plans that await approval"
    ))
}
