//! The kinds of credential that an upstream can take.

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use url::Url;

/// Each `secret` is the name of a secret.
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
        username: Option<String>,
        /// In place of `username`, where that is a secret too. The password may then be left out.
        username_secret: Option<String>,
        secret: Option<String>,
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
    /// Each person connects their own account, by the OAuth 2 code flow.
    Oauth2User(UserOauth),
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

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserOauth {
    /// Any query that it has is kept, such as `access_type=offline`.
    #[schemars(with = "String")]
    pub authorize_url: Url,
    #[schemars(with = "String")]
    pub token_url: Url,
    pub client_id: String,
    /// The client secret, which all users share.
    pub secret: String,
    pub scope: Option<String>,
    /// Sends the client's id and secret in the form instead of as HTTP Basic.
    #[serde(default)]
    pub credentials_in_body: bool,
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
            Self::Oauth2User(_) => "oauth2_user",
            Self::GithubApp { .. } => "github_app",
            Self::Sigv4 { .. } => "sigv4",
        }
    }

    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::None {} => None,
            Self::Basic { secret, .. } => secret.as_deref(),
            Self::Bearer { secret }
            | Self::Header { secret, .. }
            | Self::Query { secret, .. }
            | Self::Path { secret, .. }
            | Self::Oauth2 { secret, .. }
            | Self::Oauth2User(UserOauth { secret, .. })
            | Self::GithubApp { secret, .. }
            | Self::Sigv4 { secret, .. } => Some(secret),
        }
    }

    pub fn token_url(&self) -> Option<&Url> {
        match self {
            Self::Oauth2 { token_url, .. } | Self::Oauth2User(UserOauth { token_url, .. }) => Some(token_url),
            _ => None,
        }
    }

    /// Every secret that this credential is read from.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let second = match self {
            Self::Sigv4 { session_token, .. } => session_token.as_deref(),
            Self::Basic { username_secret, .. } => username_secret.as_deref(),
            _ => None,
        };
        self.secret().into_iter().chain(second)
    }

    pub(super) fn owns_header(&self, header: &str) -> bool {
        match self {
            Self::None {} | Self::Query { .. } | Self::Path { .. } => false,
            Self::Header { name, .. } => name.eq_ignore_ascii_case(header),
            Self::Sigv4 { .. } => {
                matches!(header, "authorization" | "x-amz-date" | "x-amz-security-token" | "x-amz-content-sha256")
            }
            _ => header == "authorization",
        }
    }

    /// Whatever picks the account that the credential signs in to, apart from the secret itself.
    pub(super) fn account(&self) -> Option<Value> {
        Some(match self {
            Self::None {} | Self::Bearer { .. } | Self::Query { .. } => return None,
            Self::Basic { username: Some(username), .. } => json!([username]),
            Self::Basic { username_secret, .. } => json!([null, username_secret]),
            Self::Header { name, prefix, .. } => json!([name.to_ascii_lowercase(), prefix]),
            Self::Path { prefix, .. } => json!([prefix]),
            Self::Oauth2 { token_url, client_id, scope, audience, .. } => {
                json!([token_url, client_id, scope, audience])
            }
            Self::Oauth2User(oauth) => json!([oauth.authorize_url, oauth.token_url, oauth.client_id, oauth.scope]),
            Self::GithubApp { app_id, installation_id, .. } => json!([app_id.to_string(), installation_id.to_string()]),
            Self::Sigv4 { access_key_id, region, service, session_token, .. } => {
                json!([access_key_id, region, service, session_token])
            }
        })
    }

    /// Where on a request it goes. No two credentials of one upstream can share a place.
    pub(super) fn place(&self) -> String {
        match self {
            Self::None {} => "nowhere".into(),
            Self::Header { name, .. } => format!("the header `{}`", name.to_ascii_lowercase()),
            Self::Query { name, .. } => format!("the query field `{name}`"),
            Self::Path { .. } => "the path".into(),
            _ => "the header `authorization`".into(),
        }
    }
}

/// One credential, or a list of them that are all sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Credentials(Vec<Auth>);

impl Default for Credentials {
    fn default() -> Self {
        Self(vec![Auth::None {}])
    }
}

impl std::ops::Deref for Credentials {
    type Target = [Auth];

    fn deref(&self) -> &[Auth] {
        &self.0
    }
}

/// An untagged enum would say only that neither form fits, and not which key is wrong.
impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct OneOrMore;

        impl<'de> Visitor<'de> for OneOrMore {
            type Value = Vec<Auth>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a table with a `kind`, or a list of them")
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<Auth>, A::Error> {
                Auth::deserialize(MapAccessDeserializer::new(table)).map(|auth| vec![auth])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Auth>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        input.deserialize_any(OneOrMore).map(Self)
    }
}

impl JsonSchema for Credentials {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Credentials".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<Auth>(), generator.subschema_for::<Vec<Auth>>()] })
    }
}
