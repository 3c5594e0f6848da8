//! Talking to the provider.

use actiond_config::sso::Sso;
use actiond_secrets::ExposeSecret;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreRequestTokenError};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, RedirectUrl, RequestTokenError, TokenResponse, UserInfoClaims,
    UserInfoError,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::attempt::Attempt;
use crate::Server;
use crate::claims::{EMAIL_PROOFS, claim, is_email_verified};
use crate::inbox::site::Site;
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
        let tokens = exchange.set_pkce_verifier(attempt.verifier()).request_async(&self.http).await.map_err(explain)?;
        let token = tokens.id_token().ok_or(SsoError::NoIdToken)?;
        // Zitadel adds its project as an audience. `azp` then says whom the token was issued to.
        let verifier = self.client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let verified = token.claims(&verifier, &Nonce::new(attempt.derive("nonce"))).map_err(SsoError::protocol)?;
        if verified.audiences().len() > 1 && verified.authorized_party().is_none_or(|it| **it != self.sso.client_id) {
            return Err(SsoError::ForAnotherClient);
        }
        // The verified type drops claims that are not standard, so they are read from the same token.
        let payload = token.to_string().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let mut claims: Value = serde_json::from_slice(&payload.unwrap_or_default()).map_err(SsoError::protocol)?;
        if self.lacks_a_claim(&claims)
            && let Ok(request) = self.client.user_info(tokens.access_token().clone(), Some(verified.subject().clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&self.http).await.map_err(explain_user_info)?;
            add_user_info(&mut claims, json!(more));
        }
        Ok(claims)
    }

    fn lacks_a_claim(&self, claims: &Value) -> bool {
        let groups = self.sso.reads_groups().then_some(&self.sso.groups_claim);
        let mut needed = [&self.sso.name_claim].into_iter().chain(groups).chain(self.sso.required_claims.keys());
        needed.any(|name| claim(claims, name).is_none())
            || (self.sso.name_claim == "email" && is_email_verified(claims).is_none())
    }
}

fn add_user_info(claims: &mut Value, more: Value) {
    let (Value::Object(claims), Value::Object(more)) = (claims, more) else { return };
    // A proof holds only for the address that it came with.
    if more.get("email").is_some_and(|email| claims.get("email") != Some(email)) {
        claims.retain(|name, _| !EMAIL_PROOFS.contains(&name.as_str()));
    }
    claims.extend(more);
}

/// The provider's own words are left out, since they may quote the request and its secret.
fn explain(error: CoreRequestTokenError<SsoError>) -> SsoError {
    match error {
        RequestTokenError::ServerResponse(answer) => {
            // Entra's number is what its documentation is searched by.
            let number = answer.error_description().and_then(|it| it.strip_prefix("AADSTS")?.split_once(':'));
            let detail = number.and_then(|(number, _)| Some(format!("AADSTS{}", number.parse::<u32>().ok()?)));
            SsoError::Refused { code: answer.error().to_string(), detail }
        }
        RequestTokenError::Request(error) => error,
        // Only an error in the ID token's claims is sure to quote no credential.
        RequestTokenError::Parse(error, _) if error.to_string().contains("payload JSON") => {
            SsoError::BadTokens(error.to_string())
        }
        RequestTokenError::Parse(error, _) => {
            SsoError::BadTokens(format!("the answer is not a token response, at `{}`", error.path()))
        }
        RequestTokenError::Other(why) => SsoError::BadTokens(why),
    }
}

fn explain_user_info(error: UserInfoError<SsoError>) -> SsoError {
    SsoError::BadUserInfo(match error {
        UserInfoError::Response(status, ..) if !status.is_success() => format!("it answered {status}"),
        other => SsoError::protocol(other).to_string(),
    })
}
