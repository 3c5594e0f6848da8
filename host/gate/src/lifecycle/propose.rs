//! What an agent can do: propose, and cancel.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::Snapshot;
use actiond_config::settings::AdvisorSettings;
use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::manifest::{Accepted, Effect};
use actiond_core::policy::{Decision, DecisionKind, Evaluation};
use actiond_core::proposal::{ActionFacts, Origin, Proposal, State};
use actiond_core::scope::Permit;
use actiond_core::text::close_suggestion;
use actiond_core::units::Timestamp;
use actiond_core::{canary, glob};
use actiond_store::audit::Event;
use serde_json::json;

use super::standing::{Sound, Standing};
use super::watch::Proposed;
use super::{Step, new_id};
use crate::advisor::Advice;
use crate::requests::Propose;
use crate::{Code, Gate, Refusal};

/// An authenticated agent.
#[derive(Clone, Debug)]
pub struct Caller {
    pub agent: String,
    pub user: Option<String>,
    /// Names or globs of all that it can see or propose; `None` for everything.
    pub actions: Option<Vec<String>>,
}

impl Caller {
    /// `user` is from the agent's access token, and outranks the one in the settings.
    pub(crate) fn of(name: &str, agent: &actiond_config::settings::Agent, user: Option<&str>) -> Self {
        Self {
            agent: name.into(),
            user: user.or(agent.user.as_deref()).map(Into::into),
            actions: agent.actions.clone(),
        }
    }

    pub(crate) fn actions<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Action>> {
        snapshot.catalog.actions.values().filter(|action| self.may_use(action.name()))
    }

    fn may_use(&self, action: &str) -> bool {
        glob::any_or_unset(self.actions.as_deref(), action)
    }

    pub(super) fn owns(&self, proposal: &Proposal) -> bool {
        proposal.intent.agent == self.agent && proposal.intent.user == self.user
    }

    fn actor(&self) -> String {
        format!("agent:{}", self.agent)
    }
}

/// Who asked for what, and how a repeat of it is recognised.
struct Submission {
    caller: Caller,
    action: String,
    key: Option<String>,
    request_hash: Digest,
}

enum Submitted {
    Stored(Proposed),
    NeedsAdvice(Proposal, Box<AdvisorSettings>),
}

impl Gate {
    /// Counts one proposal against the agent's rate. It comes before the body is even read.
    pub(crate) fn admit(&self, caller: &Caller) -> Result<(), Refusal> {
        let rate = self.snapshot().settings.gate.proposals_per_second;
        if self.rates.admit(&caller.agent, rate, Instant::now()) {
            return Ok(());
        }
        let detail = format!("the limit `proposals_per_second` of {rate} is reached; slow down");
        Err(Refusal::new(Code::RateLimited, detail).retry_after(Duration::from_secs(1)))
    }

    /// Returns the new proposal, or the earlier one that this repeats.
    pub(crate) async fn propose(self: &Arc<Self>, caller: Caller, request: Propose) -> Result<Proposed, Refusal> {
        let _room = self.backlog.try_acquire().map_err(|_| {
            let detail = "the gate is overloaded, at its `backlog` limit; nothing was stored, so try again shortly";
            Refusal::new(Code::Unavailable, detail).retry_after(Duration::from_secs(1))
        })?;
        let action = request.action.clone();
        let request_hash = Digest::of_json(&json!([action, request.target, request.params]));
        let submission = Arc::new(Submission { key: request.idempotency_key.clone(), action, request_hash, caller });
        // Validation is done here, so that the one writer is not kept waiting on it.
        let mut draft = draft(&self.snapshot(), &submission.caller, request, request_hash);
        let mut advice = None;
        loop {
            let submission = submission.clone();
            match self.step(move |step| step.submit(&submission, draft, advice)).await? {
                Submitted::Stored(proposed) => return Ok(proposed),
                // Between two steps, so that no transaction waits on the network. The second judges afresh.
                Submitted::NeedsAdvice(proposal, advisor) => {
                    advice = Some(self.consult(&advisor, &proposal).await);
                    draft = Ok(proposal);
                }
            }
        }
    }

