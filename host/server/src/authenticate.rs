//! Who sent a request, by its bearer token.

use std::sync::Arc;

use actiond_core::refusal::Refused;
use actiond_gate::{Caller, Code, Refusal, Reviewer};
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;

use crate::Server;
use crate::problem::{Answer, Rejection};

pub(crate) struct Agent(pub Caller);

/// Someone who may see everything.
pub(crate) struct Approver(pub Reviewer);

/// An approver, or someone who is let in only for their own proposals.
pub(crate) struct ApproverOrUser(pub Reviewer);

pub(crate) fn check_sees_everything(reviewer: &Reviewer) -> Result<(), Refusal> {
    if reviewer.own_only { Err(Refused::OwnOnly(reviewer.name.clone()).into()) } else { Ok(()) }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let token = token.filter(|token| !token.is_empty());
    token.ok_or_else(|| Refusal::new(Code::Unauthorized, "send the header `Authorization: Bearer TOKEN`"))
}

pub(crate) fn unknown_token(holder: &str) -> Refusal {
    let detail = format!(
        "this listener takes an {holder}'s token and no other kind; one added while the gate runs needs a reload"
    );
    Refusal::new(Code::Unauthorized, detail)
}

impl FromRequestParts<Arc<Server>> for Agent {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, Response> {
        let settings = server.gate.snapshot().settings.clone();
        let identify = async {
            let token = bearer(&parts.headers)?;
            match (settings.agent_with_token(token), &settings.oauth) {
                (Some((name, agent)), _) => Ok(agent.caller(name, None)),
                (None, Some(oauth)) if token.contains('.') => server.identify(&settings, oauth, token).await,
                _ => Err(unknown_token("agent")),
            }
        };
        identify.await.map(Self).map_err(|refusal| {
            let challenge = settings.oauth.as_ref().and_then(|oauth| crate::oauth::challenge(oauth, refusal.code));
            (challenge.map(|challenge| [(WWW_AUTHENTICATE, challenge)]), Rejection::from(refusal)).into_response()
        })
    }
}

impl FromRequestParts<Arc<Server>> for Approver {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let ApproverOrUser(reviewer) = ApproverOrUser::from_request_parts(parts, server).await?;
        check_sees_everything(&reviewer)?;
        Ok(Self(reviewer))
    }
}

impl FromRequestParts<Arc<Server>> for ApproverOrUser {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let snapshot = server.gate.snapshot();
        let reviewer =
            snapshot.settings.approver_with_token(bearer(&parts.headers)?).ok_or_else(|| unknown_token("approver"))?;
        Ok(Self(reviewer))
    }
}
