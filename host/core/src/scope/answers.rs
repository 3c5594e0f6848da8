//! What an attempt's answers come to: a verdict on each, and at the end the result.

use serde_json::{Value, json};

use super::attempt::Scope;
use super::message::{Admitted, Answer};
use super::rule::Rule;
use super::walk::Latest;
use crate::expr::Expr;
use crate::outcome::{Remarks, WriteStatus};
use crate::sensitive::MASK;
use crate::text::excerpt;
use crate::units::Size;

/// What the host makes of a run that has ended well.
#[derive(Debug, Default)]
pub struct Conclusion {
    /// `None` where the handler's own result stands.
    pub result: Option<Value>,
    pub remarks: Remarks,
}

impl Scope {
    /// Notes an answer for later rules, and says what became of the call.
    pub fn answered(&mut self, call: &Admitted, answer: &Answer) -> WriteStatus {
        self.note_answer(call, answer, None)
    }

    /// For an answer whose body could not be read, because of `why`.
    pub fn answered_without_body(&mut self, call: &Admitted, head: &Answer, why: &str) -> WriteStatus {
        self.note_answer(call, head, Some(why.into()))
    }

    fn note_answer(&mut self, call: &Admitted, answer: &Answer, lost_body: Option<String>) -> WriteStatus {
        let action = self.action.clone();
        let manifest = &action.manifest;
        let rule = &manifest.egress[call.rule];
        let kept_as = rule.name.as_ref().filter(|_| manifest.reads_responses);
        let has_conditions = rule.refused_when.is_some() || rule.accepted_when.is_some() || rule.unfinished.is_some();
        let is_read = has_conditions || kept_as.is_some() || rule.pages.is_some() || manifest.result.is_some();
        let response = is_read.then(|| answer.for_expressions(lost_body.is_none()));
        if let Some(response) = &response {
            self.vars.set_response(response, answer.body.len());
            self.set_item(call.item.as_ref());
        }
        let (by_status, verdict) = self.judge(rule, answer, lost_body.is_some());
        if let Some((when, message)) = &rule.unfinished
            && verdict == WriteStatus::Accepted
            // "Done" is said only of what is known to be done.
            && when.holds(&self.vars) != Ok(false)
        {
            self.unfinished = Some(message.clone());
        }
        if let Some((name, response)) = kept_as.zip(response).filter(|_| by_status == WriteStatus::Accepted) {
            self.keep(name, answer, response);
        }
        if call.writes && verdict == WriteStatus::Accepted && manifest.undo.is_some() {
            self.last_write = Some((answer.clone(), lost_body.is_none()));
        }
        self.latest = Some(Latest { rule: call.rule, answer: answer.clone(), verdict, lost_body });
        verdict
    }

    /// The verdict before `refused_when` is asked, and after.
    fn judge(&self, rule: &Rule, answer: &Answer, has_lost_body: bool) -> (WriteStatus, WriteStatus) {
        let mut by_status = WriteStatus::of_status(answer.status);
        // A tool that fails may have acted first.
        if rule.tool.is_some() && by_status == WriteStatus::Accepted && answer.is_tool_error() {
            by_status = if rule.writes { WriteStatus::InDoubt } else { WriteStatus::Refused };
        }
        match rule.accepted_when.as_ref().filter(|_| by_status != WriteStatus::Accepted).map(|it| it.holds(&self.vars))
        {
            Some(Ok(true)) => by_status = WriteStatus::Accepted,
            Some(Err(_)) => return (WriteStatus::InDoubt, WriteStatus::InDoubt),
            None | Some(Ok(false)) => {}
        }
        let refused_when = rule.refused_when.as_ref().filter(|_| by_status != WriteStatus::Refused);
        let verdict = match refused_when.map(|refused| refused.holds(&self.vars)) {
            Some(_) if has_lost_body => WriteStatus::InDoubt,
            None | Some(Ok(false)) => by_status,
            Some(Ok(true)) => WriteStatus::Refused,
            Some(Err(_)) => WriteStatus::InDoubt,
        };
        (by_status, verdict)
    }

    /// An answer that does not fit stays in the list without its body, so that a rule which reads it fails
    /// to evaluate rather than seeing too few answers.
    fn keep(&mut self, name: &str, answer: &Answer, response: Value) {
        match self.room.checked_sub(answer.body.len()) {
            Some(left) => {
                self.room = left;
                self.vars.keep_response(name, &response, answer.body.len());
            }
            None => self.vars.keep_response(name, &answer.for_expressions(false), 0),
        }
        for (offered, rule) in self.offered.iter_mut().zip(&self.action.manifest.egress) {
            if rule.depends_on_answers_to(name) {
                offered.take();
            }
        }
    }

