//! The HTTP API. Both the router and the OpenAPI document are built from the list in `routes.rs`.

mod asyncapi;
mod caller;
mod cookies;
mod dead_letters;
mod events;
mod fleet;
mod limits;
mod openapi;
mod page;
mod permissions;
mod problem;
mod request;
mod resources;
mod routes;
mod session;
mod sign_in;
mod stacks;
mod streams;
mod table;
mod worker_requests;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
use tokio::sync::Mutex;

pub use self::events::Receipt;
use self::limits::Limits;
use self::problem::Problem;
use crate::access::jwt::KeyCache;
use crate::dashboard;
use crate::service::Dispatcher;

/// The response types that the command line reads, besides receipts and the responses to commands.
pub mod wire {
    pub use super::dead_letters::{Counted, DeadLetterEntry};
    pub use super::page::Page;
    pub use super::problem::Problem;
    pub use super::worker_requests::{Issued, Rebuilt};
}

const BASE: &str = "/api/v1";
const LOGIN: &str = "/auth/login";

#[derive(Debug)]
struct Api {
    dispatcher: Arc<Dispatcher>,
    limits: Limits,
    ci_keys: KeyCache,
    dead_letters: Mutex<()>,
}

/// The API, signing in and the dashboard. It must be served with each connection's `SocketAddr`.
pub fn router(dispatcher: Arc<Dispatcher>) -> Router {
    let api = Arc::new(Api {
        limits: Limits::new(&dispatcher.http),
        ci_keys: KeyCache::default(),
        dispatcher,
        dead_letters: Mutex::default(),
    });
    routes::table()
        .into_router()
        .merge(sign_in::router())
        .merge(dashboard::router())
        .fallback(async || {
            Problem::not_found(format!("there is no such route: see {BASE}/openapi.json"))
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .layer(middleware::from_fn_with_state(api.clone(), caller::check_origin))
        .with_state(api)
}
