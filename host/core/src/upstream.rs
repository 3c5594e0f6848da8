//! A service that actions may call, and the credential that belongs to it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::address::{Reach, check_url};
use crate::source::{Fault, Source};
use crate::text::{NAME_RULE, is_name};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// Scheme, host and port, and perhaps a base path.
    #[schemars(with = "String")]
    pub url: Url,
    #[serde(default)]
    pub auth: Auth,
    /// Each user has a secret of their own, in the file `SECRET@USER`. There is no shared fallback.
    #[serde(default)]
    pub per_user: bool,
    /// The header in which this service takes an idempotency key.
    pub idempotency_header: Option<String>,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// An HTTP proxy for this upstream. Proxy variables in the environment are ignored.
    #[schemars(with = "Option<String>")]
    pub proxy: Option<Url>,
    /// Permits private addresses and plain `http`.
    #[serde(default)]
    pub allow_private: bool,
}

/// Each `secret` names a file in the secrets folder.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    None {},
    /// `Authorization: Bearer SECRET`.
    Bearer {
        secret: String,
    },
    /// HTTP Basic, with the secret as the password.
    Basic {
        username: String,
        secret: String,
    },
    /// `NAME: PREFIX SECRET`, with nothing between prefix and secret.
    Header {
        name: String,
        secret: String,
        #[serde(default)]
        prefix: String,
    },
    /// `?NAME=SECRET`.
    Query {
        name: String,
        secret: String,
    },
    /// `/PREFIX SECRET` straight after the base path, as in webhook URLs.
    Path {
        secret: String,
        #[serde(default)]
        prefix: String,
    },
    /// The OAuth 2 client credentials grant. The secret is the client secret.
    Oauth2 {
        #[schemars(with = "String")]
        token_url: Url,
        client_id: String,
        secret: String,
        scope: Option<String>,
        audience: Option<String>,
        /// Sends the client's id and secret in the form instead of as HTTP Basic.
        #[serde(default)]
        credentials_in_body: bool,
    },
    /// A GitHub App installation. The secret is the app's PEM private key.
    GithubApp {
        app_id: Id,
        installation_id: Id,
        secret: String,
    },
    /// AWS Signature Version 4. The secret is the secret access key.
    Sigv4 {
        access_key_id: String,
        secret: String,
        region: String,
        service: String,
        session_token: Option<String>,
    },
}

/// An id that people write with or without quotes.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an id: a number or a string")]
pub enum Id {
    Number(u64),
    Text(String),
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

impl Default for Auth {
    fn default() -> Self {
        Self::None {}
    }
}

impl Auth {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::None {} => "none",
            Self::Bearer { .. } => "bearer",
            Self::Basic { .. } => "basic",
            Self::Header { .. } => "header",
            Self::Query { .. } => "query",
            Self::Path { .. } => "path",
            Self::Oauth2 { .. } => "oauth2",
            Self::GithubApp { .. } => "github_app",
            Self::Sigv4 { .. } => "sigv4",
        }
    }

    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::None {} => None,
            Self::Bearer { secret }
            | Self::Basic { secret, .. }
            | Self::Header { secret, .. }
            | Self::Query { secret, .. }
            | Self::Path { secret, .. }
            | Self::Oauth2 { secret, .. }
            | Self::GithubApp { secret, .. }
            | Self::Sigv4 { secret, .. } => Some(secret),
        }
    }

    /// Every file that this credential is read from.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let token = if let Self::Sigv4 { session_token, .. } = self { session_token.as_deref() } else { None };
        self.secret().into_iter().chain(token)
    }

    fn owns_header(&self, header: &str) -> bool {
        match self {
            Self::None {} | Self::Query { .. } | Self::Path { .. } => false,
            Self::Header { name, .. } => name.eq_ignore_ascii_case(header),
            Self::Sigv4 { .. } => {
                matches!(header, "authorization" | "x-amz-date" | "x-amz-security-token" | "x-amz-content-sha256")
            }
            _ => header == "authorization",
        }
    }
}

const HOST_HEADERS: [&str; 13] = [
    "host",
    "user-agent",
    "accept-encoding",
    "content-length",
    "transfer-encoding",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "expect",
    "proxy-authorization",
    "proxy-connection",
];

