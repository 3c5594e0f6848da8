//! `actiond.toml`.

use std::collections::{BTreeMap, HashMap};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use actiond_core::digest::Digest;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name};
use actiond_core::units::{Size, Span};
use actiond_core::upstream::Upstream;
use actiond_core::{glob, json};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use crate::agent_settings::{AdvisorSettings, McpSettings, OauthSettings, ToolStyle};
use crate::roles::{ExecutorSettings, KnownExecutor, Tls};

const LONGEST_GRANT: Span = Span::seconds(15 * 60);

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
    pub executors: BTreeMap<String, KnownExecutor>,
    pub executor: ExecutorSettings,
    pub mcp: McpSettings,
    pub oauth: Option<OauthSettings>,
    pub advisor: Option<AdvisorSettings>,
    pub notify: Vec<crate::notify::Route>,
    #[serde(skip)]
    token_holders: HashMap<Digest, (&'static str, String)>,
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
    pub pending_per_agent: NonZeroUsize,
    /// Allowed proposals of one agent that may wait for an executor.
    pub queued_per_agent: NonZeroUsize,
    /// How long parameters, evidence and notes are kept once a proposal has ended. The default is for good.
    pub retention: Option<Span>,
    /// Whether `handlers/` reloads by itself.
    pub watch_handlers: bool,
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
            pending_per_agent: count(1000),
            queued_per_agent: count(1000),
            retention: None,
            watch_handlers: true,
        }
    }
}

/// An address and port, such as `"127.0.0.1:8787"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().to_socket_addrs().ok().and_then(Iterator::min);
        address.map(Self).ok_or_else(|| format!("`{text}` is not an address and port, such as \"127.0.0.1:8787\""))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The body of a proposal or a review.
    pub proposal: Size,
    /// How deep a proposal's JSON may nest.
    pub nesting: usize,
    /// The body of a handler's request.
    pub request: Size,
    /// The body of an upstream's answer, once decoded.
    pub answer: Size,
    /// A handler's result.
    pub result: Size,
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
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            proposal: Size::kib(256),
            nesting: 32,
            request: Size::mib(8),
            answer: Size::mib(8),
            result: Size::mib(1),
            component: Size::mib(64),
            logs: Size::kib(64),
            connections: count(10_000),
            client_timeout: Span::seconds(10),
            backlog: count(1024),
            runs: count(128),
            runs_per_action: count(32),
        }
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

impl Agent {
    pub fn may_use(&self, action: &str) -> bool {
        glob::any_or_unset(self.actions.as_deref(), action)
    }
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
    /// The Slack member id whose clicks are this approver's.
    pub slack_user: Option<String>,
}

impl Settings {
    /// Paths in the file are taken as relative to `root`.
    pub fn parse(source: &Source, root: &Path) -> Result<Self, Fault> {
        let mut settings: Self = source.parse()?;
        settings.check_gate(source)?;
        settings.gate.check_store(source)?;
        settings.index_tokens(source)?;
        settings.sso.iter().try_for_each(|sso| sso.check(source))?;
        settings.check_agents(source)?;
        settings.check_roles(source)?;
        for (name, upstream) in &mut settings.upstreams {
            check_name(source, "upstreams", name)?;
            upstream.check(source, name)?;
            if let Some(path) = &mut upstream.ca_file {
                *path = root.join(&*path);
            }
        }
        crate::notify::prepare(&mut settings, source, root)?;
        Ok(settings)
    }

    pub fn agent_with_token(&self, token: &str) -> Option<(&String, &Agent)> {
        self.agents.get_key_value(self.holder("agents", token)?)
    }

    pub fn approver_with_token(&self, token: &str) -> Option<(&String, &Approver)> {
        self.approvers.get_key_value(self.holder("approvers", token)?)
    }

    pub fn executor_with_token(&self, token: &str) -> Option<(&String, &KnownExecutor)> {
        self.executors.get_key_value(self.holder("executors", token)?)
    }

    /// Only hashes are compared, so timing tells nothing about a token.
    fn holder(&self, table: &str, token: &str) -> Option<&String> {
        self.token_holders.get(&Digest::of(token)).filter(|(kind, _)| *kind == table).map(|(_, name)| name)
    }

