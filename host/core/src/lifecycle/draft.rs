//! Turns what an agent sent into a proposal that is valid and has yet to be decided.

use serde_json::{Value, json};

use crate::authority::Rules;
use crate::canary;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::manifest::{Accepted, Effect};
use crate::people::Caller;
use crate::policy::Decision;
use crate::proposal::{ActionFacts, Evidence, Origin, Proposal, State};
use crate::refusal::Refused;
use crate::text::close_suggestion;
use crate::units::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub action: String,
    pub params: Value,
    pub target: Option<String>,
    pub reason: Option<String>,
    pub evidence: Vec<Evidence>,
    pub session: Option<String>,
    pub idempotency_key: Option<String>,
}

impl Submission {
    /// Recognises a repeat, even if the action has changed since.
    pub fn request_hash(&self) -> Digest {
        Digest::of_json(&json!([self.action, self.target, self.params]))
    }
}

/// A draft stands as blocked until it is submitted, so that one which is stored by mistake runs nothing.
pub fn draft(id: String, caller: &Caller, submission: Submission, rules: Rules) -> Result<Proposal, Refused> {
    let request_hash = submission.request_hash();
    let Submission { action: name, params, target, reason, evidence, session, idempotency_key } = submission;
    let action = rules.actions.get(&name).filter(|_| caller.may_use(&name));
    let mut decision = Decision::block("The action changed as it was proposed; propose it again");
    let Accepted { intent, summary } = match action {
        Some(action) => {
            let accepted =
                action.manifest.accept(&id, &caller.agent, caller.user.as_deref(), params, target.as_deref());
            accepted.map_err(Refused::InvalidParams)?
        }
        None => {
            let known = rules.actions.keys().map(String::as_str).filter(|known| caller.may_use(known));
            decision.reason = format!("There is no action `{name}`{}", close_suggestion(&name, known));
            let summary = format!("Unknown action {name}");
            let target = target.unwrap_or_default();
            let intent =
                Intent { agent: caller.agent.clone(), user: caller.user.clone(), action: name, target, params };
            Accepted { intent, summary }
        }
    };
    let intent_hash = intent.hash();
    let user_aliases = caller.user_aliases.clone();
    Ok(Proposal {
        id,
        state: State::Blocked,
        created_at: Timestamp::default(),
        updated_at: Timestamp::default(),
        due_at: None,
        flags: canary::flags(reason.as_deref(), &evidence, &intent.params),
        advice: None,
        first_decision: None,
        intent,
        intent_hash,
        summary,
        action: action.map(|action| ActionFacts {
            digest: action.digest,
            accounts: action.accounts,
            effect: action.manifest.effect,
            labels: action.manifest.labels.clone(),
            may_skip: action.manifest.may_skip || action.manifest.effect == Effect::Read,
        }),
        origin: Origin { reason, evidence, session, idempotency_key, user_aliases, intent_hash, request_hash },
        decision,
        escalations: Vec::new(),
        permits: Vec::new(),
        reviews: Vec::new(),
        proposed_params: None,
        grant: None,
        attempts: Vec::new(),
        result: None,
        error: None,
        incident: None,
    })
}
