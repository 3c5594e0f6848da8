//! Runs a handler's cases with the real sandbox, scope guard and lifecycle, against scripted answers.

use std::path::PathBuf;
use std::sync::Arc;

use actiond_config::files;
use actiond_config::settings::Limits;
use actiond_core::action::Action;
use actiond_core::manifest::Component;
use actiond_core::outcome::Remarks;
use actiond_core::proposal::{self, Proposal};
use actiond_core::source::{Fault, Source};
use actiond_executor::{Handler, Sandbox, look_up, run_handler};
use serde_json::{Value, json};

use crate::cases::{Case, Script, State};
use crate::comparing::{difference, without_nulls};
use crate::error::{PackageError, Result};
use crate::package::{Location, Package};
use crate::rehearsal::{Rehearsal, RehearsalError};

/// Where a project's cases are, or would be.
pub fn cases_file(package: &Package) -> Option<PathBuf> {
    let Location::File(manifest) = &package.location else { return None };
    Some(manifest.with_extension("cases.toml"))
        .filter(|own| own.exists())
        .or_else(|| Some(manifest.with_file_name("cases.toml")))
}

pub fn cases_of(package: &Package, named: Option<PathBuf>) -> Result<Source> {
    if let (None, Location::Bundled(bundled)) = (&named, &package.location) {
        return Ok(Source::new("cases.toml", bundled.cases)?);
    }
    let file = named.or_else(|| cases_file(package)).unwrap_or("cases.toml".into());
    if !file.exists() {
        return Err(PackageError::NoCases(file));
    }
    Ok(files::read_source(&file)?)
}

pub struct CaseRunner {
    sandbox: Sandbox,
    handler: Handler,
    pub action: Arc<Action>,
}

/// How a case ended.
struct Ended {
    state: State,
    result: Value,
    error: Value,
    facts: Value,
    undo: Value,
    /// The error's message, with the operator's detail.
    message: String,
    logs: String,
}

impl CaseRunner {
    /// `while_compiling` is as for [`Package::compile`].
    pub fn new<T>(package: &Package, while_compiling: impl FnOnce() -> T) -> Result<Self> {
        let (_, mut upstreams) = package.suggested_upstreams()?;
        for rule in package.manifest.rules() {
            let stand_in =
                serde_json::from_value(json!({ "url": format!("https://upstream{}.invalid", upstreams.len()) }))
                    .map_err(|why| Fault::in_file(&rule.upstream, why))?;
            upstreams.entry(rule.upstream.clone()).or_insert(stand_in);
        }
        let action = Action::new(package.manifest.clone(), &upstreams)?.into();
        let sandbox = Sandbox::new(files::user_cache_folder())?;
        let handler = package.compile(&sandbox, while_compiling)?;
        if let Component::File { sha256, .. } = &package.manifest.component {
            sandbox.prune_cache(&[sha256.to_string()]);
        }
        Ok(Self { sandbox, handler, action })
    }

    /// What went otherwise than the case says.
    pub async fn try_case(&self, case: &Case) -> Vec<String> {
        let is_known = |name: &&String| self.action.manifest.lookups.iter().any(|lookup| lookup.name == **name);
        if let Some(name) = case.lookups.keys().find(|name| !is_known(name)) {
            return vec![format!("the manifest has no lookup `{name}`")];
        }
        let script = Arc::new(Script::new(case));
        let (summary, mut ended) = match self.carry_out(case, &script).await {
            Ok(proposal) => {
                let facts = json!(proposal.facts.as_ref().map(|facts| &facts.values));
                let undo = json!(proposal.undo.as_ref().map(|undo| &undo.offer.params));
                (json!(proposal.summary), Ended { facts, undo, ..Ended::of(proposal) })
            }
            Err(RehearsalError::Refused(why)) => {
                let message = why.cause().map_or(why.to_string(), |cause| format!("{why}: {cause}"));
                (Value::Null, Ended { message, ..Ended::plain(State::Refused) })
            }
            Err(error) => return vec![error.to_string()],
        };
        // The plain result of 0.1 had no `headers`, so a case need not state them.
        if let Some(result) = ended.result.as_object_mut().filter(|_| self.has_plain_result())
            && case.result.as_ref().is_some_and(|expected| expected.get("headers").is_none())
        {
            result.remove("headers");
        }
        // Once a request has differed, the ending only follows from that.
        let mut problems = script.mismatch().map_or_else(|| ended.faults(case, summary, &script), |it| vec![it]);
        if !problems.is_empty() && !ended.logs.is_empty() {
            problems.push(format!("the handler printed:\n{}", ended.logs.trim_end()));
        }
        problems
    }

    fn has_plain_result(&self) -> bool {
        self.action.manifest.has_no_code() && self.action.manifest.result.is_none()
    }

    /// Makes the attempts that a gate would, without waiting between them.
    async fn carry_out(&self, case: &Case, script: &Arc<Script>) -> Result<Proposal, RehearsalError> {
        let mut gate = Rehearsal::draft(&self.action, case.user.clone(), case.params.clone().into())?;
        if let Some(lookups) = gate.submit(None)? {
            gate.submit(Some(look_up(lookups, &**script, Limits::default().proposal).await))?;
        }
        while let Some(work) = gate.claim()? {
            let grant_id = work.grant().id.clone();
            let run = run_handler(&self.sandbox, &self.handler, work, Limits::default(), script.clone(), || true).await;
            gate.report(grant_id, run)?;
        }
        Ok(gate.proposal)
    }
}

impl Ended {
    fn of(proposal: Proposal) -> Self {
        let logs = proposal.attempts.iter().map(|attempt| attempt.logs.as_str()).collect();
        let Some(failure) = proposal.error else {
            let Remarks { unfinished, on_result, on_undo } = proposal.remarks;
            let remarks: Vec<_> = [unfinished, on_result, on_undo].into_iter().flatten().collect();
            return Self {
                result: proposal.result.unwrap_or_default(),
                message: remarks.join(". "),
                logs,
                ..Self::plain(State::Succeeded)
            };
        };
        let state = if proposal.state == proposal::State::Unknown { State::Unknown } else { State::Failed };
        let message = failure.message + &failure.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        Self { error: json!(failure.code), message, logs, ..Self::plain(state) }
    }

    fn plain(state: State) -> Self {
        Self {
            state,
            result: Value::Null,
            error: Value::Null,
            facts: Value::Null,
            undo: Value::Null,
            message: String::new(),
            logs: String::new(),
        }
    }

    fn faults(&self, case: &Case, summary: Value, script: &Script) -> Vec<String> {
        let holds_message = case.message.as_ref().filter(|text| self.message.contains(*text));
        let parts = [
            ("state", json!(case.state), json!(self.state)),
            ("summary", json!(case.summary), summary),
            ("result", json!(case.result), without_nulls(self.result.clone())),
            ("facts", json!(case.facts), without_nulls(self.facts.clone())),
            ("undo", json!(case.undo), without_nulls(self.undo.clone())),
            ("error", json!(case.error), self.error.clone()),
            ("message", json!(case.message), json!(holds_message.unwrap_or(&self.message))),
        ];
        let stated = parts.into_iter().filter(|(_, expected, _)| !expected.is_null());
        let (expected, actual): (Vec<_>, Vec<_>) =
            stated.map(|(name, wanted, found)| ((name, wanted), (name, found))).unzip();
        let differs = difference("the ending differs", &Value::from_iter(expected), &Value::from_iter(actual));
        let cause = (differs.is_some() && !self.message.is_empty()).then(|| format!("it ended with: {}", self.message));
        differs.into_iter().chain(cause).chain(script.unsent()).collect()
    }
}
