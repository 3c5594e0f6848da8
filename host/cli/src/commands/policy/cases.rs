//! `actiond policy test`.

use std::path::PathBuf;

use actiond_config::{Snapshot, files};
use actiond_core::policy::{DecisionKind, Simulation};
use actiond_core::proposal::Evidence;
use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use anyhow::{anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::trial::{self, Circumstances, Trial, in_short};
use crate::global::Global;
use crate::terminal;

const MOST_TIMES: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// [default: policy.cases.toml beside the settings]
    cases: Option<PathBuf>,
    /// Test these files in place of the installed policy
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "actiond policy cases")]
pub struct CasesFile {
    case: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    action: String,
    #[serde(default)]
    params: Map<String, Value>,
    /// What the action's lookups would find. Give those that the policy reads.
    facts: Option<Map<String, Value>>,
    /// The default is `agent`.
    agent: Option<String>,
    user: Option<String>,
    /// Of the agent's token.
    #[serde(default)]
    claims: Map<String, Value>,
    session: Option<String>,
    reason: Option<String>,
    #[serde(default)]
    evidence: Vec<Evidence>,
    /// The time of the proposal, in quotes. The default is the present.
    #[serde(default, deserialize_with = "time_with_or_without_quotes")]
    now: Option<Timestamp>,
    /// What the same agent, user and session ran earlier.
    #[serde(default)]
    after: Vec<Earlier>,
    expect: Expected,
    /// The rule or budget that must decide.
    rule: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Earlier {
    /// The default is the case's.
    action: Option<String>,
    /// The default is the case's, if the action is too.
    params: Option<Map<String, Value>>,
    /// The default is the case's, if the action is too.
    facts: Option<Map<String, Value>>,
    /// The default is once.
    times: Option<usize>,
    /// The default is just before.
    ago: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Expected {
    Allow,
    Escalate,
    Block,
    /// The action's schema, or a `require`, refuses it before policy is asked.
    Invalid,
}

/// A time that names no zone is in UTC, and a date alone is its midnight.
fn time_with_or_without_quotes<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let written = toml::Value::deserialize(input)?;
    let text = match written.as_datetime() {
        Some(date) if date.time.is_none() => format!("{date}T00:00:00Z"),
        Some(time) if time.offset.is_none() => format!("{time}Z"),
        _ => written
            .as_str()
            .map_or_else(|| written.as_datetime().map(ToString::to_string).unwrap_or_default(), Into::into),
    };
    let unreadable = |_| serde::de::Error::custom("`now` must be a date and time, such as 2026-12-01T09:30:00Z");
    serde_json::from_value(text.into()).map(Some).map_err(unreadable)
}

pub fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let snapshot = trial::load(global, &args.policy)?;
    let path = args.cases.unwrap_or_else(|| global.config.with_file_name("policy.cases.toml"));
    ensure!(path.exists(), "there is no {}; write each case there as a [[case]] table", path.display());
    let source = files::read_source(&path)?;
    let cases = source.parse::<CasesFile>()?.case;
    let written = source.to_json()?;
    ensure!(!cases.is_empty(), "{} has no [[case]]", path.display());
    let mut results = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let place = source.place(&["case", &index.to_string()]);
        let failure = case.try_out(&snapshot, &written["case"][index]).map_err(|why| place.fault(why.to_string()))?;
        if !global.json {
            say!("{} {}", if failure.is_some() { "FAIL" } else { "ok  " }, Inert(&case.name));
            if let Some(why) = &failure {
                say!("     {}", place.fault(why));
            }
        }
        results.push(json!({ "name": case.name, "line": place.line, "failure": failure }));
    }
    let failed = results.iter().filter(|result| !result["failure"].is_null()).count();
    if global.json {
        terminal::say_json(&json!({ "cases": results }));
    }
    ensure!(failed == 0, "{failed} of {} cases failed", cases.len());
    Ok(())
}

impl Case {
    /// How the case fails, if it does. `written` is the case as JSON, with numbers in their normal form.
    fn try_out(&self, snapshot: &Snapshot, written: &Value) -> anyhow::Result<Option<String>> {
        let given = Circumstances {
            claims: self.claims.clone(),
            agent: self.agent.as_deref().unwrap_or("agent"),
            user: self.user.as_deref(),
            session: self.session.as_deref(),
            reason: self.reason.as_deref(),
            evidence: &self.evidence,
        };
        let now = self.now.unwrap_or_else(Timestamp::now);
        let own = if self.params.is_empty() { json!({}) } else { written["params"].clone() };
        // A rule that reads a fact which the case leaves out then blocks, as it would if a lookup had not given it.
        let none = Map::new();
        let own_facts = written["facts"].as_object().filter(|_| self.facts.is_some()).unwrap_or(&none);
        let mut simulation = Simulation::new(&snapshot.policy, snapshot.settings.gate.history_window.0);
        let mut earlier: Vec<_> = self.after.iter().enumerate().collect();
        earlier.sort_by_key(|(_, earlier)| std::cmp::Reverse(earlier.ago));
        for (index, Earlier { action, params, facts, times, ago }) in earlier {
            let params = match (params, action) {
                (Some(_), _) => written["after"][index]["params"].clone(),
                (None, Some(action)) if *action != self.action => json!({}),
                (None, _) => own.clone(),
            };
            ensure!(times.is_none_or(|times| times <= MOST_TIMES), "`times` is at most {MOST_TIMES}");
            let manifest = trial::manifest(snapshot, action.as_ref().unwrap_or(&self.action))?;
            let facts = match facts {
                Some(_) => written["after"][index]["facts"].as_object(),
                None => Some(own_facts).filter(|_| manifest.action == self.action),
            };
            trial::check_fact_names(&manifest, facts)?;
            let trial = Trial::new(manifest, params, facts, &given);
            let trial = trial.map_err(|why| anyhow!("in `after`: {why}"))?;
            for _ in 0..times.unwrap_or(1) {
                simulation.propose(trial.question(ago.map_or(now, |ago| now - ago.0)), |_| true);
            }
        }
        let manifest = trial::manifest(snapshot, &self.action)?;
        trial::check_fact_names(&manifest, Some(own_facts))?;
        let (found, rule, told) = match Trial::new(manifest, own, Some(own_facts), &given) {
            Err(why) => (Expected::Invalid, None, format!("invalid: {why}")),
            Ok(trial) => {
                let decision = simulation.propose(trial.question(now), |_| false);
                let found = match decision.outcome {
                    DecisionKind::Allow => Expected::Allow,
                    DecisionKind::Escalate => Expected::Escalate,
                    DecisionKind::Block => Expected::Block,
                };
                (found, decision.rule.clone(), format!("{}: {}", in_short(&decision), decision.reason))
            }
        };
        let wanted = format!("{:?}", self.expect).to_lowercase()
            + &self.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
        let passes = found == self.expect && (self.rule.is_none() || self.rule == rule);
        Ok((!passes).then(|| format!("expected {wanted}, but got {told}")))
    }
}
