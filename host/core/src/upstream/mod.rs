//! A service that actions may call, and the credential that belongs to it.

mod auth;
mod pasted;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

pub use self::auth::{Auth, Credentials, Id, UserOauth};
use crate::address::{Reach, check_url};
use crate::digest::Digest;
use crate::source::{Fault, Place, Source};
use crate::text::{NAME_RULE, is_name};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// Scheme, host and port, and perhaps a base path.
    #[schemars(with = "String")]
    pub url: Url,
    #[serde(default)]
    pub protocol: Protocol,
    #[serde(default)]
    pub auth: Credentials,
    /// Each user has a secret of their own, in the file `SECRET@USER`. There is no shared fallback.
    #[serde(default)]
    pub per_user: bool,
    /// The header in which this service takes an idempotency key.
    pub idempotency_header: Option<String>,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The PEM certificate that is shown to the upstream, followed by any intermediates.
    pub client_cert: Option<PathBuf>,
    /// The name of the secret that holds that certificate's private key, in PEM.
    pub client_key: Option<String>,
    /// Sent as `User-Agent`, in place of actiond's own.
    pub user_agent: Option<String>,
    /// Sends it `traceparent`. An agent chooses the trace's id, so this lets 16 bytes leave that nobody approved.
    #[serde(default)]
    pub propagate_trace: bool,
    /// An HTTP proxy for this upstream. Proxy variables in the environment are ignored.
    #[schemars(with = "Option<String>")]
    pub proxy: Option<Url>,
    /// Permits private addresses and plain `http`.
    #[serde(default)]
    pub allow_private: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// Rules name a method and a path.
    #[default]
    Http,
    /// An MCP server, over streamable HTTP. Rules name a tool.
    Mcp,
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
            || (self.propagate_trace && header == "traceparent")
            || self.auth.iter().any(|auth| auth.owns_header(header))
            || self.idempotency_header.as_deref().is_some_and(|name| name.eq_ignore_ascii_case(header))
    }

    pub fn owns_query_field(&self, field: &str) -> bool {
        self.auth.iter().any(|auth| matches!(auth, Auth::Query { name, .. } if name == field))
    }

    /// The name of every secret that it uses.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.auth.iter().flat_map(Auth::secrets).chain(self.client_key.as_deref())
    }

    /// What an approval binds of this upstream.
    pub(crate) fn identity(&self) -> Value {
        let secret =
            |auth: &Auth| json!(auth.secret().map(|name| format!("{name}{}", if self.per_user { "@" } else { "" })));
        json!({ "url": self.base_url(), "auth": self.of_each_auth(|auth| auth.kind().into()), "secret": self.of_each_auth(secret) })
    }

    /// Whatever picks the account that the credentials sign in to, apart from the secrets themselves.
    pub(crate) fn account(&self) -> Option<Value> {
        let account = self.of_each_auth(|auth| auth.account().unwrap_or_default());
        match &self.client_key {
            Some(key) => Some(json!({ "auth": account, "client_key": key })),
            None => Some(account).filter(|account| !account.is_null()),
        }
    }

    /// One credential stands by itself, as it does in the digests of 0.1.
    fn of_each_auth(&self, describe: impl Fn(&Auth) -> Value) -> Value {
        match &self.auth[..] {
            [only] => describe(only),
            several => several.iter().map(describe).collect(),
        }
    }

    /// The secrets of which each user has their own.
    pub fn users_secrets(&self) -> impl Iterator<Item = &str> {
        self.auth.iter().filter(|auth| self.per_user && !matches!(auth, Auth::Oauth2User(_))).flat_map(Auth::secrets)
    }

    /// Present if people connect their own accounts.
    pub fn user_oauth(&self) -> Option<&UserOauth> {
        self.auth.iter().find_map(|auth| if let Auth::Oauth2User(oauth) = auth { Some(oauth) } else { None })
    }

    /// Whether it is called with a credential of the user's own.
    pub fn is_per_user(&self) -> bool {
        self.per_user || self.user_oauth().is_some()
    }

    /// A connection holds only under the settings that the person agreed to.
    pub fn connection_terms(&self) -> Option<Digest> {
        let UserOauth { token_url, client_id, scope, .. } = self.user_oauth()?;
        Some(Digest::of_json(&(
            "actiond.connection-terms.1",
            self.url.origin().ascii_serialization(),
            token_url,
            client_id,
            scope,
        )))
    }

    /// `name` is the upstream's table in `source`.
    pub fn check(&self, source: &Source, name: &str) -> Result<(), Fault> {
        let at = |key| source.place(&["upstreams", name, key]);
        check_url(&self.url, self.allow_private).map_err(|why| at("url").fault(why))?;
        if let Some(proxy) = &self.proxy {
            check_url(proxy, true).map_err(|why| at("proxy").fault(why))?;
        }
        let is_printable = |text: &String| !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let faults = [
            (self.url.query().is_some(), "url", "an upstream's URL takes no query; a key goes in `auth`"),
            (
                self.protocol == Protocol::Mcp && self.idempotency_header.is_some(),
                "idempotency_header",
                "MCP has no idempotency keys; remove `idempotency_header`",
            ),
            (self.auth.is_empty(), "auth", "`auth` lists nothing; leave it out if there is no credential"),
            (
                self.per_user && self.auth.iter().flat_map(Auth::secrets).next().is_none(),
                "per_user",
                "`per_user` needs an `auth` with a `secret`",
            ),
            (
                self.client_cert.is_some() != self.client_key.is_some(),
                "client_cert",
                "`client_cert` and `client_key` go together",
            ),
            (
                self.client_cert.is_some() && self.url.scheme() != "https",
                "client_cert",
                "a client certificate needs an `https` URL",
            ),
            (!self.user_agent.iter().all(is_printable), "user_agent", "`user_agent` must be one line of ASCII"),
        ];
        if let Some((_, key, why)) = faults.into_iter().find(|(applies, ..)| *applies) {
            return Err(at(key).fault(why));
        }
        self.auth
            .iter()
            .enumerate()
            .try_for_each(|(index, auth)| self.check_auth(auth, &self.auth[..index], &at("auth")))?;
        check_secret_name(self.client_key.as_deref(), "client_key", &at("client_key"))?;
        check_header_name(self.idempotency_header.as_ref(), &at("idempotency_header"))
    }

    fn check_auth(&self, auth: &Auth, earlier: &[Auth], place: &Place) -> Result<(), Fault> {
        match auth {
            Auth::Oauth2 { token_url, .. } => {
                check_url(token_url, self.allow_private).map_err(|why| place.fault(why))?
            }
            Auth::Oauth2User(oauth) => {
                let mut urls = [&oauth.authorize_url, &oauth.token_url].into_iter();
                urls.try_for_each(|url| check_url(url, self.allow_private)).map_err(|why| place.fault(why))?
            }
            Auth::Header { name, .. } => check_header_name(Some(name), place)?,
            Auth::Basic { username, username_secret, .. } if username.is_some() == username_secret.is_some() => {
                return Err(place.fault("`basic` takes one of `username` and `username_secret`"));
            }
            Auth::Basic { username: Some(_), secret: None, .. } => return Err(place.fault("missing key `secret`")),
            _ => {}
        }
        if earlier.iter().any(|other| other.place() == auth.place()) {
            return Err(place.fault(format!("two credentials would go in {}; keep one", auth.place())));
        }
        auth.secrets().try_for_each(|secret| check_secret_name(Some(secret), "secret", place))
    }
}

fn check_secret_name(name: Option<&str>, key: &str, place: &Place) -> Result<(), Fault> {
    let Some(name) = name.filter(|name| !is_name(name) || name.starts_with("grant_")) else { return Ok(()) };
    // The value is not repeated, since a common slip is to paste the key itself here.
    let why = if is_name(name) { "names starting `grant_` are the gate's own" } else { NAME_RULE };
    Err(place.fault(format!("`{key}` is the name of a file in the secrets folder; {why}")))
}

fn check_header_name(name: Option<&String>, place: &Place) -> Result<(), Fault> {
    match name.filter(|name| !is_header_name(name) || HOST_HEADERS.contains(&name.to_ascii_lowercase().as_str())) {
        Some(name) => Err(place.fault(format!("`{name}` cannot be used as a header name here"))),
        None => Ok(()),
    }
}

pub fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}
