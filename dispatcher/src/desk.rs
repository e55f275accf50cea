//! What an operator can ask of a fleet. The command line comes here directly and a message through
//! the dispatcher, so the two cannot differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_bucket::Bucket;
use tfleet_ledger::{
    Cancelled, Ledger, LogPage, Pause, PlanState, Rollout, RolloutState, StoredPlan, StoredRollout,
    Transition,
};
use tfleet_schemas::{
    AuditAction, AuditEntry, HistoryEntry, HistoryQuery, LogQuery, LogSource, PlanId, Reason,
    Refusal, RolloutId, Scope, StackRef, Status,
};

use crate::{notice, now, rollout};

const LINES_IN_A_PAGE: usize = 5000;

#[derive(Debug)]
pub struct Desk {
    ledger: Ledger,
    bucket: Option<Bucket>,
}

/// Who gives a command, and why.
#[derive(Debug, Clone, Copy)]
pub struct Order<'a> {
    pub actor: &'a str,
    pub reason: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum DeskError {
    /// The command makes no sense as things stand, and has changed nothing.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Ledger(#[from] tfleet_ledger::Error),
    #[error(transparent)]
    Bucket(#[from] tfleet_bucket::Error),
}

impl DeskError {
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Refused(_) => Refusal::Conflict,
            Self::NotFound(_) => Refusal::NotFound,
            Self::Forbidden(_) => Refusal::Forbidden,
            Self::Ledger(_) | Self::Bucket(_) => Refusal::Unavailable,
        }
    }
}