    /// Every secret that something here names.
    pub fn secret_names(&self) -> Vec<&str> {
        let upstreams = self.upstreams.values().flat_map(|upstream| upstream.auth.secrets());
        let own = self.gate.listeners().filter_map(|listener| Some(listener.tls?.key.as_str()));
        let upstreams = upstreams.chain(own).chain([&self.executor.token, crate::secrets::GRANT_PUBLIC_KEY]);
        let upstreams = upstreams.chain(self.sso.iter().filter_map(|sso| sso.secret.as_deref()));
        let advisor = self.advisor.iter().filter_map(|advisor| advisor.secret.as_deref());
        let routes = self.notify.iter().flat_map(crate::notify::Route::secret_names);
        upstreams
            .chain(advisor)
            .chain(routes)
            .chain([crate::secrets::GRANT_KEY, crate::store::STORE_PASSWORD])
            .collect()
    }

    /// The keys that differ from `before` and are read only at start.
    pub fn needs_restart_after(&self, before: &Self) -> impl Iterator<Item = &'static str> {
        let (old, new) = (&before.gate, &self.gate);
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

    fn check_gate(&self, source: &Source) -> Result<(), Fault> {
        if self.gate.grant_ttl > LONGEST_GRANT {
            return Err(source.fault(&["gate", "grant_ttl"], format!("`grant_ttl` is at most {LONGEST_GRANT}")));
        }
        // Removal cannot be undone, and "6m" is easily meant as months.
        if self.gate.retention.is_some_and(|retention| retention < Span::seconds(86_400)) {
            return Err(
                source.fault(&["gate", "retention"], "`retention` is at least 1d; write it in days, as \"90d\"")
            );
        }
        if self.gate.lease < Span::seconds(1) {
            return Err(source.fault(&["gate", "lease"], "`lease` is at least 1s"));
        }
        if !(2..=json::MAX_DEPTH).contains(&self.limits.nesting) {
            return Err(source.fault(&["limits", "nesting"], format!("`nesting` is from 2 to {}", json::MAX_DEPTH)));
        }
        if let Some(url) = &self.gate.public_url
            && (!matches!(url.scheme(), "http" | "https") || url.query().or(url.fragment()).is_some())
        {
            return Err(source.fault(&["gate", "public_url"], "write an http(s) URL with no query or fragment"));
        }
        Ok(())
    }

    fn index_tokens(&mut self, source: &Source) -> Result<(), Fault> {
        let agents = self.agents.iter().filter_map(|(name, agent)| Some(("agents", name, agent.token_sha256?)));
        let approvers = self.approvers.iter().map(|(name, approver)| ("approvers", name, approver.token_sha256));
        let executors = self.executors.iter().map(|(name, executor)| ("executors", name, executor.token_sha256));
        for (table, name, token) in agents.chain(approvers).chain(executors) {
            check_name(source, table, name)?;
            // With one token for both, an agent could approve its own proposals.
            if let Some((_, other)) = self.token_holders.insert(token, (table, name.clone())) {
                let why = format!("`{other}` has the same token; each needs its own");
                return Err(source.fault(&[table, name, "token_sha256"], why));
            }
        }
        match self.agents.iter().find(|(_, agent)| agent.user.as_deref().is_some_and(|user| !is_person(user))) {
            Some((name, _)) => Err(source.fault(&["agents", name, "user"], PERSON_RULE)),
            None => Ok(()),
        }
    }
}

const PERSON_RULE: &str = "a person's name is 1 to 255 characters, none of them hidden";

/// People are often named by email address, so their names are freer than others.
pub fn is_person(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.trim() == name && !name.contains(actiond_core::text::is_hidden)
}

/// The one spelling by which people's names are compared.
pub fn folded(name: &str) -> String {
    name.to_lowercase()
}

pub(crate) fn check_name(source: &Source, table: &str, name: &str) -> Result<(), Fault> {
    let (usable, rule) = if table == "approvers" { (is_person(name), PERSON_RULE) } else { (is_name(name), NAME_RULE) };
    if usable { Ok(()) } else { Err(source.fault(&[table, name], format!("`{name}` cannot be a name; {rule}"))) }
}
