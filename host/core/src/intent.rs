//! What is to be done, by whom and for whom: the one value that policy, approver and handler share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::json::canonical_struct;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub agent: String,
    /// The person the agent acts for, from its token.
    pub user: Option<String>,
    pub action: String,
    pub target: String,
    /// Validated, with defaults applied.
    pub params: Value,
}

impl Intent {
    pub fn hash(&self) -> Digest {
        #[derive(Serialize)]
        struct Hashed<'a> {
            action: &'a str,
            agent: &'a str,
            params: &'a Value,
            target: &'a str,
            user: &'a Option<String>,
            v: &'a str,
        }
        let Self { action, agent, params, target, user } = self;
        Digest::of(canonical_struct(&Hashed { action, agent, params, target, user, v: "actiond.intent.1" }, [params]))
    }
}
