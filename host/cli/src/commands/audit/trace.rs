//! Who authorised it, which code ran, and what it sent: told from the verified chain alone.

use std::collections::{BTreeMap, BTreeSet};

use actiond_core::outcome::Call;
use actiond_core::text::Inert;
use actiond_core::units::Timestamp;
use actiond_store::audit::Entry;
use anyhow::ensure;
use serde::Serialize;
use serde_json::{Value, json};

use super::record::{self, Record};
use crate::global::Global;
use crate::render::{self, row};
use crate::terminal;

const MOST_SHOWN: usize = 20;

#[derive(Default, Serialize)]
struct Trace {
    proposal_id: String,
    state: Value,
    agent: String,
    user: Value,
    action: Value,
    summary: Value,
    /// As last edited.
    params: Value,
    intent_hash: Value,
    action_digest: Value,
    /// Empty unless a grant was issued.
    authorised_by: Vec<Authority>,
    attempts: Vec<Attempt>,
    /// Retention has removed some of it.
    pruned: bool,
    timeline: Vec<Moment>,
    #[serde(skip)]
    approvals: Vec<Authority>,
}

#[derive(Clone, Serialize)]
struct Authority {
    /// `policy`, or `approver:NAME`.
    by: String,
    rule: Value,
    at: Timestamp,
}

#[derive(Default, Serialize)]
struct Attempt {
    executor: String,
    component: Value,
    /// Absent if the executor never reported, or retention has removed them.
    calls: Option<Vec<Call>>,
    result: Value,
}

#[derive(Serialize)]
struct Moment {
    seq: i64,
    at: Timestamp,
    event: String,
    actor: String,
    /// A person's note, or why something was refused.
    note: Value,
}

pub fn run(global: &Global, what: &str, args: record::Args) -> anyhow::Result<()> {
    ensure!(!what.is_empty(), "give a proposal's id, or a value such as its target");
    let mut record = Record::open(global, args)?;
    let (quoted, mut found) = (json!(what).to_string(), BTreeSet::new());
    let spelt = &quoted[1..quoted.len() - 1];
    record.verify(|entry, link| {
        let content = link.content.filter(|text| text.contains(spelt)).and_then(|it| serde_json::from_str(&it).ok());
        let names_it = |content: Value| ["target", "params", "result"].iter().any(|key| holds(&content[key], what));
        found.extend(entry.proposal_id.filter(|id| id.eq_ignore_ascii_case(what) || content.is_some_and(names_it)));
    })?;
    ensure!(!found.is_empty(), "no proposal has `{what}` as its id, or as a value in its target, parameters or result");
    if found.len() > MOST_SHOWN {
        note!("{} proposals match; these are the newest {MOST_SHOWN}.", found.len());
    }
    let newest = found.into_iter().rev().take(MOST_SHOWN);
    let mut traces: BTreeMap<_, _> =
        newest.map(|id| (id.clone(), Trace { proposal_id: id, ..Trace::default() })).collect();
    let verified = record.verify(|entry, link| {
        if let Some(trace) = entry.proposal_id.as_ref().and_then(|id| traces.get_mut(id)) {
            trace.add(entry, link.content.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default());
        }
    })?;
    if global.json {
        terminal::say_json(
            &json!({ "proposals": Vec::from_iter(traces.values()), "chain": super::summary::as_json(&verified) }),
        );
    } else {
        traces.values().for_each(Trace::show);
        say!("{}", super::summary::in_words(&verified));
    }
    Ok(())
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        Value::Number(number) => number.to_string() == text,
        _ => value == text,
    }
}

