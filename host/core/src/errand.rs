//! Short work that someone is waiting for, which an executor does apart from its runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::lookup::LookupWork;

/// Each is answered with a [`crate::lookup::LookupAnswer`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Lookup(Box<LookupWork>),
    Exchange(ExchangeWork),
}

/// Its answer has the sealed tokens under [`ExchangeWork::SEALED`].
#[derive(Clone, Serialize, Deserialize)]
pub struct ExchangeWork {
    pub id: String,
    /// It holds the code.
    pub grant: String,
    pub action: String,
    pub within_ms: u64,
}

impl ExchangeWork {
    pub const SEALED: &str = "sealed";
}

impl std::fmt::Debug for ExchangeWork {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "exchange {}", self.id)
    }
}

impl Errand {
    pub fn id(&self) -> &str {
        match self {
            Self::Lookup(work) => &work.id,
            Self::Exchange(work) => &work.id,
        }
    }

    pub fn action(&self) -> &str {
        match self {
            Self::Lookup(work) => &work.intent.action,
            Self::Exchange(work) => &work.action,
        }
    }

    /// Whose share of the room it takes. People's exchanges have one share, under no agent's name.
    pub fn agent(&self) -> &str {
        match self {
            Self::Lookup(work) => &work.intent.agent,
            Self::Exchange(_) => "",
        }
    }

    /// How long the gate waits for the answer.
    pub fn within(&self) -> Duration {
        Duration::from_millis(match self {
            Self::Lookup(work) => work.within_ms,
            Self::Exchange(work) => work.within_ms,
        })
    }
}
