//! A summary of every stack, kept in memory so that looking at a large fleet costs only what has
//! changed in it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Not;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use tfleet_ledger::{Error, HealthStatus, Ledger, Phase, StackStatus};
use tfleet_schemas::{
    ChangeId, Changes, PlanId, Reason, RunId, RunStatus, Scope, StackRef, Status, cause_first,
};
use tokio::sync::Mutex;

const STACKS_AT_ONCE: usize = 500;
const PLANS_AT_ONCE: usize = 32;
const MESSAGE_CHARS: usize = 200;
const MAX_NODES: usize = 500;

pub(crate) type Summaries = BTreeMap<StackRef, Arc<Summary>>;

/// A stack's status in brief. Fields that are null, false or empty are left out.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Summary {
    #[serde(flatten)]
    pub(crate) stack: StackRef,
    pub(crate) phase: Phase,
    generation: u64,
    health: HealthStatus,
    /// How the last run ended, drift reports aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_run: Option<RunStatus>,
    /// How the last drift check ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_check: Option<Status>,
    /// `failed` or `drifted` while the stack's health is, and otherwise the last result's status.
    /// Changes that are held or wait come before drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    /// The first line of the reason for waiting, or of the error, with its cause in front.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    /// The stack's own route has more than `message` says.
    #[serde(default, skip_serializing_if = "Not::not")]
    has_more: bool,
    /// The current run, or else the last run that has a log.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    /// The plans that await approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) plans: Vec<PlanId>,
    /// What each of them would do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    held: Vec<HeldSummary>,
    #[serde(default, skip_serializing_if = "Not::not")]
    paused: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    frozen: bool,
    /// Whether the stack needs an operator's attention.
    #[serde(default, skip_serializing_if = "Not::not")]
    attention: bool,
    #[serde(skip)]
    pub(crate) has_drifted: bool,
    #[serde(skip)]
    needs: Vec<StackRef>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
struct HeldSummary {
    plan_id: PlanId,
    #[serde(skip_serializing_if = "Option::is_none")]
    change_id: Option<ChangeId>,
    /// Such as `1 delete`.
    summary: String,
}

/// A stack, with its dependencies and dependants, direct and indirect.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Graph {
    nodes: Vec<Summary>,
    edges: Vec<Edge>,
}

/// `from` depends on `to`. Each is `<account>/<stack>`. A `to` that does not exist has no node.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
struct Edge {
    from: String,
    to: String,
}

#[derive(Debug)]
pub(crate) struct StatusCache {
    ledger: Ledger,
    cached: Mutex<Cached>,
}

#[derive(Debug, Default)]
struct Cached {
    summaries: Arc<Summaries>,
    paused: Vec<Scope>,
    /// The time of the last refresh, in milliseconds on Redis's clock.
    until: u64,
}

impl StatusCache {
    pub(crate) fn new(ledger: Ledger) -> Self {
        Self { ledger, cached: Mutex::default() }
    }

    /// Refreshes the cache. Returns the same `Arc` as before if no summary has changed.
    pub(crate) async fn current(&self) -> Result<Arc<Summaries>, Error> {
        let mut cached = self.cached.lock().await;
        let touched = self.ledger.touched(cached.until).await?;
        let paused: Vec<_> = self.ledger.pauses().await?.into_iter().map(|it| it.scope).collect();
        let added = touched.stacks.iter().filter(|it| !cached.summaries.contains_key(it)).count();

        // If the count is wrong or the clock went back, a stack was deleted or Redis has lost data:
        // read every stack again.
        if cached.summaries.len() + added == touched.total && cached.until <= touched.until {
            let is_paused = |stack| paused.iter().any(|scope| scope.includes(stack));
            let repaused = cached
                .summaries
                .values()
                .filter(|it| cached.paused != paused && it.paused != is_paused(&it.stack));
            let stale: Vec<_> = repaused.map(|it| it.stack.clone()).chain(touched.stacks).collect();
            for (stack, summary) in self.read(&stale).await? {
                if cached.summaries.get(&stack) != Some(&summary) {
                    Arc::make_mut(&mut cached.summaries).insert(stack, summary);
                }
            }
        } else {
            cached.summaries = self.read(&self.ledger.stacks(&Scope::Fleet).await?).await?.into();
        }
        (cached.paused, cached.until) = (paused, touched.until);
        Ok(cached.summaries.clone())
    }

    async fn read(&self, stacks: &[StackRef]) -> Result<Summaries, Error> {
        let mut summaries = Summaries::new();
        for batch in stacks.chunks(STACKS_AT_ONCE) {
            let statuses = self.ledger.statuses_of(batch).await?.into_iter();
            let read = stream::iter(statuses).map(|it| self.summary(it)).buffered(PLANS_AT_ONCE);
            summaries.extend(read.try_collect::<Vec<_>>().await?);
        }
        Ok(summaries)
    }