fn plain(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Trace {
    fn add(&mut self, entry: Entry, mut content: Value) {
        let Entry { seq, at, event, actor, facts, content_sha256, .. } = entry;
        let fact = |key| facts.get(key).cloned().unwrap_or_default();
        self.pruned |= content_sha256.is_some() && content.is_null();
        self.state = fact("state");
        if matches!(event.as_str(), "proposed" | "edited") {
            (self.summary, self.params) = (content["summary"].take(), content["params"].take());
            self.intent_hash = fact("intent_hash");
        }
        match event.as_str() {
            "proposed" => {
                self.agent = actor.trim_start_matches("agent:").into();
                (self.user, self.action, self.action_digest) = (fact("user"), fact("action"), fact("action_digest"));
                let policy = Authority { by: "policy".into(), rule: fact("rule"), at };
                self.authorised_by.extend(facts.contains_key("grant").then_some(policy));
            }
            // An edit discards earlier approvals, and so does a grant that lapsed unused.
            "edited" => self.approvals.clear(),
            "grant_refused" if self.state == "pending" => self.authorised_by.clear(),
            "approved" => {
                self.approvals.push(Authority { by: actor.clone(), rule: Value::Null, at });
                if facts.contains_key("grant") {
                    self.authorised_by = std::mem::take(&mut self.approvals);
                    // An approval stops counting when its giver is removed.
                    if let Value::Array(counted) = fact("approved_by") {
                        self.authorised_by.retain(|it| counted.contains(&it.by.trim_start_matches("approver:").into()));
                    }
                }
            }
            "claimed" => self.attempts.push(Attempt { executor: actor.clone(), ..Attempt::default() }),
            "reported" | "reported_late" => {
                let index = fact("attempt").as_u64().and_then(|number| (number as usize).checked_sub(1));
                if let Some(attempt) = index.and_then(|index| self.attempts.get_mut(index)) {
                    (attempt.component, attempt.result) = (fact("component"), content["result"].take());
                    attempt.calls = serde_json::from_value(content["calls"].take()).ok();
                }
            }
            _ => {}
        }
        let notes = [&content["note"], &content["why"], &content["error"]["message"]];
        let note = notes.into_iter().find(|note| note.is_string()).cloned().unwrap_or_default();
        self.timeline.push(Moment { seq, at, event, actor, note });
    }

    fn show(&self) {
        say!("{}\n", Inert(self.summary.as_str().unwrap_or(plain(&self.action))));
        row("id", &self.proposal_id);
        row("state", plain(&self.state));
        row("action", plain(&self.action));
        row(
            "agent",
            format_args!("{}{}", self.agent, self.user.as_str().map(|it| format!(", for {it}")).unwrap_or_default()),
        );
        row("params", if self.params.is_null() { "removed by retention".into() } else { self.params.to_string() });

        say!("\nAuthorised by");
        for Authority { by, rule, at } in &self.authorised_by {
            let rule = rule.as_str().map(|rule| format!(", rule {rule},")).unwrap_or_default();
            say!("  {}", Inert(&format!("{by}{rule} at {at}")));
        }
        if self.authorised_by.is_empty() {
            say!("  nobody");
        }
        for (number, attempt) in (1..).zip(&self.attempts) {
            say!("\nAttempt {number}, on {}", Inert(&attempt.executor));
            row("component", attempt.component.as_str().unwrap_or("none was reported"));
            row("manifest", plain(&self.action_digest));
            self.show_calls(attempt);
        }
        say!("\nTimeline");
        let line = |it: &Moment| {
            vec![format!("  {}", it.seq), it.at.to_string(), it.event.clone(), it.actor.clone(), plain(&it.note).into()]
        };
        render::table(&self.timeline.iter().map(line).collect::<Vec<_>>());
        say!();
    }

    fn show_calls(&self, attempt: &Attempt) {
        match attempt.calls.as_deref() {
            None if self.pruned => row("sent", "removed by retention"),
            None => row("sent", "not known: the executor has not reported"),
            Some([]) => row("sent", "nothing"),
            Some(calls) => calls.iter().for_each(|call| {
                row("sent", render::call(call));
                if !call.body.is_empty() {
                    row("  body", &call.body);
                    row("  sha256", call.body_sha256);
                }
            }),
        }
        if !attempt.result.is_null() {
            row("result", &attempt.result);
        }
    }
}
