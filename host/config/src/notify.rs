//! `[[notify]]`: who is told of what, and by which channel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use actiond_core::address::check_url;
use actiond_core::address::is_loopback;
use actiond_core::policy::Escalation;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name, suggestion};
use actiond_core::units::Span;
use lettre::message::Mailbox;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// A proposal waits for people.
    Escalated,
    /// It waits no longer: approved or denied, or else expired, cancelled or blocked.
    Decided,
    /// It has waited for `pending_after`.
    PendingTooLong,
    /// A write may or may not have happened.
    Unknown,
    /// A handler tried to send something outside its scope.
    ScopeViolation,
    /// An agent proposed an action that it does not have.
    UnknownAction,
    Paused,
    Resumed,
}

impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Takes exactly one of `slack`, `email` and `webhook`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub name: String,
    /// The default is all.
    pub events: Option<Vec<Topic>>,
    /// Leaves out proposals that policy sends to other groups or people than these.
    pub groups: Option<Vec<String>>,
    /// When `pending_too_long` is sent. The default is 1h.
    #[serde(default = "an_hour")]
    #[schemars(!default)]
    pub pending_after: Span,
    /// How long a notification is tried again. The default is 24h.
    #[serde(default = "a_day")]
    #[schemars(!default)]
    pub give_up_after: Span,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// An HTTP proxy, for Slack and webhooks.
    #[schemars(with = "Option<String>")]
    pub proxy: Option<Url>,
    pub slack: Option<Slack>,
    pub email: Option<Email>,
    pub webhook: Option<Webhook>,
}

fn an_hour() -> Span {
    Span::seconds(3600)
}

fn a_day() -> Span {
    Span::seconds(24 * 3600)
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    /// The channel's id, or `#name`.
    pub channel: String,
    /// Names the secret that holds the bot token.
    pub bot_secret: String,
    /// Names the secret that holds the app-level token. Without it, cards have no Approve or Deny.
    pub app_secret: Option<String>,
    /// The default is `https://slack.com/api`.
    #[schemars(with = "Option<String>")]
    pub api_url: Option<Url>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    /// `smtp://HOST:587` for STARTTLS, or `smtps://HOST:465` for TLS from the start.
    #[schemars(with = "String")]
    pub server: Url,
    pub from: Address,
    pub to: Vec<Address>,
    pub username: Option<String>,
    /// Names the secret that holds the password.
    pub secret: Option<String>,
    /// Sends without TLS, to a relay that has none.
    #[serde(default)]
    pub plaintext: bool,
}

/// `name@example.com`, or `Name <name@example.com>`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Address(pub Mailbox);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let advice = "write one such as \"finance@example.com\" or \"Finance <finance@example.com>\"";
        text.trim().parse().map(Self).map_err(|_| format!("`{text}` is not an email address; {advice}"))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    #[schemars(with = "String")]
    pub url: Url,
    /// Names the secret that holds the `whsec_` key, or several on lines of their own.
    pub secret: String,
    /// Permits plain `http` beyond loopback.
    #[serde(default)]
    pub plaintext: bool,
}

/// The key at fault, and why.
type Flaw = (&'static str, String);

impl Route {
    pub fn wants(&self, topic: Topic) -> bool {
        self.events.as_ref().is_none_or(|topics| topics.contains(&topic))
    }

    /// What was sent to nobody in particular concerns every route.
    pub fn covers(&self, escalations: &[Escalation]) -> bool {
        let admits = |groups: &Vec<String>| escalations.iter().any(|escalation| escalation.admits("", groups));
        escalations.is_empty() || self.groups.as_ref().is_none_or(admits)
    }

    pub fn kind(&self) -> &'static str {
        match (&self.slack, &self.email) {
            (Some(_), _) => "slack",
            (_, Some(_)) => "email",
            _ => "webhook",
        }
    }

    /// Mail goes to each address apart, so that one bad address keeps nobody else untold. Other
    /// channels have one recipient, with no name.
    pub fn recipients(&self) -> Vec<String> {
        let addresses = |email: &Email| email.to.iter().map(|to| to.0.email.to_string()).collect();
        self.email.as_ref().map_or_else(|| vec![String::new()], addresses)
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let slack = self.slack.iter().flat_map(|slack| std::iter::once(&slack.bot_secret).chain(&slack.app_secret));
        let email = self.email.iter().flat_map(|email| &email.secret);
        slack.chain(email).chain(self.webhook.iter().map(|webhook| &webhook.secret)).map(String::as_str)
    }

    fn check(&self, settings: &Settings) -> Result<(), Flaw> {
        require(is_name(&self.name), "name", format!("this cannot name a route; {NAME_RULE}"))?;
        let namesakes = settings.notify.iter().filter(|other| other.name == self.name).count();
        require(namesakes == 1, "name", format!("two routes are named `{}`; each needs its own name", self.name))?;
        let channels = [self.slack.is_some(), self.email.is_some(), self.webhook.is_some()];
        let channels = channels.into_iter().filter(|given| *given).count();
        require(channels == 1, "name", "a route takes exactly one of `slack`, `email` and `webhook`")?;
        let all = "an empty list would match nothing; leave the key out to match all";
        require(self.events.as_ref().is_none_or(|topics| !topics.is_empty()), "events", all)?;
        require(self.groups.as_ref().is_none_or(|groups| !groups.is_empty()), "groups", all)?;
        if let Some(proxy) = &self.proxy {
            require(self.email.is_none(), "proxy", "email cannot go through an HTTP proxy")?;
            check_url(proxy, true).map_err(|why| ("proxy", why.to_string()))?;
        }
        let channel = self.slack.iter().map(Slack::check).chain(self.email.iter().map(Email::check));
        let mut channel = channel.chain(self.webhook.iter().map(Webhook::check));
        channel.try_for_each(|outcome| outcome.map_err(|why| (self.kind(), why)))?;
        self.secret_names().try_for_each(|name| check_secret(name, settings).map_err(|why| (self.kind(), why)))
    }
}

