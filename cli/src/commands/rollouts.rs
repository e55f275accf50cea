//! `rollout`.

use anyhow::Result;
use serde_json::json;
use tfleet_dispatcher::RolloutSummary;
use tfleet_ledger::RolloutState;

use super::Context;
use crate::args::Rollout;
use crate::exit::Exit;
use crate::output;

pub(super) const HEADER: [&str; 4] = ["ROLLOUT", "BY", "WAVE", "NOW"];

pub(super) async fn rollout(context: &Context, command: &Rollout) -> Result<Exit> {
    let desk = context.desk().await?;
    match command {
        Rollout::List => match desk.rollouts().await? {
            rollouts if context.json => rollouts.iter().for_each(output::json),
            rollouts if rollouts.is_empty() => output::note("no rollout has waves to go"),
            rollouts => output::table(HEADER, rollouts.iter().map(row)),
        },
        Rollout::Resume { rollout_id, skip_failed, why } => {
            desk.resume_rollout(rollout_id, *skip_failed, context.order(why)).await?;
            context.report(&json!({"rollout_id": rollout_id}), "resumed");
        }
        Rollout::Abandon { rollout_id, why } => {
            desk.abandon_rollout(rollout_id, context.order(why)).await?;
            context.report(&json!({"rollout_id": rollout_id}), "abandoned");
        }
    }
    Ok(Exit::Success)
}

pub(super) fn row(rollout: &RolloutSummary) -> [String; 4] {
    let state = match &rollout.state {
        RolloutState::Running => "running".to_owned(),
        RolloutState::Stalled { cause } => format!("waiting for {cause}"),
        RolloutState::Resting { until } => format!("resting until {until:.0}"),
        RolloutState::Halted { cause } => format!("halted at {cause}"),
    };
    let wave = format!("{} of {}", rollout.wave, rollout.waves.len());
    [rollout.rollout_id.to_string(), output::cell(&rollout.actor), wave, state]
}
