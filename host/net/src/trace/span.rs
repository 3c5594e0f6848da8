//! One span. A parent is named by its `traceparent`, which can be stored with a proposal and handed to an executor.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::export::tracer;

/// It ends when it is dropped. While traces are off it is empty, and its methods do nothing.
#[derive(Default)]
pub struct Span(Option<Box<opentelemetry_sdk::trace::Span>>);

impl Span {
    /// For a request from an agent. With no usable parent it starts a trace.
    pub fn serving(name: impl Display, parent: Option<&str>) -> Self {
        Self::start(name, SpanKind::Server, parent, None)
    }

    /// This and those below are empty if there is no parent.
    pub fn within(name: impl Display, parent: Option<&str>) -> Self {
        parent.map(|_| Self::start(name, SpanKind::Internal, parent, None)).unwrap_or_default()
    }

    /// For something that began earlier.
    pub fn since(began: SystemTime, name: impl Display, parent: Option<&str>) -> Self {
        parent.map(|_| Self::start(name, SpanKind::Internal, parent, Some(began))).unwrap_or_default()
    }

    /// For a request to an upstream.
    pub fn calling(name: impl Display, parent: Option<&str>) -> Self {
        parent.map(|_| Self::start(name, SpanKind::Client, parent, None)).unwrap_or_default()
    }

    fn start(name: impl Display, kind: SpanKind, parent: Option<&str>, began: Option<SystemTime>) -> Self {
        let Some(tracer) = tracer() else { return Self(None) };
        let headers: HashMap<_, _> =
            parent.map(|parent| ("traceparent".to_owned(), parent.to_owned())).into_iter().collect();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        let span = SpanBuilder::from_name(name.to_string()).with_kind(kind);
        let span = span.with_start_time(began.unwrap_or_else(SystemTime::now)).start_with_context(tracer, &context);
        Self(span.span_context().is_sampled().then(|| span.into()))
    }

    pub fn traceparent(&self) -> Option<String> {
        let context = self.0.as_ref()?.span_context();
        Some(format!("00-{}-{}-01", context.trace_id(), context.span_id()))
    }

    pub fn set(&mut self, key: &'static str, value: impl Display) -> &mut Self {
        self.0.iter_mut().for_each(|span| span.set_attribute(KeyValue::new(key, value.to_string())));
        self
    }

    pub fn set_number(&mut self, key: &'static str, value: impl Into<i64>) -> &mut Self {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, value.into()));
        }
        self
    }

    /// `kind` is one of a few fixed words, and never an error's message.
    pub fn fail(&mut self, kind: impl Display) {
        self.set("error.type", kind);
        self.0.iter_mut().for_each(|span| span.set_status(Status::error("")));
    }
}
