//! Takes events from the queue: store, reply, and only then acknowledge.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use tfleet_broker::{Delivery, Queue};
use tfleet_ledger::Settle;
use tfleet_schemas::{
    Event, Intake, Problem, Received, Rejected, Reply, ReplyBody, Request, ReturnAddress,
};
use tracing::Instrument;

use crate::fan_out::{deeds, fan_out};
use crate::{DeskError, Dispatcher, Error, clashes, now};

/// Events are stored one by one, in order, but a batch waits for its replies' confirms together.
const BATCH: u16 = 64;

impl Dispatcher {
    pub(crate) async fn take_events(&self) {
        loop {
            let Err(error) = self.consume().await;
            self.subscribed.store(false, Ordering::Relaxed);
            tracing::warn!(%error, "not taking events; trying again");
            tokio::time::sleep(self.settings.sweep).await;
        }
    }

    async fn consume(&self) -> Result<std::convert::Infallible, Error> {
        let mut events = self.broker.subscribe(Queue::Events, BATCH).await?;
        self.subscribed.store(true, Ordering::Relaxed);
        tracing::info!("dispatcher ready");
        loop {
            let batch = events.next_batch().await?;
            let mut replies = Vec::with_capacity(batch.len());
            for delivery in &batch {
                replies.push(self.take(delivery).await?);
            }
            self.stored.notify_one();
            try_join_all(
                batch.iter().zip(replies).map(|(delivery, replies)| self.answer(delivery, replies)),
            )
            .await?;
        }
    }

    async fn answer(&self, delivery: &Delivery, replies: Vec<Reply>) -> Result<(), Error> {
        if let Some(address) = delivery.return_address() {
            for reply in &replies {
                self.broker.reply(reply, &address).await?;
            }
        }
        Ok(delivery.ack().await?)
    }

    async fn take(&self, delivery: &Delivery) -> Result<Vec<Reply>, Error> {
        match Received::read(delivery.body()) {
            Ok(received) => {
                let span =
                    tracing::info_span!("event", event = received.id, source = received.source);
                Ok(self
                    .store_patiently(&received, delivery.return_address())
                    .instrument(span)
                    .await)
            }
            Err(unreadable) => {
                self.broker.bury(delivery, &unreadable.to_string()).await?;
                tracing::warn!(reason = %unreadable, "message moved to tfleet.dead");
                Ok(Vec::new())
            }
        }
    }

    /// Waits for Redis with the event in hand. Giving it back would use up its deliveries.
    async fn store_patiently(
        &self,
        received: &Received<'_>,
        reply_to: Option<ReturnAddress>,
    ) -> Vec<Reply> {
        loop {
            match self.store(received, reply_to.as_ref()).await {
                Ok(Some(replies)) => return replies,
                Ok(None) => {}
                // Waiting would not help, and would hold up every event behind this one.
                Err(error @ tfleet_ledger::Error::Unreadable(_)) => {
                    return vec![reject(received, vec![Problem::new("", error.to_string())])];
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot store the event; trying again");
                    tokio::time::sleep(self.settings.sweep).await;
                }
            }
        }
    }

    /// Gives the event's replies, or `None` if another writer came between the read and the write.
    async fn store(
        &self,
        received: &Received<'_>,
        reply_to: Option<&ReturnAddress>,
    ) -> Result<Option<Vec<Reply>>, tfleet_ledger::Error> {
        let key = received.key();
        if let Some(replies) = self.ledger.recall(&key, reply_to).await? {
            tracing::info!("event repeated");
            return Ok(Some(replies));
        }
        let intake = Intake { accounts: Some(&self.accounts), now: Some(now()) };
        let event = match received.validate(intake) {
            Ok(event) => event,
            Err(problems) => return Ok(Some(vec![reject(received, problems)])),
        };

        let Request::Command(command) = &event.request else {
            return self.admit(received, &event, reply_to).await;
        };
        match self.obey(&event, command, reply_to).await {
            Ok(accepted) => Ok(accepted.map(|it| vec![Reply::new(&key, ReplyBody::Accepted(it))])),
            Err(DeskError::Ledger(error)) => Err(error),
            Err(refusal) => {
                Ok(Some(vec![reject(received, vec![Problem::new("", refusal.to_string())])]))
            }
        }
    }

    async fn admit(
        &self,
        received: &Received<'_>,
        event: &Event,
        reply_to: Option<&ReturnAddress>,
    ) -> Result<Option<Vec<Reply>>, tfleet_ledger::Error> {
        let proposals = event.request.proposals();
        let resources: Vec<_> = proposals.iter().map(|proposal| proposal.id.key()).collect();
        let known = self.ledger.look_up(&resources).await?;
        let mut admission = match fan_out(event, &proposals, &known) {
            Ok(admission) => admission,
            Err(conflicts) => {
                let problems = conflicts.iter().map(|(index, conflict)| {
                    let path = format!("{}/{}", event.pointer(*index), conflict.field());
                    Problem::new(path, conflict.to_string())
                });
                return Ok(Some(vec![reject(received, problems.collect())]));
            }
        };

        let clashes = clashes::find(&self.ledger, &proposals, &known, &admission).await?;
        if !clashes.is_empty() {
            let problems = clashes
                .into_iter()
                .map(|(index, message)| Problem::new(event.pointer(index), message));
            return Ok(Some(vec![reject(received, problems.collect())]));
        }

        let rollout = self.staging.stage(&admission, event.actor(), &self.accounts);
        admission.deeds = deeds(event, &admission, event.immediate && rollout.is_some());
        admission.rollout = rollout.filter(|_| !(event.immediate || event.dryrun));

        let settle = Settle { quiet: self.settings.settle, limit: self.settings.settle_max };
        if !self.ledger.admit(&known, &admission, reply_to, settle).await? {
            return Ok(None);
        }
        tracing::info!(stacks = admission.stacks.len(), dry_run = event.dryrun, "event accepted");
        Ok(Some(vec![Reply::new(&admission.event, ReplyBody::Accepted(admission.accepted()))]))
    }
}

fn reject(received: &Received<'_>, errors: Vec<Problem>) -> Reply {
    // The messages may quote the event, so only their places are logged.
    let first = errors.first().map(|problem| problem.path.as_str());
    tracing::warn!(errors = errors.len(), first, "event rejected");
    Reply::new(
        &received.key(),
        ReplyBody::Rejected(Rejected { event_id: received.id.clone(), errors }),
    )
}
