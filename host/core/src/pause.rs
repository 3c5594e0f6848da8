//! A stop on new runs, until a person lifts it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::parsed::ParseError;
use crate::units::Timestamp;

/// Stands in [`Pause::by`] when no person made the pause.
pub const BREAKER: &str = "the breaker";

/// `everything`, `agent:NAME` or `action:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum PauseScope {
    Everything,
    Agent(String),
    Action(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub scope: PauseScope,
    /// A person, or `the breaker`.
    pub by: String,
    pub note: Option<String>,
    pub at: Timestamp,
}

impl PauseScope {
    /// Such as ``Agent `support-bot` ``, to start a sentence.
    pub fn in_words(&self) -> String {
        match self {
            Self::Everything => "Everything".into(),
            Self::Agent(name) => format!("Agent `{name}`"),
            Self::Action(name) => format!("Action `{name}`"),
        }
    }
}

impl fmt::Display for PauseScope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("everything"),
            Self::Agent(name) => write!(f, "agent:{name}"),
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
        match text.split_once(':').filter(|(_, name)| crate::text::is_name(name)) {
            None if text == "everything" => Ok(Self::Everything),
            Some(("agent", name)) => Ok(Self::Agent(name.into())),
            Some(("action", name)) => Ok(Self::Action(name.into())),
            _ => Err(ParseError::PauseScope),
        }
    }
}
