//! Adds a handler to the router and to the OpenAPI document in one step. The document is derived
//! from the handler's types, so the two cannot disagree.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, get, on};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::caller::Call;
use super::openapi::{Document, Documented, Payload, RouteInfo};
use super::problem::{Problem, Result};
use super::request::{self, SMALL_BODY};
use super::{Api, BASE, asyncapi};

/// The only route that a caller with no role may use, to find out that they have none.
pub(super) const ME: &str = "/me";

#[derive(Default)]
pub(super) struct Table {
    router: Router<Arc<Api>>,
    pub(super) document: Document,
}

/// The parameters of a route's path and query, as one struct.
pub(super) trait Parameters: DeserializeOwned + JsonSchema + Send + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Parameters for T {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl Table {
    pub(super) fn get<
        P: Parameters,
        R: Documented,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        &mut self,
        about: RouteInfo,
        handler: fn(Call, P) -> F,
    ) {
        self.add(about, None, move |call, parameters, _| handler(call, parameters));
    }

    pub(super) fn post<
        B: Parameters,
        R: Documented,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        &mut self,
        about: RouteInfo,
        handler: fn(Call, B) -> F,
    ) {
        let payload = Payload { schema: self.document.schema::<B>(), limit: SMALL_BODY };
        self.add(about, Some(payload), move |call, Nothing {}, body| async move {
            handler(call, request::parse(&body)?).await
        });
    }

    /// Adds a POST route if there is a payload, and otherwise a GET route.
    pub(super) fn add<P: Parameters, R: Documented, F: Future<Output = Result<R>> + Send>(
        &mut self,
        about @ (path, ..): RouteInfo,
        payload: Option<Payload>,
        handler: impl Fn(Call, P, Bytes) -> F + Clone + Send + Sync + 'static,
    ) {
        let limit = payload.as_ref().map(|payload| payload.limit);
        let (method, filter) = match limit {
            Some(_) => (Method::POST, MethodFilter::POST),
            None => (Method::GET, MethodFilter::GET),
        };
        self.document.describe::<P, R>(&method, about, payload);
        let serve = move |call: Call, request: Request| async move {
            if path != ME {
                call.who.check_known().map_err(Problem::forbidden)?;
            }
            let (mut parts, body) = request.into_parts();
            let parameters = parameters(&mut parts).await?;
            let body = match limit {
                Some(limit) => request::read_json(&parts.headers, body, limit).await?,
                None => Bytes::new(),
            };
            handler(call, parameters, body).await.map(IntoResponse::into_response)
        };
        self.router =
            std::mem::take(&mut self.router).route(&format!("{BASE}{path}"), on(filter, serve));
    }

    /// The router, with the OpenAPI and AsyncAPI documents, which need no authentication.
    pub(super) fn into_router(self) -> Router<Arc<Api>> {
        let json = |document: Value| {
            get(([(header::CONTENT_TYPE, "application/json")], Bytes::from(document.to_string())))
        };
        self.router
            .route(&format!("{BASE}/openapi.json"), json(self.document.finish()))
            .route(&format!("{BASE}/asyncapi.json"), json(asyncapi::document()))
    }
}

async fn parameters<P: Parameters>(parts: &mut Parts) -> Result<P> {
    let of_path =
        RawPathParams::from_request_parts(parts, &()).await.map_err(Problem::bad_request)?;
    let query = parts.uri.query().unwrap_or_default().to_owned();
    let all = url::form_urlencoded::Serializer::new(query).extend_pairs(&of_path).finish();
    serde_urlencoded::from_str(&all)
        .map_err(|why| Problem::bad_request(format!("a parameter is wrong: {why}")))
}