impl Upstream {
    /// Without a trailing slash.
    pub fn base_url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn reach(&self) -> Reach {
        Reach::of(&self.url, self.allow_private)
    }

    /// Whether the host sets this lower-case header, replacing whatever a handler gave.
    pub fn owns_header(&self, header: &str) -> bool {
        HOST_HEADERS.contains(&header)
            || self.auth.owns_header(header)
            || self.idempotency_header.as_deref().is_some_and(|name| name.eq_ignore_ascii_case(header))
    }

    pub fn owns_query_field(&self, field: &str) -> bool {
        matches!(&self.auth, Auth::Query { name, .. } if name == field)
    }

    /// What an approval binds of this upstream.
    pub(crate) fn identity(&self) -> Value {
        let secret = self.auth.secret().map(|name| if self.per_user { format!("{name}@") } else { name.into() });
        json!({ "url": self.base_url(), "auth": self.auth.kind(), "secret": secret })
    }

    /// Whatever picks the account that the credential signs in to, apart from the secret itself.
    pub(crate) fn account(&self) -> Option<Value> {
        Some(match &self.auth {
            Auth::None {} | Auth::Bearer { .. } | Auth::Query { .. } => return None,
            Auth::Basic { username, .. } => json!([username]),
            Auth::Header { name, prefix, .. } => json!([name.to_ascii_lowercase(), prefix]),
            Auth::Path { prefix, .. } => json!([prefix]),
            Auth::Oauth2 { token_url, client_id, scope, audience, .. } => {
                json!([token_url, client_id, scope, audience])
            }
            Auth::GithubApp { app_id, installation_id, .. } => json!([app_id.to_string(), installation_id.to_string()]),
            Auth::Sigv4 { access_key_id, region, service, session_token, .. } => {
                json!([access_key_id, region, service, session_token])
            }
        })
    }

    /// The files that hold the credential for this user, in the order of [`Auth::secrets`].
    /// `None` if each user has their own, and there is no user.
    pub fn secret_files(&self, user: Option<&str>) -> Option<Vec<String>> {
        match (self.per_user, user) {
            (false, _) => Some(self.auth.secrets().map(String::from).collect()),
            (true, Some(user)) => Some(self.auth.secrets().map(|name| user_secret(name, user)).collect()),
            (true, None) => None,
        }
    }

    /// `name` is the upstream's table in `source`.
    pub fn check(&self, source: &Source, name: &str) -> Result<(), Fault> {
        let at = |key| source.place(&["upstreams", name, key]);
        check_url(&self.url, self.allow_private).map_err(|why| at("url").fault(why))?;
        if self.url.query().is_some() {
            return Err(at("url").fault("an upstream's URL takes no query; a key goes in `auth`"));
        }
        if self.per_user && self.auth.secret().is_none() {
            return Err(at("per_user").fault("`per_user` needs an `auth` with a `secret`"));
        }
        if let Auth::Oauth2 { token_url, .. } = &self.auth {
            check_url(token_url, self.allow_private).map_err(|why| at("auth").fault(why))?;
        }
        if let Some(proxy) = &self.proxy {
            check_url(proxy, true).map_err(|why| at("proxy").fault(why))?;
        }
        if let Some(secret) = self.auth.secrets().find(|secret| !is_name(secret) || secret.starts_with("grant_")) {
            // The value is not repeated, since a common slip is to paste the key itself here.
            let why = if is_name(secret) { "names starting `grant_` are the gate's own" } else { NAME_RULE };
            return Err(at("auth").fault(format!("`secret` is the name of a file in the secrets folder; {why}")));
        }
        let auth_header = if let Auth::Header { name, .. } = &self.auth { Some(name) } else { None };
        for (key, name) in [("auth", auth_header), ("idempotency_header", self.idempotency_header.as_ref())] {
            if let Some(name) = name
                && (!is_header_name(name) || HOST_HEADERS.contains(&name.to_ascii_lowercase().as_str()))
            {
                return Err(at(key).fault(format!("`{name}` cannot be used as a header name here")));
            }
        }
        Ok(())
    }
}

/// No shared secret's name holds an `@`, and no user's name can lead to another file.
pub fn user_secret(name: &str, user: &str) -> String {
    format!("{name}@{}", crate::percent::encode(user).replace("%40", "@"))
}

pub(crate) fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}
