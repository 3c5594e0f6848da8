//! What a handler is given, and how it says that it failed. Each WIT version translates to and from these.

#[derive(Clone, Debug)]
pub struct Invocation {
    pub proposal_id: String,
    pub action: String,
    pub target: String,
    /// Canonical JSON.
    pub params: String,
    /// JSON that holds the manifest's `settings`.
    pub context: String,
    pub agent: String,
    pub user: Option<String>,
    pub idempotency_key: String,
    pub attempt: u32,
    pub upstreams: Vec<Upstream>,
}

#[derive(Clone, Debug)]
pub struct Upstream {
    pub name: String,
    pub base_url: String,
}

/// A handler's own word on why it did not succeed.
#[derive(Clone, Debug)]
pub enum Failure {
    Invalid(String),
    Rejected(String),
    Transient(String),
    Unknown(String),
}

impl Failure {
    pub(crate) fn message(&self) -> &str {
        let (Self::Invalid(message) | Self::Rejected(message) | Self::Transient(message) | Self::Unknown(message)) =
            self;
        message
    }
}
