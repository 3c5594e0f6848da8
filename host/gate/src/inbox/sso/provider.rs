//! Talking to the provider.

use std::time::{Duration, Instant};

use actiond_net::read_body;

use actiond_config::sso::Sso;
use actiond_core::address::check_url;
use actiond_secrets::ExposeSecret;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreProviderMetadata};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, RedirectUrl,
    RequestTokenError, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Attempt;
use super::error::SsoError;
use super::identity::claim;
use crate::Gate;
use crate::inbox::Site;

const PATIENCE: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 1 << 20;
/// Anyone can begin a login, and each would be two requests to the provider.
const DISCOVERY_KEPT: Duration = Duration::from_secs(3);

/// What the provider last said of itself, and when.
#[derive(Default)]
pub(crate) struct Discovery(tokio::sync::Mutex<Option<(Instant, IssuerUrl, Discovered)>>);

type Discovered = Result<CoreProviderMetadata, SsoError>;

impl Discovery {
    async fn of(&self, issuer: IssuerUrl, http: &Http) -> Discovered {
        let mut last = self.0.lock().await;
        if let Some((.., found)) = last.as_ref().filter(|(at, of, _)| *of == issuer && at.elapsed() < DISCOVERY_KEPT) {
            return found.clone();
        }
        let found = CoreProviderMetadata::discover_async(issuer.clone(), http).await.map_err(SsoError::protocol);
        last.insert((Instant::now(), issuer, found)).2.clone()
    }
}

pub(super) struct Provider {
    pub sso: Sso,
    http: Http,
    pub client:
        CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

impl Provider {
    /// New keys and secrets take effect with no reload.
    pub async fn discover(gate: &Gate, sso: &Sso) -> Result<Self, SsoError> {
        let issuer = IssuerUrl::new(sso.issuer.clone()).map_err(SsoError::protocol)?;
        let http = Http(gate.client(issuer.url(), sso.ca_file.as_deref())?);
        let metadata = gate.sso_discovery.of(issuer, &http).await?;
        let secret = sso.secret.as_ref().map(|name| {
            let secret = gate.secrets.read(name);
            secret.map(|it| ClientSecret::new(it.expose_secret().into())).map_err(|_| SsoError::NoSecret(name.clone()))
        });
        let takes_basic = (metadata.token_endpoint_auth_methods_supported())
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client =
            CoreClient::from_provider_metadata(metadata, ClientId::new(sso.client_id.clone()), secret.transpose()?)
                .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
                .set_redirect_uri(
                    RedirectUrl::new(Site::of(gate).absolute("/login/callback")).map_err(SsoError::protocol)?,
                );
        Ok(Self { sso: sso.clone(), http, client })
    }

    pub async fn claims(&self, code: String, attempt: &Attempt) -> Result<Value, SsoError> {
        let exchange = self.client.exchange_code(AuthorizationCode::new(code)).map_err(SsoError::protocol)?;
        // The provider's own words are left out, since they may quote the request and its secret.
        let tokens = exchange.set_pkce_verifier(attempt.verifier()).request_async(&self.http).await.map_err(
            |error| match error {
                RequestTokenError::ServerResponse(answer) => SsoError::Refused(answer.error().to_string()),
                RequestTokenError::Request(error) => error,
                _ => SsoError::BadTokens,
            },
        )?;
        let token = tokens.id_token().ok_or(SsoError::NoIdToken)?;
        let verified = token.claims(&self.client.id_token_verifier(), &Nonce::new(attempt.derive("nonce")));
        let subject = verified.map_err(SsoError::protocol)?.subject().clone();
        // The verified type drops claims that are not standard, so they are read from the same token.
        let payload = token.to_string().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let mut claims: Value = serde_json::from_slice(&payload.unwrap_or_default()).map_err(SsoError::protocol)?;
        let verification = (self.sso.name_claim == "email").then_some("email_verified");
        let mut needed = [self.sso.name_claim.as_str(), &self.sso.groups_claim].into_iter().chain(verification);
        let lacks_one = needed.any(|name| claim(&claims, name).is_none());
        if lacks_one && let Ok(request) = self.client.user_info(tokens.access_token().clone(), Some(subject)) {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&self.http).await.map_err(|_| SsoError::BadUserInfo)?;
            for (name, value) in json!(more).as_object().into_iter().flatten() {
                claims[name] = value.clone();
            }
        }
        Ok(claims)
    }
}

struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = SsoError;
    type Future = futures_util::future::BoxFuture<'c, Result<HttpResponse, SsoError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let failed = |error: reqwest::Error| SsoError::Unreachable(error.into());
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request).map_err(failed)?;
            *request.timeout_mut() = Some(PATIENCE);
            // The provider names its own endpoints, and the client secret must not cross a network bare.
            check_url(request.url(), false).map_err(|_| SsoError::Cleartext)?;
            let answer = self.0.execute(request).await.map_err(failed)?;
            let mut response = HttpResponse::default();
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            *response.body_mut() = read_body(answer, LARGEST_ANSWER).await.map_err(SsoError::Unreadable)?.into();
            Ok(response)
        })
    }
}
