//! Fills in an action's undo, once it has run.

use serde_json::{Map, json};

use super::attempt::Scope;
use crate::expr::ExprError;
use crate::json;
use crate::masking::Masking;
use crate::sensitive::MASK;
use crate::undo::UndoOffer;
use crate::units::Size;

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
