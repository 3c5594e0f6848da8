//! Who authorised it, which code ran, and what it sent: told from the verified chain alone.

use std::collections::{BTreeMap, BTreeSet};

use actiond_core::audit::{Actor, Content, Entry, Event};
use actiond_core::digest::Digest;
use actiond_core::outcome::Call;
use actiond_core::proposal::State;
use actiond_core::text::Inert;
use actiond_core::units::Timestamp;
use anyhow::ensure;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::record::{self, Record};
use crate::global::Global;
use crate::render::{self, row};
use crate::terminal;

const MOST_SHOWN: usize = 20;

#[derive(Default, Serialize)]
struct Trace {
    proposal_id: String,
    state: Option<State>,
    agent: String,
    user: Option<String>,
    action: String,
    summary: Option<String>,
    /// As last edited.
    params: Option<Value>,
    intent_hash: Option<Digest>,
    /// The last that were judged, which are those that any approval and grant were for.
    facts: Option<Map<String, Value>>,
    facts_hash: Option<Digest>,
    undoes: Option<String>,
    /// The plan that it is a step of.
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_id: Option<String>,
    action_digest: Option<Digest>,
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
    /// `policy`, `approver:NAME`, or `standing:ID`.
    by: String,
    rule: Option<String>,
    at: Timestamp,
    /// Who gave the standing approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    given_by: Vec<String>,
}

impl Authority {
    fn policy(rule: Option<String>, at: Timestamp) -> Self {
        Self { by: "policy".into(), rule, at, given_by: Vec::new() }
    }
}

#[derive(Default, Serialize)]
struct Attempt {
    executor: String,
    component: Option<Digest>,
    /// Absent if the executor never reported, or retention has removed them.
    calls: Option<Vec<Call>>,
    result: Option<Value>,
}

#[derive(Serialize)]
struct Moment {
    seq: i64,
    at: Timestamp,
    event: String,
    actor: String,
    /// A person's note, or why something was refused.
    note: Option<String>,
    /// The configuration that it was decided under.
    configuration: Option<Digest>,
}

