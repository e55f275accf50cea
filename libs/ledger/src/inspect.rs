//! Read-only views, for operators.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{
    Desired, Expiry, Moment, Outcome, PlanId, ResourceKey, RunId, Scope, StackRef, Status, Verdict,
};

use crate::codec::{Fields, decode, field, moment, parse, take};
use crate::schedule::BATCH;
use crate::{Error, Health, LastCheck, LastRun, Ledger, Pause, PlanState, keys};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StackStatus {
    #[serde(flatten)]
    pub stack: StackRef,
    pub generation: u64,
    pub phase: Phase,
    /// The current run, or the last run whose log was kept.
    pub run_id: Option<RunId>,
    /// Why the stack waits, if it does.
    pub note: Option<String>,
    /// The first of `plans`.
    pub plan_id: Option<PlanId>,
    /// The plans that await approval.
    pub plans: Vec<PlanId>,
    /// What has failed and what has drifted. Only a run that has evidence changes it.
    #[serde(default)]
    pub health: Health,
    /// How the last run ended, drift reports aside.
    pub last_run: Option<LastRun>,
    /// The last result of a run that could apply changes.
    pub result: Option<Outcome>,
    /// Soonest first.
    pub expiring: Vec<Expiry>,
    /// The widest pause that covers it.
    pub paused: Option<Pause>,
    /// A freeze is holding changes.
    pub frozen: bool,
    /// The last drift check, whether or not it got as far as comparing anything.
    pub last_check: Option<LastCheck>,
    pub next_check: Option<Moment>,
    /// The stacks that it depends on.
    pub needs: Vec<StackRef>,
}

impl StackStatus {
    /// The one verdict that says most about the stack. A failure that nothing has fixed comes
    /// first, then changes that are held or wait, then drift, then the last result.
    pub fn headline(&self) -> Option<Verdict> {
        let result = self.result.as_ref().map(|result| result.verdict.clone());
        let is_open = |verdict: &Verdict| {
            use Status::{AwaitingApproval, Blocked, Drifted, Waiting};
            matches!(verdict.status, AwaitingApproval | Blocked | Drifted | Waiting)
        };
        let open = result.clone().filter(is_open);
        self.health.failure().or(open).or_else(|| self.health.drift_verdict()).or(result)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Idle,
    /// It has work, and waits for its account's limit, a backoff or a burst's end.
    Due,
    /// Its job waits for a worker.
    Queued,
    Running,
    /// It has work, and is paused.
    #[serde(rename = "parked")]
    Paused,
}

impl Ledger {
    /// In order.
    pub async fn stacks(&self, scope: &Scope) -> Result<Vec<StackRef>, Error> {
        let all = keys::single("stacks");
        if let Scope::Stack(stack) = scope {
            let (known,): (bool,) =
                self.query(redis::pipe().sismember(all, stack.to_string())).await?;
            return Ok(Vec::from_iter(known.then(|| stack.clone())));
        }
        let (names,): (Vec<String>,) = self.query(redis::pipe().smembers(all)).await?;
        let mut stacks =
            names.iter().map(|name| parse(name)).collect::<Result<Vec<StackRef>, _>>()?;
        stacks.retain(|stack| scope.includes(stack));
        stacks.sort();
        Ok(stacks)
    }

    pub async fn statuses(&self, scope: &Scope) -> Result<Vec<StackStatus>, Error> {
        self.statuses_of(&self.stacks(scope).await?).await
    }

