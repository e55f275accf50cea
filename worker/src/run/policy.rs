//! Putting a plan to the policy.
//!
//! What the policy refuses stays in the desired state, and would so block every later change to the
//! stack. A refused plan is therefore halved until the resources at fault are found.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::{Value, json};
use tfleet_terraform::{PlanDetail, PolicyDecision};

use crate::context::RunContext;
use crate::error::RunError;
use crate::guard::{Hold, Owner, PlannedChange};

/// Past this, a part that is refused is held whole.
const MAX_QUESTIONS: usize = 64;

/// The resources of `asked` that the policy does not allow, each with what it said.
pub(super) async fn check_policy(
    cx: &RunContext<'_>,
    detail: &PlanDetail,
    all: &[PlannedChange],
    asked: &[&PlannedChange],
) -> Result<BTreeMap<Owner, (Hold, String)>, RunError> {
    let (started, mut refused) = (Instant::now(), BTreeMap::new());
    let owners = Vec::from_iter(BTreeSet::from_iter(asked.iter().map(|it| &it.owner)));
    if owners.is_empty() {
        return Ok(refused);
    }

    // Each part is asked about with all that has passed, so that what goes ahead has passed as one.
    let (mut passed, mut parts, mut questions) = (BTreeSet::new(), vec![&owners[..]], 0);
    while let Some(part) = parts.pop() {
        questions += 1;
        let input = input(cx, detail, all, asked, &passed.iter().chain(part).copied().collect())?;
        let refusal = match cx.policy.ask(&input, cx.request.interrupt, &cx.redactor).await {
            PolicyDecision::Allowed => {
                passed.extend(part);
                continue;
            }
            PolicyDecision::Denied(_) if part.len() > 1 && questions < MAX_QUESTIONS => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
                continue;
            }
            PolicyDecision::Denied(said) => (Hold::PolicyDenied, said),
            PolicyDecision::Failed(why) => (Hold::PolicyError, why),
            PolicyDecision::Interrupted => return Err(RunError::Interrupted),
        };
        refused.extend(part.iter().map(|&owner| (owner.clone(), refusal.clone())));
    }
    cx.time("policy", started);
    Ok(refused)
}

/// The plan with only the changes of `owners`.
fn input(
    cx: &RunContext<'_>,
    detail: &PlanDetail,
    all: &[PlannedChange],
    asked: &[&PlannedChange],
    owners: &BTreeSet<&Owner>,
) -> Result<Value, RunError> {
    let shown: BTreeSet<_> =
        asked.iter().filter(|it| owners.contains(&it.owner)).map(|it| it.address()).collect();
    let hidden = all.iter().map(PlannedChange::address).filter(|address| !shown.contains(address));
    let mut plan = detail.for_policy(&hidden.map(|address| address.as_str()).collect())?;
    let (stack, account) = (cx.request.stack, cx.account());
    plan["tfleet"] = json!({
        "account": stack.account,
        "account_id": account.id,
        "labels": account.labels,
        "stack": stack.stack,
        "resources": owners.iter().copied().flatten().collect::<Vec<_>>(),
        "dry_run": cx.request.operation.is_dry_run(),
    });
    Ok(plan)
}
