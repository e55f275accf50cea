//! The state gateway: terraform's `http` backend, served on loopback for one run.
//!
//! It offers no locking, since the run holds the state's lock from before terraform starts.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State as Shared};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use tfleet_schemas::Secret;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::IoContext;
use crate::subset::ExcludedState;
use crate::{Environment, Error, State};

const USER: &str = "tfleet";
const MAX_STATE_BYTES: usize = 1 << 30;

/// Terraform's request to save a state. Dropping it refuses the request.
#[derive(Debug)]
pub struct StateWrite {
    /// What terraform wrote is handed over even if tfleet cannot read it.
    pub state: Result<State, Bytes>,
    saved: oneshot::Sender<()>,
}

impl StateWrite {
    pub fn confirm(self) {
        // Terraform may have been killed while it waited.
        let _ = self.saved.send(());
    }
}

#[derive(Debug)]
pub(crate) struct Gateway {
    environment: Environment,
    served: watch::Sender<Served>,
    _stop: DropGuard,
}

#[derive(Clone, Default)]
struct Served {
    state: Bytes,
    /// How often terraform has asked for it.
    reads: usize,
    /// Hidden from terraform, and added back to each state that it writes.
    excluded: Arc<ExcludedState>,
    /// Weak, so that the receiver ends with the apply, and all other commands are read-only.
    writes: Option<mpsc::WeakSender<StateWrite>>,
}

impl std::fmt::Debug for Served {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Served").finish_non_exhaustive()
    }
}

impl Gateway {
    pub(crate) async fn open() -> Result<Self, Error> {
        let listener = TcpListener::bind("127.0.0.1:0").await.doing("listen on loopback")?;
        let address = listener.local_addr().doing("listen on loopback")?;
        let password = Secret::random();
        let expected = BASE64_STANDARD.encode(format!("{USER}:{}", password.expose()));
        let served = watch::Sender::default();

        let router = Router::new()
            .route("/state", get(read).post(write))
            .layer(DefaultBodyLimit::max(MAX_STATE_BYTES))
            .layer(middleware::from_fn_with_state(
                Arc::new(Secret::new(format!("Basic {expected}"))),
                authorize,
            ))
            .with_state(served.clone());
        let stop = CancellationToken::new();
        let server =
            axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(server.into_future());

        // In the environment, because the backend's configuration is copied into plan files.
        let environment = Environment::default()
            .with("TF_HTTP_ADDRESS", format_args!("http://{address}/state"))
            .with("TF_HTTP_USERNAME", USER)
            .with("TF_HTTP_PASSWORD", password.expose());
        Ok(Self { environment, served, _stop: stop.drop_guard() })
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn serve(&self, state: Bytes, excluded: ExcludedState) {
        self.served
            .send_modify(|served| (served.state, served.excluded) = (state, excluded.into()));
    }

    pub(crate) fn state(&self) -> Bytes {
        self.served.borrow().state.clone()
    }

    pub(crate) fn reads(&self) -> usize {
        self.served.borrow().reads
    }

    /// Passes writes to `writes` for as long as that sender lives.
    pub(crate) fn accept_writes(&self, writes: &mpsc::Sender<StateWrite>) {
        self.served.send_modify(|served| served.writes = Some(writes.downgrade()));
    }
}

async fn authorize(
    Shared(expected): Shared<Arc<Secret>>,
    request: Request,
    next: Next,
) -> Response {
    let offered =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if offered.is_some_and(|offered| expected.matches(offered)) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn read(Shared(served): Shared<watch::Sender<Served>>) -> Bytes {
    served.send_modify(|served| served.reads += 1);
    served.borrow().state.clone()
}

/// Refuses with 4xx only: terraform repeats a request that gets 5xx.
async fn write(
    Shared(served): Shared<watch::Sender<Served>>,
    body: Bytes,
) -> Result<(), StatusCode> {
    let Served { excluded, writes, .. } = served.borrow().clone();
    let writes = writes.and_then(|writes| writes.upgrade());
    let state = excluded.rejoin(body.clone()).and_then(State::parse).map_err(|_| body.clone());
    let (saved, confirmation) = oneshot::channel();
    let sent = writes.ok_or(StatusCode::FORBIDDEN)?.send(StateWrite { state, saved }).await;
    sent.map_err(|_| StatusCode::FORBIDDEN)?;
    confirmation.await.map_err(|_| StatusCode::CONFLICT)?;
    served.send_modify(|served| served.state = body);
    Ok(())
}
