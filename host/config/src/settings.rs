//! `actiond.toml`.

use std::collections::{BTreeMap, HashMap};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use actiond_core::digest::Digest;
use actiond_core::people::{Caller, NamedApprover, People, Person, Reviewer, SignOn, folded};
use actiond_core::room::RunLimits;
pub use actiond_core::text::is_person;
use actiond_core::units::{Size, Span};
use actiond_core::upstream::Upstream;
use actiond_core::{authority, glob};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use crate::agent_settings::{AdvisorSettings, McpSettings, OauthSettings, ToolStyle};
use crate::roles::{ExecutorSettings, KnownExecutor, Tls};
use crate::secret_sources::SecretSource;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "actiond settings")]
pub struct Settings {
    pub gate: GateSettings,
    pub limits: Limits,
    pub agents: BTreeMap<String, Agent>,
    pub approvers: BTreeMap<String, Approver>,
    pub sso: Option<crate::sso::Sso>,
    pub upstreams: BTreeMap<String, Upstream>,
    pub secrets: BTreeMap<String, SecretSource>,
    pub trust: Option<crate::trust::Trust>,
    pub executors: BTreeMap<String, KnownExecutor>,
    pub executor: ExecutorSettings,
    pub mcp: McpSettings,
    pub oauth: Option<OauthSettings>,
    pub advisor: Option<AdvisorSettings>,
    pub notify: Vec<crate::notify::Route>,
    #[serde(skip)]
    pub people: People,
    #[serde(skip)]
    pub(crate) token_holders: HashMap<Digest, (&'static str, String)>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateSettings {
    pub agent_listen: Listen,
    pub review_listen: Listen,
    /// For executors in other processes. Off by default.
    pub executor_listen: Option<Listen>,
    pub agent_tls: Option<Tls>,
    pub review_tls: Option<Tls>,
    pub executor_tls: Option<Tls>,
    /// Permits a listener beyond loopback without TLS.
    pub allow_cleartext: bool,
    /// Where people reach the review listener. It may carry a sub-path.
    #[schemars(with = "Option<String>")]
    pub public_url: Option<Url>,
    /// A SQLite file, or a `postgres://` URL with no password in it.
    pub store: String,
    /// PEM certificates to trust for PostgreSQL, beside the system's.
    pub store_ca_file: Option<PathBuf>,
    pub policy: Vec<PathBuf>,
    /// How long a grant may wait for an executor. At most 15m.
    pub grant_ttl: Span,
    /// How long a proposal may wait for people.
    pub approval_ttl: Span,
    /// How long a login to the inbox lasts.
    pub login_ttl: Span,
    /// How long an executor may stay silent before its runs count as lost.
    pub lease: Span,
    /// How far back `history.labels` looks.
    pub history_window: Span,
    /// For each agent.
    pub proposals_per_second: NonZeroUsize,
    /// Each agent's other requests, such as reading a proposal.
    pub polls_per_second: NonZeroUsize,
    /// What each agent sends, and the large values that it reads back.
    pub bytes_per_second: Size,
    /// The JSON values in what each agent sends.
    pub values_per_second: NonZeroUsize,
    pub pending_per_agent: NonZeroUsize,
    /// Allowed proposals of one agent that may wait for an executor.
    pub queued_per_agent: NonZeroUsize,
    /// How long parameters, evidence and notes are kept once a proposal has ended. The default is for good.
    pub retention: Option<Span>,
    /// Whether `handlers/` reloads by itself.
    pub watch_handlers: bool,
    /// People who cannot log in or decide, whatever token or groups they have. Their approvals stop counting.
    pub shut_out: Vec<String>,
}

impl GateSettings {
    pub fn limits(&self, limits: &Limits) -> authority::Limits {
        authority::Limits {
            grant_ttl: self.grant_ttl.0,
            approval_ttl: self.approval_ttl.0,
            lease: self.lease.0,
            lookup: limits.lookup.0,
            history_window: self.history_window.0,
            pending_per_agent: self.pending_per_agent.get(),
            queued_per_agent: self.queued_per_agent.get(),
        }
    }
}

impl Default for GateSettings {
    fn default() -> Self {
        Self {
            agent_listen: Listen(([127, 0, 0, 1], 8787).into()),
            review_listen: Listen(([127, 0, 0, 1], 8788).into()),
            executor_listen: None,
            agent_tls: None,
            review_tls: None,
            executor_tls: None,
            allow_cleartext: false,
            public_url: None,
            store: "state/actiond.db".into(),
            store_ca_file: None,
            policy: vec!["policy.toml".into()],
            grant_ttl: Span::seconds(5 * 60),
            approval_ttl: Span::seconds(24 * 3600),
            login_ttl: Span::seconds(12 * 3600),
            lease: Span::seconds(15),
            history_window: Span::seconds(3600),
            proposals_per_second: count(200),
            polls_per_second: count(1000),
            bytes_per_second: Size::mib(8),
            values_per_second: count(100_000),
            pending_per_agent: count(1000),
            queued_per_agent: count(1000),
            retention: None,
            watch_handlers: true,
            shut_out: Vec::new(),
        }
    }
}

/// An address and port, such as `"127.0.0.1:8787"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Listen(pub SocketAddr);

#[derive(Debug, thiserror::Error)]
#[error(r#"`{0}` is not an address and port, such as "127.0.0.1:8787""#)]
pub struct NotAListenAddress(String);

impl TryFrom<String> for Listen {
    type Error = NotAListenAddress;

