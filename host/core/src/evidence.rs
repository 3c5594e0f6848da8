//! What an agent says that it read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text that led the agent to propose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `source` and `text`")]
pub struct Evidence {
    /// Where it came from, such as a ticket's id.
    pub source: String,
    pub text: String,
}
