//! Webhooks: their settings, and the HTTP request that delivers one result.

mod signature;
mod slack;

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde::Deserialize;
use tfleet_http::Server;
use tfleet_ledger::StoredResult;
use tfleet_schemas::{AccountName, Reply, ReplyBody, Secret, Status};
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
    /// With how long the receiver has asked to be left alone.
    Transient(String, Option<Duration>),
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
            Some(secret) if signature::keys(secret).is_empty() => {
                Err("secret must be base64 after whsec_".into())
            }
            // A Slack webhook's URL is its secret, and Slack checks no signature.
            None if self.format != Format::Slack => {
                Err("secret is missing: results are signed with it".into())
            }
            _ => Ok(()),
        }
    }

    /// Whether the standard's libraries would refuse the secret.
    pub fn has_weak_secret(&self) -> bool {
        self.secret.as_ref().is_some_and(|it| {
            signature::standard_key(it).is_none_or(|key| key.len() < signature::MIN_KEY_BYTES)
        })
    }

    /// A result holds no secret, and a signature gives none away.
    pub(crate) fn client(&self) -> Result<Client, tfleet_http::Error> {
        let (url, allow_http) = (self.url.as_ref().map_or("", Secret::expose), true);
        Server { url, ca_file: None, allow_http, timeout: self.timeout }.client()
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
            Format::Cloudevent => ("application/cloudevents+json", reply.to_message()),
            Format::Slack => ("application/json", slack::message(result, public_url).to_string()),
        };
        let time = now().0.as_second();
        let mut request = client.post(url).header(CONTENT_TYPE, content_type);
        request = request.header("webhook-id", &reply.id).header("webhook-timestamp", time);
        if let Some(secret) = &self.secret {
            let signatures = signature::keys(secret)
                .into_iter()
                .map(|key| signature::sign(&key, &reply.id, time, &body));
            request = request.header("webhook-signature", Vec::from_iter(signatures).join(" "));
        }
        let response = request.body(body).send().await.map_err(|error| {
            let cause = if error.is_timeout() {
                "no answer in time".into()
            } else {
                error.without_url().to_string()
            };
            DeliveryError::Transient(cause, None)
        })?;
        let status = response.status();
        match (status.as_u16(), self.format) {
            _ if status.is_success() => Ok(()),
            (400 | 410 | 413 | 422, _) | (403 | 404, Format::Slack) => {
                Err(DeliveryError::Refused(status.to_string()))
            }
            _ => {
                let asked = response
                    .headers()
                    .get(RETRY_AFTER)
                    .and_then(|it| retry_after(it.to_str().ok()?));
                Err(DeliveryError::Transient(status.to_string(), asked))
            }
        }
    }
}

/// The header has a number of seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until = || DateTimeParser::new().parse_timestamp(text).ok();
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| now().0.duration_until(until()?).try_into().ok())
}
