//! The settings for how agents connect and are watched: `[mcp]`, `[oauth]` and `[advisor]`.

use std::path::PathBuf;

use actiond_core::address::check_url;
use actiond_core::glob;
use actiond_core::source::{Fault, Source};
use actiond_core::units::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    pub tools: ToolStyle,
    /// The web pages that may call `/mcp`. A request with no `Origin` is always let through.
    pub allowed_origins: Vec<String>,
}

impl Default for McpSettings {
    fn default() -> Self {
        let local = ["localhost", "127.0.0.1", "[::1]"].map(|host| format!("http://{host}:*"));
        Self { tools: ToolStyle::Generic, allowed_origins: local.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolStyle {
    /// `propose_action` and `check_proposal`.
    Generic,
    /// One tool for each action, and `check_proposal`.
    Typed,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OauthSettings {
    /// Exactly as it stands in tokens.
    pub issuer: String,
    /// The URL at which agents reach this gate, such as `https://gate.example/mcp`.
    pub resource: String,
    /// What a token's `aud` must hold. The default is `resource`.
    pub audience: Option<String>,
    /// The default comes from the issuer's metadata.
    #[schemars(with = "Option<String>")]
    pub jwks_url: Option<Url>,
    /// The default is any of RS256, PS256, ES256 and their larger sizes, and EdDSA.
    pub algorithms: Option<Vec<String>>,
    /// A scope that tokens must carry.
    pub scope: Option<String>,
    /// The claim that is matched against `oauth_clients`. The default is the first of `client_id`, `azp`, `cid` and `appid`.
    pub agent_claim: Option<String>,
    /// The claim that names the user. The default is `sub`.
    pub user_claim: Option<String>,
    /// Takes a token that has a subject and lacks `user_claim` as having no user, rather than refusing it.
    #[serde(default)]
    pub user_optional: bool,
    /// The claims that policy sees as `claims`. They are stored with each proposal.
    #[serde(default)]
    pub claims: Vec<String>,
    /// For clocks that disagree.
    #[serde(default = "usual_leeway")]
    pub leeway: Span,
    pub ca_file: Option<PathBuf>,
    /// Permits plain `http` beyond loopback.
    #[serde(default)]
    pub allow_private: bool,
}

fn usual_leeway() -> Span {
    Span::seconds(30)
}

impl OauthSettings {
    /// No HMAC: the issuer's keys are public, and would serve as the secret.
    const ALGORITHMS: [&str; 9] = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

    pub fn user_claim(&self) -> &str {
        self.user_claim.as_deref().unwrap_or("sub")
    }

    pub fn accepts_algorithm(&self, name: &str) -> bool {
        Self::ALGORITHMS.contains(&name)
            && self.algorithms.as_ref().is_none_or(|listed| listed.iter().any(|it| it == name))
    }

    pub(crate) fn check(&self, source: &Source) -> Result<(), Fault> {
        let at = |key| source.place(&["oauth", key]);
        let url =
            |key, text: &str| Url::parse(text).map_err(|why| at(key).fault(format!("`{key}` is not a URL: {why}")));
        url("resource", &self.resource)?;
        check_url(&url("issuer", &self.issuer)?, self.allow_private).map_err(|why| at("issuer").fault(why))?;
        if let Some(url) = &self.jwks_url {
            check_url(url, self.allow_private).map_err(|why| at("jwks_url").fault(why))?;
        }
        match self.algorithms.iter().flatten().find(|name| !self.accepts_algorithm(name)) {
            Some(name) => {
                Err(at("algorithms").fault(format!("`{name}` is not one of {}", Self::ALGORITHMS.join(", "))))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdvisorSettings {
    /// Is sent each proposal that policy would allow, and answers `{"verdict": "allow" | "escalate"}`.
    #[schemars(with = "String")]
    pub url: Url,
    /// Sent as a bearer token.
    pub secret: Option<String>,
    /// After this, the proposal is escalated.
    #[serde(default = "usual_patience")]
    pub timeout: Span,
    /// Names or globs of the actions that it is asked about. The default is all.
    pub actions: Option<Vec<String>>,
    pub ca_file: Option<PathBuf>,
    /// Permits plain `http` beyond loopback.
    #[serde(default)]
    pub allow_private: bool,
}

fn usual_patience() -> Span {
    Span::seconds(3)
}

impl AdvisorSettings {
    pub fn covers(&self, action: &str) -> bool {
        glob::any_or_unset(self.actions.as_deref(), action)
    }
}
