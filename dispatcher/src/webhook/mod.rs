//! Delivers results to webhooks: in order, and at least once.
//!
//! Each webhook has its own place in the ledger's latest results, so one that is down holds up
//! nothing else, and any dispatcher can go on where another stopped.

mod signature;
mod slack;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use tfleet_ledger::{Error, FeedEntry, StoredResult};
use tfleet_schemas::{AccountName, Reply, ReplyBody, Secret, Status, to_json};
use tfleet_telemetry::metrics;
use url::Url;

use crate::{Dispatcher, Rules, now};

/// One `[webhooks.NAME]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Webhook {
    url: Option<Secret>,
    secret: Option<Secret>,
    format: Format,
    statuses: Option<Vec<Status>>,
    accounts: Option<Vec<AccountName>>,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    #[serde(with = "humantime_serde")]
    retry_initial: Duration,
    #[serde(with = "humantime_serde")]
    retry_max: Duration,
    /// A result that is older than this is dropped.
    #[serde(with = "humantime_serde")]
    give_up_after: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Cloudevent,
    Slack,
}

enum Failure {
    /// The receiver will never take this result.
    Refused(String),
    Transient(String),
}

impl Default for Webhook {
    fn default() -> Self {
        Self {
            url: None,
            secret: None,
            format: Format::Cloudevent,
            statuses: None,
            accounts: None,
            timeout: Duration::from_secs(10),
            retry_initial: Duration::from_secs(1),
            retry_max: Duration::from_mins(5),
            give_up_after: Duration::from_hours(24),
        }
    }
}

impl Webhook {
    /// The message goes on from the webhook's name.
    pub fn check(&self, is_account: impl Fn(&AccountName) -> bool) -> Result<(), String> {
        if self.url().is_none() {
            return Err("url must be an http:// or https:// address".into());
        } else if let Some(unknown) = self.accounts.iter().flatten().find(|name| !is_account(name))
        {
            return Err(format!("accounts has the unknown account `{unknown}`"));
        } else if self.retry_initial.min(self.retry_max).min(self.timeout).is_zero() {
            return Err("timeout, retry_initial and retry_max must be above zero".into());
        }
        match &self.secret {
            Some(secret) if signature::key(secret).is_none() => {
                Err("secret must be base64 after whsec_".into())
            }
            // The address of a chat's webhook is its secret, and it checks no signature.
            None if self.format != Format::Slack => {
                Err("secret is missing: results are signed with it".into())
            }
            _ => Ok(()),
        }
    }

    fn url(&self) -> Option<Url> {
        let url: Url = self.url.as_ref()?.expose().parse().ok()?;
        matches!(url.scheme(), "http" | "https").then_some(url)
    }

    fn wants(&self, answer: &StoredResult) -> bool {
        self.statuses.as_ref().is_none_or(|wanted| wanted.contains(&answer.status()))
            && self.accounts.as_ref().is_none_or(|wanted| wanted.contains(&answer.stack().account))
    }

    async fn send(
        &self,
        client: &Client,
        reply: &Reply,
        site: Option<&str>,
    ) -> Result<(), Failure> {
        let (Some(url), ReplyBody::Result(result)) = (self.url(), &reply.body) else {
            return Ok(());
        };
        let (content_type, body) = match self.format {
            Format::Cloudevent => ("application/cloudevents+json", to_json(reply)),
            Format::Slack => ("application/json", slack::message(result, site).to_string()),
        };
        let time = now().0.as_second();
        let mut request = client.post(url).timeout(self.timeout).header(CONTENT_TYPE, content_type);
        request = request.header("webhook-id", &reply.id).header("webhook-timestamp", time);
        if let Some(key) = self.secret.as_ref().and_then(signature::key) {
            request =
                request.header("webhook-signature", signature::sign(&key, &reply.id, time, &body));
        }
        match request.body(body).send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(
                status @ (StatusCode::BAD_REQUEST
                | StatusCode::PAYLOAD_TOO_LARGE
                | StatusCode::UNPROCESSABLE_ENTITY),
            ) => Err(Failure::Refused(status.to_string())),
            Ok(status) => Err(Failure::Transient(status.to_string())),
            Err(error) if error.is_timeout() => Err(Failure::Transient("no answer in time".into())),
            Err(error) => Err(Failure::Transient(error.without_url().to_string())),
        }
    }
}

impl Dispatcher {
    pub(crate) async fn call_webhooks(&self) {
        let call_all = |rules: Arc<Rules>| async move {
            join_all(rules.webhooks.iter().map(|(name, hook)| self.call(name, hook))).await
        };
        self.under_each_rules(call_all).await;
    }

    async fn call(&self, name: &str, hook: &Webhook) {
        let client = match Client::builder().redirect(reqwest::redirect::Policy::none()).build() {
            Ok(client) => client,
            Err(error) => {
                return tracing::error!(webhook = name, %error, "the webhook cannot be called");
            }
        };
        let mut failures = 0;
        loop {
            if let Err(error) = self.catch_up(name, hook, &client, &mut failures).await {
                tracing::warn!(webhook = name, %error, "cannot read the results; trying again");
            }
            let backoff = |doublings| {
                hook.retry_initial
                    .saturating_mul(2_u32.saturating_pow(doublings))
                    .min(hook.retry_max)
            };
            tokio::time::sleep(failures.checked_sub(1).map_or(self.settings.sweep, backoff)).await;
        }
    }

    /// Delivers results until there are no more, or one fails. `failures` counts those in a row.
    async fn catch_up(
        &self,
        name: &str,
        hook: &Webhook,
        client: &Client,
        failures: &mut u32,
    ) -> Result<(), Error> {
        let (ttl, mut reached) = (hook.timeout.saturating_mul(2), None);
        while let Some(cursor) = self.ledger.take_turn(name, reached, ttl).await? {
            let batch = self.ledger.feed(cursor, StoredResult::BATCH).await?;
            let wanted = batch.iter().find(|posted| hook.wants(&posted.answer));
            reached = wanted.or(batch.last()).map(|posted| posted.cursor);
            let Some(posted) = wanted else { continue };
            match self.deliver(hook, client, posted).await? {
                Ok(()) => metrics::WEBHOOKS.count("delivered"),
                Err(Failure::Refused(cause)) => {
                    metrics::WEBHOOKS.count("dropped");
                    tracing::error!(webhook = name, stack = %posted.answer.stack(), cause, "result not delivered");
                }
                Err(Failure::Transient(cause)) => {
                    metrics::WEBHOOKS.count("failed");
                    tracing::warn!(webhook = name, cause, "the webhook failed; trying again");
                    *failures = failures.saturating_add(1);
                    return Ok(());
                }
            }
            *failures = 0;
        }
        *failures = 0;
        Ok(())
    }

    async fn deliver(
        &self,
        hook: &Webhook,
        client: &Client,
        posted: &FeedEntry,
    ) -> Result<Result<(), Failure>, Error> {
        let age = now().0.as_millisecond().unsigned_abs().saturating_sub(posted.cursor.millis);
        if Duration::from_millis(age) > hook.give_up_after {
            return Ok(Err(Failure::Refused("it is older than give_up_after".into())));
        }
        let letter =
            self.ledger.outgoing_replies(std::slice::from_ref(&posted.answer)).await?.remove(0);
        Ok(hook.send(client, &letter.reply, self.http.site()).await)
    }
}
