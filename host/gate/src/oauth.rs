//! The gate as an OAuth resource server. A token is checked here and goes no further.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::settings::{OauthSettings, Settings, is_person};
use actiond_core::address::{UrlError, check_url};
use actiond_net::{NetError, read_success};
use axum::Json;
use axum::extract::State;
use http::HeaderValue;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use serde_json::{Value, json};
use url::Url;

use crate::{Caller, Code, Gate, Refusal};

/// A key that the issuer has withdrawn stops working within this.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// While the issuer cannot be reached, its last keys serve for this long.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key id, and each would be a request to the issuer.
const BETWEEN_FETCHES: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_DOCUMENT: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct IssuerKeys {
    known: parking_lot::Mutex<Option<Arc<KeySet>>>,
    /// When the last fetch ended, and for which source. Held during one.
    last_fetch: Arc<tokio::sync::Mutex<Option<(Instant, Source)>>>,
}

type Source = (String, Option<Url>);

struct KeySet {
    source: Source,
    fetched_at: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl KeySet {
    fn with_id<'a>(&'a self, id: &'a Option<String>) -> impl Iterator<Item = &'a DecodingKey> {
        self.keys.iter().filter(move |(known, _)| id.is_none() || known == id).map(|(_, key)| key)
    }
}

#[derive(Debug, thiserror::Error)]
enum IssuerError {
    #[error(transparent)]
    NotAUrl(#[from] url::ParseError),
    #[error(transparent)]
    UnsafeUrl(#[from] UrlError),
    #[error(transparent)]
    Network(#[from] NetError),
    #[error(transparent)]
    NotJson(#[from] serde_json::Error),
    #[error("its metadata names the issuer {0}; `issuer` must be exactly that")]
    OtherIssuer(Value),
    #[error("its metadata has no `jwks_uri`")]
    NoKeySet,
    #[error("its key set has no `keys`")]
    NoKeys,
}

fn invalid(why: &str) -> Refusal {
    Refusal::new(Code::Unauthorized, format!("the access token is refused: {why}"))
}

impl Gate {
    pub(crate) async fn identify(
        self: &Arc<Self>,
        settings: &Settings,
        oauth: &OauthSettings,
        token: &str,
    ) -> Result<Caller, Refusal> {
        let claims = self.verify(oauth, token).await?;
        if let Some(wanted) = &oauth.scope {
            let scopes = if claims["scope"].is_null() { &claims["scp"] } else { &claims["scope"] };
            let listed = scopes.as_array().is_some_and(|scopes| scopes.iter().any(|scope| scope == wanted.as_str()));
            if !listed && !scopes.as_str().unwrap_or_default().split(' ').any(|scope| scope == wanted) {
                return Err(Refusal::new(Code::Forbidden, format!("the access token lacks the scope `{wanted}`")));
            }
        }
        let text = |claim: &str| claims[claim].as_str();
        let client = oauth.agent_claim.as_deref().map_or_else(|| text("client_id").or(text("azp")), text);
        let client = client.ok_or_else(|| invalid("it does not name its client"))?;
        let (name, agent) = settings.agent_with_client(client).ok_or_else(|| invalid("no agent lists its client"))?;
        let user_claim = oauth.user_claim.as_deref().unwrap_or("sub");
        let user = match &claims[user_claim] {
            // With client credentials the subject is the client itself, and there is no user.
            Value::Null if oauth.user_optional || text("sub").is_none_or(|subject| subject == client) => None,
            // Without a name, this person could approve what the agent proposes for them.
            Value::Null => return Err(invalid(&format!("it lacks the claim `{user_claim}`, which names the user"))),
            Value::String(user) if user_claim == "sub" && user == client => None,
            _ if user_claim == "email"
                && (claims["email_verified"] == false || text("email_verified") == Some("false")) =>
            {
                return Err(invalid("its email is not verified"));
            }
            Value::String(user) if is_person(user) => Some(user.as_str()),
            _ => return Err(invalid("its user claim is not a name")),
        };
        Ok(Caller::of(name, agent, user))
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
        (checks.validate_nbf, checks.leeway) = (true, oauth.leeway.0.as_secs());
        let keys = self.issuer_keys(oauth, &header.kid).await?;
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

    async fn issuer_keys(self: &Arc<Self>, oauth: &OauthSettings, id: &Option<String>) -> Result<Arc<KeySet>, Refusal> {
        let source = (oauth.issuer.clone(), oauth.jwks_url.clone());
        let known = |age| {
            self.issuer_keys.known.lock().clone().filter(|it| it.source == source && it.fetched_at.elapsed() < age)
        };
        let has_key = |keys: &Arc<KeySet>| keys.with_id(id).next().is_some();
        if let Some(keys) = known(FRESH_FOR).filter(has_key) {
            return Ok(keys);
        }
        let mut last_fetch =
            match (self.issuer_keys.last_fetch.clone().try_lock_owned(), known(USABLE_FOR).filter(has_key)) {
                (Ok(turn), _) => turn,
                // Someone else is refreshing them, perhaps slowly.
                (Err(_), Some(keys)) => return Ok(keys),
                (Err(_), None) => self.issuer_keys.last_fetch.clone().lock_owned().await,
            };
        if last_fetch.as_ref().is_none_or(|(at, from)| at.elapsed() > BETWEEN_FETCHES || *from != source) {
            let (gate, oauth, source) = (self.clone(), oauth.clone(), source.clone());
            // A task of its own, or a client that hangs up would use the turn and fetch nothing.
            let refresh = tokio::spawn(async move {
                match gate.fetch_keys(&oauth).await {
                    Ok(keys) => {
                        let keys = KeySet { source: source.clone(), fetched_at: Instant::now(), keys };
                        *gate.issuer_keys.known.lock() = Some(keys.into());
                    }
                    Err(cause) => tracing::warn!(issuer = oauth.issuer, %cause, "the issuer's keys cannot be fetched"),
                }
                *last_fetch = Some((Instant::now(), source));
            });
            refresh.await.map_err(Refusal::internal)?;
        }
        let unreachable = || {
            Refusal::new(Code::Unavailable, "the token issuer's keys cannot be fetched").retry_after(BETWEEN_FETCHES)
        };
        known(USABLE_FOR).ok_or_else(unreachable)
    }

    async fn fetch_keys(&self, oauth: &OauthSettings) -> Result<Vec<(Option<String>, DecodingKey)>, IssuerError> {
        let url = match &oauth.jwks_url {
            Some(url) => url.to_string(),
            None => self.discover(oauth).await?,
        };
        let set = self.fetch_json(oauth, &url).await?;
        // One key of a kind that is not understood must not take the others with it.
        let keys = set["keys"].as_array().ok_or(IssuerError::NoKeys)?.iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            let signs = key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok().filter(|_| signs)?))
        });
        Ok(keys.collect())
    }

    /// OpenID discovery appends to the issuer's path, and RFC 8414 goes in front of it.
    async fn discover(&self, oauth: &OauthSettings) -> Result<String, IssuerError> {
        let openid = format!("{}/.well-known/openid-configuration", oauth.issuer.trim_end_matches('/'));
        let metadata = match self.fetch_json(oauth, &openid).await {
            Ok(metadata) => metadata,
            Err(why) => self
                .fetch_json(oauth, &well_known(&oauth.issuer, "oauth-authorization-server"))
                .await
                .map_err(|_| why)?,
        };
        if metadata["issuer"] != oauth.issuer {
            return Err(IssuerError::OtherIssuer(metadata["issuer"].clone()));
        }
        Ok(metadata["jwks_uri"].as_str().ok_or(IssuerError::NoKeySet)?.into())
    }

    async fn fetch_json(&self, oauth: &OauthSettings, url: &str) -> Result<Value, IssuerError> {
        let url = Url::parse(url)?;
        check_url(&url, oauth.allow_private)?;
        let request = self.client(&url, oauth.ca_file.as_deref())?.get(url).timeout(PATIENCE);
        Ok(serde_json::from_slice(&read_success(request, LARGEST_DOCUMENT).await?)?)
    }
}

fn well_known(url: &str, name: &str) -> String {
    let split = |url: Url| {
        format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
    };
    Url::parse(url).map(split).unwrap_or_default()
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
pub(crate) async fn metadata(State(gate): State<Arc<Gate>>) -> Result<Json<Value>, Refusal> {
    let snapshot = gate.snapshot();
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