    fn try_from(text: String) -> Result<Self, NotAListenAddress> {
        let address = text.trim().to_socket_addrs().ok().and_then(Iterator::min);
        address.map(Self).ok_or(NotAListenAddress(text))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The body of a proposal or a review, and the facts of one proposal.
    pub proposal: Size,
    /// How deep a proposal's JSON may nest.
    pub nesting: usize,
    /// The body of a handler's request.
    pub request: Size,
    /// The body of an upstream's answer, once decoded.
    pub answer: Size,
    /// A handler's result.
    pub result: Size,
    /// How long all of an action's lookups may take.
    pub lookup: Span,
    /// A component file.
    pub component: Size,
    /// A run's output is cut here.
    pub logs: Size,
    /// Open connections on each listener.
    pub connections: NonZeroUsize,
    /// How long a client may take over a request's head, and again over its body.
    pub client_timeout: Span,
    /// Proposals that may wait for the store at once.
    pub backlog: NonZeroUsize,
    /// Runs in flight on one executor.
    pub runs: NonZeroUsize,
    /// Runs of one action in flight on one executor.
    pub runs_per_action: NonZeroUsize,
    /// Runs that use one upstream. The default is `runs_per_action`, and half of the rest of `runs`.
    pub runs_per_upstream: Option<NonZeroUsize>,
    /// Runs of one agent. The default is `runs_per_action`, and three quarters of the rest of `runs`.
    pub runs_per_agent: Option<NonZeroUsize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            proposal: Size::kib(256),
            nesting: 32,
            request: Size::mib(8),
            answer: Size::mib(8),
            result: Size::mib(1),
            lookup: Span::seconds(10),
            component: Size::mib(64),
            logs: Size::kib(64),
            connections: count(10_000),
            client_timeout: Span::seconds(10),
            backlog: count(1024),
            runs: count(128),
            runs_per_action: count(32),
            runs_per_upstream: None,
            runs_per_agent: None,
        }
    }
}

impl Limits {
    pub fn run_limits(&self) -> RunLimits {
        let runs = self.runs.get();
        let runs_per_action = self.runs_per_action.get();
        let rest = runs.saturating_sub(runs_per_action);
        RunLimits {
            runs,
            runs_per_action,
            runs_per_upstream: self.runs_per_upstream.map_or(runs - rest / 2, NonZeroUsize::get),
            runs_per_agent: self.runs_per_agent.map_or(runs - rest / 4, NonZeroUsize::get),
        }
    }

    /// `connections`, or less if the process may not open that many files for each listener.
    pub fn connection_limit(&self) -> usize {
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        self.connections.get().min(usize::try_from(files / 3).unwrap_or(usize::MAX)).max(1)
    }
}

