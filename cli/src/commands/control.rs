//! `reconcile`, `cancel`, `pause`, `resume` and `override`.

use anyhow::Result;
use serde_json::json;
use tfleet_dispatcher::Cancellation;
use tfleet_dispatcher::answers::{Overridden, RemainingPauses};
use tfleet_ledger::Pause;
use tfleet_schemas::{Command, Request, Scope, Status};

use super::context::Context;
use super::submit;
use crate::args::{Control, Reconcile};
use crate::exit::Exit;
use crate::output;
use crate::output::Results;

pub(super) async fn reconcile(context: &Context, args: &Reconcile) -> Result<Exit> {
    let Reconcile { target, repair, fail_on_drift, waiting } = args;
    let scope = if *repair { context.target(target) } else { context.scope(target.scope.clone()) }?;
    let request = Request::Command(Command::Reconcile { scope, repair: *repair });
    let mut results = Results::new(context.json, false);
    let replies =
        submit::exchange(context, &submit::event(context, request), waiting, &mut results).await;
    let exit = results.finish();
    let has_drift = replies?.results.iter().any(|it| it.outcome.verdict.status == Status::Drifted);
    Ok(if *fail_on_drift && has_drift { exit.max(Exit::Drifted) } else { exit })
}

pub(super) async fn cancel(context: &Context, Control { target, why }: &Control) -> Result<Exit> {
    let scope = context.target(target)?;
    let cancellation: Cancellation =
        context.ask(Command::Cancel { scope, reason: why.reason.clone() }).await?;
    for id in cancellation.halted_rollouts {
        context.report(&json!({"rollout_id": id}), format_args!("halted rollout {id}"));
    }
    for cancelled in cancellation.stacks {
        let word = if cancelled.running { "interrupting" } else { "cancelled" };
        context.report(&cancelled, format_args!("{word} {}", cancelled.stack));
    }
    Ok(Exit::Success)
}

pub(super) async fn pause(context: &Context, Control { target, why }: &Control) -> Result<Exit> {
    let scope = context.target(target)?;
    let pause: Pause = context.ask(Command::Pause { scope, reason: why.reason.clone() }).await?;
    let resume = format!("tfleet resume {}", argument(&pause.scope));
    context.report(&pause, format_args!("paused until `{resume}`; runs in progress continue"));
    Ok(Exit::Success)
}

pub(super) async fn resume(context: &Context, Control { target, why }: &Control) -> Result<Exit> {
    let scope = context.target(target)?;
    let others: RemainingPauses =
        context.ask(Command::Resume { scope, reason: why.reason.clone() }).await?;
    context.report(&others, "resumed");
    for other in others.pauses {
        let resume = format!("tfleet resume {}", argument(&other.scope));
        output::warning(format_args!("a pause by {} remains, until `{resume}`", other.actor));
    }
    Ok(Exit::Success)
}

pub(super) async fn override_freeze(
    context: &Context,
    Control { target, why }: &Control,
) -> Result<Exit> {
    let scope = context.target(target)?;
    let reason = why.reason.clone().unwrap_or_default();
    let Overridden { stacks } = context.ask(Command::OverrideFreeze { scope, reason }).await?;
    for stack in stacks {
        context.report(&stack, format_args!("{stack} may run during the freeze"));
    }
    Ok(Exit::Success)
}

fn argument(scope: &Scope) -> String {
    if *scope == Scope::Fleet { "--all".to_owned() } else { scope.to_string() }
}
