//! Webhooks: their settings, and the HTTP request that delivers one result.

mod signature;
mod slack;

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use tfleet_ledger::StoredResult;
use tfleet_schemas::{AccountName, Reply, ReplyBody, Secret, Status, to_json};
use url::Url;

use crate::clock::now;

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
    pub(crate) timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) retry_initial: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) retry_max: Duration,
    /// A result that is older than this is dropped.
    #[serde(with = "humantime_serde")]
    pub(crate) give_up_after: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Cloudevent,
    Slack,
}

pub(crate) enum DeliveryError {
    /// The receiver will never accept this result, so it is dropped.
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
    /// Validates the settings. An error starts with the key, for the caller to prefix with the
    /// table.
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
            // A Slack webhook's URL is its secret, and Slack checks no signature.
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

    pub(crate) fn wants(&self, result: &StoredResult) -> bool {
        self.statuses.as_ref().is_none_or(|wanted| wanted.contains(&result.status()))
            && self.accounts.as_ref().is_none_or(|wanted| wanted.contains(&result.stack().account))
    }

    pub(crate) async fn send(
        &self,
        client: &Client,
        reply: &Reply,
        public_url: Option<&str>,
    ) -> Result<(), DeliveryError> {
        let (Some(url), ReplyBody::Result(result)) = (self.url(), &reply.body) else {
            return Ok(());
        };
        let (content_type, body) = match self.format {
            Format::Cloudevent => ("application/cloudevents+json", to_json(reply)),
            Format::Slack => ("application/json", slack::message(result, public_url).to_string()),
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
            ) => Err(DeliveryError::Refused(status.to_string())),
            Ok(status) => Err(DeliveryError::Transient(status.to_string())),
            Err(error) if error.is_timeout() => {
                Err(DeliveryError::Transient("no answer in time".into()))
            }
            Err(error) => Err(DeliveryError::Transient(error.without_url().to_string())),
        }
    }
}
