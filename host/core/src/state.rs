//! The states of a proposal, and which may follow which.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::parsed::ParseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Running,
    Succeeded,
    Failed,
    Unknown,
    Blocked,
    Denied,
    Expired,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 10] = [
        Self::Pending,
        Self::Approved,
        Self::Running,
        Self::Succeeded,
        Self::Failed,
        Self::Unknown,
        Self::Blocked,
        Self::Denied,
        Self::Expired,
        Self::Cancelled,
    ];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Approved | Self::Running)
    }

    pub fn may_become(self, next: Self) -> bool {
        use State::*;
        match self {
            Pending => matches!(next, Pending | Approved | Denied | Blocked | Expired | Cancelled),
            // It becomes unknown if a retry is called off after an earlier attempt may have written.
            Approved => matches!(next, Running | Pending | Blocked | Expired | Cancelled | Unknown),
            // Policy judges it again if its facts have changed.
            Running => matches!(next, Succeeded | Failed | Unknown | Approved | Pending | Blocked),
            Unknown => matches!(next, Succeeded | Failed),
            Succeeded | Failed | Blocked | Denied | Expired | Cancelled => false,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Blocked => "blocked",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
        }
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for State {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        Self::ALL.into_iter().find(|state| state.as_str() == name).ok_or_else(|| {
            let hint = crate::text::suggestion(name, Self::ALL.map(Self::as_str));
            let hint = format!("{hint} (valid: {})", Self::ALL.map(Self::as_str).join(", "));
            ParseError::State { name: name.into(), hint }
        })
    }
}
