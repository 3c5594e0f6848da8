//! What is to be done, by whom and for whom: the one value that policy, approver and handler share.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::json::Versioned;

/// The ids of one user's connections, by upstream.
pub type ConnectionIds = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub agent: String,
    /// The person the agent acts for, from its token.
    pub user: Option<String>,
    pub action: String,
    pub target: String,
    /// Validated, with defaults applied. A sensitive parameter reads `[sensitive]`.
    pub params: Value,
    /// A salted hash of the sensitive parameters, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitive_hash: Option<Digest>,
    /// The user's own connections that it would use, by upstream. Connecting anew gives another id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub connections: ConnectionIds,
}

impl Intent {
    /// The connections are left out, so that a repeat is still recognised once its user has connected anew.
    pub fn hash(&self) -> Digest {
        if !self.connections.is_empty() {
            return Self { connections: BTreeMap::new(), ..self.clone() }.hash();
        }
        Digest::of_json(&Versioned { v: "actiond.intent.1", fields: self })
    }
}
