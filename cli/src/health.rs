//! A service's HTTP listener, and `/healthz`, `/readyz` and `/metrics`, which need no
//! authentication.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::serve::ListenerExt;
use tfleet_broker::{Broker, Queue};
use tfleet_ledger::Ledger;
use tfleet_telemetry::metrics::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::time::timeout;

/// A probe is answered within this time, however long the services' own timeouts are.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves in the background. `key` is the setting that gave `address`.
pub(crate) async fn serve(
    (key, address): (&str, SocketAddr),
    router: Router,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|cause| anyhow!("cannot listen on {address} ({cause}): choose another {key}"))?;
    // Without TCP_NODELAY, the small writes of an event stream are delayed. Failing to set it is
    // harmless.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    Ok(())
}

pub(crate) fn probes(
    (broker, ledger): (Broker, Ledger),
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Router {
    let ready = move || async move {
        let (broker, ledger) = tokio::join!(
            timeout(PROBE_TIMEOUT, broker.depth(Queue::Jobs)),
            timeout(PROBE_TIMEOUT, ledger.check_writable())
        );
        let why = match (broker, ledger) {
            (Ok(Ok(_)), Ok(Ok(()))) if is_ready() => return (StatusCode::OK, "ready\n"),
            (Ok(Ok(_)), Ok(Ok(()))) => "not taking work\n",
            (Ok(Ok(_)), Ok(Err(tfleet_ledger::Error::Full))) => "Redis is at maxmemory\n",
            (Ok(Ok(_)), _) => "Redis is unreachable\n",
            (Ok(Err(tfleet_broker::Error::Alarm)), _) => "RabbitMQ has an alarm\n",
            _ => "RabbitMQ is unreachable\n",
        };
        (StatusCode::SERVICE_UNAVAILABLE, why)
    };
    Router::new().route("/healthz", get("alive\n")).route("/readyz", get(ready))
}

pub(crate) fn metrics<F: Future<Output = String> + Send>(
    render: impl FnOnce() -> F + Clone + Send + Sync + 'static,
) -> Router {
    let scrape = move || async move { ([(header::CONTENT_TYPE, CONTENT_TYPE)], render().await) };
    Router::new().route("/metrics", get(scrape))
}
