//! Spans, which pass from one process to the next as a `traceparent`.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{FutureExt, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tfleet_schemas::{Reply, ReplyBody};

const HEADER: &str = "traceparent";

/// A span, which ends when dropped. Without an exporter it records nothing, and propagates its
/// parent.
#[derive(Debug)]
pub struct Span {
    own: Context,
    parent: Context,
}

impl Span {
    /// A span for handling a message. It starts a trace if `parent` is absent or malformed.
    pub fn consume(name: &'static str, parent: Option<&str>) -> Self {
        Self::start(SpanBuilder::from_name(name).with_kind(SpanKind::Consumer), extract(parent))
    }

    /// A span that started `length` ago.
    pub fn past(name: &'static str, parent: Option<&str>, length: Duration) -> Self {
        Self::start(began(SpanBuilder::from_name(name), length), extract(parent))
    }

    /// A span for sending a result, whose `traceparent` is set to this span. A run belongs to the
    /// trace of only one of its events, so the replies to the other events link to the run's span.
    pub fn reply(reply: &mut Reply) -> Self {
        let (run, event) = (Context::current(), extract(reply.traceparent.as_deref()));
        let trace = |context: &Context| context.span().span_context().trace_id();
        let is_own = run.span().is_recording() && !event.has_active_span();
        let is_apart = !is_own && trace(&event) != trace(&run);
        let builder = SpanBuilder::from_name("reply").with_kind(SpanKind::Producer);
        let span = Self::start(builder, if is_apart { event } else { run.clone() });
        if is_apart && run.has_active_span() {
            span.link_to(&run);
        }
        if let ReplyBody::Result(result) = &reply.body {
            span.set("tfleet.status", result.outcome.verdict.status);
        }
        reply.traceparent = span.traceparent();
        span
    }

    pub(crate) fn step(name: &str, took: Duration) {
        let run = Context::current();
        if run.has_active_span() {
            Self::start(began(SpanBuilder::from_name(name.to_owned()), took), run);
        }
    }

    pub fn set(&self, key: &'static str, value: impl Display) {
        self.own.span().set_attribute(KeyValue::new(key, value.to_string()));
    }

    /// Marks the span as failed. It takes a code and no message, since a message might quote user
    /// input.
    pub fn fail(&self, code: impl Display) {
        self.own.span().set_status(Status::error(code.to_string()));
    }

    pub fn link(&self, traceparent: &str) {
        self.link_to(&extract(Some(traceparent)));
    }

    pub fn traceparent(&self) -> Option<String> {
        inject(&self.own).or_else(|| inject(&self.parent))
    }

    /// Makes this the parent of the steps and replies of `work`.
    pub fn around<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        work.with_context(self.own.clone())
    }

    fn start(builder: SpanBuilder, parent: Context) -> Self {
        let span = builder.start_with_context(&global::tracer("tfleet"), &parent);
        Self { own: parent.with_span(span), parent }
    }

    fn link_to(&self, other: &Context) {
        self.own.span().add_link(other.span().span_context().clone(), Vec::new());
    }
}

fn began(builder: SpanBuilder, ago: Duration) -> SpanBuilder {
    builder.with_start_time(SystemTime::now() - ago)
}

fn extract(traceparent: Option<&str>) -> Context {
    let carrier: HashMap<_, _> =
        traceparent.map(|it| (HEADER.to_owned(), it.to_owned())).into_iter().collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier)
}

fn inject(context: &Context) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut carrier);
    carrier.remove(HEADER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_exporter_a_valid_parent_is_propagated_and_a_malformed_one_is_not() {
        let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
        assert_eq!(Span::consume("event", Some(parent)).traceparent().as_deref(), Some(parent));
        assert_eq!(Span::consume("event", Some("00-1\r\nx: y")).traceparent(), None);
    }
}
