//! A stop on new runs, until a person lifts it or its time is up.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::intent::Intent;
use crate::parsed::ParseError;
use crate::text::{is_name, is_person};
use crate::units::Timestamp;

/// Stands in [`Pause::by`] when no person made the pause.
pub const BREAKER: &str = "the breaker";

/// `everything`, `agent:NAME`, `user:NAME` or `action:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum PauseScope {
    Everything,
    Agent(String),
    /// Whatever any agent proposes for this person.
    User(String),
    Action(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub scope: PauseScope,
    /// A person, or `the breaker`.
    pub by: String,
    pub note: Option<String>,
    pub at: Timestamp,
    /// When it ends by itself, after the breaker's `cool_down`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Pause {
    /// Such as "until a person resumes it". Another pause may outlast a cool-down.
    pub fn end_in_words(&self) -> String {
        match self.until {
            Some(until) => until.date_time().format("at least until %Y-%m-%d %H:%M:%S UTC").to_string(),
            None => "until a person resumes it".into(),
        }
    }
}

impl PauseScope {
    pub fn covers(&self, intent: &Intent) -> bool {
        match self {
            Self::Everything => true,
            Self::Agent(name) => *name == intent.agent,
            Self::User(name) => Some(name) == intent.user.as_ref(),
            Self::Action(name) => *name == intent.action,
        }
    }

    /// Such as ``Agent `support-bot` ``, to start a sentence.
    pub fn in_words(&self) -> String {
        match self {
            Self::Everything => "Everything".into(),
            Self::Agent(name) => format!("Agent `{name}`"),
            Self::User(name) => format!("User `{name}`"),
            Self::Action(name) => format!("Action `{name}`"),
        }
    }
}

impl fmt::Display for PauseScope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("everything"),
            Self::Agent(name) => write!(f, "agent:{name}"),
            Self::User(name) => write!(f, "user:{name}"),
            Self::Action(name) => write!(f, "action:{name}"),
        }
    }
}

impl From<PauseScope> for String {
    fn from(scope: PauseScope) -> Self {
        scope.to_string()
    }
}

impl TryFrom<String> for PauseScope {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            None if text == "everything" => Ok(Self::Everything),
            Some(("agent", name)) if is_name(name) => Ok(Self::Agent(name.into())),
            Some(("user", name)) if is_person(name) => Ok(Self::User(name.into())),
            Some(("action", name)) if is_name(name) => Ok(Self::Action(name.into())),
            _ => Err(ParseError::PauseScope),
        }
    }
}
