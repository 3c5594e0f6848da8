//! The code flow, with PKCE. The gate keeps nothing meanwhile: the state and the verifier both come from the login.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::authority::AuthorizationCode;
use actiond_core::digest::Digest;
use actiond_core::text::excerpt;
use actiond_core::units::Timestamp;
use actiond_core::upstream::Upstream;
use actiond_gate::{Code, Refusal};
use actiond_secrets::random_key;
use axum::extract::{Path, State};
use http::{HeaderValue, StatusCode};
use maud::html;
use openidconnect::{PkceCodeChallenge, PkceCodeVerifier};
use serde::Deserialize;

use super::PATH;
use crate::Server;
use crate::extract::Query;
use crate::inbox::form::Submission;
use crate::inbox::layout;
use crate::inbox::text::inert;
use crate::inbox::visitor::{AnyVisitor, Visitor};
use crate::problem::{Answer, status_of};

/// How long a person may take at the provider.
const TIME_TO_AGREE: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
pub(in crate::inbox) struct Callback {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

/// One try at connecting. Only the login that began it can work out its state or its verifier.
struct Attempt<'a> {
    visitor: &'a Visitor,
    upstream: &'a str,
    terms: Option<Digest>,
    /// When it began, and something random.
    seed: &'a str,
}

impl Attempt<'_> {
    fn derive(&self, purpose: &str) -> Digest {
        Digest::of_json(&("actiond.connect.1", purpose, self.visitor.form_key, self.upstream, self.terms, self.seed))
    }

    fn state(&self) -> String {
        format!("{}.{}", self.seed, self.derive("state"))
    }

    /// Each upstream has its own, so that one provider's code cannot be sent to another.
    fn redirect_uri(&self) -> String {
        self.visitor.site.absolute(&format!("{PATH}/{}/callback", self.upstream))
    }
}

fn upstream_named(server: &Server, name: &str) -> Option<Upstream> {
    server.gate.snapshot().settings.upstreams.get(name).cloned()
}

pub(in crate::inbox) async fn begin(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    Submission(visitor, _): Submission,
) -> Answer {
    let upstream = upstream_named(&server, &name);
    let oauth = upstream.as_ref().and_then(Upstream::user_oauth);
    let oauth = oauth.ok_or_else(|| Refusal::new(Code::NotFound, "no account can be connected to this upstream"))?;
    let seed = format!("{}-{}", server.gate.now().0, &random_key()[..32]);
    let terms = upstream.as_ref().and_then(Upstream::connection_terms);
    let attempt = Attempt { visitor: &visitor, upstream: &name, terms, seed: &seed };
    let verifier = PkceCodeVerifier::new(attempt.derive("verifier").to_string());
    let mut url = oauth.authorize_url.clone();
    (url.query_pairs_mut())
        .extend_pairs([("response_type", "code"), ("client_id", &oauth.client_id)])
        .extend_pairs([("redirect_uri", attempt.redirect_uri()), ("state", attempt.state())])
        .append_pair("code_challenge", PkceCodeChallenge::from_code_verifier_sha256(&verifier).as_str())
        .append_pair("code_challenge_method", "S256")
        .extend_pairs(oauth.scope.iter().map(|scope| ("scope", scope)));
    // The pages' policy lets no form be redirected to another site, so this page leads on by itself.
    let content = html! {
        h1 { "Connect " (inert(&name)) }
        a.button.primary href=(url.as_str()) { "Continue to " (inert(url.host_str().unwrap_or_default())) }
    };
    let mut response = layout::alone(&visitor.site, StatusCode::OK, "Connect", content);
    response
        .headers_mut()
        .insert("refresh", HeaderValue::try_from(format!("0; url={url}")).map_err(Refusal::internal)?);
    Ok(response)
}

pub(in crate::inbox) async fn finish(
    State(server): State<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Path(name): Path<String>,
    Query(back): Query<Callback>,
) -> Answer {
    let state = back.state.unwrap_or_default();
    let terms = upstream_named(&server, &name).and_then(|upstream| upstream.connection_terms());
    let attempt =
        Attempt { visitor: &visitor, upstream: &name, terms, seed: state.split('.').next().unwrap_or_default() };
    let began = attempt.seed.split('-').next().and_then(|millis| millis.parse().ok()).map(Timestamp);
    // Hashes are compared, so timing tells nothing about the state.
    let is_ours = Digest::of(&state) == Digest::of(attempt.state());
    let connected = match back.code {
        _ if !is_ours || began.is_none_or(|began| server.gate.now().since(began) > TIME_TO_AGREE) => Err(Refusal::new(
            Code::Forbidden,
            "nothing was connected, since it took too long or was begun under another login",
        )),
        None => {
            let error = back.error.unwrap_or_default();
            let why = format!("nothing was connected, since the provider answered `{}`", excerpt(&error, 80));
            Err(Refusal::new(Code::NotConnected, why))
        }
        Some(code) => {
            let verifier = attempt.derive("verifier").to_string();
            let code = AuthorizationCode { code, verifier, redirect_uri: attempt.redirect_uri() };
            server.gate.connect(visitor.reviewer.clone(), name.clone(), code).await
        }
    };
    Ok(match connected {
        Ok(()) => visitor.site.redirect(PATH),
        Err(refusal) => layout::trouble(&visitor.site, status_of(refusal.code), &refusal.detail, Some(PATH)),
    })
}

pub(in crate::inbox) async fn end(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    Submission(visitor, _): Submission,
) -> Answer {
    server.gate.disconnect(visitor.reviewer, name).await?;
    Ok(visitor.site.redirect(PATH))
}
