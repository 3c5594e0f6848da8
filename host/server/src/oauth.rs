//! The gate as an OAuth resource server. A token is checked here and goes no further.

use std::sync::Arc;

use actiond_config::settings::{OauthSettings, Settings, is_person};
use actiond_gate::{Caller, Code, Refusal};
use axum::Json;
use axum::extract::State;
use http::HeaderValue;
use jsonwebtoken::Validation;
use jsonwebtoken::errors::ErrorKind;
use serde_json::{Value, json};

use crate::Server;
use crate::claims::{aliases, claim, client, has_scope, is_a_machines, is_email_verified};
use crate::issuer_keys::well_known;
use crate::problem::Answer;

fn invalid(why: &str) -> Refusal {
    Refusal::new(Code::Unauthorized, format!("the access token is refused: {why}"))
}

impl Server {
    pub(crate) async fn identify(
        self: &Arc<Self>,
        settings: &Settings,
        oauth: &OauthSettings,
        token: &str,
    ) -> Result<Caller, Refusal> {
        let claims = self.verify(oauth, token).await?;
        if let Some(wanted) = oauth.scope.as_ref().filter(|wanted| !has_scope(&claims, wanted)) {
            return Err(Refusal::new(Code::Forbidden, format!("the access token lacks the scope `{wanted}`")));
        }
        let text = |claim: &str| claims[claim].as_str();
        let client = client(&claims, oauth.agent_claim.as_deref());
        let client = client.ok_or_else(|| invalid("it does not name its client; set `agent_claim` under [oauth]"))?;
        let (name, agent) = settings.agent_with_client(client).ok_or_else(|| invalid("no agent lists its client"))?;
        let user_claim = oauth.user_claim();
        let user = match &claims[user_claim] {
            _ if is_a_machines(&claims, client) => None,
            // With client credentials the subject is the client itself, and there is no user.
            Value::Null if oauth.user_optional || text("sub").is_none_or(|subject| subject == client) => None,
            // Without a name, this person could approve what the agent proposes for them.
            Value::Null => return Err(invalid(&format!("it lacks the claim `{user_claim}`, which names the user"))),
            Value::String(user) if user_claim == "sub" && user == client => None,
            // The address would choose whose own account is used.
            _ if user_claim == "email" && settings.has_connections() && is_email_verified(&claims).is_none() => {
                return Err(invalid(
                    "it does not say that its email is verified; have the issuer add `email_verified`",
                ));
            }
            _ if user_claim == "email" && is_email_verified(&claims) == Some(false) => {
                return Err(invalid("its email is not verified"));
            }
            Value::String(user) if is_person(user) => Some(user.as_str()),
            _ => return Err(invalid("its user claim is not a name")),
        };
        // Sign-on may name the same person by another claim, and they must not approve for themselves.
        let user_aliases =
            if user.is_some() || is_a_machines(&claims, client) { aliases(settings, &claims) } else { Vec::new() };
        let listed = oauth.claims.iter().filter_map(|name| Some((name.clone(), claim(&claims, name)?.clone())));
        Ok(Caller { user_aliases, claims: listed.collect(), ..agent.caller(name, user) })
    }

    async fn verify(self: &Arc<Self>, oauth: &OauthSettings, token: &str) -> Result<Value, Refusal> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("it is not a JWT with a known algorithm"))?;
        if !oauth.accepts_algorithm(&format!("{:?}", header.alg)) {
            return Err(invalid("its algorithm is not accepted"));
        }
        let mut checks = Validation::new(header.alg);
        checks.set_issuer(&[&oauth.issuer]);
        checks.set_audience(&[oauth.audience.as_ref().unwrap_or(&oauth.resource)]);
        checks.set_required_spec_claims(&["exp", "iss", "aud"]);
        checks.validate_nbf = true;
        checks.leeway = oauth.leeway.0.as_secs();
        let keys = self.issuer_keys.holding(oauth, &header.kid).await?;
        for key in keys.with_id(&header.kid) {
            return Err(invalid(match jsonwebtoken::decode(token, key, &checks).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => "it has expired",
                Err(ErrorKind::ImmatureSignature) => "it is not valid yet",
                Err(ErrorKind::InvalidIssuer) => "it is from another issuer",
                Err(ErrorKind::InvalidAudience) => "it is for another audience",
                Err(ErrorKind::MissingRequiredClaim(_)) => "it needs `exp`, `iss` and `aud`",
                Err(_) => continue,
            }));
        }
        Err(invalid("none of the issuer's keys signed it"))
    }
}

/// The `WWW-Authenticate` value that leads a client to the issuer.
pub(crate) fn challenge(oauth: &OauthSettings, code: Code) -> Option<HeaderValue> {
    let error = match code {
        Code::Unauthorized => "",
        Code::Forbidden => r#"error="insufficient_scope", "#,
        _ => return None,
    };
    let scope = oauth.scope.as_ref().map(|scope| format!(r#"scope="{scope}", "#)).unwrap_or_default();
    format!(r#"Bearer {error}{scope}resource_metadata="{}""#, well_known(&oauth.resource, "oauth-protected-resource"))
        .parse()
        .ok()
}

/// RFC 9728.
pub(crate) async fn metadata(State(server): State<Arc<Server>>) -> Answer<Json<Value>> {
    let snapshot = server.gate.snapshot();
    let oauth = snapshot
        .settings
        .oauth
        .as_ref()
        .ok_or_else(|| Refusal::new(Code::NotFound, "this gate takes static tokens only"))?;
    let mut metadata = json!({
        "resource": oauth.resource,
        "resource_name": "actiond",
        "authorization_servers": [oauth.issuer],
        "bearer_methods_supported": ["header"],
    });
    if let Some(scope) = &oauth.scope {
        metadata["scopes_supported"] = json!([scope]);
    }
    Ok(Json(metadata))
}
