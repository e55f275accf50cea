//! The OIDC tokens that a job of GitHub Actions or Forgejo Actions can ask for. GitLab puts its
//! token in a variable, which needs no code.

use std::time::{Duration, Instant};

use tfleet_schemas::Secret;
use tokio::sync::Mutex;

use crate::client::Client;
use crate::error::Error;
use crate::job::variable;

/// GitHub's tokens last five minutes, and an apply can take longer.
const RENEW_AFTER: Duration = Duration::from_mins(2);

#[derive(Debug)]
pub struct IdTokens {
    url: String,
    request_token: Secret,
    audience: String,
    current: Mutex<Option<(Instant, Secret)>>,
}

impl IdTokens {
    /// `None` outside a job that may ask for tokens.
    pub fn of_this_job(audience: &str) -> Option<Self> {
        Some(Self {
            url: variable("ACTIONS_ID_TOKEN_REQUEST_URL")?,
            request_token: Secret::new(variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?),
            audience: audience.to_owned(),
            current: Mutex::default(),
        })
    }

    pub async fn current(&self) -> Result<Secret, Error> {
        let mut current = self.current.lock().await;
        if let Some((_, token)) = current.as_ref().filter(|(at, _)| at.elapsed() < RENEW_AFTER) {
            return Ok(token.clone());
        }
        let client = Client::new(&self.url, self.request_token.clone())?;
        let answer = client.get("", &[("audience", &self.audience)]).await?;
        let token =
            answer["value"].as_str().map(Secret::new).ok_or_else(|| Error::Unreachable {
                request: "an ID token".to_owned(),
                cause: "its answer has none".to_owned(),
            })?;
        Ok(current.insert((Instant::now(), token)).1.clone())
    }
}
