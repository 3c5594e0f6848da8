//! Talking to the provider.

use actiond_config::sso::Sso;
use actiond_secrets::ExposeSecret;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreClient, CoreClientAuthMethod, CoreGenderClaim};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, RedirectUrl, RequestTokenError, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::attempt::Attempt;
use crate::Server;
use crate::inbox::site::Site;
use crate::oauth::claim;
use crate::sign_on_discovery::Http;
use crate::sign_on_error::SsoError;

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
    pub async fn discover(server: &Server, sso: &Sso) -> Result<Self, SsoError> {
        let issuer = IssuerUrl::new(sso.issuer.clone()).map_err(SsoError::protocol)?;
        let http = Http(server.gate.client(issuer.url(), sso.ca_file.as_deref())?);
        let metadata = server.sso_discovery.of(issuer, &http).await?;
        let secret = sso.secret.as_ref().map(|name| {
            let secret = server.secrets.read(name);
            secret.map(|it| ClientSecret::new(it.expose_secret().into())).map_err(|_| SsoError::NoSecret(name.clone()))
        });
        let takes_basic = (metadata.token_endpoint_auth_methods_supported())
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client =
            CoreClient::from_provider_metadata(metadata, ClientId::new(sso.client_id.clone()), secret.transpose()?)
                .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
                .set_redirect_uri(
                    RedirectUrl::new(Site::of(server).absolute("/login/callback")).map_err(SsoError::protocol)?,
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
