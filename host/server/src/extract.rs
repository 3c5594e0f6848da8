//! Reading the parts of a request: its id, its query, and its body.

use std::sync::Arc;

use actiond_core::text::explain_serde;
use actiond_gate::{Code, Refusal, requests};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use bytes::Bytes;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use serde::de::DeserializeOwned;

use crate::Server;
use crate::connections::Activity;
use crate::problem::{Answer, Rejection};

/// The `{id}` of a route.
pub(crate) struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Path(id) =
            Path::<String>::from_request_parts(parts, state).await.map_err(|_| Refusal::no_such_proposal())?;
        Ok(Self(uuid::Uuid::try_parse(&id).map_err(|_| Refusal::no_such_proposal())?.to_string()))
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            let why = std::error::Error::source(&rejection).map_or_else(|| rejection.to_string(), ToString::to_string);

            Rejection::new(Code::InvalidRequest, format!("in the query: {}", explain_serde(&why)))
        })
    }
}

/// A strictly parsed JSON body.
pub(crate) struct Strict<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Server>> for Strict<T> {
    type Rejection = Rejection;

    async fn from_request(request: Request, server: &Arc<Server>) -> Answer<Self> {
        let body = read_body(request, server).await?;
        Ok(Self(requests::typed(requests::parse(&body, server.gate.snapshot().settings.limits.nesting)?)?))
    }
}

/// Reads a body within the `proposal` and `client_timeout` limits.
pub(crate) async fn read_body(request: Request, server: &Server) -> Result<Bytes, Refusal> {
    read_body_within(request, server, server.gate.snapshot().settings.limits.proposal.0).await
}

/// For a form: its encoding makes it longer than its content, and before login it must be short.
pub(crate) async fn read_body_within(request: Request, server: &Server, largest: usize) -> Result<Bytes, Refusal> {
    let limits = server.gate.snapshot().settings.limits;
    let too_large = || {
        if largest < limits.proposal.0 {
            return Refusal::new(
                Code::TooLarge,
                format!("the body is over {largest} bytes, which is all that this route takes"),
            );
        }
        Refusal::new(Code::TooLarge, format!("the body is over the `proposal` limit of {}", limits.proposal))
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