pub fn run(global: &Global, what: &str, args: record::Args) -> anyhow::Result<()> {
    ensure!(!what.is_empty(), "give a proposal's id, or a value such as its target");
    let mut record = Record::open(global, args)?;
    let quoted = json!(what).to_string();
    let mut found = BTreeSet::new();
    let spelt = &quoted[1..quoted.len() - 1];
    record.verify(|entry, link| {
        let content = link.content.filter(|text| text.contains(spelt)).and_then(|it| serde_json::from_str(&it).ok());
        let is_its_plan =
            entry.facts.get("plan").and_then(Value::as_str).is_some_and(|id| id.eq_ignore_ascii_case(what));
        let names_it = |content: Value| ["target", "params", "result"].iter().any(|key| holds(&content[key], what));
        found.extend(
            entry
                .proposal_id
                .filter(|id| is_its_plan || id.eq_ignore_ascii_case(what) || content.is_some_and(names_it)),
        );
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
            trace.pruned |= entry.content_sha256.is_some() && link.content.is_none();
            trace.add(entry, link.parse_content());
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

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Trace {
    fn add(&mut self, entry: Entry, content: Content) {
        self.state = entry.state();
        let event = entry.event();
        if let Event::Proposed { intent_hash, .. } | Event::Edited { intent_hash, .. } = event {
            self.summary = content.summary;
            self.params = content.params;
            self.intent_hash = Some(intent_hash);
        }
        if let Event::Proposed { facts_hash, .. }
        | Event::Edited { facts_hash, .. }
        | Event::FactsChanged { facts_hash, .. }
        | Event::FactsForeseen { facts_hash, .. } = event
        {
            self.facts = content.facts;
            self.facts_hash = facts_hash;
        }
        match event {
            Event::FactsChanged { rule, grant, .. } => {
                self.approvals.clear();
                self.authorised_by = Vec::from_iter(grant.map(|_| Authority::policy(rule, entry.at)));
            }
            Event::Proposed { action, user, action_digest, rule, grant, undoes, plan, .. } => {
                self.plan_id = plan;
                self.undoes = undoes;
                if let Some(Actor::Agent(agent)) = Actor::parse(&entry.actor) {
                    self.agent = agent;
                }
                self.user = user;
                self.action = action;
                self.action_digest = action_digest;
                self.authorised_by.extend(grant.map(|_| Authority::policy(rule, entry.at)));
            }
            // An edit discards earlier approvals, and so does a grant that lapsed unused.
            Event::Edited { .. } => self.approvals.clear(),
            Event::GrantRefused { .. } if self.state == Some(State::Pending) => self.authorised_by.clear(),
            Event::Approved { approved_by, grant, .. } => {
                self.approvals.push(Authority { by: entry.actor.clone(), ..Authority::policy(None, entry.at) });
                if grant.is_some() || approved_by.is_some() {
                    self.authorised_by = std::mem::take(&mut self.approvals);
                }
                // An approval stops counting when its giver is removed.
                if let Some(counted) = approved_by {
                    // Leaving a step out of a plan makes the same person approve again.
                    self.authorised_by.reverse();
                    let mut seen = BTreeSet::new();
                    self.authorised_by.retain(|it| seen.insert(it.by.clone()));
                    self.authorised_by.reverse();
                    self.authorised_by.retain(
                        |it| matches!(Actor::parse(&it.by), Some(Actor::Approver(name)) if counted.contains(&name)),
                    );
                }
            }
            Event::TurnCame { rule, .. } if self.authorised_by.is_empty() => {
                self.authorised_by.push(Authority::policy(rule, entry.at))
            }
            Event::Held => self.authorised_by.clear(),
            Event::StandingUsed { standing, rule, given_by } => {
                self.authorised_by.retain(|it| it.by != "policy");
                self.authorised_by.push(Authority {
                    by: format!("standing:{standing}"),
                    rule: Some(rule),
                    at: entry.at,
                    given_by,
                });
            }
            Event::Claimed { .. } => {
                self.attempts.push(Attempt { executor: entry.actor.clone(), ..Attempt::default() })
            }
            Event::Reported(end) | Event::ReportedLate(end) => {
                if let Some(attempt) = end.attempt.checked_sub(1).and_then(|index| self.attempts.get_mut(index)) {
                    attempt.component = end.component;
                    attempt.result = content.result;
                    attempt.calls = content.calls;
                }
            }
            _ => {}
        }
        let note = content.note.or(content.why).or(content.error.map(|error| error.message));
        let configuration = entry.configuration();
        self.timeline.push(Moment {
            seq: entry.seq,
            at: entry.at,
            event: entry.event,
            actor: entry.actor,
            note,
            configuration,
        });
    }

    fn show(&self) {
        say!("{}\n", Inert(self.summary.as_ref().unwrap_or(&self.action)));
        row("id", &self.proposal_id);
        row("state", or_empty(self.state));
        row("action", &self.action);
        row(
            "agent",
            format_args!("{}{}", self.agent, self.user.as_ref().map(|it| format!(", for {it}")).unwrap_or_default()),
        );
        row("params", self.params.as_ref().map_or("removed by retention".into(), Value::to_string));
        if let Some(hash) = self.facts_hash {
            row("facts", self.facts.as_ref().map_or("removed by retention".into(), |facts| json!(facts).to_string()));
            row("  sha256", hash);
        }
        if let Some(undone) = &self.undoes {
            row("undoes", undone);
        }
        if let Some(plan) = &self.plan_id {
            row("in plan", plan);
        }
        let configurations: Vec<_> = self.timeline.iter().filter_map(|moment| moment.configuration).collect();
        for same in configurations.chunk_by(|a, b| a == b) {
            row("config", same[0]);
        }

        say!("\nAuthorised by");
        for Authority { by, rule, at, given_by } in &self.authorised_by {
            let by =
                if given_by.is_empty() { by.clone() } else { format!("{by}, given by {}", given_by.join(" and ")) };
            let rule = rule.as_ref().map(|rule| format!(", rule {rule},")).unwrap_or_default();
            say!("  {}", Inert(&format!("{by}{rule} at {at}")));
        }
        if self.authorised_by.is_empty() {
            say!("  nobody");
        }
        for (number, attempt) in (1..).zip(&self.attempts) {
            say!("\nAttempt {number}, on {}", Inert(&attempt.executor));
            row("component", attempt.component.map_or("none was reported".into(), String::from));
            row("manifest", or_empty(self.action_digest));
            self.show_calls(attempt);
        }
        say!("\nTimeline");
        let line = |it: &Moment| {
            vec![
                format!("  {}", it.seq),
                it.at.to_string(),
                it.event.clone(),
                it.actor.clone(),
                or_empty(it.note.as_ref()),
            ]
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
        if let Some(result) = &attempt.result {
            row("result", result);
        }
    }
}
