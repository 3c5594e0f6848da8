//! The access token with which a route signs in to a mail server.

use actiond_config::notify::{MailOauth, Route};
use actiond_net::read_body;
use actiond_secrets::{ExposeSecret, SecretString, ServerSecrets};
use http::header::CONTENT_TYPE;
use serde_json::Value;

use super::channel::{Undelivered, http_client};

const LARGEST_ANSWER: usize = 64 << 10;

pub(super) async fn access_token(
    route: &Route,
    oauth: &MailOauth,
    client_secret: &SecretString,
    secrets: &ServerSecrets,
) -> Result<SecretString, Undelivered> {
    let refresh_token = oauth.refresh_token_secret.as_ref().map(|name| secrets.read(name)).transpose()?;
    let mut form = vec![("client_id", oauth.client_id.as_str()), ("client_secret", client_secret.expose_secret())];
    form.extend(oauth.scope.as_deref().map(|scope| ("scope", scope)));
    match &refresh_token {
        Some(token) => form.extend([("grant_type", "refresh_token"), ("refresh_token", token.expose_secret())]),
        None => form.push(("grant_type", "client_credentials")),
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let request = http_client(route, oauth.token_url.as_str())?.post(oauth.token_url.clone());
    let response = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form).send().await?;
    if !response.status().is_success() {
        return Err(Undelivered::by_status("the token endpoint", &response));
    }
    let answer: Value = serde_json::from_slice(&read_body(response, LARGEST_ANSWER).await?).unwrap_or_default();
    answer["access_token"].as_str().map(Into::into).ok_or(Undelivered::NoMailToken)
}
