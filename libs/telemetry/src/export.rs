//! Sends spans to a collector from a separate thread. The queue is bounded and drops spans when
//! full, so nothing waits for the collector.

use std::time::Duration;

use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde::Deserialize;
use tfleet_schemas::Secret;

/// How long flushing the last spans may delay a process's exit.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The `[telemetry]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A collector that takes OTLP over HTTP, such as `http://collector:4318`.
    pub endpoint: Option<Secret>,
}

// The exporter's own message quotes the endpoint, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot export traces: telemetry.endpoint or OTEL_EXPORTER_OTLP_ENDPOINT must look like http://collector:4318, and the protocol must be http/protobuf"
)]
pub struct Error;

/// Exports this process's spans until it is dropped.
#[derive(Debug)]
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// Returns `None` if neither the settings nor OpenTelemetry's own variables name a collector.
    pub fn start(settings: &Settings, service: &'static str) -> Result<Option<Self>, Error> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let is_named = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
            .into_iter()
            .any(|name| variable(name).is_some());
        let is_disabled = variable("OTEL_SDK_DISABLED")
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER")
                .is_some_and(|it| it.split(',').all(|it| !it.trim().eq_ignore_ascii_case("otlp")));
        let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            .or(variable("OTEL_EXPORTER_OTLP_PROTOCOL"));

        let exporter = SpanExporter::builder().with_http();
        let exporter = match settings.endpoint.as_ref().map(Secret::expose) {
            _ if is_disabled => return Ok(None),
            Some(url) if !url.starts_with("http://") && !url.starts_with("https://") => {
                return Err(Error);
            }
            Some(url) => {
                let base = url.trim_end_matches('/').trim_end_matches("/v1/traces");
                exporter.with_endpoint(format!("{base}/v1/traces"))
            }
            None if is_named => exporter,
            None => return Ok(None),
        };
        if protocol.is_some_and(|it| !it.eq_ignore_ascii_case("http/protobuf")) {
            return Err(Error);
        }
        let resource = Resource::builder()
            .with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or_else(|| service.to_owned()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build().map_err(|_| Error)?)
            .with_resource(resource.build())
            .build();
        global::set_tracer_provider(provider.clone());
        Ok(Some(Self(provider)))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // This fails only if the collector is unreachable, which must not affect the exit.
        let _ = self.0.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}
