//! OpenTelemetry traces and Prometheus metrics.
//!
//! Spans are created explicitly, not derived from `tracing` spans. So the log level cannot break a
//! trace, and logged values never reach one.

mod export;
pub mod metrics;
mod span;

pub use export::{Error, Exporter, Settings};
pub use span::Span;

/// Records the metric and the span for a run's step that began at `started` and has just ended.
pub fn step(name: &str, started: std::time::Instant) {
    let took = started.elapsed();
    metrics::step_took(name, took);
    Span::step(name, took);
}
