//! A signed statement of where the chain once ended. The chain alone cannot show that its tail was
//! cut off, or that all of it was written afresh; a checkpoint kept elsewhere can.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::keys::{SigningKey, VerifyingKey};
use crate::units::Timestamp;

const VERSION: &str = "actiond.checkpoint.1";

/// The newest entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub seq: i64,
    pub hash: Digest,
}

/// For `actiond audit verify --checkpoint`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub v: String,
    pub seq: i64,
    pub hash: Digest,
    pub at: Timestamp,
    pub signature: String,
}

impl Checkpoint {
    pub fn of(head: Head, at: Timestamp, key: &SigningKey) -> Self {
        let unsigned = Self { v: VERSION.into(), seq: head.seq, hash: head.hash, at, signature: String::new() };
        Self { signature: key.sign(&unsigned.statement()), ..unsigned }
    }

    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        self.v == VERSION && key.has_signed(&self.statement(), &self.signature)
    }

    fn statement(&self) -> Value {
        json!({ "v": self.v, "seq": self.seq, "hash": self.hash, "at": self.at })
    }
}
