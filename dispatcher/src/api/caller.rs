//! Authenticates HTTP callers, and refuses cross-site requests.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::limits::StreamPermit;
use super::problem::{Problem, Result};
use super::request::{peer, text};
use super::session::Session;
use super::{Api, LOGIN};
use crate::access::{AccessSettings, Principal, Proxy, Token, Via, jwt};
use crate::clock::now;
use crate::service::Dispatcher;

/// A request whose caller is authenticated and within the rate limit.
pub(super) struct Call {
    pub(super) api: Arc<Api>,
    pub(super) who: Principal,
    pub(super) headers: HeaderMap,
    peer: IpAddr,
}

impl FromRequestParts<Arc<Api>> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let (peer, headers) = (peer(parts), parts.headers.clone());
        let who = api.identify(&headers, peer).await;
        let limit_key = who.as_ref().map_or_else(|_| peer.to_string(), limit_key);
        api.limits.charge(&limit_key, Instant::now())?;
        Ok(Self { api: api.clone(), who: who?, headers, peer })
    }
}

impl Call {
    pub(super) fn dispatcher(&self) -> &Dispatcher {
        &self.api.dispatcher
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        text(&self.headers, name)
    }

    pub(super) fn stream_permit(&self) -> Result<StreamPermit> {
        self.api.limits.stream_permit(&limit_key(&self.who))
    }

    /// Whether the request would still authenticate as the same caller with the same grants. A
    /// stream ends when this becomes false. While Redis is away, it has nothing to send.
    pub(super) async fn is_still_authenticated(&self) -> bool {
        let caller = self.api.identify(&self.headers, self.peer).await;
        caller.map_or_else(|problem| problem.is_transient(), |who| who == self.who)
    }
}

impl Api {
    async fn identify(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Principal> {
        let access = &self.dispatcher.rules().access;
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|it| it.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // A proxy may forward a bearer token from its own identity provider.
        let by_token =
            bearer.and_then(|(_, token)| access.bearer(&Token::hash(token.trim()), now()));
        let found = match (by_token.or_else(|| proxied(access, headers, peer)), bearer) {
            (None, None) => Session::caller(&self.dispatcher, headers).await?,
            (None, Some((_, token))) => match access.ci_job(token.trim(), &self.ci_keys).await {
                Err(error @ jwt::Error::Provider(_)) => return Err(Problem::unavailable(error)),
                found => found.map_err(|error| Problem::new(StatusCode::UNAUTHORIZED, error))?,
            },
            (found, _) => found,
        };
        found.ok_or_else(|| {
            let why = if bearer.is_some() {
                "the token is unknown or has expired"
            } else if !access.authenticates_http() {
                "send the dispatcher's token, or open the link that `tfleet dashboard` prints"
            } else {
                "send a token, or sign in"
            };
            let mut problem = Problem::new(StatusCode::UNAUTHORIZED, why);
            problem.sign_in = access.oidc.as_ref().map(|_| LOGIN.into());
            problem
        })
    }

    /// Browsers send `Sec-Fetch-Site` or `Origin`, and a page cannot forge them. A request with
    /// neither is not from a browser, so it cannot be using someone else's cookie.
    fn check_same_origin(&self, headers: &HeaderMap) -> Result<()> {
        let is_own = |origin: &str| {
            self.dispatcher
                .http
                .public_url()
                .is_some_and(|public_url| public_url.eq_ignore_ascii_case(origin))
                || origin
                    .split_once("://")
                    .is_some_and(|(_, host)| Some(host) == text(headers, header::HOST))
        };
        let is_same = match text(headers, "sec-fetch-site") {
            Some(public_url) => matches!(public_url, "same-origin" | "none"),
            None => text(headers, header::ORIGIN).is_none_or(is_own),
        };
        if is_same {
            Ok(())
        } else {
            Err(Problem::forbidden("the request comes from another site"))
        }
    }
}

/// Middleware for every request, authenticated or not: origin checks and security headers.
pub(super) async fn check_origin(
    State(api): State<Arc<Api>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let same = if request.method().is_safe() { Ok(()) } else { api.check_same_origin(headers) };
    let mut response = match same {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn proxied(access: &AccessSettings, headers: &HeaderMap, peer: IpAddr) -> Option<Principal> {
    let proxy = access
        .proxy
        .as_ref()
        .filter(|it| it.is_sender(peer, text(headers, Proxy::SECRET_HEADER)))?;
    let name = text(headers, &proxy.user_header).filter(|name| !name.is_empty())?;
    let lists = proxy.groups_header.iter().flat_map(|name| headers.get_all(name));
    let groups = lists
        .filter_map(|list| std::str::from_utf8(list.as_bytes()).ok())
        .flat_map(|list| list.split(','));
    Some(access.person(name, &Vec::from_iter(groups.map(|it| it.trim().to_owned())), Via::Proxy))
}

fn limit_key(who: &Principal) -> String {
    format!("{:?} {}", who.via, who.name)
}
