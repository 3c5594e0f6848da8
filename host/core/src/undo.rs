//! The proposal that would take an action back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::digest::Digest;
use crate::keys::{SigningKey, VerifyingKey};

/// The executor fills this in, since only it sees the answer to the write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UndoOffer {
    pub action: String,
    pub params: Value,
    /// What the first proposal made each fact that has a `to`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub expected: Map<String, Value>,
}

/// It is signed, so that an edited row cannot make a reviewer's click propose something else.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignedUndo {
    #[serde(flatten)]
    pub offer: UndoOffer,
    signature: String,
}

/// Says of a proposal that it is an undo.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undoes {
    pub proposal_id: String,
    /// The reviewer who asked for it.
    pub by: String,
    /// As in [`UndoOffer`].
    pub expected: Map<String, Value>,
}

fn statement(proposal_id: &str, intent_hash: Digest, offer: &UndoOffer) -> Value {
    json!({ "v": "actiond.undo.1", "proposal_id": proposal_id, "intent_hash": intent_hash, "offer": offer })
}

impl SignedUndo {
    /// `intent_hash` must come from a verified grant.
    pub(crate) fn new(offer: UndoOffer, proposal_id: &str, intent_hash: Digest, key: &SigningKey) -> Self {
        Self { signature: key.sign(&statement(proposal_id, intent_hash, &offer)), offer }
    }

    pub(crate) fn verified(&self, proposal_id: &str, intent_hash: Digest, key: &VerifyingKey) -> Option<&UndoOffer> {
        key.has_signed(&statement(proposal_id, intent_hash, &self.offer), &self.signature).then_some(&self.offer)
    }
}
