//! `[[notify]]`: who is told of what, and by which channel.

use std::path::PathBuf;

use actiond_core::glob;
use actiond_core::policy::Escalation;
use actiond_core::units::Span;
use lettre::message::Mailbox;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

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
    /// A proposal has ended, in any way. A route gets this only if it names it.
    Ended,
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
    /// The default is all but `ended`.
    pub events: Option<Vec<Topic>>,
    /// Leaves out proposals that policy sends to other groups or people than these.
    pub groups: Option<Vec<String>>,
    /// Names or globs. Leaves out the proposals and pauses of other agents.
    pub agents: Option<Vec<String>>,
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
    /// Names the secret that holds the password, or with `oauth` the client secret.
    pub secret: Option<String>,
    /// Signs in with an access token (XOAUTH2), rather than a password.
    pub oauth: Option<MailOauth>,
    /// The name that the gate gives in `EHLO`. The default is the domain of `from`.
    pub hello_name: Option<String>,
    /// Sends without TLS, to a relay that has none.
    #[serde(default)]
    pub plaintext: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailOauth {
    #[schemars(with = "String")]
    pub token_url: Url,
    pub client_id: String,
    pub scope: Option<String>,
    /// Names the secret that holds a refresh token. Without one, the client credentials grant is used.
    pub refresh_token_secret: Option<String>,
}

/// `name@example.com`, or `Name <name@example.com>`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Address(pub Mailbox);

#[derive(Debug, thiserror::Error)]
#[error(r#"`{0}` is not an email address; write one such as "finance@example.com" or "Finance <finance@example.com>""#)]
pub struct NotAnAddress(String);

impl TryFrom<String> for Address {
    type Error = NotAnAddress;

    fn try_from(text: String) -> Result<Self, NotAnAddress> {
        text.trim().parse().map(Self).map_err(|_| NotAnAddress(text))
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

impl Route {
    pub fn wants(&self, topic: Topic) -> bool {
        self.events.as_ref().map_or(topic != Topic::Ended, |topics| topics.contains(&topic))
    }

    /// What is about no one agent concerns every route.
    pub fn covers_agent(&self, agent: Option<&str>) -> bool {
        agent.is_none_or(|agent| glob::any_or_unset(self.agents.as_deref(), agent))
    }

    /// What was sent to nobody in particular concerns every route.
    pub fn covers(&self, escalations: &[Escalation]) -> bool {
        let is_among = |escalation: &Escalation, groups: &[String]| {
            escalation.approvers.is_empty() || escalation.approvers.iter().any(|wanted| groups.contains(wanted))
        };
        let admits = |groups: &Vec<String>| escalations.iter().any(|escalation| is_among(escalation, groups));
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
        let oauth = self.email.iter().flat_map(|email| &email.oauth).flat_map(|it| &it.refresh_token_secret);
        let email = self.email.iter().flat_map(|email| &email.secret).chain(oauth);
        slack.chain(email).chain(self.webhook.iter().map(|webhook| &webhook.secret)).map(String::as_str)
    }
}

impl Slack {
    pub fn base_url(&self) -> &str {
        self.api_url.as_ref().map_or("https://slack.com/api", |url| url.as_str().trim_end_matches('/'))
    }
}
