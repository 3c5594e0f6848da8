//! Refusals as RFC 9457 problems.

use actiond_core::params::FieldError;
use actiond_core::proposal::State;
use actiond_core::refusal::Refused;
use actiond_gate::{Code, Refusal};
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub code: Code,
    /// The cause, and what to do.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<FieldError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// With `not_connected`: the page for the user to open. It carries no authority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_url: Option<String>,
}

pub(crate) fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidJson | Code::InvalidRequest => StatusCode::BAD_REQUEST,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        Code::IdempotencyConflict
        | Code::AlreadyDecided
        | Code::IntentChanged
        | Code::FactsChanged
        | Code::WrongState
        | Code::NotConnected
        | Code::Paused => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::InvalidParams | Code::InvalidConfiguration | Code::LookupFailed => StatusCode::UNPROCESSABLE_ENTITY,
        Code::RateLimited | Code::TooManyPending | Code::TooManyQueued => StatusCode::TOO_MANY_REQUESTS,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { code, detail, errors, subject, connect_url, .. }: Refusal) -> Self {
        Self {
            kind: "about:blank".into(),
            title: status_of(code).canonical_reason().unwrap_or_default().into(),
            status: status_of(code).as_u16(),
            code,
            detail,
            errors,
            connect_url: connect_url.map(Into::into),
            proposal_id: subject.as_ref().filter(|it| !it.is_plan).map(|subject| subject.id.clone()),
            plan_id: subject.as_ref().filter(|it| it.is_plan).map(|subject| subject.id.clone()),
            state: subject.as_ref().map(|subject| subject.state),
            decided_by: subject.and_then(|subject| subject.decided_by),
        }
    }
}

/// A refusal on its way to becoming a response.
pub(crate) struct Rejection(Refusal);

pub(crate) type Answer<T = Response> = Result<T, Rejection>;

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<Refused> for Rejection {
    fn from(refused: Refused) -> Self {
        Self(refused.into())
    }
}

impl Rejection {
    pub fn new(code: Code, detail: impl std::fmt::Display) -> Self {
        Self(Refusal::new(code, detail))
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Refusal { code, retry_after, .. } = self.0;
        let mut response = (status_of(code), axum::Json(Problem::from(self.0))).into_response();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        if code == Code::Unauthorized {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
