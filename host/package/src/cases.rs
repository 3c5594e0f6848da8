//! `cases.toml`: a handler's tests, and the stand-in upstream that plays them.

use std::collections::{BTreeMap, VecDeque};

use actiond_core::outcome::ErrorCode;
use actiond_core::scope::{Admitted, Answer};
use actiond_core::source::{Fault, Place, Source};
use actiond_core::{binary, json};
use actiond_executor::{Transport, Undelivered};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::comparing::{decode_fields, difference, fields_as_text, sent_parts, without_nulls};

/// A handler's tests, for `actiond handler test`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "actiond handler cases")]
pub struct CasesFile {
    pub case: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// What the agent proposes.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// The person whom the agent acts for.
    pub user: Option<String>,
    /// The answer to each lookup, by its name. A lookup that is not here must be among the calls.
    #[serde(default)]
    pub(crate) lookups: BTreeMap<String, Reply>,
    /// All the facts, less those that are null.
    pub facts: Option<Map<String, Value>>,
    /// All the parameters of its undo.
    pub undo: Option<Map<String, Value>>,
    /// How it must end.
    pub state: State,
    /// The sentence that an approver must see.
    pub summary: Option<String>,
    /// The whole result, less its null members.
    pub result: Option<Value>,
    /// The error's code.
    pub error: Option<ErrorCode>,
    /// Text that the error's message must hold; or, if it succeeds, the note on its result or on what is unfinished.
    pub message: Option<String>,
    /// Every request that must be sent, in order, over all attempts.
    #[serde(default)]
    pub call: Vec<Call>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Succeeded,
    Failed,
    Unknown,
    /// The manifest turns the parameters down, or a lookup fails, so the handler never runs.
    Refused,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The method and the encoded path below the upstream's URL, such as `POST /v1/refunds`.
    request: String,
    /// Which upstream it must go to.
    upstream: Option<String>,
    /// The whole query string.
    query: Option<Map<String, Value>>,
    /// The whole form.
    form: Option<Map<String, Value>>,
    /// The whole JSON body.
    json: Option<Value>,
    /// Every part, by name. Each is its content, or a table of `content`, `filename` and `type`; or a list of those.
    multipart: Option<Map<String, Value>>,
    /// The whole body, as text.
    body: Option<String>,
    /// The whole body, in base64.
    base64: Option<String>,
    /// Headers that must be among those sent.
    headers: Option<BTreeMap<String, String>>,
    answer: Option<Reply>,
    /// In place of `answer`.
    fault: Option<NetworkFault>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reply {
    /// The default is 200.
    #[schemars(range(min = 200, max = 599))]
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    json: Option<Value>,
    /// In place of `json`.
    body: Option<String>,
    /// A binary body, in place of either.
    base64: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum NetworkFault {
    /// The request never leaves.
    NotSent,
    /// It leaves, and no answer comes.
    NoAnswer,
}

pub fn read(source: &Source) -> Result<Vec<Case>, Fault> {
    // The first reading places errors; the second gives dates and numbers as JSON has them.
    source.parse::<CasesFile>()?;
    let file: CasesFile =
        serde_json::from_value(source.to_json()?).map_err(|why| source.fault(&[], why.to_string()))?;
    if file.case.is_empty() {
        return Err(source.fault(&["case"], "there is no [[case]], so nothing would be tested"));
    }
    for (case_at, case) in file.case.iter().enumerate() {
        for (name, reply) in &case.lookups {
            reply.check(&source.place(&["case", &case_at.to_string(), "lookups", name]))?;
        }
        for (call_at, call) in case.call.iter().enumerate() {
            let path = ["case", &case_at.to_string(), "call", &call_at.to_string()];
            call.check(&source.place(&path))?;
        }
    }
    Ok(file.case)
}

impl Call {
    fn check(&self, place: &Place) -> Result<(), Fault> {
        let words: Vec<_> = self.request.split_whitespace().collect();
        let why = match (&self.answer, self.fault) {
            _ if !matches!(words[..], [_, path] if path.starts_with('/') && !path.contains('?')) => {
                "`request` is a method and a path, such as `POST /tickets`; a query string goes in `query`"
            }
            (None, None) | (Some(_), Some(_)) => "a call takes one of `answer` and `fault`",
            (Some(reply), None) => return reply.check(place),
            (None, Some(_)) => return Ok(()),
        };
        Err(place.fault(why))
    }

    /// What was expected and what was sent, each holding only the parts that the case states.
    fn compare(&self, sent: &Admitted) -> (Value, Value) {
        let mut expected = json!({});
        let mut actual = json!({});
        let mut part = |name: &str, wanted: Option<Value>, found: Value| {
            if let Some(wanted) = wanted {
                expected[name] = wanted;
                actual[name] = found;
            }
        };
        let text = || String::from_utf8_lossy(&sent.body).into();
        let line = self.request.split_whitespace().collect::<Vec<_>>().join(" ");
        part("request", Some(line.into()), request_line(sent).into());
        part("upstream", self.upstream.clone().map(Value::from), json!(sent.upstream));
        part("query", self.query.as_ref().map(fields_as_text), decode_fields(sent.query.as_bytes()));
        part("form", self.form.as_ref().map(fields_as_text), decode_fields(&sent.body));
        part(
            "json",
            self.json.clone(),
            json::parse_wide(&sent.body, json::MAX_DEPTH).map_or_else(|_| text(), without_nulls),
        );
        part("body", self.body.clone().map(Value::from), text());
        part("base64", self.base64.clone().map(Value::from), binary::to_base64(&sent.body).into());
        if let Some(parts) = &self.multipart {
            part("multipart", Some(parts.clone().into()), sent_parts(sent, parts));
        }
        for (name, value) in self.headers.iter().flatten() {
            let found = sent.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name));
            part(&format!("header {name}"), Some(json!(value)), json!(found.map(|(_, value)| value)));
        }
        (expected, actual)
    }

