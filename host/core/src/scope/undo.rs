//! A manifest's `[undo]`, and how it is filled in after a run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::attempt::Scope;
use super::response::response_type;
use super::shape::Shape;
use crate::expr::{Expr, ExprError, Reader, Types, Wanted};
use crate::json;
use crate::masking::Masking;
use crate::sensitive::MASK;
use crate::source::{Fault, Place};
use crate::text::{NAME_RULE, is_name};
use crate::undo::UndoOffer;
use crate::units::Size;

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
    params: Shape,
    when: Option<Expr>,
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

impl Scope {
    /// For after a run that may have written. `None` if the action has no undo; an error says why this run has none.
    pub fn undo(&mut self, masking: &Masking, limit: Size) -> Option<Result<UndoOffer, String>> {
        let action = self.action.clone();
        let manifest = &action.manifest;
        let undo = manifest.undo.as_ref()?;
        match self.last_write.take() {
            Some((answer, has_body)) => self.vars.set_response(&answer.for_expressions(has_body), answer.body.len()),
            None => self.vars.unset("response"),
        }
        let fill = || {
            let failed = |error: ExprError| error.without_values().to_string();
            if let Some(when) = &undo.when
                && !when.holds(&self.vars).map_err(failed)?
            {
                return Err(format!("the action has an undo only if `{}`", when.source()));
            }
            let params = undo.params.fill(&self.vars).map_err(failed)?.to_json().unwrap_or_else(|| json!({}));
            let mut masked = params.clone();
            masking.value(&mut masked);
            // Nothing else here can be sensitive, and an agent must not be rid of its undo by choosing a password.
            if masked != params && undo.reads_response() {
                return Err("its parameters would hold a sensitive value".into());
            }
            let after = manifest.facts.iter().filter(|fact| self.facts.contains_key(&fact.name));
            let after = after.filter_map(|fact| Some((fact.name.clone(), fact.value_after(manifest, &self.vars)?)));
            let expected: Map<_, _> = after.filter(|(_, value)| *value != MASK).collect();
            if params.to_string().len() > limit.0 || !json::fits_in_a_record(&json!([params, expected])) {
                return Err(format!(
                    "its parameters are over the `proposal` limit of {limit}, or are nested too deeply"
                ));
            }
            Ok(UndoOffer { action: undo.action.clone(), params, expected })
        };
        Some(fill())
    }
}
