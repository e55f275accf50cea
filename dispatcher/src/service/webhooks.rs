//! Delivers results to webhooks: in order, and at least once.
//!
//! Each webhook has its own cursor in the ledger's feed of results. So a webhook that is down delays
//! nothing else, and any dispatcher can continue where another stopped.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reqwest::Client;
use tfleet_ledger::{Error, FeedEntry, StoredResult};
use tfleet_telemetry::metrics;

use super::{Dispatcher, Rules};
use crate::clock::now;
use crate::webhook::{DeliveryError, Webhook};

impl Dispatcher {
    pub(crate) async fn call_webhooks(&self) {
        let call_all = |rules: Arc<Rules>| async move {
            join_all(rules.webhooks.iter().map(|(name, hook)| self.call(name, hook))).await
        };
        self.restart_on_reload(call_all).await;
    }

    async fn call(&self, name: &str, hook: &Webhook) {
        let client = match hook.client() {
            Ok(client) => client,
            Err(error) => {
                return tracing::error!(webhook = name, %error, "the webhook cannot be called");
            }
        };
        let mut failures = 0;
        loop {
            let asked =
                self.catch_up(name, hook, &client, &mut failures).await.unwrap_or_else(|error| {
                    tracing::warn!(webhook = name, %error, "cannot read the results; trying again");
                    None
                });
            let backoff = |doublings| {
                hook.retry_initial
                    .saturating_mul(2_u32.saturating_pow(doublings))
                    .min(hook.retry_max)
            };
            let pause = failures.checked_sub(1).map_or(self.settings.sweep, backoff);
            tokio::time::sleep(pause.max(asked.unwrap_or_default().min(hook.give_up_after))).await;
        }
    }

    /// Delivers results until there are no more, or one fails. `failures` counts consecutive
    /// failures. Gives how long the receiver has asked to be left alone.
    async fn catch_up(
        &self,
        name: &str,
        hook: &Webhook,
        client: &Client,
        failures: &mut u32,
    ) -> Result<Option<Duration>, Error> {
        let (ttl, mut reached) = (hook.timeout.saturating_mul(2), None);
        while let Some(cursor) = self.ledger.lock_webhook(name, reached, ttl).await? {
            let batch = self.ledger.feed(cursor, StoredResult::BATCH).await?;
            let wanted = batch.iter().find(|entry| hook.wants(&entry.result));
            reached = wanted.or(batch.last()).map(|entry| entry.cursor);
            let Some(entry) = wanted else { continue };
            match self.deliver(hook, client, entry).await? {
                Ok(()) => metrics::WEBHOOKS.count("delivered"),
                Err(DeliveryError::Refused(cause)) => {
                    metrics::WEBHOOKS.count("dropped");
                    tracing::error!(webhook = name, stack = %entry.result.stack(), cause, "result not delivered");
                }
                Err(DeliveryError::Transient(cause, asked)) => {
                    metrics::WEBHOOKS.count("failed");
                    tracing::warn!(webhook = name, cause, "the webhook failed; trying again");
                    *failures = failures.saturating_add(1);
                    // Keeping the turn keeps the other dispatchers away for that long too.
                    if let Some(asked) = asked {
                        self.ledger
                            .lock_webhook(name, None, asked.min(hook.give_up_after) + ttl)
                            .await?;
                    }
                    return Ok(asked);
                }
            }
            *failures = 0;
        }
        *failures = 0;
        Ok(None)
    }

    async fn deliver(
        &self,
        hook: &Webhook,
        client: &Client,
        entry: &FeedEntry,
    ) -> Result<Result<(), DeliveryError>, Error> {
        let age = now().0.as_millisecond().unsigned_abs().saturating_sub(entry.cursor.millis);
        if Duration::from_millis(age) > hook.give_up_after {
            return Ok(Err(DeliveryError::Refused("it is older than give_up_after".into())));
        }
        let outgoing =
            self.ledger.outgoing_replies(std::slice::from_ref(&entry.result)).await?.remove(0);
        Ok(hook.send(client, &outgoing.reply, self.http.public_url()).await)
    }
}
