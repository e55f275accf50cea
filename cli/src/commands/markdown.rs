//! What `--markdown` prints, for each command that has it.

use tfleet_dispatcher::{ChangeSummary, PlanGroup};
use tfleet_ledger::{PlanState, StoredPlan};
use tfleet_schemas::{StackResult, Status};

use super::context::Context;
use crate::output;
use crate::output::markdown::{Comment, Group, LIMIT, Warnings};

pub(super) fn print(comment: &Comment) {
    output::bytes(comment.render(LIMIT).as_bytes());
}

pub(super) fn of_results(context: &Context, title: String, results: &[StackResult]) -> Comment {
    let change_id = results.iter().find_map(|it| Some(it.change_id.as_ref()?.to_string()));
    let warnings = Warnings::of_results(results);
    Comment { change_id, warnings, ..comment(context, title, Group::of_results(results)) }
}

/// With no fleet, there is nothing to link to or to approve.
pub(super) fn of_local_results(results: &[StackResult]) -> Comment {
    let groups = Group::of_results(results).into_iter().map(|it| Group { approve: None, ..it });
    let warnings = Warnings::of_results(results);
    Comment { title: "tfleet run".into(), groups: groups.collect(), warnings, ..Comment::default() }
}

pub(super) fn of_plan(context: &Context, plan: StoredPlan) -> Comment {
    let group = Group {
        stacks: vec![plan.stack],
        status: status_of(Some(plan.state)),
        reason: None,
        message: String::new(),
        changes: plan.resources,
        diff: plan.diff,
        approve: (plan.state == PlanState::Pending).then(|| plan.plan_id.to_string()),
        page: Some(format!("plans/{}", plan.plan_id)),
    };
    comment(context, "tfleet plan".into(), vec![group])
}

/// With `is_whole`, it also has the stacks that have failed or are blocked, and so have no plan.
pub(super) fn of_change(context: &Context, change: ChangeSummary, is_whole: bool) -> Comment {
    let planned = |group: PlanGroup| {
        let (is_pending, first) = (group.pending() > 0, group.plans.first());
        let state =
            if is_pending { Some(PlanState::Pending) } else { first.and_then(|it| it.state) };
        let changes = group.details.into_iter().flat_map(|it| it.changes);
        Group {
            status: status_of(state),
            reason: None,
            message: group.message,
            changes: changes
                .map(|it| it.change)
                .filter(|it| it.address.resource_type() != "output")
                .collect(),
            diff: group.diff,
            approve: is_pending.then(|| group.group_id.to_string()),
            page: first.and_then(|it| Some(format!("plans/{}", it.plan_id.as_ref()?))),
            stacks: group.plans.into_iter().map(|it| it.stack).collect(),
        }
    };
    let mut groups = Vec::from_iter(change.groups.into_iter().map(planned));
    for it in change.stacks.into_iter().filter(|_| is_whole) {
        let Some(status @ (Status::Failed | Status::Blocked)) = it.status else { continue };
        let message = it.message.unwrap_or_default();
        match groups.iter_mut().find(|own| own.status == status && own.message == message) {
            Some(group) => group.stacks.push(it.stack),
            None => groups.push(Group {
                stacks: vec![it.stack],
                status,
                reason: it.reason,
                message,
                changes: Vec::new(),
                diff: String::new(),
                approve: None,
                page: None,
            }),
        }
    }
    Comment {
        change_id: Some(change.change_id.to_string()),
        ..comment(context, "tfleet plan".into(), groups)
    }
}

fn comment(context: &Context, title: String, groups: Vec<Group>) -> Comment {
    let remote = context.remote.as_ref().map(|it| it.base_url.clone());
    let dashboard = remote.or(context.config.http.public_url().map(str::to_owned));
    Comment { title, groups, dashboard, ..Comment::default() }
}

fn status_of(state: Option<PlanState>) -> Status {
    match state {
        None => Status::Planned,
        Some(PlanState::Pending) => Status::AwaitingApproval,
        Some(PlanState::Approved) => Status::Waiting,
        Some(PlanState::Applied) => Status::Applied,
        Some(PlanState::Failed) => Status::Failed,
        Some(PlanState::Replaced) => Status::Superseded,
        Some(_) => Status::Cancelled,
    }
}
