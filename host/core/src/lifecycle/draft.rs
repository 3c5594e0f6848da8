//! Turns what an agent sent into a proposal that is valid and has yet to be decided.

use serde_json::{Map, Value, json};

use crate::action::Action;
use crate::authority::Rules;
use crate::canary;
use crate::digest::Digest;
use crate::intent::ConnectionIds;
use crate::intent::Intent;
use crate::keys::SigningKey;
use crate::manifest::{Accepted, Effect};
use crate::masking::Masking;
use crate::people::Caller;
use crate::policy::Decision;
use crate::proposal::{Evidence, Origin, Proposal, ProposedAction, State};
use crate::refusal::Refused;
use crate::sensitive::SensitiveParams;
use crate::text::suggestion;
use crate::undo::Undoes;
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
    /// An open proposal with the same intent stands for it, although it has a key.
    pub match_intent: bool,
    pub undoes: Option<Undoes>,
}

impl Submission {
    /// Recognises a repeat, even if the action has changed since.
    pub fn request_hash(&self) -> Digest {
        Digest::of_json(&json!([self.action, self.target, self.params]))
    }
}

fn connections_for(action: &Action, caller: &Caller) -> Result<ConnectionIds, Refused> {
    let connection = |upstream: &String| match (caller.connections.get(upstream), &caller.user) {
        (Some(id), _) => Ok((upstream.clone(), id.clone())),
        (None, Some(user)) => Err(Refused::NotConnected { user: user.clone(), upstream: upstream.clone() }),
        (None, None) => Err(Refused::NoUser(upstream.clone())),
    };
    action.connected_upstreams().map(connection).collect()
}

/// A draft stands as blocked until it is submitted, so that one which is stored by mistake runs nothing.
pub fn draft(
    id: String,
    caller: &Caller,
    submission: Submission,
    rules: Rules,
    key: &SigningKey,
) -> Result<Proposal, Refused> {
    let mut request_hash = submission.request_hash();
    let Submission { action: name, params, target, mut reason, mut evidence, session, idempotency_key, undoes, .. } =
        submission;
    let action = rules.actions.get(&name).filter(|_| caller.may_use(&name));
    let mut decision = Decision::block("The action changed as it was proposed; propose it again");
    let Accepted { mut intent, summary } = match action {
        Some(action) => {
            let accepted =
                action.manifest.accept(&id, &caller.agent, caller.user.as_deref(), params, target.as_deref());
            let mut accepted = accepted.map_err(Refused::InvalidParams)?;
            accepted.intent.connections = connections_for(action, caller)?;
            accepted
        }
        None => {
            let known = rules.actions.keys().map(String::as_str).filter(|known| caller.may_use(known));
            decision.reason = format!("There is no action `{name}`{}", suggestion(&name, known));
            let summary = format!("Unknown action {name}");
            let target = target.unwrap_or_default();
            let intent = Intent {
                agent: caller.agent.clone(),
                user: caller.user.clone(),
                action: name,
                target,
                params,
                sensitive_hash: None,
                connections: ConnectionIds::new(),
            };
            Accepted { intent, summary }
        }
    };
    let concealed = match action {
        Some(action) => action.manifest.sensitive.conceal(&mut intent, key),
        // The agent may only have misspelt the action's name.
        None => {
            SensitiveParams::union(rules.actions.values().map(|it| &it.manifest.sensitive)).conceal(&mut intent, key)
        }
    };
    let intent_hash = intent.hash();
    if let Some(concealed) = &concealed {
        // The hash of what was sent has no salt.
        request_hash = intent_hash;
        let words = reason.iter_mut().chain(evidence.iter_mut().flat_map(|it| [&mut it.source, &mut it.text]));
        let masking = Masking::of(concealed.values.values());
        words.for_each(|words| *words = masking.text(words));
    }
    let user_aliases = caller.user_aliases.clone();
    Ok(Proposal {
        id,
        state: State::Blocked,
        created_at: Timestamp::default(),
        updated_at: Timestamp::default(),
        due_at: None,
        flags: canary::flags(reason.as_deref(), &evidence, &intent.params, &Map::new()),
        advice: None,
        first_decision: None,
        intent,
        intent_hash,
        sealed: concealed.map(|concealed| concealed.sealed),
        summary,
        action: action.map(|action| ProposedAction {
            digest: action.digest,
            accounts: action.accounts,
            effect: action.manifest.effect,
            labels: action.manifest.labels.clone(),
            is_advisory: action.manifest.is_advisory,
            may_skip: action.manifest.may_skip || action.manifest.effect == Effect::Read,
        }),
        origin: Origin {
            reason,
            evidence,
            session,
            idempotency_key,
            user_aliases,
            claims: caller.claims.clone(),
            intent_hash,
            request_hash,
            undoes,
            trace: caller.trace.clone(),
        },
        plan: None,
        facts: None,
        decision,
        escalations: Vec::new(),
        covers: Vec::new(),
        permits: Vec::new(),
        reviews: Vec::new(),
        proposed_params: None,
        grant: None,
        attempts: Vec::new(),
        result: None,
        remarks: Default::default(),
        error: None,
        incident: None,
        undo: None,
    })
}
