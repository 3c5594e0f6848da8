//! Why a sign-on failed. The person who tried it reads these.

use actiond_core::text::excerpt;
use actiond_net::NetError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum SsoError {
    #[error("it took too long, or was not begun in this browser at {0}; try again")]
    NotBegunHere(String),
    #[error(transparent)]
    Client(#[from] NetError),
    #[error("the provider cannot be reached ({0})")]
    Unreachable(NetError),
    #[error("the provider cannot be read ({0})")]
    Unreadable(NetError),
    #[error("an endpoint of the provider is not https")]
    Cleartext,
    #[error("the client secret `{0}` cannot be read; `actiond check` says why")]
    NoSecret(String),
    #[error("the provider answered `{}`{}", excerpt(code, 80), detail.as_ref().map(|it| format!(" ({})", excerpt(it, 300))).unwrap_or_default())]
    Refused { code: String, detail: Option<String> },
    #[error("the provider's tokens cannot be read: {}", excerpt(.0, 300))]
    BadTokens(String),
    #[error("the ID token has several audiences, and its `azp` is not this client")]
    ForAnotherClient,
    #[error("the provider sent no ID token")]
    NoIdToken,
    #[error("the provider's user information cannot be read: {}", excerpt(.0, 300))]
    BadUserInfo(String),
    /// Holds the words of the OpenID Connect library.
    #[error("{}", excerpt(.0, 300))]
    Protocol(String),
    #[error("the provider sent no usable `{0}`; check `scopes`")]
    NoName(String),
    #[error("the provider has not verified the address {0}")]
    Unverified(String),
    #[error(
        "the provider has not verified the address {0}, or does not say; have it send `email_verified` (in Entra, `xms_edov`)"
    )]
    NoProof(String),
    #[error("the claim `{claim}` of {name} is not `{value}`")]
    Outsider { name: String, claim: String, value: String },
    #[error(
        "{0} is in too many groups for the provider to list; give the application roles, and set `groups_claim` to `roles`"
    )]
    TooManyGroups(String),
    #[error("{0} is in no group under [sso.members]")]
    NotListed(String),
    #[error("`{0}` is the name of a group, so it cannot be a person's")]
    NamedLikeAGroup(String),
    #[error("{0} has been shut out of this gate")]
    ShutOut(String),
    #[error("the claim `{claim}` puts {name} in no group that may use this gate")]
    NoGroup { claim: String, name: String },
}

impl SsoError {
    pub fn protocol(error: impl std::error::Error) -> Self {
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Protocol(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
