//! Moves the rollouts in which something has happened.

use std::time::Duration;

use tfleet_ledger::{DueRollout, RolloutState, StoredRollout, Transition};
use tfleet_schemas::{AuditEntry, StackRef};

use super::{Dispatcher, Error};
use crate::clock::now;
use crate::rollout::{self, Position};

/// A result makes its rollout due, unless a worker of an earlier release has stored it.
const RECHECK_RUNNING: Duration = Duration::from_secs(30);
const RECHECK_WAITING: Duration = Duration::from_hours(1);

impl Dispatcher {
    pub(super) async fn advance_rollouts(&self, all: bool) -> Result<(), Error> {
        self.ledger.deliver_all().await?;
        for due in self.ledger.due_rollouts(all, self.settings.resend_after).await? {
            if let Some(stored) = self.ledger.rollout(&due.id).await? {
                self.advance_rollout(&due, &stored).await?;
            }
        }
        Ok(())
    }

    async fn advance_rollout(&self, due: &DueRollout, stored: &StoredRollout) -> Result<(), Error> {
        let (rules, rollout) = (self.rules(), &stored.rollout);
        let is_active = |stack: &StackRef| {
            rules.accounts.get(&stack.account).is_none_or(|account| account.set_aside.is_none())
        };
        let position = Position {
            rollout,
            contents: stored.contents.as_ref(),
            verdicts: &stored.verdicts,
            verdicts_ahead: &stored.verdicts_ahead,
            changed_at: &stored.changed_at,
            is_active: &is_active,
            wait: rules.staging.wait,
            now: now(),
        };
        let step = match self.ledger.is_overtaken(rollout).await? {
            true => Some(rollout::supersede()),
            false => position.step(),
        };
        let Some(mut step) = step else {
            let is_running = rollout.state == RolloutState::Running;
            let recheck = if is_running { RECHECK_RUNNING } else { RECHECK_WAITING };
            let baking =
                position.wake_at().map(|at| at.0.duration_since(position.now.0).unsigned_abs());
            return Ok(self
                .ledger
                .rest_rollout(due, baking.map_or(recheck, |it| it.min(recheck)))
                .await?);
        };

        // A Redis that was rewound may have forgotten that the rollout was halted.
        if starts_stacks(&step) {
            if let Err(why) = self.commands.save_stops().await {
                tracing::warn!(cause = why, "the next wave waits until the bucket can be read");
                return Ok(self.ledger.rest_rollout(due, Duration::ZERO).await?);
            }
            let is_known =
                |cause: &String| rollout.state == RolloutState::Halted { cause: cause.clone() };
            if let Some(cause) = self.ledger.halt_of(&rollout.id).await?.filter(|it| !is_known(it))
            {
                step = rollout::stop(rollout, AuditEntry::FLEET, cause);
            }
        }
        if self.ledger.advance_rollout(stored, &step).await? {
            let state = step.next.as_ref().map(|next| (next.wave + 1, &next.state));
            tracing::info!(event = rollout.event_id, ?state, "rollout moved");
            self.stored.notify_one();
            if !self.ledger.are_stops_saved().await? {
                // If this fails, a worker saves the halt later.
                let _ = self.commands.save_stops().await;
            }
        }
        Ok(())
    }
}

fn starts_stacks(step: &Transition) -> bool {
    !(step.start.is_empty() && step.start_some.is_empty())
}
