//! Answering a registry's challenge with the login that docker, podman or oras has stored.

use actiond_core::address::is_loopback;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::http::{Network, host_of};
use super::{LARGEST_DOCUMENT, PackError};

pub(super) enum Login {
    Anonymous,
    Password(String, String),
    Token(String),
}

impl Login {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous => request,
            Self::Password(name, password) => request.basic_auth(name, Some(password)),
            Self::Token(token) => request.bearer_auth(token),
        }
    }

    /// `host` is the name under which the login is stored. `refusal` is the registry's 401.
    pub async fn answering(refusal: &Response, host: &str, scope: &str, network: &Network) -> Result<Self, PackError> {
        let stored = match docker_credential::get_credential(host)
            .or_else(|first| docker_credential::get_podman_credential(host).map_err(|_| first))
        {
            Ok(stored) => Some(stored),
            // A helper's own words are left out, since they may hold the login.
            Err(CredentialRetrievalError::MalformedHelperResponse) => return Err(PackError::NoLogin(host.into())),
            Err(_) => None,
        };
        let password = match &stored {
            Some(DockerCredential::UsernamePassword(name, password)) => Self::Password(name.clone(), password.clone()),
            _ => Self::Anonymous,
        };
        let Some((mut realm, service)) = token_service(refusal) else { return Ok(password) };
        if is_loopback(&realm) && !is_loopback(refusal.url()) {
            return Err(PackError::Redirected(host_of(refusal.url())));
        }

        let fields = [("service", service.as_str()), ("scope", scope)];
        let request = if let Some(DockerCredential::IdentityToken(token)) = &stored {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "actiond")];
            let form =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(grant).finish();
            network.client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            password.add_to(network.client.get(realm))
        };
        let answer = network.read(network.send(request).await?, LARGEST_DOCUMENT, None).await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        Ok(answer["token"]
            .as_str()
            .or(answer["access_token"].as_str())
            .map_or(Self::Anonymous, |token| Self::Token(token.into())))
    }
}

/// Where tokens are had and for which service, if the registry wants one.
fn token_service(refusal: &Response) -> Option<(Url, String)> {
    let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let challenge =
        headers.flat_map(http_auth::parse_challenges).flatten().find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |wanted: &str| {
        challenge.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, it)| it.to_unescaped())
    };
    Some((parameter("realm")?.parse().ok()?, parameter("service").unwrap_or_default()))
}
