//! Runs a handler's cases with the real sandbox, scope guard and lifecycle, against scripted answers.

use std::path::PathBuf;
use std::sync::Arc;

use actiond_config::files;
use actiond_config::settings::Limits;
use actiond_core::action::Action;
use actiond_core::intent::Intent;
use actiond_core::manifest::{Component, Effect};
use actiond_core::outcome::{self, Attempt, Outcome, Writes};
use actiond_core::params::FieldError;
use actiond_core::source::{Fault, Source};
use actiond_core::units::Timestamp;
use actiond_executor::{Handler, Job, Sandbox, run_handler};
use serde_json::{Value, json};

use crate::cases::{self, Case, Script, State};
use crate::error::{PackageError, Result};
use crate::package::{Origin, Package};

const PROPOSAL_ID: &str = "test-proposal";

const AGENT: &str = "test-agent";

pub fn cases_of(package: &Package, named: Option<PathBuf>) -> Result<Source> {
    let file = match (named, &package.origin) {
        (Some(file), _) => file,
        (None, Origin::Bundled(bundled)) => return Ok(Source::new("cases.toml", bundled.cases)?),
        (None, Origin::File(manifest)) => match manifest.with_extension("cases.toml") {
            own if own.exists() => own,
            _ => manifest.with_file_name("cases.toml"),
        },
    };
    if !file.exists() {
        return Err(PackageError::NoCases(file));
    }
    Ok(files::read_source(&file)?)
}

/// The user's own folder. Compiled code runs natively, so it is never taken from a project.
fn cache_folder() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("actiond"))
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
    /// The error's message, with the operator's detail.
    message: String,
    logs: String,
}

impl CaseRunner {
    /// `while_compiling` is as for [`Package::compile`].
    pub fn new<T>(package: &Package, while_compiling: impl FnOnce() -> T) -> Result<Self> {
        let (_, mut upstreams) = package.suggested_upstreams()?;
        for rule in &package.manifest.egress {
            let stand_in =
                serde_json::from_value(json!({ "url": format!("https://upstream{}.invalid", upstreams.len()) }))
                    .map_err(|why| Fault::in_file(&rule.upstream, why))?;
            upstreams.entry(rule.upstream.clone()).or_insert(stand_in);
        }
        let action = Action::new(package.manifest.clone(), &upstreams)?.into();
        let sandbox = Sandbox::new(cache_folder())?;
        let handler = package.compile(&sandbox, while_compiling)?;
        if let Component::File { sha256, .. } = &package.manifest.component {
            sandbox.prune_cache(&[sha256.to_string()]);
        }
        Ok(Self { sandbox, handler, action })
    }

    /// What went otherwise than the case says.
    pub async fn try_case(&self, case: &Case) -> Vec<String> {
        let script = Arc::new(Script::new(&case.call));
        let params = case.params.clone().into();
        let (summary, ended) = match self.action.manifest.accept(PROPOSAL_ID, AGENT, case.user.as_deref(), params, None)
        {
            Ok(accepted) => (json!(accepted.summary), self.carry_out(&accepted.intent, &script).await),
            Err(errors) => (Value::Null, Ended { message: FieldError::join(&errors), ..Ended::plain(State::Refused) }),
        };
        // Once a request has differed, the ending only follows from that.
        let mut problems = script.mismatch().map_or_else(|| ended.faults(case, summary, &script), |it| vec![it]);
        if !problems.is_empty() && !ended.logs.is_empty() {
            problems.push(format!("the handler printed:\n{}", ended.logs.trim_end()));
        }
        problems
    }

    /// Makes the attempts that a gate would, without waiting between them.
    async fn carry_out(&self, intent: &Intent, script: &Arc<Script>) -> Ended {
        let (action, mut attempts) = (&self.action, Vec::new());
        let ending = loop {
            let attempt = attempts.len() as u32 + 1;
            let job = Job { action, intent, proposal_id: PROPOSAL_ID, attempt, limits: Limits::default() };
            let run = run_handler(&self.sandbox, &self.handler, job, script.clone(), || true).await;
            attempts.push(Attempt {
                grant_id: String::new(),
                executor: String::new(),
                started_at: Timestamp::now(),
                ended_at: None,
                component: run.component,
                could_write: action.can_write(),
                repeatable: action.is_repeatable(),
                lost: false,
                exhausted: run.exhausted,
                calls: run.calls,
                logs: run.logs,
                error: None,
            });
            if !run.ending.as_ref().is_err_and(|failure| outcome::may_retry(failure, &attempts)) {
                break run.ending;
            }
        };
        let may_skip = action.manifest.may_skip || action.manifest.effect == Effect::Read;
        let logs = attempts.iter().map(|attempt| attempt.logs.as_str()).collect();
        let (state, failure) = match outcome::judge(ending.as_ref(), Writes::of(&attempts), may_skip) {
            Outcome::Succeeded => {
                return Ended { result: ending.unwrap_or_default(), logs, ..Ended::plain(State::Succeeded) };
            }
            Outcome::Failed(failure) => (State::Failed, failure),
            Outcome::Unknown(failure) => (State::Unknown, failure),
        };
        let message = failure.message + &failure.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        Ended { error: json!(failure.code), message, logs, ..Ended::plain(state) }
    }
}

impl Ended {
    fn plain(state: State) -> Self {
        Self { state, result: Value::Null, error: Value::Null, message: String::new(), logs: String::new() }
    }

    fn faults(&self, case: &Case, summary: Value, script: &Script) -> Vec<String> {
        let holds_message = case.message.as_ref().filter(|text| self.message.contains(*text));
        let parts = [
            ("state", json!(case.state), json!(self.state)),
            ("summary", json!(case.summary), summary),
            ("result", json!(case.result), cases::without_nulls(self.result.clone())),
            ("error", json!(case.error), self.error.clone()),
            ("message", json!(case.message), json!(holds_message.unwrap_or(&self.message))),
        ];
        let stated = parts.into_iter().filter(|(_, expected, _)| !expected.is_null());
        let (expected, actual): (Vec<_>, Vec<_>) =
            stated.map(|(name, wanted, found)| ((name, wanted), (name, found))).unzip();
        let differs = cases::difference("the ending differs", &Value::from_iter(expected), &Value::from_iter(actual));
        let cause = (differs.is_some() && !self.message.is_empty()).then(|| format!("it ended with: {}", self.message));
        differs.into_iter().chain(cause).chain(script.unsent()).collect()
    }
}