    pub async fn statuses_of(&self, stacks: &[StackRef]) -> Result<Vec<StackStatus>, Error> {
        let pauses = self.pauses().await?;
        let mut statuses = Vec::with_capacity(stacks.len());
        for batch in stacks.chunks(BATCH) {
            let mut read = redis::pipe();
            for stack in batch {
                let work = stack.to_string();
                read.atomic().hgetall(keys::of("work", stack)).hkeys(keys::of("plans", stack));
                read.zscore(keys::single("leased"), &work).zscore(keys::single("offered"), &work);
                read.zscore(keys::of("due", &stack.account), &work);
                read.sismember(keys::single("parked"), &work);
            }
            let mut replies = self.query::<Vec<redis::Value>>(&read).await?.into_iter();
            for stack in batch {
                let (state, plans): (Fields, Vec<String>) =
                    (take(&mut replies)?, take(&mut replies)?);
                let mut phase = Phase::Idle;
                for candidate in [Phase::Running, Phase::Queued, Phase::Due] {
                    if take::<Option<f64>>(&mut replies)?.is_some() {
                        phase = candidate;
                    }
                }
                if take(&mut replies)? {
                    phase = Phase::Paused;
                }
                let plans = self.pending(plans).await?;
                let outcome = |(verdict, report): (&String, &String)| {
                    Ok::<_, Error>(Outcome { verdict: decode(verdict)?, report: decode(report)? })
                };
                statuses.push(StackStatus {
                    stack: stack.clone(),
                    generation: field(&state, "generation")?.unwrap_or(0),
                    phase,
                    run_id: field(&state, "run")?.or(field(&state, "last_run")?),
                    health: Health::read(&state),
                    last_run: state.get("last_outcome").map(|it| LastRun::read(it)).transpose()?,
                    note: field(&state, "note")?,
                    plan_id: plans.first().cloned(),
                    plans,
                    result: state
                        .get("verdict")
                        .zip(state.get("report"))
                        .map(outcome)
                        .transpose()?,
                    paused: pauses.iter().find(|pause| pause.scope.includes(stack)).cloned(),
                    frozen: state.contains_key("frozen"),
                    last_check: state.get("drift").map(|json| decode(json)).transpose()?,
                    next_check: field(&state, "drift_at")?.map(moment).transpose()?,
                    expiring: state.get("expiring").map_or(Ok(Vec::new()), |json| decode(json))?,
                    needs: state.get("needs").map_or(Ok(Vec::new()), |json| decode(json))?,
                });
            }
        }
        Ok(statuses)
    }

    /// The resources that a stack holds or has yet to remove, in order.
    pub async fn resources(&self, stack: &StackRef) -> Result<Vec<ResourceKey>, Error> {
        let (mut names,): (Vec<String>,) =
            self.query(redis::pipe().hkeys(keys::of("desired", stack))).await?;
        names.sort();
        names.iter().map(|name| parse(name)).collect()
    }

    /// Those of `resources` that the stack has, and that can be read.
    pub async fn entries(
        &self,
        stack: &StackRef,
        resources: &[ResourceKey],
    ) -> Result<Desired, Error> {
        let read = |key: &ResourceKey| redis::Cmd::hget(keys::of("desired", stack), key.as_str());
        let stored: Vec<Option<String>> =
            self.each(resources.iter().map(read).collect::<Vec<_>>()).await?;
        let found = resources.iter().zip(stored).filter_map(|(key, entry)| Some((key, entry?)));
        Ok(found.filter_map(|(key, entry)| Some((key.clone(), decode(&entry).ok()?))).collect())
    }

    async fn pending(&self, mut plans: Vec<String>) -> Result<Vec<PlanId>, Error> {
        plans.sort();
        let mut pending = Vec::new();
        for id in plans {
            let (state,): (Option<String>,) =
                self.query(redis::pipe().hget(keys::of("plan", &id), "state")).await?;
            if state.as_deref() == Some(PlanState::Pending.into()) {
                pending.push(parse(&id)?);
            }
        }
        Ok(pending)
    }

    /// The variables of a module's version that are known not to be sensitive.
    pub async fn plain_variables(
        &self,
        stack: &StackRef,
        stamp: u64,
    ) -> Result<Vec<String>, Error> {
        let (stored,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("work", stack), "plain_variables")).await?;
        let known = stored.as_deref().map(decode::<(u64, _)>).transpose()?;
        Ok(known.filter(|(own, _)| *own == stamp).map(|(_, names)| names).unwrap_or_default())
    }
}
