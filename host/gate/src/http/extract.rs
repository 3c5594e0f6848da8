//! Reading the parts of a request: who sent it, its query, and its body.

use std::sync::Arc;

use actiond_core::text::explain_serde;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::HeaderMap;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use serde::de::DeserializeOwned;

use super::server::Activity;
use crate::{Caller, Code, Gate, Refusal, Reviewer, requests};

pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let token = token.filter(|token| !token.is_empty());
    token.ok_or_else(|| Refusal::new(Code::Unauthorized, "send the header `Authorization: Bearer TOKEN`"))
}

pub(super) fn unknown_token(holder: &str) -> Refusal {
    let detail = format!(
        "this listener takes an {holder}'s token and no other kind; one added while the gate runs needs a reload"
    );
    Refusal::new(Code::Unauthorized, detail)
}

impl FromRequestParts<Arc<Gate>> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Response> {
        let settings = gate.snapshot().settings.clone();
        let identify = async {
            let token = bearer(&parts.headers)?;
            match (settings.agent_with_token(token), &settings.oauth) {
                (Some((name, agent)), _) => Ok(Self::of(name, agent, None)),
                (None, Some(oauth)) if token.contains('.') => gate.identify(&settings, oauth, token).await,
                _ => Err(unknown_token("agent")),
            }
        };
        identify.await.map_err(|refusal| {
            let challenge = settings.oauth.as_ref().and_then(|oauth| crate::oauth::challenge(oauth, refusal.code));
            (challenge.map(|challenge| [(WWW_AUTHENTICATE, challenge)]), refusal).into_response()
        })
    }
}

impl FromRequestParts<Arc<Gate>> for Reviewer {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Refusal> {
        let snapshot = gate.snapshot();
        let (name, approver) =
            snapshot.settings.approver_with_token(bearer(&parts.headers)?).ok_or_else(|| unknown_token("approver"))?;
        Ok(Self::named(name, approver))
    }
}

/// The `{id}` of a route.
pub(crate) struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let Path(id) =
            Path::<String>::from_request_parts(parts, state).await.map_err(|_| Refusal::no_such_proposal())?;
        Ok(Self(uuid::Uuid::try_parse(&id).map_err(|_| Refusal::no_such_proposal())?.to_string()))
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            let why = std::error::Error::source(&rejection).map_or_else(|| rejection.to_string(), ToString::to_string);

            Refusal::new(Code::InvalidRequest, format!("in the query: {}", explain_serde(&why)))
        })
    }
}

/// A strictly parsed JSON body.
pub(crate) struct Strict<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Gate>> for Strict<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, Refusal> {
        let body = read_body(request, gate).await?;
        requests::typed(requests::parse(&body, gate.snapshot().settings.limits.nesting)?).map(Self)
    }
}

/// Reads a body within the `proposal` and `client_timeout` limits.
pub(crate) async fn read_body(request: Request, gate: &Gate) -> Result<Bytes, Refusal> {
    read_body_within(request, gate, gate.snapshot().settings.limits.proposal.0).await
}

/// For a form: its encoding makes it longer than its content, and before login it must be short.
pub(crate) async fn read_body_within(request: Request, gate: &Gate, largest: usize) -> Result<Bytes, Refusal> {
    let limits = gate.snapshot().settings.limits;
    let too_large = || match largest < limits.proposal.0 {
        true => Refusal::new(
            Code::TooLarge,
            format!("the body is over {largest} bytes, which is all that this route takes"),
        ),
        false => Refusal::new(Code::TooLarge, format!("the body is over the `proposal` limit of {}", limits.proposal)),
    };
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > largest as u64 {
        return Err(too_large());
    }
    let _waiting = head.extensions.get::<Activity>().map(Activity::wait_for_client);
    match tokio::time::timeout(limits.client_timeout.0, Limited::new(body, largest).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Refusal::new(Code::InvalidRequest, "the body was cut off")),
        Err(_) => {
            let detail = format!("the body took longer than the `client_timeout` limit of {}", limits.client_timeout);
            Err(Refusal::new(Code::RequestTimeout, detail))
        }
    }
}
