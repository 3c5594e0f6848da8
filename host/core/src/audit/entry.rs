//! An event with who caused it and what it is about, and its form in the chain.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::checkpoint::Head;
use super::event::Event;
use crate::canonical::canonical_object;
use crate::digest::Digest;
use crate::evidence::Evidence;
use crate::json;
use crate::outcome::{Call, ErrorCode, Failure};
use crate::proposal::State;
use crate::units::Timestamp;

pub const VERSION: &str = "actiond.audit.1";

#[derive(Clone, Debug, PartialEq)]
pub enum Actor {
    Gate,
    /// Someone who ran a command on the store itself.
    Operator,
    Signal,
    Agent(String),
    Approver(String),
    Executor(String),
}

impl Actor {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once(':').unwrap_or((text, "")) {
            ("gate", _) => Self::Gate,
            ("operator", _) => Self::Operator,
            ("signal", _) => Self::Signal,
            ("agent", name) => Self::Agent(name.into()),
            ("approver", name) => Self::Approver(name.into()),
            ("executor", name) => Self::Executor(name.into()),
            _ => return None,
        })
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gate => f.write_str("gate"),
            Self::Operator => f.write_str("operator"),
            Self::Signal => f.write_str("signal"),
            Self::Agent(name) => write!(f, "agent:{name}"),
            Self::Approver(name) => write!(f, "approver:{name}"),
            Self::Executor(name) => write!(f, "executor:{name}"),
        }
    }
}

/// What the chain holds only by its hash, so that retention can remove it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub summary: Option<String>,
    pub target: Option<String>,
    pub params: Option<Value>,
    pub facts: Option<Map<String, Value>>,
    pub reason: Option<String>,
    pub evidence: Option<Vec<Evidence>>,
    pub advice: Option<String>,
    pub note: Option<String>,
    pub why: Option<String>,
    pub result: Option<Value>,
    pub calls: Option<Vec<Call>>,
    pub error: Option<Failure>,
}

/// Something that happened, before it has its place in the chain.
#[derive(Clone, Debug)]
pub struct Record {
    pub actor: Actor,
    pub event: Event,
    pub content: Content,
    /// The proposal's id, and the state that the event left it in.
    pub proposal: Option<(String, State)>,
    /// The proposal's error at that moment.
    pub code: Option<ErrorCode>,
    pub configuration: Option<Digest>,
}

impl Record {
    pub fn new(actor: Actor, event: Event) -> Self {
        Self { actor, event, content: Content::default(), proposal: None, code: None, configuration: None }
    }

    pub fn with(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// The entry, which has yet to be given its `seq` and `previous`, and the text of its content if it has any.
    pub fn into_entry(mut self, at: Timestamp) -> (Entry, Option<String>) {
        let (proposal_id, state) = self.proposal.unzip();
        let mut facts = fields(json!({ "state": state, "code": self.code, "configuration": self.configuration }));
        facts.extend(fields(json!(self.event)));
        let event = facts.remove("event").and_then(|name| name.as_str().map(String::from)).unwrap_or_default();
        // These two can be large, so they are moved and not copied.
        let (params, result) = (self.content.params.take(), self.content.result.take());
        let mut content = json!(self.content);
        content["params"] = params.unwrap_or_default();
        content["result"] = result.unwrap_or_default();
        let content = fields(content);
        let content = (!content.is_empty()).then(|| json::canonical_value(&content.into()));
        let entry = Entry {
            v: VERSION.into(),
            seq: 0,
            at,
            event,
            actor: self.actor.to_string(),
            proposal_id,
            facts,
            content_sha256: content.as_ref().map(Digest::of),
            previous: None,
        };
        (entry, content)
    }
}

/// The fields that have a value.
fn fields(mut object: Value) -> Map<String, Value> {
    json::quote_wide_integers(&mut object);
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// What is hashed. Its facts are kept as written, so that any version's entries verify.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub v: String,
    pub seq: i64,
    pub at: Timestamp,
    pub event: String,
    pub actor: String,
    pub proposal_id: Option<String>,
    pub facts: Map<String, Value>,
    pub content_sha256: Option<Digest>,
    /// Absent only in the first entry.
    pub previous: Option<Digest>,
}

/// The canonical text of an entry that has no place in the chain yet.
#[derive(Clone, Debug)]
pub struct Unsealed(pub String);

impl Unsealed {
    /// The fields are written in their canonical order, so that the facts need not be copied.
    pub fn of(entry: &Entry) -> Self {
        Self(format!(
            r#"{{"actor":{},"at":{},"content_sha256":{},"event":{},"facts":{},"previous":null,"proposal_id":{},"seq":0,"v":{}}}"#,
            json!(entry.actor),
            json!(entry.at),
            json!(entry.content_sha256),
            json!(entry.event),
            canonical_object(&entry.facts),
            json!(entry.proposal_id),
            json!(entry.v),
        ))
    }

    /// The text of the entry once it follows `head`, and the chain's new head. Both fields come after
    /// `facts` in the canonical order, so the last of each is the entry's own.
    pub fn seal(&self, head: Option<Head>) -> (String, Head) {
        let seq = head.map_or(1, |head| head.seq + 1);
        let previous = json!(head.map(|head| head.hash));
        let mut text = self.0.clone();
        for (name, blank, value) in
            [(r#""seq":"#, "0", seq.to_string()), (r#""previous":"#, "null", previous.to_string())]
        {
            if let Some(start) = text.rfind(name).map(|at| at + name.len()).filter(|at| text[*at..].starts_with(blank))
            {
                text.replace_range(start..start + blank.len(), &value);
            }
        }
        let hash = Digest::of(&text);
        (text, Head { seq, hash })
    }
}

impl Entry {
    pub fn event(&self) -> Event {
        let fields = self.facts.iter().map(|(name, value)| (name.as_str(), value));
        let name = Value::from(self.event.as_str());
        let tagged = serde::de::value::MapDeserializer::new([("event", &name)].into_iter().chain(fields));
        Event::deserialize(tagged).unwrap_or(Event::Unrecognised)
    }

    /// The state that the event left its proposal in.
    pub fn state(&self) -> Option<State> {
        self.fact("state")
    }

    /// The proposal's error at that moment.
    pub fn error_code(&self) -> Option<ErrorCode> {
        self.fact("code")
    }

    pub fn configuration(&self) -> Option<Digest> {
        self.fact("configuration")
    }

    fn fact<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.facts.get(name)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealing_gives_the_canonical_text_whatever_the_facts_hold() {
        let decoy = json!({ "seq": 0, "previous": null, "text": r#""seq":0,"previous":null"# });
        let changes = [("seq".to_owned(), crate::audit::Change { was: decoy.clone(), now: decoy })].into();
        let record = Record::new(Actor::Gate, Event::Configured { configuration: Digest::of(""), changes });
        let (entry, _) = record.into_entry(Timestamp(0));
        let (first, head) = Unsealed::of(&entry).seal(None);
        assert_eq!(first, json::canonical(&Entry { seq: 1, ..entry.clone() }));
        let (second, _) = Unsealed::of(&entry).seal(Some(head));
        assert_eq!(second, json::canonical(&Entry { seq: 2, previous: Some(Digest::of(first)), ..entry }));
    }
}
