//! A manifest's `[undo]`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::response::response_type;
use super::shape::Shape;
use crate::expr::{Expr, Reader, Types, Wanted};
use crate::source::{Fault, Place};
use crate::text::{NAME_RULE, is_name};

/// The proposal that takes this action back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoFile {
    action: String,
    /// Templates on `params`, `facts`, and `response`, which is the answer to the last write.
    #[expect(dead_code, reason = "read from the JSON form of the file")]
    params: Option<Value>,
    /// An expression that must be true for there to be an undo.
    when: Option<String>,
}

#[derive(Debug)]
pub struct UndoRule {
    pub place: Place,
    pub action: String,
    pub(super) params: Shape,
    pub(super) when: Option<Expr>,
}

impl UndoRule {
    /// `written` is the table as JSON.
    pub(crate) fn read(file: &UndoFile, written: &Value, reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let place = reader.source.place(&["undo", "action"]);
        if !is_name(&file.action) {
            return Err(place.fault(format!("`{}` cannot name an action; {NAME_RULE}", file.action)));
        }
        let types = types.clone().with("response", response_type());
        let path = ["undo", "params"];
        let params = Shape::parse(written.get("params").unwrap_or(&json!({})), &path, reader, &types, Wanted::Table)?;
        if !matches!(params, Shape::Map(_) | Shape::Template(_)) {
            return Err(reader.source.fault(&path, "`params` must be a table"));
        }
        let when = file.when.as_ref().map(|when| reader.condition(&["undo", "when"], when, &types)).transpose()?;
        Ok(Self { place, action: file.action.clone(), params, when })
    }

    /// Whether the parameters, which the agent can read, draw on this fact.
    pub fn reveals(&self, fact: &str) -> bool {
        self.params.expressions().iter().any(|expr| expr.may_read("facts", fact))
    }

    pub fn reads_response(&self) -> bool {
        self.params.expressions().iter().any(|expr| expr.mentions("response"))
    }

    /// The names of the parameters that it lists.
    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        self.params.keys()
    }
}
