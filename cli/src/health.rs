//! `/healthz` and `/readyz`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tfleet_broker::{Broker, Queue};
use tfleet_ledger::Ledger;
use tokio::net::TcpListener;
use tokio::time::timeout;

/// A probe is answered within this time, however long the services' own timeouts are.
const PATIENCE: Duration = Duration::from_secs(2);

/// Serves the probes in the background. `key` is the setting that gave `address`.
pub(crate) async fn serve(
    (key, address): (&str, SocketAddr),
    (broker, ledger): (Broker, Ledger),
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|cause| anyhow!("cannot listen on {address} ({cause}): choose another {key}"))?;
    let ready = move || async move {
        match tokio::join!(
            timeout(PATIENCE, broker.depth(Queue::Jobs)),
            timeout(PATIENCE, ledger.ping())
        ) {
            (Ok(Ok(_)), Ok(Ok(()))) if is_ready() => (StatusCode::OK, "ready\n"),
            (Ok(Ok(_)), Ok(Ok(()))) => (StatusCode::SERVICE_UNAVAILABLE, "not taking work\n"),
            (Ok(Ok(_)), _) => (StatusCode::SERVICE_UNAVAILABLE, "Redis is away\n"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "RabbitMQ is away\n"),
        }
    };
    let router = Router::new().route("/healthz", get("alive\n")).route("/readyz", get(ready));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}
