//! The credentials that one run may use: the executor's own, and those of the user whom it is for.

use std::collections::BTreeMap;

use actiond_core::authority::Exchange;
use actiond_core::connection::{self, Binding};
use actiond_core::intent::ConnectionIds;
use actiond_core::intent::Intent;
use actiond_core::upstream::{Auth, Upstream, UserOauth};
use actiond_secrets::{ExecutorSecrets, ExposeSecret, SecretString};

use super::connections::{Connections, OpenConnection};
use super::error::CredentialError;
use super::token_endpoint::TokenEndpoint;

/// By the name that the settings give each. A connection's tokens have names that no secret can.
pub(super) type Stored = BTreeMap<String, SecretString>;
pub(super) const ACCESS_TOKEN: &str = "@access";
pub(super) const REFRESH_TOKEN: &str = "@refresh";

#[derive(Clone)]
pub(crate) struct Keyring {
    pub secrets: ExecutorSecrets,
    pub(super) user: Option<String>,
    connections: Option<(Connections, ConnectionIds)>,
}

impl Keyring {
    /// The intent is one that a grant covers.
    pub fn for_intent(secrets: &ExecutorSecrets, connections: &Connections, intent: &Intent) -> Self {
        let connections = (!intent.connections.is_empty()).then(|| (connections.clone(), intent.connections.clone()));
        Self { secrets: secrets.clone(), user: intent.user.clone(), connections }
    }

    pub fn without_connections(secrets: &ExecutorSecrets, user: Option<&str>) -> Self {
        Self { secrets: secrets.clone(), user: user.map(Into::into), connections: None }
    }

    /// Reads each secret of the upstream's `auth`, without what was pasted round it.
    pub fn read_secrets(&self, upstream: &Upstream) -> Result<Stored, CredentialError> {
        let mut stored = Stored::new();
        for auth in upstream.auth.iter() {
            for name in auth.secrets() {
                let pasted = match upstream.users_secrets().any(|own| own == name) {
                    true => self.secrets.read_for(name, self.user.as_deref().ok_or(CredentialError::NoUser)?)?,
                    false => self.secrets.read(name)?,
                };
                let token = auth.token_in(pasted.expose_secret());
                // An app's private key never leaves, and is the one secret that spans lines.
                if token.contains(char::is_control) && !matches!(auth, Auth::GithubApp { .. }) {
                    return Err(CredentialError::NotOneLine(name.into()));
                }
                stored.insert(name.into(), token.into());
            }
        }
        Ok(stored)
    }

    /// Also the tokens of the user's connection, if the upstream takes one. `refused` has just had a 401.
    pub(super) async fn read_all(
        &self,
        name: &str,
        upstream: &Upstream,
        http: &reqwest::Client,
        refused: Option<&Stored>,
    ) -> Result<Stored, CredentialError> {
        let mut stored = self.read_secrets(upstream)?;
        let Some(oauth) = upstream.user_oauth() else { return Ok(stored) };
        let (connections, ids) = self.connections.as_ref().ok_or(CredentialError::NotConnected)?;
        let open = self.open(ids.get(name).ok_or(CredentialError::NotConnected)?, name, oauth, http)?;
        let refused = refused.and_then(|it| it.get(ACCESS_TOKEN)).map(SecretString::expose_secret);
        let tokens = connections.tokens(&open, refused).await?;
        stored.insert(ACCESS_TOKEN.into(), tokens.access.into());
        stored.extend(tokens.refresh.map(|token| (REFRESH_TOKEN.into(), token.into())));
        Ok(stored)
    }

    /// Returns the sealed tokens of a new connection.
    pub async fn exchange(
        &self,
        exchange: &Exchange,
        upstream: &Upstream,
        http: &reqwest::Client,
    ) -> Result<String, CredentialError> {
        let oauth = upstream.user_oauth().ok_or(CredentialError::NotConnected)?;
        self.open(&exchange.connection_id, &exchange.upstream, oauth, http)?.exchange(&exchange.code).await
    }

    fn open(
        &self,
        id: &str,
        upstream: &str,
        oauth: &UserOauth,
        http: &reqwest::Client,
    ) -> Result<OpenConnection, CredentialError> {
        let user = self.user.as_deref().and_then(connection::owner).ok_or(CredentialError::NoUser)?;
        Ok(OpenConnection {
            binding: Binding { id: id.into(), user, upstream: upstream.into(), token_url: oauth.token_url.to_string() },
            key: self.secrets.connection_key()?,
            endpoint: TokenEndpoint {
                http: http.clone(),
                url: oauth.token_url.clone(),
                client_id: oauth.client_id.clone(),
                secret: self.secrets.read(&oauth.secret)?,
                credentials_in_body: oauth.credentials_in_body,
            },
        })
    }
}
