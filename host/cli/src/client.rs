//! Talks to a running gate.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use actiond_config::loader::read_settings;
use actiond_config::roles::is_cleartext;
use actiond_config::settings::Settings;
use actiond_gate::Code;
use actiond_net::{NetError, client_builder};
use actiond_server::problem::Problem;
use anyhow::{Context, anyhow, bail, ensure};
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::global::Global;

/// Longer than the longest wait that the gate grants.
const PATIENCE: Duration = Duration::from_secs(90);
const TIME_TO_START: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Listener {
    Agent,
    Review,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: String,
}

#[derive(Debug)]
struct Refused {
    code: Code,
    detail: String,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refused {}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Client {
    /// At `ACTIOND_URL`, else where the settings say, else at the default port.
    pub fn from_env(global: &Global, listener: Listener) -> anyhow::Result<Self> {
        let holder = if let Listener::Agent = listener { "agent" } else { "approver" };
        let token = variable("ACTIOND_TOKEN").with_context(|| {
            format!("set ACTIOND_TOKEN to an {holder}'s token; `actiond {holder} add NAME` makes one")
        })?;
        if let Some(url) = variable("ACTIOND_URL") {
            return Self::new(&url, token);
        }
        let gate = if global.config.exists() { read_settings(&global.config)?.0 } else { Settings::default() }.gate;
        let mut address = if let Listener::Agent = listener { gate.agent_listen.0 } else { gate.review_listen.0 };
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let tls = if let Listener::Agent = listener { gate.agent_tls } else { gate.review_tls };
        ensure!(tls.is_none(), "the listener uses TLS, so set ACTIOND_URL to the name on its certificate");
        Self::new(&format!("http://{address}"), token)
    }

    pub fn new(url: &str, token: String) -> anyhow::Result<Self> {
        if !url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            bail!("ACTIOND_URL is `{url}`; write a URL such as http://127.0.0.1:8788");
        }
        ensure!(
            !is_cleartext(&url.parse()?) || variable("ACTIOND_ALLOW_CLEARTEXT").is_some_and(|it| it == "1"),
            "the token would cross the network in clear; use https, or set ACTIOND_ALLOW_CLEARTEXT=1"
        );
        let ca_file = variable("ACTIOND_CA_FILE").map(std::path::PathBuf::from);
        let builder = client_builder(url.starts_with("https"), ca_file.as_deref())?;
        Ok(Self { http: builder.timeout(PATIENCE).build()?, base: url.trim_end_matches('/').into(), token })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.send(self.http.get(format!("{}{path}", self.base))).await
    }

    pub async fn get_if_found<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        match self.get(path).await {
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|it| it.code == Code::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        self.send(self.http.post(format!("{}{path}", self.base)).json(body)).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.send(self.http.delete(format!("{}{path}", self.base))).await
    }

    /// For a caller that reads the answer itself.
    pub fn bare_post(&self, path: &str) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.base.trim_end_matches(path))).bearer_auth(&self.token)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let lost = |error: reqwest::Error| {
            if error.is_connect() || error.is_builder() {
                anyhow!("cannot reach a gate at {} ({}); is `actiond serve` running?", self.base, NetError::from(error))
            } else {
                anyhow!("the gate at {} did not answer ({}); it may have acted", self.base, NetError::from(error))
            }
        };
        let response = once_listening(request.bearer_auth(&self.token)).await.map_err(lost)?;
        let status = response.status();
        let is_problem = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/problem+json");
        let body = response.bytes().await.map_err(lost)?;
        let foreign =
            || format!("{} answered {status}, and not as this listener of a gate would; check ACTIOND_URL", self.base);
        if is_problem {
            let Problem { code, detail, .. } = serde_json::from_slice(&body).ok().with_context(foreign)?;
            return Err(Refused { code, detail }.into());
        }
        serde_json::from_slice(&body).ok().with_context(foreign)
    }
}

/// A script may start a gate and use it on the next line. Nothing was sent if no connection was made.
async fn once_listening(request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
    let deadline = Instant::now() + TIME_TO_START;
    while let Some(attempt) = request.try_clone().filter(|_| Instant::now() < deadline) {
        match attempt.send().await {
            Err(error) if error.is_connect() => tokio::time::sleep(Duration::from_millis(100)).await,
            answer => return answer,
        }
    }
    request.send().await
}
