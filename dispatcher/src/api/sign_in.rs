//! `/auth`: signing in and out in a browser, with a token or through OIDC.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use tfleet_schemas::Secret;

use super::cookies::{self, ATTEMPT, SESSION};
use super::problem::{Problem, Result};
use super::session::Session;
use super::{Api, LOGIN, request};
use crate::access::oidc::{self, Attempt, Oidc};
use crate::access::{AccessSettings, Token};
use crate::clock::now;
use crate::dashboard;

const TOKEN_LIFE: Duration = Duration::from_hours(8);
const MAX_PATH_BYTES: usize = 1024;

pub(super) fn router() -> Router<Arc<Api>> {
    Router::new()
        .route(LOGIN, get(login).layer(middleware::from_fn(explain)))
        .route(oidc::CALLBACK, get(callback).layer(middleware::from_fn(explain)))
        .route("/auth/token", post(token))
        .route("/auth/logout", post(logout))
}

/// A person reaches these routes in a browser, and is shown a failure as a page.
async fn explain(request: Request, next: Next) -> Response {
    let wants_page =
        request::text(request.headers(), header::ACCEPT).is_some_and(|it| it.contains("text/html"));
    let response = next.run(request).await;
    if !wants_page || response.status().is_redirection() {
        return response;
    }
    let (status, body) =
        (response.status(), to_bytes(response.into_body(), request::SMALL_BODY).await);
    let problem = body.ok().and_then(|body| serde_json::from_slice::<Problem>(&body).ok());
    (status, dashboard::sign_in_failure(&problem.map(|it| it.detail).unwrap_or_default()))
        .into_response()
}

/// An unauthenticated request, which is rate-limited by its IP address.
struct Anonymous {
    api: Arc<Api>,
    query: String,
}

impl FromRequestParts<Arc<Api>> for Anonymous {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        api.limits.charge(&request::peer(parts).to_string(), Instant::now())?;
        Ok(Self { api: api.clone(), query: parts.uri.query().unwrap_or_default().to_owned() })
    }
}

impl Anonymous {
    fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    fn provider<'a>(&'a self, access: &'a AccessSettings) -> Result<(&'a Oidc, &'a str)> {
        let provider = access.oidc.as_ref().zip(self.api.dispatcher.http.public_url());
        provider.ok_or_else(|| Problem::not_found("there is no [access.oidc]"))
    }
}

async fn login(anonymous: Anonymous) -> Result<impl IntoResponse> {
    let rules = anonymous.api.dispatcher.rules();
    let (oidc, public_url) = anonymous.provider(&rules.access)?;
    let next = anonymous.parameter("next").filter(|next| is_own_page(next));
    let (url, attempt) = oidc.begin(public_url, next.unwrap_or_else(|| "/".to_owned())).await?;
    let cookie = cookies::set(
        &anonymous.api.dispatcher.http,
        ATTEMPT,
        &oidc.sign(ATTEMPT, &attempt, oidc::ATTEMPT),
        oidc::ATTEMPT,
    );
    Ok(([cookie], Redirect::to(url.as_str())))
}

async fn callback(anonymous: Anonymous, headers: HeaderMap) -> Result<impl IntoResponse> {
    let (http, rules) = (&anonymous.api.dispatcher.http, anonymous.api.dispatcher.rules());
    let (oidc, public_url) = anonymous.provider(&rules.access)?;
    let attempt = cookies::get(&headers, ATTEMPT)
        .and_then(|signed| oidc.verify_signed::<Attempt>(ATTEMPT, &signed))
        .filter(|attempt| anonymous.parameter("state").as_ref() == Some(&attempt.state))
        .ok_or_else(|| {
            Problem::forbidden(
                "this browser did not begin that sign-in, or took too long: start again",
            )
        })?;
    let code = anonymous.parameter("code").ok_or_else(|| {
        Problem::forbidden(format!(
            "the provider answered {:?}",
            anonymous.parameter("error").unwrap_or_default()
        ))
    })?;

    let person = oidc.finish(public_url, &attempt, &code).await?;
    tracing::info!(name = person.name, groups = ?person.groups, "signed in");
    let session = Session::Person(oidc.sign(SESSION, &person, oidc.session));
    let session = session.begin(&anonymous.api.dispatcher, oidc.session).await?;
    Ok((AppendHeaders([session, cookies::clear(http, ATTEMPT)]), Redirect::to(&attempt.next)))
}

async fn token(Anonymous { api, .. }: Anonymous, request: Request) -> Result<impl IntoResponse> {
    #[derive(Deserialize)]
    struct TokenRequest {
        token: Secret,
    }
    let (parts, body) = request.into_parts();
    let TokenRequest { token } =
        request::parse(&request::read_json(&parts.headers, body, request::SMALL_BODY).await?)?;
    let hash = Token::hash(token.expose().trim());
    if api.dispatcher.rules().access.bearer(&hash, now()).is_none() {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown or has expired"));
    }
    Ok((StatusCode::NO_CONTENT, [Session::Token(hash).begin(&api.dispatcher, TOKEN_LIFE).await?]))
}

async fn logout(State(api): State<Arc<Api>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    Ok((StatusCode::NO_CONTENT, [Session::end(&api.dispatcher, &headers).await?]))
}

/// Whether a redirect to `path` stays on this site. Browsers read `//host` and `/\host` as another
/// site.
fn is_own_page(path: &str) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//") && path.len() <= MAX_PATH_BYTES
}

impl From<oidc::Error> for Problem {
    fn from(error: oidc::Error) -> Self {
        tracing::warn!(%error, "a sign-in failed");
        match error {
            oidc::Error::Provider(_) => Self::new(StatusCode::BAD_GATEWAY, error),
            oidc::Error::Refused(_) => Self::forbidden(error),
        }
    }
}
