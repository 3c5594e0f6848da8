//! People's own tokens: getting the first, and refreshing them. Many providers let a refresh token be used only once,
//! so one executor at a time refreshes a connection, and the new tokens are stored before they are used.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::authority::AuthorizationCode;
use actiond_core::connection::{
    Binding, ConnectionAnswer, ConnectionKey, ConnectionRequest, REFRESH_LOCK, RefreshStep, SealedTokens,
};
use actiond_core::units::Timestamp;
use actiond_core::work::{GateLink, LinkError};
use tokio_util::task::TaskTracker;

use super::error::CredentialError;
use super::token_endpoint::TokenEndpoint;
use super::user_tokens::UserTokens;

/// It is well within [`REFRESH_LOCK`], so that no second refresh starts while the first may be answered.
const PATIENCE: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// An executor that was cut off from the gate is given this long to store its tokens, once its lock has run out.
const TIME_FOR_LATE_TOKENS: Duration = Duration::from_secs(3);

/// An executor's way to the connections that the gate stores.
#[derive(Clone)]
pub(crate) struct Connections {
    gate: Arc<dyn GateLink>,
    /// A refresh outlives the run that began it, and a stopping executor waits for it.
    refreshes: TaskTracker,
}

/// One connection, and all that it takes to open and refresh it.
#[derive(Clone)]
pub(super) struct OpenConnection {
    pub binding: Binding,
    pub key: ConnectionKey,
    pub endpoint: TokenEndpoint,
}

impl OpenConnection {
    /// Trades the code, and returns the sealed tokens.
    pub async fn exchange(&self, code: &AuthorizationCode) -> Result<String, CredentialError> {
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code.code),
            ("code_verifier", &code.verifier),
            ("redirect_uri", &code.redirect_uri),
        ];
        let asked_at = Timestamp::now();
        self.seal(&UserTokens::of(self.endpoint.ask(&grant, PATIENCE).await?, asked_at, None))
    }

    fn seal(&self, tokens: &UserTokens) -> Result<String, CredentialError> {
        self.key.seal(&self.binding, tokens).ok_or(CredentialError::Unsealed)
    }
}

impl Connections {
    pub fn new(gate: Arc<dyn GateLink>) -> Self {
        Self { gate, refreshes: TaskTracker::new() }
    }

    pub async fn finish(&self) {
        self.refreshes.close();
        self.refreshes.wait().await;
    }

    /// The gate is asked each time, so that a connection which has been ended is never used.
    pub(super) async fn tokens(
        &self,
        open: &OpenConnection,
        refused: Option<&str>,
    ) -> Result<UserTokens, CredentialError> {
        let give_up_at = Instant::now() + REFRESH_LOCK + PATIENCE;
        let mut pause = FIRST_PAUSE;
        while Instant::now() < give_up_at {
            let stored = self.ask(open, RefreshStep::Read).await?.tokens.ok_or(CredentialError::NotConnected)?;
            let tokens: UserTokens = open.key.open(&open.binding, &stored.sealed).ok_or(CredentialError::Unsealed)?;
            // One route's 401 does not show that a token is dead, and this one could not be replaced.
            let refused = refused.filter(|_| tokens.refresh.is_some());
            let is_usable = || tokens.is_usable(refused, Timestamp::now());
            if is_usable() && !tokens.is_due(Timestamp::now()) {
                return Ok(tokens);
            }
            let refresh = self.refreshes.spawn(self.clone().refresh(open.clone(), stored, tokens.refresh.clone()));
            match refresh.await.unwrap_or(Err(CredentialError::RefreshUnfinished)) {
                Ok(Some(fresh)) => return Ok(fresh),
                Err(CredentialError::NotConnected) => return Err(CredentialError::NotConnected),
                _ if is_usable() => return Ok(tokens),
                Err(error) => return Err(error),
                Ok(None) => tokio::time::sleep(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(CredentialError::RefreshUnfinished)
    }

    /// `None` if another executor is refreshing it, or has done so.
    async fn refresh(
        self,
        open: OpenConnection,
        SealedTokens { version, .. }: SealedTokens,
        refresh_token: Option<String>,
    ) -> Result<Option<UserTokens>, CredentialError> {
        let Some(refresh_token) = refresh_token else { return self.lapse(&open, version).await };
        if !self.lock(&open, version).await? {
            return Ok(None);
        }
        let asked_at = Timestamp::now();
        match open.endpoint.ask(&[("grant_type", "refresh_token"), ("refresh_token", &refresh_token)], PATIENCE).await {
            Ok(issued) => {
                let tokens = UserTokens::of(issued, asked_at, Some(refresh_token));
                let is_saved = self.insist(&open, RefreshStep::Save { version, sealed: open.seal(&tokens)? }).await?;
                Ok(is_saved.then_some(tokens))
            }
            Err(error) if error.ends_a_connection() => self.lapse(&open, version).await,
            Err(error) => {
                tracing::warn!(upstream = open.binding.upstream, %error, "a connection was not refreshed");
                // It is sent once, since a repeat could free another executor's lock.
                _ = self.ask(&open, RefreshStep::Unlock { version }).await;
                Err(error)
            }
        }
    }

    async fn lock(&self, open: &OpenConnection, version: i64) -> Result<bool, CredentialError> {
        let asked = Instant::now();
        let locked = self.ask(open, RefreshStep::Lock { version }).await?;
        let mut is_ours = locked.is_done;
        if is_ours && locked.tokens.is_none_or(|before| before.was_locked) {
            tokio::time::sleep(TIME_FOR_LATE_TOKENS).await;
            is_ours = self.ask(open, RefreshStep::Read).await?.tokens.is_some_and(|now| now.version == version);
        }
        Ok(is_ours && asked.elapsed() + PATIENCE < REFRESH_LOCK)
    }

    async fn lapse(&self, open: &OpenConnection, version: i64) -> Result<Option<UserTokens>, CredentialError> {
        let has_lapsed = self.ask(open, RefreshStep::Lapse { version }).await?.is_done;
        if has_lapsed { Err(CredentialError::NotConnected) } else { Ok(None) }
    }

    /// These may be the only tokens that still work, so it tries for as long as the gate is away.
    async fn insist(&self, open: &OpenConnection, step: RefreshStep) -> Result<bool, LinkError> {
        loop {
            match self.ask(open, step.clone()).await {
                Err(LinkError::Unavailable(_)) => tokio::time::sleep(LONGEST_PAUSE).await,
                answer => return Ok(answer?.is_done),
            }
        }
    }

    async fn ask(&self, open: &OpenConnection, step: RefreshStep) -> Result<ConnectionAnswer, LinkError> {
        self.gate.connection(ConnectionRequest { id: open.binding.id.clone(), step }).await
    }
}