    fn reply(self) -> Result<Answer, Undelivered> {
        let why = "the case says so".to_owned();
        match (self.answer, self.fault) {
            (Some(reply), _) => Ok(reply.into_answer()),
            (None, Some(NetworkFault::NoAnswer)) => Err(Undelivered::NoAnswer { head: None, why }),
            (None, _) => Err(Undelivered::NotSent(why)),
        }
    }
}

impl Reply {
    fn check(&self, place: &Place) -> Result<(), Fault> {
        let bodies = [self.json.is_some(), self.body.is_some(), self.base64.is_some()];
        let why = if bodies.iter().filter(|is_given| **is_given).count() > 1 {
            "an answer takes one of `json`, `body` and `base64`"
        } else if self.base64.as_ref().is_some_and(|text| binary::from_base64(text).is_none()) {
            "the answer's `base64` is not base64"
        } else if matches!(self.status, Some(..200 | 600..)) {
            "`status` must be from 200 to 599"
        } else {
            return Ok(());
        };
        Err(place.fault(why))
    }

    fn into_answer(self) -> Answer {
        let Self { status, headers, json, body, base64 } = self;
        let mut headers: BTreeMap<_, _> =
            headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        if json.is_some() {
            headers.entry("content-type".into()).or_insert("application/json".into());
        }
        let body = json.map(|json| json.to_string()).or(body).map(String::into_bytes);
        let body = body.or_else(|| binary::from_base64(&base64?)).unwrap_or_default();
        Answer { status: status.unwrap_or(200), headers: headers.into_iter().collect(), body: body.into() }
    }
}

fn request_line(sent: &Admitted) -> String {
    format!("{} {}", sent.method, if sent.path.is_empty() { "/" } else { &sent.path })
}

/// Answers a case's calls in order. After the first request that differs, it answers no more.
pub struct Script {
    lookups: BTreeMap<String, Reply>,
    progress: Mutex<Progress>,
}

struct Progress {
    calls: VecDeque<(usize, Call)>,
    mismatch: Option<String>,
}

impl Script {
    pub fn new(case: &Case) -> Self {
        let calls = (1..).zip(case.call.iter().cloned()).collect();
        Self { lookups: case.lookups.clone(), progress: Mutex::new(Progress { calls, mismatch: None }) }
    }

    pub fn mismatch(&self) -> Option<String> {
        self.progress.lock().mismatch.clone()
    }

    pub fn unsent(&self) -> Vec<String> {
        let progress = self.progress.lock();
        progress.calls.iter().map(|(number, call)| format!("call {number} was never sent: {}", call.request)).collect()
    }
}

#[async_trait::async_trait]
impl Transport for Script {
    async fn send(&self, sent: &Admitted) -> Result<Answer, Undelivered> {
        if let Some(reply) = sent.lookup.as_ref().and_then(|name| self.lookups.get(name)) {
            return Ok(reply.clone().into_answer());
        }
        let mut progress = self.progress.lock();
        if progress.mismatch.is_none() {
            let Some((number, call)) = progress.calls.pop_front() else {
                progress.mismatch = Some(match &sent.lookup {
                    Some(name) => {
                        format!("the lookup {} has no answer; give one as `lookups.{name}`", request_line(sent))
                    }
                    None => format!("the handler sent {}, which no [[case.call]] expects", request_line(sent)),
                });
                return Err(Undelivered::NotSent("the case expects no more requests".into()));
            };
            let (expected, actual) = call.compare(sent);
            progress.mismatch = difference(&format!("call {number} differs"), &expected, &actual);
            if progress.mismatch.is_none() {
                return call.reply();
            }
        }
        Err(Undelivered::NotSent("the case expects another request".into()))
    }
}
