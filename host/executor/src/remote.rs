//! The link to a gate in another process.

use std::path::Path;
use std::time::Duration;

use actiond_config::roles::ExecutorSettings;
use actiond_core::connection::{ConnectionAnswer, ConnectionRequest};
use actiond_core::lookup::LookupAnswer;
use actiond_core::work::{Claim, Claimed, GateLink, Lease, LinkError, Report};
use actiond_net::{NetError, client_builder};
use actiond_secrets::{ExecutorSecrets, ExposeSecret, SecretError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Giving up on a claim loses whatever it was granted, so it is given long.
const PATIENCE: Duration = Duration::from_secs(30);
/// Short, so that a dead connection is replaced while the lease still holds.
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum RemoteGateError {
    #[error("an executor needs `gate_url` under [executor] in its settings")]
    NoUrl,
    #[error(transparent)]
    Token(#[from] SecretError),
    #[error(transparent)]
    Client(#[from] NetError),
}

pub struct RemoteGate {
    http: reqwest::Client,
    base: String,
    secrets: ExecutorSecrets,
    token: String,
}

impl RemoteGate {
    pub fn new(settings: &ExecutorSettings, root: &Path, secrets: ExecutorSecrets) -> Result<Self, RemoteGateError> {
        let url = settings.gate_url.as_ref().ok_or(RemoteGateError::NoUrl)?;
        secrets.read(&settings.token)?;
        let ca_file = settings.ca_file.as_ref().map(|path| root.join(path));
        let builder = client_builder(url.scheme() == "https", ca_file.as_deref())?;
        let http = builder.pool_idle_timeout(Duration::from_secs(4)).build().map_err(NetError::from)?;
        Ok(Self { http, base: url.as_str().trim_end_matches('/').into(), secrets, token: settings.token.clone() })
    }

    async fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
        patience: Duration,
    ) -> Result<T, LinkError> {
        let lost = |error| LinkError::Unavailable(NetError::from(error).to_string());
        let token = self.secrets.read(&self.token).map_err(|error| LinkError::Unavailable(error.to_string()))?;
        let request = self.http.post(format!("{}/v1/{route}", self.base)).bearer_auth(token.expose_secret());
        let response = request.json(body).timeout(patience).send().await.map_err(lost)?;
        let status = response.status();
        if status.is_success() {
            return response.json().await.map_err(lost);
        }
        let problem: serde_json::Value = response.json().await.unwrap_or_default();
        let why = problem["detail"].as_str().map_or_else(|| format!("it answered {status}"), Into::into);
        // Only a refusal of this very message ends the trying. A proxy's error, or a token that is
        // being replaced, must not cost a report.
        match problem["code"].as_str() {
            Some("forbidden" | "not_found" | "internal") => Err(LinkError::Refused(why)),
            _ if matches!(status.as_u16(), 400 | 413 | 422) => Err(LinkError::Refused(why)),
            _ => Err(LinkError::Unavailable(why)),
        }
    }

    /// Spends grants and hands over their work. A caller that drops this call midway loses that
    /// work, unless it asked for no slots.
    pub(crate) async fn claim(&self, claim: &Claim) -> Result<Claimed, LinkError> {
        self.call("claim", claim, PATIENCE).await
    }
}

#[async_trait::async_trait]
impl GateLink for RemoteGate {
    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError> {
        self.call("heartbeat", &held, HEARTBEAT_PATIENCE).await
    }

    async fn report(&self, report: Report) -> Result<(), LinkError> {
        self.call("report", &report, PATIENCE).await
    }

    async fn answer_lookup(&self, answer: LookupAnswer) -> Result<(), LinkError> {
        self.call("lookup", &answer, HEARTBEAT_PATIENCE).await
    }

    async fn connection(&self, request: ConnectionRequest) -> Result<ConnectionAnswer, LinkError> {
        self.call("connection", &request, PATIENCE).await
    }
}
