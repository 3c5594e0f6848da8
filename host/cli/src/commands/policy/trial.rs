//! A policy and a proposal that are only being tried out.

use std::path::PathBuf;
use std::sync::Arc;

use actiond_config::loader::check_policy;
use actiond_config::{Installation, Snapshot, files};
use actiond_core::canary::{self, Flag};
use actiond_core::intent::Intent;
use actiond_core::manifest::Manifest;
use actiond_core::params::FieldError;
use actiond_core::policy::{Decision, History, Policy, Question};
use actiond_core::proposal::Evidence;
use actiond_core::text::suggestion;
use actiond_core::units::Timestamp;
use anyhow::Context;
use serde_json::{Map, Value};

use crate::global::Global;

/// The installation, with `candidates` as its policy files if any are given.
pub fn load(global: &Global, candidates: &[PathBuf]) -> anyhow::Result<Snapshot> {
    let snapshot = Snapshot::clone(&Installation::open(&global.config)?.snapshot());
    if candidates.is_empty() {
        return Ok(snapshot);
    }
    let mut policy = Policy::default();
    for path in candidates.iter() {
        policy.add(&files::read_source(path)?)?;
    }
    check_policy(&policy, &snapshot.settings, &snapshot.catalog)?
        .iter()
        .for_each(|warning| note!("warning: {warning}"));
    Ok(Snapshot { policy: policy.into(), ..snapshot })
}

pub fn manifest(snapshot: &Snapshot, action: &str) -> anyhow::Result<Arc<Manifest>> {
    let hint = || suggestion(action, snapshot.catalog.actions.keys().map(String::as_str));
    Ok(snapshot.action(action).with_context(|| format!("there is no action `{action}`{}", hint()))?.manifest.clone())
}

/// A proposal that is only imagined.
pub struct Trial {
    pub manifest: Arc<Manifest>,
    pub intent: Intent,
    pub flags: Vec<Flag>,
    pub session: Option<String>,
    pub claims: Map<String, Value>,
    /// The held ones. `None` if they are not known.
    pub facts: Option<Map<String, Value>>,
}

/// Who proposes, and what they say with it.
#[derive(Default)]
pub struct Circumstances<'a> {
    pub agent: &'a str,
    pub user: Option<&'a str>,
    pub session: Option<&'a str>,
    pub reason: Option<&'a str>,
    pub evidence: &'a [Evidence],
    pub claims: Map<String, Value>,
}

impl Trial {
    /// An error says why the action would refuse it.
    pub fn new(
        manifest: Arc<Manifest>,
        params: Value,
        facts: Option<&Map<String, Value>>,
        given: &Circumstances,
    ) -> anyhow::Result<Self> {
        let refusal = |errors: Vec<FieldError>| anyhow::anyhow!(FieldError::join(&errors));
        let intent = manifest.accept("trial", given.agent, given.user, params, None).map_err(refusal)?.intent;
        let flags = canary::flags(given.reason, given.evidence, &intent.params, facts.unwrap_or(&Map::new()));
        if let Some(facts) = facts {
            manifest.check_given_facts(&intent, facts).map_err(refusal)?;
        }
        let facts = held(&manifest, facts);
        Ok(Self {
            manifest,
            intent,
            flags,
            facts,
            claims: given.claims.clone(),
            session: given.session.map(Into::into),
        })
    }

    pub fn question(&self, now: Timestamp) -> Question<'_> {
        let Self { manifest, intent, flags, session, claims, facts } = self;
        Question {
            intent,
            manifest,
            now,
            session: session.as_deref(),
            flags,
            claims,
            history: History::default(),
            facts: facts.as_ref(),
        }
    }
}

/// An action with no lookups is known to have no facts.
pub fn held(manifest: &Manifest, facts: Option<&Map<String, Value>>) -> Option<Map<String, Value>> {
    let held = facts.map(|facts| manifest.facts.pick(facts, |fact| fact.is_held));
    held.or_else(|| (!manifest.has_lookups()).then(Map::new))
}

/// A misspelt fact would otherwise only be missing.
pub fn check_fact_names(manifest: &Manifest, facts: Option<&Map<String, Value>>) -> anyhow::Result<()> {
    let known = || manifest.facts.iter().map(|fact| fact.name.as_str());
    match facts.into_iter().flat_map(Map::keys).find(|name| !known().any(|known| known == *name)) {
        Some(name) => anyhow::bail!("`{}` has no fact `{name}`{}", manifest.action, suggestion(name, known())),
        None => Ok(()),
    }
}

/// Such as `escalate (large-refunds)`.
pub fn in_short(decision: &Decision) -> String {
    format!("{} ({})", decision.outcome, decision.rule.as_deref().unwrap_or("no rule"))
}
