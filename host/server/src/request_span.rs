//! The span of an agent's request, from which all that its proposal comes to descends.

use std::fmt::Display;

use actiond_gate::{Caller, Refusal};
use actiond_net::trace::Span;
use http::{HeaderMap, StatusCode};

use crate::problem::status_of;

pub(crate) fn traceparent(headers: &HeaderMap) -> Option<&str> {
    headers.get("traceparent")?.to_str().ok()
}

/// Makes the span the parent of whatever the caller proposes.
pub(crate) fn start(name: impl Display, parent: Option<&str>, caller: &mut Caller) -> Span {
    let mut span = Span::serving(name, parent);
    caller.trace = span.set("actiond.agent", &caller.agent).traceparent();
    span
}

pub(crate) fn of_post(route: &str, headers: &HeaderMap, caller: &mut Caller) -> Span {
    let mut span = start(format_args!("POST {route}"), traceparent(headers), caller);
    span.set("http.request.method", "POST").set("http.route", route);
    span
}

pub(crate) fn note_status(span: &mut Span, status: StatusCode) {
    span.set_number("http.response.status_code", status.as_u16());
    if status.is_server_error() {
        span.fail(status.as_u16());
    }
}

pub(crate) fn note_refusal(span: &mut Span, refusal: &Refusal) {
    note_status(span, status_of(refusal.code));
}
