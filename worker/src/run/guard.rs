//! Guard: fetch what the guard asks for, and have it decide.

use std::collections::BTreeMap;

use tfleet_schemas::{Action, Change, Coverage, Digest, Drifted};
use tfleet_terraform::PlanDetail;

use super::details::explained;
use super::outcome::ReviewedChange;
use super::policy;
use super::resolve::Resolved;
use super::shape::Shaper;
use crate::context::RunContext;
use crate::drivers::{Driver, Plan};
use crate::error::RunError;
use crate::guard::{
    self, Answers, Cause, ChangeDigest, Decision, Digests, Facts, Grouping, Hold, Owner,
    PlannedChange,
};
use crate::request::Operation;
use crate::store::LockedStack;

/// The guard's decision on a plan, and the plan as people are shown it.
pub(super) struct Review {
    pub(super) decision: Decision,
    pub(super) answers: Answers,
    pub(super) changes: Vec<ReviewedChange>,
    pub(super) drift: Vec<Drifted>,
    pub(super) warnings: Vec<(Owner, Hold, Change)>,
    /// Whether the result is to show the plan's values.
    pub(super) shows_diff: bool,
}

pub(super) async fn guard<D: Driver>(
    cx: &RunContext<'_>,
    driver: &D,
    stack: &LockedStack<'_>,
    resolved: &Resolved<D>,
    mut plan: Plan<D::Saved>,
) -> Result<(Plan<D::Saved>, Review), RunError> {
    let (request, operation) = (cx.request, &cx.request.operation);
    let asked_about = match operation {
        Operation::Report(_) => Some(Coverage::ALL),
        Operation::DryRun => Some(Coverage::Only(resolved.named.clone())),
        _ => None,
    };
    let mut account = cx.account().clone();
    for other in driver.other_accounts(&resolved.inputs) {
        account = account.and_rules_of(cx.workspace.account(other)?);
    }
    let facts = Facts {
        account: &account,
        approvals: &request.approvals,
        manifest: &stack.manifest,
        active_version: resolved.active_version.as_ref(),
        now: cx.now,
        max_repairs: cx.workspace.settings.max_repairs.get(),
        was_cut_short: resolved.opened.was_cut_short,
        is_state_missing: stack.is_state_missing(),
        is_upgrade: plan.is_upgrade,
        has_old_files: plan.has_old_files,
        has_new_doubt: plan.has_new_doubt,
        counted_objects: plan.counted_objects,
        grouping: match D::GROUPING {
            Grouping::Change if !request.mode.is_fleet() => Grouping::Resource,
            grouping => grouping,
        },
        dry_run: asked_about.as_ref(),
    };

    let changes = std::mem::take(&mut plan.changes);
    let mut questions = guard::questions(&facts, &changes);
    if cx.policy.command.is_empty() || matches!(operation, Operation::Report(_)) {
        questions.for_policy.clear();
    }
    let is_for_reading = operation.is_dry_run()
        || operation.check().is_some()
        || plan.is_upgrade
        || changes.iter().any(|it| it.cause == Cause::Operator)
        || request.describe;
    let needs_values = is_for_reading
        || questions.needs_digests
        || !questions.for_policy.is_empty()
        || changes.iter().any(PlannedChange::is_state_only);
    let (mut detail, mut answers) = (None, Answers::default());
    if needs_values {
        let detail = detail.insert(driver.detail(&plan.saved).await?);
        plan.direct.drain(..).for_each(|(change, before)| detail.add(&change, before));
        answers.digests = digests(cx, stack, resolved, &plan, detail, &changes);
        answers.reviews =
            guard::compare(&facts, &changes, &answers.digests, plan.examined.as_ref());
        answers.policy = policy::check_policy(cx, detail, &changes, &questions.for_policy).await?;
    }

    let warnings = match operation {
        Operation::DryRun => guard::warnings(&facts, &changes),
        _ => Vec::new(),
    };
    let decision = guard::evaluate(&facts, changes, &answers);

    let (region, is_compared) =
        (cx.region(), *operation == Operation::DryRun || decision.held().next().is_some());
    let shaper = detail.as_ref().filter(|_| is_compared);
    let shaper = shaper.map(|it| Shaper::new(it, &cx.workspace.accounts, (request.stack, &region)));
    let reviewed = decision.changes().map(|(planned, held)| ReviewedChange {
        shape: shaper.as_ref().map(|it| it.shape(planned, held)),
        detail: detail.as_ref().map(|it| explained(it.describe(&planned.change), planned, held)),
        planned: planned.clone(),
        held: held.cloned(),
    });
    let changes: Vec<_> = reviewed.collect();
    let review = Review {
        drift: detail.map(|detail| drift(operation, &detail, &decision)).unwrap_or_default(),
        shows_diff: is_for_reading || decision.held().next().is_some(),
        decision,
        answers,
        changes,
        warnings,
    };
    Ok((plan, review))
}

/// What an approval of each change covers.
fn digests<D: Driver>(
    cx: &RunContext<'_>,
    stack: &LockedStack<'_>,
    resolved: &Resolved<D>,
    plan: &Plan<D::Saved>,
    detail: &PlanDetail,
    changes: &[PlannedChange],
) -> Digests {
    let (account, mut digests) = (cx.account(), BTreeMap::new());
    for planned in changes.iter().filter(|it| it.is_shown()) {
        let values = detail.digest(planned.address());
        let current = Digest::of(&(&values, &planned.inputs, &account.id, &account.region));

        let stamps = planned.owner.as_ref().map(|key| {
            let now = stack.manifest.resources.get(key).map(|entry| entry.version.stamp);
            (resolved.saved.get(key).map(|version| version.stamp), now)
        });
        let exact = detail.exact_digest(planned.address());
        let old = plan.package.as_ref().map_or(exact.clone(), |it| Digest::of(&(&exact, it)));
        let format_1 = match stamps {
            Some((saved, now)) => (saved == now).then_some((old, now)),
            None => Some((old, None)),
        };
        let is_state_only = planned.is_state_only() && !digests.contains_key(planned.address());
        digests
            .insert(planned.address().clone(), ChangeDigest { current, format_1, is_state_only });
    }
    digests
}

/// What has changed in AWS: all that a check finds, and what any other run sees and leaves alone.
fn drift(operation: &Operation, detail: &PlanDetail, decision: &Decision) -> Vec<Drifted> {
    let is_drift = |planned: &&PlannedChange| match planned.cause {
        Cause::Drift => true,
        Cause::Repair | Cause::Undeclared | Cause::MissingFromState => {
            operation.check().is_some() && !planned.is_state_only()
        }
        // Someone has activated a retired key again.
        Cause::Retirement => operation.check().is_some() && planned.change.action == Action::Update,
        _ => false,
    };
    let drifted = |it: &PlannedChange| Drifted {
        attributes: detail.altered(it.address()),
        repair: it.change.clone(),
        undeclared_in: None,
    };
    decision.changes().map(|(planned, _)| planned).filter(is_drift).map(drifted).collect()
}