fn require(holds: bool, key: &'static str, why: impl Into<String>) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err((key, why.into())) }
}

fn check_secret(name: &str, settings: &Settings) -> Result<(), String> {
    // Not echoed: a common slip is to paste the token itself here.
    if !is_name(name) || ["xoxb-", "xapp-", "whsec_", "grant_"].iter().any(|start| name.starts_with(start)) {
        return Err("write the name of a file in the secrets folder; `actiond secret set NAME` makes one".into());
    }
    match settings.upstreams.iter().find(|(_, upstream)| upstream.auth.secrets().any(|secret| secret == name)) {
        // An agent that could post as the approval bot could also rewrite its cards.
        Some((upstream, _)) => Err(format!("`{name}` belongs to upstream `{upstream}`; a route needs its own secret")),
        None => Ok(()),
    }
}

impl Slack {
    pub fn base_url(&self) -> &str {
        self.api_url.as_ref().map_or("https://slack.com/api", |url| url.as_str().trim_end_matches('/'))
    }

    fn check(&self) -> Result<(), String> {
        if self.channel.is_empty() || self.channel.contains(char::is_whitespace) {
            return Err(
                "`channel` is a channel's id, such as \"C0123456789\", or its name, such as \"#approvals\"".into()
            );
        }
        self.api_url.as_ref().map_or(Ok(()), |url| check_web_url(url, false, "use `https`"))
    }
}

impl Email {
    fn check(&self) -> Result<(), String> {
        let server = &self.server;
        let has_more = !server.username().is_empty() || server.password().is_some() || server.query().is_some();
        Err(match server.scheme() {
            "smtp" | "smtps" if has_more => "`server` takes only a host and port; sign in with `username` and `secret`",
            "smtps" if self.plaintext => "`plaintext` needs an `smtp://` server",
            "smtp" | "smtps" if server.has_host() => return self.check_people(),
            _ => "write `server` as \"smtp://HOST:587\" for STARTTLS, or \"smtps://HOST:465\"",
        }
        .into())
    }

    fn check_people(&self) -> Result<(), String> {
        // The host of an `smtp` URL is never parsed as an address.
        let is_local = matches!(self.server.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        Err(match (&self.username, &self.secret) {
            _ if self.to.is_empty() => "`to` needs at least one address",
            (Some(_), None) | (None, Some(_)) => "`username` and `secret` go together",
            (Some(_), _) if self.plaintext && !is_local => "a password is never sent without TLS; remove `plaintext`",
            _ => return Ok(()),
        }
        .into())
    }
}

impl Webhook {
    fn check(&self) -> Result<(), String> {
        check_web_url(&self.url, self.plaintext, "use `https`, or set `plaintext = true`")
    }
}

fn check_web_url(url: &Url, plaintext: bool, advice: &str) -> Result<(), String> {
    if url.scheme() == "http" && !plaintext && !is_loopback(url) {
        return Err(format!("plain `http` is only for loopback; {advice}"));
    }
    check_url(url, true).map_err(|why| why.to_string())
}

/// Validates the routes and Slack users, and makes paths relative to `root`.
pub(crate) fn prepare(settings: &mut Settings, source: &Source, root: &Path) -> Result<(), Fault> {
    for (at, route) in settings.notify.iter().enumerate() {
        route.check(settings).map_err(|(key, why)| source.fault(&["notify", &at.to_string(), key], why))?;
    }
    let mut taken = BTreeMap::new();
    for (name, user) in settings.approvers.iter().filter_map(|(name, it)| Some((name, it.slack_user.as_ref()?))) {
        let fault = |why: String| source.fault(&["approvers", name, "slack_user"], why);
        if !user.starts_with(['U', 'W']) || !user.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()) {
            return Err(fault("write a member id such as \"U0123456789\": in Slack, Profile, Copy member ID".into()));
        }
        if let Some(other) = taken.insert(user, name) {
            return Err(fault(format!("`{other}` has the same Slack user; each needs its own")));
        }
    }
    let ca_files = settings.notify.iter_mut().filter_map(|route| route.ca_file.as_mut());
    ca_files.for_each(|path| *path = root.join(&*path));
    Ok(())
}

/// What loads, but would leave someone untold or unable to answer.
pub(crate) fn warnings(settings: &Settings, source: &Source) -> Vec<Fault> {
    let mut warnings = Vec::new();
    let people = settings.approvers.iter().flat_map(|(name, approver)| approver.groups.iter().chain([name]));
    let known: Vec<_> = people.chain(settings.sso.iter().flat_map(|sso| &sso.groups)).map(String::as_str).collect();
    let has_slack_users = settings.approvers.values().any(|approver| approver.slack_user.is_some());
    for (at, route) in settings.notify.iter().enumerate() {
        let mut warn = |key, why: String| warnings.push(source.fault(&["notify", &at.to_string(), key], why));
        for group in route.groups.iter().flatten().filter(|group| !known.contains(&group.as_str())) {
            warn("groups", format!("there is no group or approver `{group}`{}", suggestion(group, known.clone())));
        }
        if route.slack.as_ref().is_some_and(|slack| slack.app_secret.is_some()) && !has_slack_users {
            warn("slack", "no approver has a `slack_user`, so nobody can use the buttons".into());
        }
        if route.webhook.is_none() && settings.gate.public_url.is_none() {
            warn("name", "without `public_url` under [gate], links lead to the review listener's own address".into());
        }
    }
    warnings
}
