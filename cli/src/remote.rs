//! A client of the HTTP API.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tfleet_dispatcher::wire::{Page, Problem};
use tfleet_forge::IdTokens;
use tfleet_http::{Server, is_loopback};
use tfleet_schemas::{Secret, to_json};

use crate::bad_input::BadInput;
use crate::own_token;

/// Longer than the dispatcher's longest deliberate wait.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(6);

/// The `[api]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// If set, commands reach the fleet only through the API.
    pub(crate) url: Option<String>,
    token: Option<Secret>,
    /// For the token that a CI job asks its forge for. `url` if absent.
    audience: Option<String>,
    ca_file: Option<PathBuf>,
    allow_http: bool,
}

#[derive(Debug)]
pub(crate) struct Remote {
    client: Client,
    pub(crate) base_url: String,
    token: Option<Secret>,
    /// Present in a CI job that has no `token`, and may ask its forge for one.
    id_tokens: Option<IdTokens>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}{}", .0.detail, if .0.status == 401 { ": see api.token or TFLEET_API_TOKEN" } else { "" })]
    Refused(Problem),
    #[error(
        "cannot use the API at {base_url} ({cause}): check that a dispatcher runs and that api.url is right"
    )]
    Unreachable { base_url: String, cause: String },
    #[error("the job cannot get a token to sign in with: {0}")]
    IdToken(tfleet_forge::Error),
}

type Query<'a> = &'a [(&'a str, &'a str)];

impl Remote {
    /// With no `api.token`, a dispatcher on this machine is sent the token in `own_token`.
    pub(crate) fn open(settings: &Settings, own_token: &Path) -> anyhow::Result<Option<Self>> {
        let Settings { url: Some(url), token, audience, ca_file, allow_http } = settings else {
            return Ok(None);
        };
        let Some(parsed) = url
            .parse::<Url>()
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
        else {
            anyhow::bail!(BadInput("api.url must look like https://tfleet.example.org".into()));
        };
        let is_local = parsed.host_str().is_some_and(is_loopback);
        let base_url = url.trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
        let token = token.clone().or_else(|| own_token::read(own_token).ok().filter(|_| is_local));
        let id_tokens = IdTokens::of_this_job(audience.as_ref().unwrap_or(&base_url));
        let id_tokens = id_tokens.filter(|_| token.is_none());
        let allow_http = *allow_http || (token.is_none() && id_tokens.is_none());
        let server =
            Server { url, ca_file: ca_file.as_deref(), allow_http, timeout: REQUEST_TIMEOUT };
        Ok(Some(Self {
            client: server.client().map_err(|why| BadInput(format!("api.{why}")))?,
            base_url,
            token,
            id_tokens,
        }))
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> Result<T, Error> {
        self.decode(&self.bytes(path, query).await?)
    }

    pub(crate) async fn bytes(&self, path: &str, query: Query<'_>) -> Result<Bytes, Error> {
        self.send(self.client.get(self.url(path)).query(query)).await
    }

    /// The items of every page.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut after) = (Vec::new(), None::<String>);
        loop {
            let paging =
                [("limit", "1000")].into_iter().chain(after.as_deref().map(|it| ("after", it)));
            let Page { items, next } =
                self.get(path, &Vec::from_iter(paging.chain(query.iter().copied()))).await?;
            all.extend(items);
            after = next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let request = self.client.post(self.url(path)).header(CONTENT_TYPE, "application/json");
        self.decode(&self.send(request.body(to_json(body))).await?)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/api/v1{path}", self.base_url)
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Bytes, Error> {
        let token = match &self.id_tokens {
            Some(tokens) => Some(tokens.current().await.map_err(Error::IdToken)?),
            None => self.token.clone(),
        };
        if let Some(token) = token {
            request = request.bearer_auth(token.expose().trim());
        }
        let answered = async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        match answered.await {
            Ok((status, body)) if status.is_success() => Ok(body),
            Ok((status, body)) => Err(serde_json::from_slice(&body).map_or_else(
                |_| self.unreachable(format_args!("it answers {status}")),
                Error::Refused,
            )),
            Err(error) => Err(self.unreachable(anyhow::Error::from(error).root_cause())),
        }
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(body)
            .map_err(|why| self.unreachable(format_args!("its answer cannot be read: {why}")))
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        Error::Unreachable { base_url: self.base_url.clone(), cause: cause.to_string() }
    }
}

impl Error {
    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Refused(problem) => matches!(problem.status, 408 | 429 | 500..),
            Self::Unreachable { .. } => true,
            Self::IdToken(error) => error.status().is_none_or(|it| it >= 500),
        }
    }
}
