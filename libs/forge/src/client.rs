//! Requests to a forge, one at a time, with its rules for paging, redirects and rate limits.

use std::time::{Duration, SystemTime};

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, LINK, LOCATION, RETRY_AFTER, USER_AGENT};
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;
use tfleet_http::Server;
use tfleet_schemas::Secret;

use crate::error::Error;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Later versions of GitHub's API have no `merge_commit_sha`. Other forges ignore the header.
const API_VERSION: (&str, &str) = ("x-github-api-version", "2022-11-28");
const MAX_TRIES: u32 = 5;
const MAX_PAGES: usize = 200;
/// A job that waited longer would cost more than running it again.
const MAX_WAIT: Duration = Duration::from_mins(10);
/// What GitHub asks for after a rate limit that names no time.
const DEFAULT_WAIT: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: Secret,
}

impl Client {
    pub(crate) fn new(url: &str, token: Secret) -> Result<Self, Error> {
        let unusable =
            |why: &dyn std::fmt::Display| Error::Environment(format!("the forge's address: {why}"));
        // The runner has named this address, and sends the same token there itself.
        let server = Server { url, ca_file: None, allow_http: true, timeout: TIMEOUT };
        let http = server.client().map_err(|why| unusable(&why))?;
        Ok(Self { http, base: url.parse().map_err(|why| unusable(&why))?, token })
    }

    /// `path` is added to the base's, and `query` to the base's own.
    pub(crate) fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub(crate) async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Error> {
        Ok(self.request(Method::GET, self.url(path, query), None).await?.0)
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: &Value) -> Result<(), Error> {
        self.request(method, self.url(path, &[]), Some(body)).await.map(drop)
    }

    /// The first item that `is_wanted`, on whichever page.
    pub(crate) async fn find(
        &self,
        path: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>, Error> {
        let mut url = self.url(path, &[("per_page", "100"), ("limit", "100")]);
        for _ in 0..MAX_PAGES {
            let (page, headers) = self.request(Method::GET, url.clone(), None).await?;
            let found = page.as_array().into_iter().flatten().find(|it| is_wanted(it));
            match next_page(&headers).and_then(|next| url.join(next).ok()) {
                // A link has the forge's public address, which need not be the one that jobs use.
                Some(next) if found.is_none() && next.origin() != url.origin() => {
                    url.set_query(next.query())
                }
                Some(next) if found.is_none() => url = next,
                _ => return Ok(found.cloned()),
            }
        }
        let cause = format!("it has over {MAX_PAGES} pages");
        Err(Error::Unreachable { request: format!("GET {path}"), cause })
    }

    async fn request(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<(Value, HeaderMap), Error> {
        let mut tries = 0;
        loop {
            tries += 1;
            let request = format!("{method} {}", url.path());
            // A POST that got no answer may have made its comment.
            let again = (method != Method::POST).then(|| Duration::from_secs(1 << (tries - 1)));
            let (error, wait) = match self.exchange(&method, &url, body).await {
                Ok((status, headers, answer)) if status.is_success() => {
                    return Ok((answer, headers));
                }
                Ok((status, headers, answer)) => {
                    let message = message_in(&answer);
                    let moved =
                        header(&headers, LOCATION.as_str()).and_then(|it| url.join(it).ok());
                    let moved = moved.filter(|it| it.origin() == url.origin());
                    let limit = rate_limit(status, &headers, &message, tries, SystemTime::now());
                    let wait = match (moved.filter(|_| status.is_redirection()), limit) {
                        (Some(moved), _) => {
                            url = moved;
                            Some(Duration::ZERO)
                        }
                        (_, Some(wait)) if wait > MAX_WAIT => {
                            return Err(Error::RateLimited { request, seconds: wait.as_secs() });
                        }
                        (_, wait) => wait.or(again.filter(|_| status.is_server_error())),
                    };
                    (Error::Refused { request, status: status.as_u16(), message }, wait)
                }
                Err(error) => {
                    (Error::Unreachable { request, cause: root_cause(&error.without_url()) }, again)
                }
            };
            let Some(wait) = wait.filter(|_| tries < MAX_TRIES) else { return Err(error) };
            if !wait.is_zero() {
                tracing::warn!(%error, seconds = wait.as_secs(), "trying again");
            }
            tokio::time::sleep(wait).await;
        }
    }

    async fn exchange(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> reqwest::Result<(StatusCode, HeaderMap, Value)> {
        let mut request = (self.http.request(method.clone(), url.clone()))
            .header(AUTHORIZATION, format!("Bearer {}", self.token.expose().trim()))
            .header(ACCEPT, "application/json")
            .header(API_VERSION.0, API_VERSION.1)
            .header(USER_AGENT, concat!("tfleet/", env!("CARGO_PKG_VERSION")));
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        Ok((status, headers, serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn next_page(headers: &HeaderMap) -> Option<&str> {
    let links = header(headers, LINK.as_str())?.split('<').filter_map(|it| it.split_once('>'));
    links.filter(|(_, rest)| rest.contains("rel=\"next\"")).map(|(url, _)| url).next()
}

fn message_in(answer: &Value) -> String {
    let said = ["message", "error"].iter().find_map(|name| answer.get(name));
    let text = said.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    format!("{:.300}", text.as_deref().unwrap_or("it gives no reason"))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string()
}

/// How long to wait, if the answer is that of a rate limit. GitHub's can have the status 403.
fn rate_limit(
    status: StatusCode,
    headers: &HeaderMap,
    message: &str,
    tries: u32,
    now: SystemTime,
) -> Option<Duration> {
    if !matches!(status.as_u16(), 403 | 429) {
        return None;
    }
    let number = |name: &str| header(headers, name)?.parse::<u64>().ok();
    let own =
        |name| number(&format!("x-ratelimit-{name}")).or(number(&format!("ratelimit-{name}")));
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let reset = own("reset").filter(|_| own("remaining") == Some(0));
    let named = number(RETRY_AFTER.as_str()).or(reset.map(|at| at.saturating_sub(now) + 1));
    let is_limit = status.as_u16() == 429 || message.to_lowercase().contains("rate limit");
    named.map(Duration::from_secs).or(is_limit.then(|| DEFAULT_WAIT * (1 << (tries - 1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect()
    }

    #[test]
    fn a_rate_limit_is_waited_out_for_as_long_as_the_forge_says() {
        let wait = |status, pairs: &[_], message, tries| {
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
            let status = StatusCode::from_u16(status).unwrap();
            rate_limit(status, &headers(pairs), message, tries, now).map(|it| it.as_secs())
        };
        let left = |count| [("x-ratelimit-remaining", count), ("x-ratelimit-reset", "1030")];
        assert_eq!(wait(429, &[("retry-after", "7")], "", 1), Some(7));
        assert_eq!(wait(403, &left("0"), "", 1), Some(31));
        assert_eq!(wait(403, &left("9"), "a secondary rate limit", 2), Some(120));
        assert_eq!(wait(403, &left("9"), "Resource not accessible by integration", 1), None);
    }

    #[test]
    fn the_next_page_is_found_among_the_links() {
        let links = r#"<https://a/?page=1>; rel="prev", <https://a/?a=1,2&page=3>; rel="next""#;
        assert_eq!(next_page(&headers(&[("link", links)])), Some("https://a/?a=1,2&page=3"));
        assert_eq!(next_page(&headers(&[("link", r#"<https://a/>; rel="last""#)])), None);
    }
}
