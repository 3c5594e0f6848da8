//! Turns what a gate has recorded of one proposal into a case.
//!
//! The gate has already scrubbed credentials and masked sensitive values. Fields that only look like secrets are
//! masked here.

use std::collections::BTreeMap;

use actiond_core::masking::Masking;
use actiond_core::outcome::{Call, WriteStatus};
use actiond_core::sensitive::MASK;
use actiond_core::source::Source;
use actiond_core::upstream::Upstream;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};
use url::Url;

use crate::comparing::without_nulls;
use crate::error::{RecordError, Result};
use crate::import::secrets::is_secret_name;
use crate::package::Package;

const TEST_USER: &str = "test-user";

/// The parts of a reviewer's view of a proposal that a case is made from.
#[derive(Deserialize)]
pub struct Recorded {
    proposal_id: String,
    action: String,
    state: String,
    params: Value,
    user: Option<String>,
    #[serde(default)]
    facts: Map<String, Value>,
    result: Value,
    error: Value,
    calls: Vec<Call>,
}

pub struct RecordedCase {
    /// One `[[case]]` table.
    pub text: String,
    /// What the author must still fill in.
    pub gaps: Vec<String>,
}

pub fn case_of(package: &Package, mut recorded: Recorded) -> Result<RecordedCase> {
    let manifest = &package.manifest;
    if recorded.action != manifest.action {
        return Err(RecordError::OtherAction(recorded.action, manifest.action.clone()).into());
    }
    if !["succeeded", "failed", "unknown"].contains(&recorded.state.as_str()) {
        return Err(RecordError::NotRun(recorded.state).into());
    }
    if recorded.params.is_null() {
        return Err(RecordError::Pruned.into());
    }

    let mut gaps = Vec::new();
    let has_plain_result = manifest.has_no_code() && manifest.result.is_none();
    // A body that is not JSON is no more searched in a result than in an answer.
    if has_plain_result && recorded.result["body"].as_str().is_some_and(|text| !text.is_empty()) {
        recorded.result = Value::Null;
    }
    if let Some(last) = recorded.calls.last_mut().filter(|last| has_plain_result && last.answer.is_none()) {
        last.answer = recorded.result.get("body").map(|body| if body == "" { String::new() } else { body.to_string() });
    }
    if let Some(result) = recorded.result.as_object_mut().filter(|_| has_plain_result) {
        result.remove("headers");
    }
    if recorded.calls.iter().any(|call| call.status.is_some() && call.answer.is_none()) {
        gaps.push("the gate kept only the status of some answers; write their bodies, or set `keep_answers = true` in the manifest and record another proposal".into());
    }
    let is_other_text = |text: &String| !text.is_empty() && serde_json::from_str::<Value>(text).is_err();
    if recorded.calls.iter().any(|call| call.answer.as_ref().is_some_and(is_other_text)) {
        gaps.push("an answer that is cut short or is not JSON is left out, since no secret could be found in it; write its body".into());
    }
    let written = Source::new(&manifest.action, &package.text)?.to_json()?;
    let (_, upstreams) = package.suggested_upstreams()?;
    let calls: Vec<_> = recorded.calls.iter().map(|call| call_of(call, &upstreams)).collect::<Result<_>>()?;
    let mut case = json!({
        "name": format!("as proposal {} ran", recorded.proposal_id),
        "params": recorded.params,
        "user": recorded.user.as_ref().map(|_| TEST_USER),
        "lookups": lookups_from_facts(&written, &recorded.facts, &mut gaps),
        "state": recorded.state,
        "result": recorded.result,
        "error": recorded.error["code"],
        "call": calls,
    });
    let mut secrets = Vec::new();
    mask_secret_fields(&mut case, &mut secrets);
    if let Some(user) = &recorded.user {
        replace_user(&mut case, user);
        secrets.push(user.as_str().into());
    }
    // A secret may stand again under another name, or inside a path or a longer text.
    secrets.retain(|secret| secret != MASK);
    let masking = Masking::of(secrets.iter());
    for part in ["params", "lookups", "result", "call"] {
        masking.value(&mut case[part]);
    }
    if case.to_string().contains(MASK) {
        gaps.push(format!("some values are {MASK}; where the schema or the handler needs more, make one up"));
    }
    Ok(RecordedCase { text: to_toml(&without_nulls(case)), gaps })
}

