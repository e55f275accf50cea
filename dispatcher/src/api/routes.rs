//! Every route.

use tfleet_ledger::{Pause, StoredPlan};
use tfleet_schemas::AccountSummary;

use super::events::{OfAccount, OfChange, OfGroup, OfPlan, OfRollout};
use super::table::{ME, Nothing, Table};
use super::{
    dead_letters, events, fleet, permissions, resources, stacks, streams, worker_requests,
};
use crate::commands::answers::{Kept, Overridden, RemainingPauses, RolloutRef};
use crate::commands::{Cancellation, Decided};

#[rustfmt::skip]
pub(super) fn table() -> Table {
    let mut api = Table::default();

    api.events(("/events", "send_event", "Send an event, and optionally wait for its results"));
    api.get(("/events", "get_receipt", "Read an earlier event's receipt"), events::receipt);

    api.get((ME, "get_me", "Read the caller's name and grants"), fleet::me);
    api.get(("/permissions", "get_permissions", "Read what the caller may do, and why not"), permissions::show);
    api.get(("/search", "search", "Find resources, record sets and objects"), resources::search);
    api.get(("/resources/{kind}/{name}", "get_resource", "Read a resource and its versions"), resources::show);
    api.get(("/overview", "get_overview", "Read a summary of every stack"), stacks::overview);
    api.get(("/accounts", "list_accounts", "List accounts"), stacks::accounts);
    api.get(("/stacks", "list_stacks", "List stacks"), stacks::list);
    api.get(("/stacks/{account}/{*stack}", "get_stack", "Read a stack and its graph"), stacks::show);
    api.get(("/resources", "list_resources", "List a stack's desired state"), stacks::resources);
    api.get(("/plans", "list_plans", "List the plans that await approval"), stacks::plans);
    api.get(("/plans/{plan_id}", "get_plan", "Read a plan, and how it ended"), fleet::plan);
    api.get(("/changes/{change_id}", "get_change", "Read a change's results, and each group of its plans"), fleet::change);
    api.get(("/undo", "get_undo", "Read what an undo of a change would send"), resources::undo);
    api.get(("/runs/{run_id}", "get_run", "Read how a run ended, and what it changed"), fleet::run);
    api.get(("/logs", "get_log", "Read up to 5,000 lines of a run's log"), fleet::log);
    api.get(("/history", "list_history", "List who did what, newest first"), fleet::history);
    api.get(("/pauses", "list_pauses", "List pauses"), fleet::pauses);
    api.get(("/rollouts", "list_rollouts", "List rollouts with waves to go"), fleet::rollouts);
    api.get(("/workers", "get_workers", "Read the workers and their leases"), fleet::workers);
    api.get(("/load", "get_load", "Read recent samples of the backlog and latency"), fleet::load);

    api.get(("/results", "follow_results", "Follow results"), streams::results);
    api.get(("/logs/stream", "follow_log", "Follow a run's log"), streams::log);
    api.get(("/changes", "follow_changes", "Follow the overview"), streams::changes);

    api.command::<OfPlan, StoredPlan>(("/plans/{plan_id}/approve", "tfleet.plan.approve", "Approve a plan"));
    api.command::<OfPlan, StoredPlan>(("/plans/{plan_id}/reject", "tfleet.plan.reject", "Reject a plan"));
    api.command::<OfGroup, Decided>(("/groups/{group_id}/approve", "tfleet.group.approve", "Approve a group of plans"));
    api.command::<OfGroup, Decided>(("/groups/{group_id}/reject", "tfleet.group.reject", "Reject a group of plans"));
    api.command::<OfChange, Decided>(("/changes/{change_id}/reject", "tfleet.change.reject", "Reject all of a change"));
    api.command::<Nothing, Cancellation>(("/cancel", "tfleet.stack.cancel", "End queued and running work"));
    api.command::<Nothing, Pause>(("/pause", "tfleet.stack.pause", "Stop new runs from starting"));
    api.command::<Nothing, RemainingPauses>(("/resume", "tfleet.stack.resume", "End a pause"));
    api.command::<Nothing, Overridden>(("/override", "tfleet.freeze.override", "Apply the changes that a freeze is holding"));
    api.command::<OfRollout, RolloutRef>(("/rollouts/{rollout_id}/resume", "tfleet.rollout.resume", "Resume a rollout"));
    api.command::<OfRollout, RolloutRef>(("/rollouts/{rollout_id}/abandon", "tfleet.rollout.abandon", "Abandon a rollout"));
    api.command::<Nothing, Kept>(("/reviews", "tfleet.review.keep", "Keep a dry run as the review of a pull request"));
    api.command::<OfAccount, AccountSummary>(("/accounts/{account}/retire", "tfleet.account.retire", "Let go of an account that is set aside"));
    api.command::<OfAccount, AccountSummary>(("/accounts/{account}/approve", "tfleet.account.approve", "Approve an account's new labels"));
    api.command_with_results(("/undo", "tfleet.change.undo", "Send the versions from before a change"));
    api.command_with_results(("/reconcile", "tfleet.stack.reconcile", "Check for drift, or repair it"));

    api.get(("/modules/view", "get_module", "Read a module's or a cluster's objects, graph and outputs"), worker_requests::view);
    api.command_with_results(("/modules/refresh", "tfleet.module.refresh", "Bring modules' states up to date"));
    api.command_with_results(("/modules/retry", "tfleet.module.retry", "Try again what has failed"));

    api.get(("/dead", "list_dead_letters", "List dead letters"), dead_letters::list);
    api.get(("/dead/body", "get_dead_letter", "Read a dead letter"), dead_letters::show);
    api.post(("/dead/replay", "replay_dead_letters", "Process dead letters again"), dead_letters::replay);
    api.post(("/dead/drop", "drop_dead_letters", "Discard dead letters"), dead_letters::discard);

    api.get(("/state/versions", "list_states", "List a stack's saved states"), worker_requests::versions);
    api.get(("/state/config", "get_configuration", "Read a stack's terraform JSON"), worker_requests::configuration);
    api.post(("/state/restore", "restore_state", "Restore a saved state"), worker_requests::restore);
    api.get(("/credentials", "get_credentials", "Read a user's encrypted secrets"), worker_requests::credentials);
    api.post(("/rebuild", "rebuild", "Refill the ledger from the manifests"), worker_requests::rebuild);
    api
}
