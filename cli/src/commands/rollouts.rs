//! `rollout`.

use anyhow::Result;
use tfleet_dispatcher::RolloutSummary;
use tfleet_dispatcher::answers::{RolloutRef, Rollouts};
use tfleet_ledger::RolloutState;
use tfleet_schemas::Command;

use super::context::Context;
use crate::args::Rollout;
use crate::exit::Exit;
use crate::output;

pub(super) const HEADER: [&str; 4] = ["ROLLOUT", "BY", "WAVE", "NOW"];

pub(super) async fn rollout(context: &Context, command: &Rollout) -> Result<Exit> {
    match command {
        Rollout::List => match context.ask::<Rollouts>(Command::Rollouts {}).await?.rollouts {
            rollouts if context.json => rollouts.iter().for_each(output::json),
            rollouts if rollouts.is_empty() => output::note("no rollout is in progress"),
            rollouts => output::table(HEADER, rollouts.iter().map(row)),
        },
        &Rollout::Resume { ref rollout_id, skip_failed, skip_wait, wave, ref why } => {
            let (rollout_id, reason) = (rollout_id.clone(), why.reason.clone());
            let resume =
                Command::ResumeRollout { rollout_id, skip_failed, skip_wait, wave, reason };
            context.report(&context.ask::<RolloutRef>(resume).await?, "resumed");
        }
        Rollout::Abandon { rollout_id, why } => {
            let (rollout_id, reason) = (rollout_id.clone(), why.reason.clone());
            let abandon = Command::AbandonRollout { rollout_id, reason };
            context.report(&context.ask::<RolloutRef>(abandon).await?, "abandoned");
        }
    }
    Ok(Exit::Success)
}

pub(super) fn row(rollout: &RolloutSummary) -> [String; 4] {
    let state = match &rollout.state {
        RolloutState::Running => "running".to_owned(),
        RolloutState::Stalled { cause } => format!("waiting for {cause}"),
        RolloutState::Baking { until } => format!("baking until {until:.0}"),
        RolloutState::Halted { cause } => format!("halted at {cause}"),
    };
    let wave = format!("{} of {}", rollout.wave, rollout.waves.len());
    [rollout.rollout_id.to_string(), output::cell(&rollout.actor), wave, state]
}