    async fn summary(&self, status: StackStatus) -> Result<(StackRef, Arc<Summary>), Error> {
        let mut summary = Summary::from(status);
        for plan_id in summary.plans.clone() {
            summary.held.extend(self.ledger.plan(&plan_id).await?.map(|plan| HeldSummary {
                summary: Changes::from_iter(&plan.resources).to_string(),
                change_id: plan.change_id,
                plan_id,
            }));
        }
        Ok((summary.stack.clone(), Arc::new(summary)))
    }
}

impl From<StackStatus> for Summary {
    fn from(it: StackStatus) -> Self {
        let headline = it.headline();
        let headline = headline.as_ref();
        let status = headline.map(|verdict| verdict.status);
        let trouble =
            headline.filter(|it| !matches!(it.status, Status::Applied | Status::Unchanged));
        let message = it.note.as_ref().or(trouble.map(|verdict| &verdict.message));
        let first_line = message.map(|text| cause_first(text.lines().next().unwrap_or_default()));
        let brief = first_line.map(|line| format!("{line:.MESSAGE_CHARS$}"));
        let has_more = brief.as_ref() != message || it.health.failures.len() > 1;
        Self {
            health: it.health.status,
            last_run: it.last_run.map(|run| run.end.verdict.outcome),
            last_check: it.last_check.map(|check| check.verdict.status),
            status,
            reason: headline.map(|verdict| verdict.reason),
            message: brief,
            has_more,
            attention: !it.plans.is_empty()
                || matches!(status, Some(Status::Failed | Status::Blocked | Status::Drifted)),
            has_drifted: !it.health.drift.is_empty(),
            run_id: it.run_id,
            paused: it.paused.is_some(),
            frozen: it.frozen,
            phase: it.phase,
            generation: it.generation,
            plans: it.plans,
            held: Vec::new(),
            needs: it.needs,
            stack: it.stack,
        }
    }
}

impl Graph {
    /// The graph around `centre`. The search stops at stacks that are not `visible`.
    pub(crate) fn around(
        centre: &StackRef,
        all: &Summaries,
        visible: impl Fn(&StackRef) -> bool,
    ) -> Self {
        let needs = all.values().flat_map(|it| it.needs.iter().map(|needed| (&it.stack, needed)));
        let needs: Vec<_> = needs.filter(|(from, to)| visible(from) && visible(to)).collect();
        let mut reached = BTreeSet::from([centre]);
        for is_upstream in [true, false] {
            let mut next = BTreeMap::<_, Vec<_>>::new();
            for &(from, to) in &needs {
                let (near, far) = if is_upstream { (from, to) } else { (to, from) };
                next.entry(near).or_default().push(far);
            }
            let mut frontier = VecDeque::from([centre]);
            while let Some(stack) = frontier.pop_front() {
                let beyond = next.remove(stack).into_iter().flatten();
                frontier
                    .extend(beyond.filter(|far| reached.len() < MAX_NODES && reached.insert(far)));
            }
        }
        let within =
            needs.iter().filter(|(from, to)| reached.contains(from) && reached.contains(to));
        Self {
            edges: within
                .map(|(from, to)| Edge { from: from.to_string(), to: to.to_string() })
                .collect(),
            nodes: reached
                .into_iter()
                .filter_map(|stack| Some(Summary::clone(all.get(stack)?)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_graph_has_dependencies_and_dependants_but_no_siblings_or_hidden_stacks() {
        let stack = |name: &str| format!("prod/module/{name}").parse::<StackRef>().unwrap();
        let needs = [
            ("net", vec![]),
            ("db", vec!["net", "hidden"]),
            ("app", vec!["db"]),
            ("web", vec!["app"]),
            ("sibling", vec!["net"]),
            ("hidden", vec![]),
        ];
        let all = needs.map(|(name, needs)| {
            let status = json!({
                "account": "prod", "stack": stack(name).stack, "generation": 1, "phase": "idle", "plans": [],
                "expiring": [], "frozen": false, "needs": Vec::from_iter(needs.into_iter().map(stack)),
            });
            (stack(name), Arc::new(serde_json::from_value::<StackStatus>(status).unwrap().into()))
        });
        let graph = Graph::around(&stack("db"), &all.into(), |it| *it != stack("hidden"));
        assert!(
            graph.nodes.into_iter().map(|it| it.stack).eq(["app", "db", "net", "web"].map(stack))
        );
        assert_eq!(graph.edges.len(), 3);
    }
}