fn call_of(call: &Call, upstreams: &BTreeMap<String, Upstream>) -> Result<Value> {
    let unknown = || RecordError::UnknownCall(format!("a {} request", call.method));
    let url = Url::parse(&call.url).map_err(|_| unknown())?;
    let base = upstreams.get(&call.upstream).map_or("", |upstream| upstream.url.path().trim_end_matches('/'));
    let pairs = |text: &str| Value::from_iter(form_urlencoded::parse(text.as_bytes()).into_owned());
    let has_no_repeats = |text: &&str| pairs(text).as_object().is_some_and(|it| it.len() == text.split('&').count());
    let json = serde_json::from_str::<Value>(&call.body).ok().filter(|body| body.is_object() || body.is_array());
    let is_form = |body: &&str| {
        json.is_none() && body.split('&').all(|pair| pair.contains('=')) && !body.contains([' ', '\n', '…'])
    };
    let answer = call.status.map(|status| {
        json!({ "status": status, "json": call.answer.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok()) })
    });
    let fault = if call.write == Some(WriteStatus::Refused) { "not-sent" } else { "no-answer" };
    Ok(json!({
        "request": format!("{} {}", call.method, url.path().strip_prefix(base).filter(|it| it.starts_with('/')).unwrap_or(url.path())),
        "query": url.query().filter(has_no_repeats).map(pairs),
        "form": Some(call.body.as_str()).filter(is_form).filter(has_no_repeats).map(pairs),
        "json": json,
        "fault": answer.is_none().then_some(fault),
        "answer": answer,
    }))
}

/// A lookup's answer is not kept, but a fact that is a plain path into it says what was there.
fn lookups_from_facts(manifest: &Value, facts: &Map<String, Value>, gaps: &mut Vec<String>) -> Option<Value> {
    let names = manifest["lookup"].as_array()?.iter().filter_map(|lookup| lookup["name"].as_str());
    let mut lookups = Value::from_iter(names.map(|name| (name, json!({ "json": {} }))));
    for (name, fact) in facts {
        let steps: Vec<_> = manifest["facts"][name]["value"].as_str().unwrap_or_default().split('.').collect();
        let is_plain = steps.iter().all(|step| step.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let place = match &steps[..] {
            ["lookups", path @ ..] if is_plain && path.get(1) == Some(&"json") => path
                .iter()
                .try_fold(&mut lookups, |within, step| Some(within.as_object_mut()?.entry(*step).or_insert(json!({})))),
            _ => None,
        };
        match place {
            Some(place) => *place = fact["value"].clone(),
            None => gaps.push(format!("add to `lookups` what the fact `{name}` is worked out from")),
        }
    }
    Some(lookups)
}

/// Masks each field that is named like a secret, also in JSON that a text holds, and collects their values.
fn mask_secret_fields(value: &mut Value, found: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_secret_fields(item, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_secret_name(name) && !field.is_boolean() && !field.is_null() {
                    let mask = if field.is_number() { json!(0) } else { json!(MASK) };
                    found.push(std::mem::replace(field, mask));
                } else {
                    mask_secret_fields(field, found);
                }
            }
        }
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            let Ok(mut inner) = serde_json::from_str::<Value>(text) else { return };
            let before = found.len();
            mask_secret_fields(&mut inner, found);
            if found.len() > before {
                *text = inner.to_string();
            }
        }
        _ => {}
    }
}

/// The case runs for a made-up user, so its requests and its result must name that one.
fn replace_user(value: &mut Value, user: &str) {
    match value {
        Value::String(text) if text == user => *text = TEST_USER.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_user(item, user)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_user(field, user)),
        _ => {}
    }
}

fn to_toml(case: &Value) -> String {
    let mut table = table_of(case, &["name", "params", "user", "lookups", "state", "result", "error"]);
    let calls = case["call"].as_array().into_iter().flatten();
    table["call"] = Item::ArrayOfTables(
        calls.map(|call| table_of(call, &["request", "query", "form", "json", "answer", "fault"])).collect(),
    );
    let mut document = DocumentMut::new();
    document["case"] = Item::ArrayOfTables(ArrayOfTables::from_iter([table]));
    document.to_string()
}

/// The keys are in the order in which an author would write them.
fn table_of(fields: &Value, keys: &[&str]) -> Table {
    keys.iter().filter_map(|key| Some((*key, inline(&fields[key])?))).collect()
}

/// TOML has no null.
fn inline(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(inline).collect(),
        Value::Object(fields) => fields.iter().filter_map(|(key, field)| Some((key, inline(field)?))).collect(),
    })
}