type Result<T> = std::result::Result<T, DeskError>;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cancellation {
    pub stacks: Vec<Cancelled>,
    /// Those that were yet to reach the scope.
    pub halted_rollouts: Vec<RolloutId>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolloutSummary {
    pub rollout_id: RolloutId,
    pub event_id: String,
    pub actor: String,
    #[serde(flatten)]
    pub state: RolloutState,
    /// The last that was released, counted from 1.
    pub wave: usize,
    pub waves: Vec<Vec<StackRef>>,
}

impl Desk {
    pub fn new(ledger: Ledger, bucket: Option<Bucket>) -> Self {
        Self { ledger, bucket }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub async fn plan(&self, id: &PlanId) -> Result<StoredPlan> {
        self.ledger.plan(id).await?.ok_or_else(|| unknown_plan(id))
    }

    pub async fn approve(&self, id: &PlanId, order: Order<'_>) -> Result<StoredPlan> {
        self.decide_plan(id, PlanState::Approved, AuditAction::Approve, order).await
    }

    pub async fn reject(&self, id: &PlanId, order: Order<'_>) -> Result<StoredPlan> {
        self.decide_plan(id, PlanState::Rejected, AuditAction::Reject, order).await
    }

    pub async fn cancel(&self, scope: &Scope, order: Order<'_>) -> Result<Cancellation> {
        // First, so that no wave is released behind the back of the rest.
        let halted = self.halt_rollouts(scope, order).await?;
        let stacks = match halted.is_empty() {
            true => self.stacks(scope).await?,
            false => self.ledger.stacks(scope).await?,
        };
        let notice = notice(Status::Cancelled, Reason::CancelledOnRequest, order.says("cancelled"));
        let stacks =
            self.ledger.cancel(&stacks, &notice, &order.deed(AuditAction::Cancel, scope)).await?;
        if stacks.is_empty() && halted.is_empty() {
            return refuse(format!("nothing is queued or running in {}", name(scope)));
        }
        Ok(Cancellation { stacks, halted_rollouts: halted })
    }

    pub async fn pause(&self, scope: &Scope, order: Order<'_>) -> Result<Pause> {
        // An account may well be paused before its first stack, but a stack's name may be a slip.
        if let Scope::Stack(_) = scope {
            self.stacks(scope).await?;
        }
        let (actor, reason) = (order.actor.to_owned(), order.reason.map(str::to_owned));
        let pause = Pause { scope: scope.clone(), actor, reason, since: now() };
        let message = order.says(&format!("{} is paused", name(scope)));
        let notice = notice(Status::Waiting, Reason::Paused, message);
        match self.ledger.pause(&pause, &notice, &order.deed(AuditAction::Pause, scope)).await? {
            true => Ok(pause),
            false => refuse(format!("{} is already paused", name(scope))),
        }
    }

    /// Gives the other pauses that still cover some of the scope.
    pub async fn resume(&self, scope: &Scope, order: Order<'_>) -> Result<Vec<Pause>> {
        let resumed = self.ledger.resume(scope, &order.deed(AuditAction::Resume, scope)).await?;
        let mut others = self.ledger.pauses().await?;
        others.retain(|pause| pause.scope.overlaps(scope));
        match others.first() {
            _ if resumed => Ok(others),
            Some(other) => {
                refuse(format!("it is {} that is paused: resume that", name(&other.scope)))
            }
            None => refuse(format!("{} is not paused", name(scope))),
        }
    }

    pub async fn override_freeze(&self, scope: &Scope, order: Order<'_>) -> Result<Vec<StackRef>> {
        let (stacks, deed) =
            (self.stacks(scope).await?, order.deed(AuditAction::OverrideFreeze, scope));
        let thawed = self.ledger.override_freeze(&stacks, &deed).await?;
        unless_empty(thawed, || format!("no freeze is holding anything in {}", name(scope)))
    }

    pub async fn rollouts(&self) -> Result<Vec<RolloutSummary>> {
        let summary = |StoredRollout { rollout, .. }| {
            let Rollout { id, event_id, actor, state, wave, waves, .. } = rollout;
            RolloutSummary { rollout_id: id, event_id, actor, state, wave: wave + 1, waves }
        };
        Ok(self.ledger.rollouts().await?.into_iter().map(summary).collect())
    }

    pub async fn resume_rollout(
        &self,
        id: &RolloutId,
        skip_failed: bool,
        order: Order<'_>,
    ) -> Result<()> {
        let resume = |it: &StoredRollout| rollout::resume(&it.rollout, &it.verdicts, skip_failed);
        self.steer(id, AuditAction::ResumeRollout, order, resume).await
    }

    pub async fn abandon_rollout(&self, id: &RolloutId, order: Order<'_>) -> Result<()> {
        let abandon = |_: &StoredRollout| {
            let message = order.says("the rollout was abandoned");
            let notice = Some(notice(Status::Cancelled, Reason::RolloutAbandoned, message));
            Some(Transition { notice, ..Transition::default() })
        };
        self.steer(id, AuditAction::AbandonRollout, order, abandon).await
    }

    pub async fn log(&self, LogQuery { of, skip }: &LogQuery) -> Result<LogPage> {
        let run_id = match of {
            LogSource::Run(run) => run.clone(),
            LogSource::Stack(stack) => match self.ledger.latest_run(stack).await? {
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
                    return not_found(format!("there is no log of a run {run_id}"));
                };
                LogPage { run_id, lines: lines.into_iter().skip(*skip).collect(), live: false }
            }
        };
        page.live |= page.lines.len() > LINES_IN_A_PAGE;
        page.lines.truncate(LINES_IN_A_PAGE);
        Ok(page)
    }

    pub async fn history(&self, query: &HistoryQuery) -> Result<Vec<HistoryEntry>> {
        // In this order, an entry that is being moved is found in one place or both.
        let recent = self.ledger.unarchived(None).await?;
        Ok(self.bucket()?.history(query, recent).await?)
    }

    /// At least one.
    pub(crate) async fn stacks(&self, scope: &Scope) -> Result<Vec<StackRef>> {
        match (self.ledger.stacks(scope).await?, scope) {
            (stacks, Scope::Stack(stack)) if stacks.is_empty() => {
                not_found(format!("there is no stack {stack}: `tfleet status` lists them"))
            }
            (stacks, _) => unless_empty(stacks, || format!("{} has no stacks", name(scope))),
        }
    }

    async fn decide_plan(
        &self,
        id: &PlanId,
        state: PlanState,
        action: AuditAction,
        order: Order<'_>,
    ) -> Result<StoredPlan> {
        let plan = self.plan(id).await?;
        let deed = order.explain(plan.deed(order.actor, action));
        match self.ledger.decide_plan(id, state, &deed).await? {
            Some(PlanState::Pending) => Ok(StoredPlan { state, expires: None, ..plan }),
            Some(earlier) => refuse(format!("plan {id} is already {}", earlier.as_str())),
            None => Err(unknown_plan(id)),
        }
    }

    async fn halt_rollouts(&self, scope: &Scope, order: Order<'_>) -> Result<Vec<RolloutId>> {
        let is_coming = |StoredRollout { rollout, .. }: &StoredRollout| {
            !matches!(rollout.state, RolloutState::Halted { .. })
                && rollout.unreached().any(|stack| scope.includes(stack))
        };
        let mut halted = Vec::new();
        while let Some(stored) = self.ledger.rollouts().await?.into_iter().find(is_coming) {
            let halt = rollout::halt(&stored.rollout, order.actor, order.says("a cancellation"));
            if self.ledger.roll(&stored, &halt).await? {
                halted.push(stored.rollout.id);
            }
        }
        Ok(halted)
    }

    async fn steer(
        &self,
        id: &RolloutId,
        action: AuditAction,
        order: Order<'_>,
        decide: impl Fn(&StoredRollout) -> Option<Transition>,
    ) -> Result<()> {
        loop {
            let found = self.ledger.rollouts().await?.into_iter().find(|it| it.rollout.id == *id);
            let Some(stored) = found else {
                return not_found(format!(
                    "no rollout {id} has waves to go: see `tfleet rollout list`"
                ));
            };
            let Some(step) = decide(&stored) else {
                return refuse(format!(
                    "rollout {id} has not halted: its wave is at work, or waiting"
                ));
            };
            let deed = Some(order.explain(rollout::deed(&stored.rollout, order.actor, action)));
            if self.ledger.roll(&stored, &Transition { deed, ..step }).await? {
                return Ok(());
            }
        }
    }

    fn bucket(&self) -> Result<&Bucket> {
        Ok(self.bucket.as_ref().ok_or(tfleet_bucket::Error::Url)?)
    }
}

impl Order<'_> {
    pub(crate) fn deed(self, action: AuditAction, scope: &Scope) -> AuditEntry {
        self.explain(AuditEntry::new(self.actor, action, [scope.clone()]))
    }

    fn explain(self, deed: AuditEntry) -> AuditEntry {
        AuditEntry { detail: self.reason.map(str::to_owned), ..deed }
    }

    fn says(self, what: &str) -> String {
        let reason = self.reason.map(|reason| format!(": {reason}"));
        format!("{what} by {}{}", self.actor, reason.unwrap_or_default())
    }
}

pub(crate) fn name(scope: &Scope) -> String {
    if *scope == Scope::Fleet { "the fleet".to_owned() } else { scope.to_string() }
}

fn refuse<T>(why: String) -> Result<T> {
    Err(DeskError::Refused(why))
}

fn not_found<T>(why: String) -> Result<T> {
    Err(DeskError::NotFound(why))
}

fn unless_empty<T>(found: Vec<T>, why: impl FnOnce() -> String) -> Result<Vec<T>> {
    if found.is_empty() { refuse(why()) } else { Ok(found) }
}

fn unknown_plan(id: &PlanId) -> DeskError {
    DeskError::NotFound(format!(
        "no plan {id} awaits approval: `tfleet status` lists those that do"
    ))
}