    pub(crate) async fn cancel(self: &Arc<Self>, caller: Caller, id: String) -> Result<Proposal, Refusal> {
        self.step(move |step| {
            let mut proposal = step.current(&id)?.filter(|it| caller.owns(it)).ok_or_else(Refusal::no_such_proposal)?;
            match proposal.state {
                State::Cancelled => {}
                State::Pending | State::Approved if !proposal.writes().may_have_happened() => {
                    step.advance(&mut proposal, State::Cancelled, Event::new("cancelled", caller.actor()))?;
                }
                state => {
                    let why =
                        if state.has_ended() { format!("has ended as {state}") } else { "has begun to run".into() };
                    let refusal = Refusal::new(Code::WrongState, format!("it cannot be cancelled, since it {why}"));
                    // Not on the proposal's own timeline, which the agent could otherwise lengthen at will.
                    let event = Event::new("cancel_refused", caller.actor()).fact("proposal", &proposal.id);
                    return step.refuse(event, refusal.about(&proposal, None));
                }
            }
            Ok(proposal)
        })
        .await
    }
}

/// A proposal that is valid and has yet to be judged. Until then it stands as blocked.
fn draft(snapshot: &Snapshot, caller: &Caller, request: Propose, request_hash: Digest) -> Result<Proposal, Refusal> {
    let (id, Caller { agent, user, .. }) = (new_id(), caller);
    let action = snapshot.action(&request.action).filter(|action| caller.may_use(action.name()));
    let mut decision = Decision::block("The action changed as it was proposed; propose it again");
    let Accepted { intent, summary } = match action {
        Some(action) => {
            (action.manifest.accept(&id, agent, user.as_deref(), request.params, request.target.as_deref()))
                .map_err(Refusal::invalid)?
        }
        None => {
            let hint = close_suggestion(&request.action, caller.actions(snapshot).map(|action| action.name()));
            decision.reason = format!("There is no action `{}`{hint}", request.action);
            let (target, summary) = (request.target.unwrap_or_default(), format!("Unknown action {}", request.action));
            let intent = Intent {
                agent: agent.clone(),
                user: user.clone(),
                action: request.action,
                target,
                params: request.params,
            };
            Accepted { intent, summary }
        }
    };
    let (intent_hash, evidence) = (intent.hash(), request.evidence.unwrap_or_default());
    Ok(Proposal {
        id,
        state: State::Blocked,
        created_at: Timestamp::default(),
        updated_at: Timestamp::default(),
        due_at: None,
        flags: canary::flags(request.reason.as_deref(), &evidence, &intent.params),
        advice: None,
        first_decision: None,
        intent,
        intent_hash,
        summary,
        action: action.map(|action| ActionFacts {
            digest: action.digest,
            effect: action.manifest.effect,
            labels: action.manifest.labels.clone(),
            may_skip: action.manifest.may_skip || action.manifest.effect == Effect::Read,
        }),
        origin: Origin {
            reason: request.reason,
            evidence,
            session: request.session,
            idempotency_key: request.idempotency_key,
            intent_hash,
            request_hash,
        },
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

impl Step<'_, '_> {
    fn submit(
        &mut self,
        submission: &Submission,
        draft: Result<Proposal, Refusal>,
        advice: Option<Advice>,
    ) -> Result<Submitted, Refusal> {
        let outcome = match self.repeated(submission, draft.as_ref().ok().map(|draft| draft.intent_hash)) {
            Ok(Some(earlier)) => Ok(self.stored(earlier)),
            Ok(None) => draft.and_then(|draft| self.judge(&submission.caller, draft, advice)),
            Err(refusal) => Err(refusal),
        };
        outcome.or_else(|refusal| match refusal.is_fault() {
            true => Err(refusal),
            false => self.refuse(
                Event::new("proposal_refused", submission.caller.actor()).fact("action", &submission.action),
                refusal,
            ),
        })
    }

    fn judge(&mut self, caller: &Caller, mut proposal: Proposal, advice: Option<Advice>) -> Result<Submitted, Refusal> {
        (proposal.created_at, proposal.updated_at) = (self.now(), self.now());
        if let Some(pause) = self.paused(&proposal)? {
            proposal.decision = pause;
            return self.store_new(caller, &proposal).map(|()| self.stored(proposal));
        }
        let Sound { action, mut evaluation, charges } = match self.standing(&proposal)? {
            Standing::Sound(sound) => sound,
            refused => {
                if let Standing::Blocked(decision) = refused {
                    (proposal.first_decision, proposal.decision) = (Some(decision.clone()), decision);
                }
                self.store_new(caller, &proposal)?;
                return self.count_refusal(&proposal).map(|()| self.stored(proposal));
            }
        };
        proposal.first_decision = Some(evaluation.decision.clone());
        let advisor = self.snapshot.settings.advisor.as_ref().filter(|advisor| advisor.covers(action.name()));
        match (advisor.filter(|_| evaluation.decision.outcome == DecisionKind::Allow), advice) {
            (Some(advisor), None) => return Ok(Submitted::NeedsAdvice(proposal, advisor.clone().into())),
            (Some(_), Some(Advice::Escalate { reason, words })) => {
                evaluation = Evaluation::plain(DecisionKind::Escalate, None, reason.into());
                proposal.advice = Some(words);
            }
            _ => {}
        }
        (proposal.decision, proposal.escalations) = (evaluation.decision, evaluation.escalations);
        if proposal.decision.outcome == DecisionKind::Allow {
            self.check_room_to_queue(caller)?;
            self.first_grant(&mut proposal, &charges, false)?;
            proposal.state = State::Approved;
        } else {
            self.check_room_to_wait(caller)?;
            proposal.permits = Permit::of_intent(&action, &proposal.intent, &proposal.id);
            proposal.due_at = Some(self.now() + self.snapshot.settings.gate.approval_ttl.0);
            proposal.state = State::Pending;
        }
        self.store_new(caller, &proposal).map(|()| self.stored(proposal))
    }

    /// Listening from within the step, it cannot miss the ending, and need not read the proposal again.
    fn stored(&self, proposal: Proposal) -> Submitted {
        Submitted::Stored(Proposed { ending: self.gate.store.changes().ending_of(&proposal.id), proposal })
    }

    fn store_new(&mut self, caller: &Caller, proposal: &Proposal) -> Result<(), Refusal> {
        if let Some(session) = &proposal.origin.session {
            self.tx.note_session(&proposal.intent, session)?;
        }
        let event = Event::new("proposed", caller.actor())
            .fact("action", &proposal.intent.action)
            .fact("user", &proposal.intent.user)
            .fact("intent_hash", proposal.intent_hash)
            .fact("action_digest", proposal.action_digest())
            .fact("decision", proposal.decision.outcome)
            .fact("rule", &proposal.decision.rule)
            .fact("grant", proposal.grant.as_ref().map(|grant| &grant.id))
            .content("advice", &proposal.advice)
            .content("summary", &proposal.summary)
            .content("target", &proposal.intent.target)
            .content("params", &proposal.intent.params)
            .content("reason", &proposal.origin.reason)
            .content("evidence", &proposal.origin.evidence);
        Ok(self.tx.insert(proposal, event)?)
    }

    fn repeated(&mut self, repeat: &Submission, intent_hash: Option<Digest>) -> Result<Option<Proposal>, Refusal> {
        let caller = &repeat.caller;
        if let Some(key) = &repeat.key {
            return match self.tx.proposal_with_key(&caller.agent, caller.user.as_deref(), key)? {
                Some(earlier)
                    if earlier.origin.request_hash != repeat.request_hash
                        && Some(earlier.origin.intent_hash) != intent_hash =>
                {
                    let detail = "this idempotency key belongs to a different proposal; use a new key for a new intent";
                    Err(Refusal::new(Code::IdempotencyConflict, detail).about(&earlier, None))
                }
                earlier => Ok(earlier),
            };
        }
        while let Some(mut earlier) = intent_hash.map_or(Ok(None), |hash| self.tx.open_proposal_with_intent(hash))? {
            // One that could never be approved must not stand in the way of one that could.
            self.meet_deadline(&mut earlier)?;
            if earlier.state == State::Pending {
                self.uphold(&mut earlier)?;
            }
            if !earlier.state.has_ended() || earlier.state == State::Unknown {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    fn check_room_to_queue(&mut self, caller: &Caller) -> Result<(), Refusal> {
        let most = self.snapshot.settings.gate.queued_per_agent;
        if self.tx.approved_count(&caller.agent)? < most.get() {
            return Ok(());
        }
        let detail = format!("the limit `queued_per_agent` of {most} is reached; wait for earlier proposals to run");
        Err(Refusal::new(Code::TooManyQueued, detail).retry_after(Duration::from_secs(1)))
    }

    fn check_room_to_wait(&mut self, caller: &Caller) -> Result<(), Refusal> {
        let most = self.snapshot.settings.gate.pending_per_agent;
        if self.tx.pending_count(&caller.agent)? < most.get() {
            return Ok(());
        }
        let detail = format!("the limit `pending_per_agent` of {most} is reached; cancel some, or wait for decisions");
        Err(Refusal::new(Code::TooManyPending, detail).retry_after(Duration::from_secs(60)))
    }
}