    /// For a run that has ended well. No result is larger than `limit`.
    pub fn conclude(&mut self, limit: Size) -> Conclusion {
        let action = self.action.clone();
        let made = match &action.manifest.result {
            Some(shape) => Some(self.shaped_result(shape, limit)),
            None => action.manifest.has_no_code().then(|| self.plain_result(limit)),
        };
        let (mut result, note) = made.unzip();
        if let Some(result) = result.as_mut().filter(|_| action.manifest.result.is_some()) {
            drop_fields(result, &action.manifest.dropped_fields);
        }
        let notes: Vec<_> = note.flatten().into_iter().chain(self.walk.note_of_more_pages()).collect();
        let on_result = (!notes.is_empty()).then(|| notes.join(" "));
        Conclusion { result, remarks: Remarks { on_result, unfinished: self.unfinished.take(), on_undo: None } }
    }

    /// A `result` may be there to keep something from the agent, so no fault in it quotes the answer.
    fn shaped_result(&self, shape: &Expr, limit: Size) -> (Value, Option<String>) {
        let why = match shape.eval(&self.vars).map(Option::unwrap_or_default) {
            Ok(result) if !crate::json::fits_in_a_record(&result) => "it is nested too deeply".into(),
            Ok(result) if size(&result) <= limit.0 => return (result, None),
            Ok(_) => format!("it is over the `result` limit of {limit}"),
            Err(error) => match self.latest.as_ref().and_then(|latest| latest.lost_body.clone()) {
                Some(lost) => lost,
                None => error.without_values().cause_in_words(),
            },
        };
        (Value::Null, Some(format!("The result is null, because the action's `result` failed: {why}.")))
    }

    fn plain_result(&mut self, limit: Size) -> (Value, Option<String>) {
        let Some(latest) = &self.latest else { return (Value::Null, None) };
        let mut result = latest.answer.for_agents();
        if self.action.manifest.egress[latest.rule].tool.is_some() {
            result = json!({ "body": result["body"].take() });
        }
        if let Some((items, more)) = self.walk.take_pages_of(latest.rule) {
            result["body"] = items.into();
            result["more"] = more.into();
        }
        drop_fields(&mut result["body"], &self.action.manifest.dropped_fields);
        let why = match &latest.lost_body {
            Some(lost) => {
                result["body"] = Value::Null;
                format!("The answer's body is left out: {lost}.")
            }
            None if size(&result) > limit.0 || !crate::json::fits_in_a_record(&result) => cut(&mut result, limit),
            None => return (result, None),
        };
        result["cut"] = json!(true);
        (result, Some(why))
    }
}

/// At any depth. A text that names one as JSON would is emptied, since a document may come as text.
fn drop_fields(value: &mut Value, names: &[String]) {
    match value {
        _ if names.is_empty() => {}
        Value::Object(fields) => {
            fields.retain(|name, _| !names.contains(name));
            fields.values_mut().for_each(|field| drop_fields(field, names));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_fields(item, names)),
        Value::String(text) if names.iter().any(|name| text.contains(&format!("\"{name}\":"))) => *text = MASK.into(),
        _ => {}
    }
}

fn size(value: &Value) -> usize {
    value.to_string().len()
}

/// Leaves the first items of a list, or else the start of the text, and says so.
fn cut(result: &mut Value, limit: Size) -> String {
    let body = result["body"].take();
    let whole = size(&body);
    let mut room = limit.0.saturating_sub(size(result) + 16);
    let kept = match body {
        _ if result.get("encoding").is_some() => "none of it",
        Value::Array(mut items)
            if items.first().is_some_and(|first| size(first) < room) && items.iter().all(is_shallow) =>
        {
            let fitting =
                items.iter().map_while(|item| room.checked_sub(size(item) + 1).map(|left| room = left)).count();
            items.truncate(fitting);
            result["body"] = items.into();
            "only its first items"
        }
        other => {
            let text = other.as_str().map_or_else(|| other.to_string(), String::from);
            // JSON may take six bytes to write one character.
            result["body"] = excerpt(&text, room / 6).into();
            "only its start, as text"
        }
    };
    format!("The answer's body takes {whole} bytes, and the `result` limit is {limit}, so the result holds {kept}.")
}

fn is_shallow(item: &Value) -> bool {
    crate::json::fits_in_a_record(&json!([[item]]))
}
