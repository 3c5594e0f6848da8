//! The settings for running gate and executor apart, and for TLS between the parts.

use std::path::PathBuf;

use actiond_core::address::is_loopback;
use actiond_core::digest::Digest;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// An executor that a gate lets in.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownExecutor {
    /// `actiond executor add` writes this, and prints the token once.
    pub token_sha256: Digest,
    /// Names or globs of all that it may claim. The default is everything.
    pub actions: Option<Vec<String>>,
}

/// For `serve --role executor`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExecutorSettings {
    /// The gate's `executor_listen`.
    #[schemars(with = "Option<String>")]
    pub gate_url: Option<Url>,
    /// The secret that holds this executor's token.
    pub token: String,
    /// PEM certificates to trust for the gate, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// Permits plain `http` to a gate beyond loopback.
    pub allow_cleartext: bool,
    /// Whether the process limits itself, with Landlock, to the files that it needs.
    pub confine: bool,
    /// Further files or folders that it may read once confined, such as the targets of links.
    pub read_paths: Vec<PathBuf>,
}

impl Default for ExecutorSettings {
    fn default() -> Self {
        Self {
            gate_url: None,
            token: "executor_token".into(),
            ca_file: None,
            allow_cleartext: false,
            confine: true,
            read_paths: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate and its chain, in PEM.
    pub cert_file: PathBuf,
    /// The secret that holds the private key, in PEM.
    pub key: String,
}

/// Whether a token sent to this URL would cross a network unencrypted.
pub fn is_cleartext(url: &Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}
