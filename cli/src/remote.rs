//! A client of the HTTP API.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tfleet_dispatcher::wire::{Page, Problem};
use tfleet_schemas::{Secret, to_json};

use crate::bad_input::BadInput;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the dispatcher's longest deliberate wait.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(6);

/// The `[api]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// If set, commands reach the fleet only through the API.
    url: Option<String>,
    token: Option<Secret>,
    ca_file: Option<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Remote {
    client: Client,
    pub(crate) base_url: String,
    token: Option<Secret>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}{}", .0.detail, if .0.status == 401 { ": see api.token or TFLEET_API_TOKEN" } else { "" })]
    Refused(Problem),
    #[error(
        "cannot use the API at {base_url} ({cause}): check that a dispatcher runs and that api.url is right"
    )]
    Unreachable { base_url: String, cause: String },
}

type Query<'a> = &'a [(&'a str, &'a str)];

impl Remote {
    pub(crate) fn open(
        Settings { url, token, ca_file }: &Settings,
    ) -> anyhow::Result<Option<Self>> {
        let Some(url) = url else { return Ok(None) };
        let is_valid =
            |url: Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
        if !url.parse().is_ok_and(is_valid) {
            anyhow::bail!(BadInput("api.url must look like https://tfleet.example.org".into()));
        }
        let mut client =
            Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT);
        if let Some(path) = ca_file {
            let unreadable = |cause: String| {
                BadInput(format!("cannot read api.ca_file {}: {cause}", path.display()))
            };
            let pem = std::fs::read(path).map_err(|cause| unreadable(cause.to_string()))?;
            client = client.tls_certs_merge(
                Certificate::from_pem_bundle(&pem)
                    .map_err(|cause| unreadable(cause.to_string()))?,
            );
        } else if url.starts_with("http:") {
            client = client.tls_certs_only([]);
        }
        Ok(Some(Self {
            // A redirect is a proxy's sign-in page, which a program cannot use.
            client: client.redirect(reqwest::redirect::Policy::none()).build()?,
            base_url: url.trim_end_matches('/').trim_end_matches("/api/v1").to_owned(),
            token: token.clone(),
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
        if let Some(token) = &self.token {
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
        }
    }
}