fn count(count: usize) -> NonZeroUsize {
    NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// `actiond agent add` writes this, and prints the token once.
    pub token_sha256: Option<Digest>,
    /// The OAuth clients, by id or glob, whose access tokens stand for this agent.
    #[serde(default)]
    pub oauth_clients: Vec<String>,
    /// Names or globs of all that it can see or propose. The default is everything.
    pub actions: Option<Vec<String>>,
    /// The person it acts for.
    pub user: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approver {
    /// `actiond approver add` writes this, and prints the token once.
    pub token_sha256: Digest,
    #[serde(default)]
    pub groups: Vec<String>,
    /// Sees everything and decides nothing.
    #[serde(default)]
    pub read_only: bool,
    /// Sees only what agents propose for them, and can only confirm or deny it where policy asks `$user`.
    #[serde(default)]
    pub own_only: bool,
    /// The Slack member id whose clicks are this approver's.
    pub slack_user: Option<String>,
}

impl Agent {
    /// `user` is from the agent's access token, and outranks the one in the settings.
    pub fn caller(&self, name: &str, user: Option<&str>) -> Caller {
        let user = user.or(self.user.as_deref()).map(Into::into);
        Caller { agent: name.into(), user, actions: self.actions.clone(), ..Caller::default() }
    }
}

impl Settings {
    pub(crate) fn gather_people(&self) -> People {
        let named = |it: &Approver| NamedApprover {
            token_sha256: it.token_sha256,
            groups: it.groups.clone(),
            read_only: it.read_only,
            own_only: it.own_only,
        };
        // A login keeps the name that agents' tokens give its person, so it rests on that claim too.
        let user_claim = self.oauth.as_ref().map(|oauth| oauth.user_claim().to_owned());
        let sign_on = self.sso.as_ref().map(|sso| SignOn {
            provider: ([sso.issuer.clone(), sso.client_id.clone()].into_iter().chain(user_claim))
                .chain(sso.required_claims.iter().map(|required| format!("{required:?}")))
                .collect(),
            members: (sso.members.iter())
                .map(|(group, names)| (group.clone(), names.iter().map(|name| folded(name)).collect()))
                .collect(),
            groups: sso.groups.clone(),
            read_only_groups: sso.read_only_groups.clone(),
            admits_users: false,
        });
        People {
            agents: self.agents.iter().map(|(name, agent)| (name.clone(), agent.actions.clone())).collect(),
            approvers: self.approvers.iter().map(|(name, approver)| (name.clone(), named(approver))).collect(),
            sign_on,
            shut_out: self.gate.shut_out.iter().map(|name| folded(name)).collect(),
        }
    }

    pub fn agent_with_token(&self, token: &str) -> Option<(&String, &Agent)> {
        self.agents.get_key_value(self.holder("agents", token)?)
    }

    /// An agent that names the client exactly comes before one whose glob matches it.
    pub fn agent_with_client(&self, client: &str) -> Option<(&String, &Agent)> {
        let find = |test: fn(&str, &str) -> bool| {
            self.agents.iter().find(|(_, agent)| agent.oauth_clients.iter().any(|listed| test(listed, client)))
        };
        find(|listed, client| listed == client).or_else(|| find(glob::matches))
    }

    /// `None` too if they have been shut out.
    pub fn approver_with_token(&self, token: &str) -> Option<Reviewer> {
        self.people.reviewer(&Person::named(self.holder("approvers", token)?))
    }

    pub fn executor_with_token(&self, token: &str) -> Option<(&String, &KnownExecutor)> {
        self.executors.get_key_value(self.holder("executors", token)?)
    }

    /// Only hashes are compared, so timing tells nothing about a token.
    fn holder(&self, table: &str, token: &str) -> Option<&String> {
        self.token_holders.get(&Digest::of(token)).filter(|(kind, _)| *kind == table).map(|(_, name)| name)
    }

    /// The keys that differ from `before` and are read only at start.
    pub fn needs_restart_after(&self, before: &Self) -> impl Iterator<Item = &'static str> {
        let old = &before.gate;
        let new = &self.gate;
        let keys = [
            ("agent_listen", old.agent_listen != new.agent_listen),
            ("review_listen", old.review_listen != new.review_listen),
            ("executor_listen", old.executor_listen != new.executor_listen),
            ("agent_tls", old.agent_tls != new.agent_tls),
            ("review_tls", old.review_tls != new.review_tls),
            ("executor_tls", old.executor_tls != new.executor_tls),
            ("backlog", before.limits.backlog != self.limits.backlog),
            ("store", old.store != new.store),
            ("store_ca_file", old.store_ca_file != new.store_ca_file),
            ("connections", before.limits.connections != self.limits.connections),
        ];
        keys.into_iter().filter_map(|(key, changed)| changed.then_some(key))
    }
}
