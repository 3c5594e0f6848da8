//! A manifest as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::facts::FactFile;
use crate::scope::{LookupFile, RuleFile, UndoFile};
use crate::units::{Size, Span};

/// `handlers/NAME.toml`: one action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "actiond action manifest")]
pub struct ManifestFile {
    /// The name that agents propose and policy matches.
    pub(super) action: String,
    /// The author's label. It is no part of what an approval binds.
    pub(super) version: Option<String>,
    pub(super) origin: Option<super::Origin>,
    /// What agents are told the action does.
    pub(super) description: String,
    pub(super) effect: Effect,
    /// A file beside the manifest, or `builtin:request`.
    pub(super) component: String,
    /// The component file's SHA-256.
    pub(super) sha256: Option<Digest>,
    /// What is acted on, from the parameters.
    #[serde(default)]
    pub(super) target: String,
    /// The sentence that an approver reads. The default is the action and its target.
    pub(super) summary: Option<String>,
    /// May run again after an unknown outcome.
    #[serde(default)]
    pub(super) idempotent: bool,
    /// Where a person should look to learn whether a write with an unknown outcome happened.
    pub(super) how_to_check: Option<String>,
    /// May succeed without an accepted write.
    #[serde(default)]
    pub(super) may_skip: bool,
    /// It sends nothing. Its client asks the gate, and then does the work itself.
    #[serde(default)]
    pub(super) advisory: bool,
    /// Keeps the upstream's answers with each proposal, where reviewers can read them, for `handler test --record`.
    #[serde(default)]
    pub(super) keep_answers: bool,
    /// For policy.
    #[serde(default)]
    pub(super) labels: Vec<String>,
    /// Parameters, such as passwords, that are masked wherever they are shown, and erased when the proposal ends.
    #[serde(default)]
    pub(super) sensitive: Vec<String>,
    /// An expression on `response`, `responses` and `pages` that gives what the agent gets.
    pub(super) result: Option<String>,
    /// Fields that are taken out of the result, at any depth.
    #[serde(default)]
    pub(super) drop_from_result: Vec<String>,
    /// Conditions on a proposal that JSON Schema cannot express.
    #[serde(default)]
    pub(super) require: Vec<RequirementFile>,
    /// A JSON Schema (2020-12) for the parameters. The default takes none.
    pub(super) params: Option<Map<String, Value>>,
    /// Where a person can see the target.
    pub(super) link: Option<String>,
    /// Reads that tell the gate the real state of the target.
    #[serde(default)]
    pub(super) lookup: Vec<LookupFile>,
    /// What is taken from the lookups' answers, for policy and people to judge.
    #[serde(default)]
    pub(super) facts: BTreeMap<String, FactFile>,
    pub(super) undo: Option<UndoFile>,
    /// The requests that the component may send.
    #[serde(default)]
    pub(super) egress: Vec<RuleFile>,
    #[serde(default)]
    pub(super) limits: RunLimits,
    /// Passed to the component, and visible to expressions.
    #[serde(default)]
    #[expect(dead_code, reason = "read from the JSON form of the file, which is what the digest covers")]
    settings: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RequirementFile {
    /// An expression that must be true.
    pub(super) that: String,
    /// What the agent is told when it is not.
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Reversible,
    Irreversible,
}

impl Effect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Reversible => "reversible",
            Self::Irreversible => "irreversible",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunLimits {
    /// For one attempt, requests included.
    pub timeout: Span,
    pub memory: Size,
}

impl Default for RunLimits {
    fn default() -> Self {
        Self { timeout: Span::seconds(30), memory: Size::mib(128) }
    }
}
